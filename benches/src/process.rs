//! Servers that a benchmark starts, and what they cost.

use std::ffi::OsStr;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use adshard_shards::allowed_cpus;
use anyhow::{Context, Result, bail, ensure};

/// Longer than the server waits between looks for deferred work.
const QUIET: Duration = Duration::from_millis(1100);
const TICKS_PER_SECOND: f64 = 100.0;
const START_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) enum Cpus {
    Server,
    Load,
    Both,
}

impl Cpus {
    pub(crate) fn list(self) -> Result<Vec<usize>> {
        let [server, load, ..] = allowed_cpus()[..] else { bail!("the benchmarks need two CPUs") };
        Ok(match self {
            Cpus::Server => vec![server],
            Cpus::Load => vec![load],
            Cpus::Both => vec![server, load],
        })
    }

    pub(crate) fn command(self, program: impl AsRef<OsStr>) -> Result<Command> {
        let list: Vec<_> = self.list()?.iter().map(usize::to_string).collect();
        let mut command = Command::new("taskset");
        command.args(["-c", &list.join(",")]).arg(program);
        Ok(command)
    }

    /// Runs `work` on a thread of its own, pinned to the first of these CPUs.
    pub(crate) fn run<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let core = core_affinity::CoreId { id: self.list()?[0] };
        let pinned = || {
            ensure!(core_affinity::set_for_current(core), "cannot pin a thread");
            work()
        };
        std::thread::scope(|scope| scope.spawn(pinned).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Killed when dropped.
pub(crate) struct Process(Child);

impl Process {
    /// Returns when `is_ready` is true.
    pub(crate) fn start(command: &mut Command, is_ready: impl Fn() -> bool) -> Result<Process> {
        let mut process = Process(command.spawn().with_context(|| format!("cannot run {command:?}"))?);
        let began = Instant::now();
        while !is_ready() {
            ensure!(process.0.try_wait()?.is_none() && began.elapsed() < START_PATIENCE, "{command:?} did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(process)
    }

    pub(crate) fn listening(command: &mut Command, address: SocketAddr) -> Result<Process> {
        Process::start(command, || TcpStream::connect(address).is_ok())
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Its CPU time, once it has caught up with the work that it deferred.
    pub(crate) fn settled_cpu_time(&self) -> Result<Duration> {
        let mut time = self.cpu_time()?;
        while fs::read_dir(format!("/proc/{}/task", self.id()))?.count() > 1 {
            std::thread::sleep(QUIET);
            let before = std::mem::replace(&mut time, self.cpu_time()?);
            if time - before < QUIET / 50 {
                break;
            }
        }
        Ok(time)
    }

    pub(crate) fn kill(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }

    /// Over all its threads, ended ones too, in the kernel and out of it.
    fn cpu_time(&self) -> Result<Duration> {
        let [user, system, _] = cpu_seconds(self.id())?;
        Ok(Duration::from_secs_f64(user + system))
    }
}

/// Its own in user space, its own in the kernel, and its ended children's in user space.
pub(crate) fn cpu_seconds(process: u32) -> Result<[f64; 3]> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let ticks = stat.rsplit_once(") ").context("it has a name")?.1.split(' ').skip(11).take(3);
    let seconds = ticks.map(|ticks| Ok(ticks.parse::<f64>()? / TICKS_PER_SECOND)).collect::<Result<Vec<_>>>()?;
    seconds.try_into().ok().context("it has its times")
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn resident_bytes(process: u32) -> Result<f64> {
    memory(process, "VmRSS:")
}

/// What is resident and not a mapped file.
pub(crate) fn heap_bytes(process: u32) -> Result<f64> {
    memory(process, "RssAnon:")
}

fn memory(process: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
    Ok(kib.context("the process has ended")?.parse::<f64>()? * 1024.0)
}

pub(crate) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs this program again, for a figure that needs a fresh heap.
pub(crate) fn own_child(arguments: &[&str]) -> Result<f64> {
    Ok(output_of(Cpus::Server.command(std::env::current_exe()?)?.args(arguments))?.trim().parse()?)
}
