//! The release binary, serving a generated catalog.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use adshard_shards::{Counters, ShardStats};
use adshard_storage::DataFolder;
use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Cpus, Process, output_of};

/// A closed loop keeps a queue on purpose.
const PATIENT: [&str; 2] = ["--max-queue-delay", "10s"];

pub(crate) struct Server {
    pub process: Process,
    binary: PathBuf,
    cpus: Cpus,
    shards: usize,
    folder: TempDir,
}

pub(crate) fn binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("adshard"))
}

#[derive(Clone, Copy)]
pub(crate) enum Checkpoints {
    /// That is more than usual, and no round can escape paying for one.
    EverySegment,
    Usual,
}

fn launch(
    binary: &Path,
    folder: &Path,
    cpus: Cpus,
    shards: usize,
    checkpoints: Checkpoints,
    options: &[&str],
) -> Result<Process> {
    let mut command = cpus.command(binary)?;
    command.current_dir(folder).stderr(Stdio::null()).args(["serve", "--catalog", "catalog.json", "--data", "."]);
    // Below the ports that the last row's clients may still hold.
    let listen = format!("127.0.0.1:{}", rand::random_range(10_000..30_000));
    command.args(["--listen", &listen, "--admin", "127.0.0.1:0", "--shards", &shards.to_string()]);
    command.args(["--user-memory", "4GiB"]).args(options);
    if let Checkpoints::EverySegment = checkpoints {
        command.args(["--journal-retention", "1ms"]);
    }
    Process::start(&mut command, || folder.join("server.json").exists())
}

impl Server {
    pub(crate) fn start(catalog: &str, cpus: Cpus, shards: usize) -> Result<Server> {
        Server::start_of(&binary()?, catalog, cpus, shards, &PATIENT)
    }

    /// It sheds as it does by default.
    pub(crate) fn start_shedding(catalog: &str, cpus: Cpus, shards: usize) -> Result<Server> {
        Server::start_of(&binary()?, catalog, cpus, shards, &[])
    }

    pub(crate) fn start_of(
        binary: &Path,
        catalog: &str,
        cpus: Cpus,
        shards: usize,
        options: &[&str],
    ) -> Result<Server> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("catalog.json"), catalog)?;
        let process = launch(binary, folder.path(), cpus, shards, Checkpoints::EverySegment, options)?;
        let server = Server { process, binary: binary.into(), cpus, shards, folder };
        ensure!(server.shards()?.iter().all(|shard| shard.io == "io_uring"), "the kernel refused the tuned ring");
        Ok(server)
    }

    /// Kills the server, and starts it again after `meanwhile`.
    pub(crate) fn while_killed(
        &mut self,
        checkpoints: Checkpoints,
        meanwhile: impl FnOnce(&DataFolder) -> Result<()>,
    ) -> Result<()> {
        self.process.kill();
        std::fs::remove_file(self.folder.path().join("server.json"))?;
        meanwhile(&DataFolder::at(self.folder.path()))?;
        self.process = launch(&self.binary, self.folder.path(), self.cpus, self.shards, checkpoints, &PATIENT)?;
        Ok(())
    }

    pub(crate) fn is_writing_checkpoint(&self) -> bool {
        self.folder.path().join(".unfinished-checkpoint.bin").exists()
    }

    /// To the admin port.
    pub(crate) fn call(&self, method: &str, path: &str, body: &str) -> Result<()> {
        let folder = DataFolder::at(self.folder.path());
        let request = http::Request::builder()
            .method(method)
            .uri(format!("http://{}/api/v1{path}", folder.read_addresses()?.admin));
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        Ok(agent
            .run(request.header("authorization", format!("Bearer {}", folder.admin_token()?)).body(body)?)
            .map(drop)?)
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String> {
        output_of(Cpus::Load.command(&self.binary)?.current_dir(&self.folder).args(arguments).args(["--data", "."]))
    }

    /// Runs a command that prints JSON.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<Value> {
        let format: &[_] = if arguments[0] == "user" { &[] } else { &["--format", "json"] };
        Ok(serde_json::from_str(&self.run(&[arguments, format].concat())?)?)
    }

    pub(crate) fn publish(&self, catalog: &str) -> Result<()> {
        std::fs::write(self.folder.path().join("catalog.json"), catalog)?;
        self.run(&["publish", "catalog.json"]).map(drop)
    }

    pub(crate) fn is_loading(&self) -> Result<bool> {
        let lists: Vec<Value> = serde_json::from_value(self.ask(&["audience", "list"])?)?;
        ensure!(lists.iter().all(|list| list["error"].is_null()), "a list failed to load");
        Ok(lists.iter().any(|list| list["state"] != "ready"))
    }

    /// Their sizes.
    pub(crate) fn audience_files(&self) -> Result<Vec<u64>> {
        let files = std::fs::read_dir(self.folder.path().join("audiences"))?.collect::<Result<Vec<_>, _>>()?;
        files.iter().filter(|file| file.file_name() != "manifest.json").map(|file| Ok(file.metadata()?.len())).collect()
    }

    pub(crate) fn shards(&self) -> Result<Vec<ShardStats>> {
        let mut all: Vec<Value> = serde_json::from_value(self.ask(&["shard", "list"])?)?;
        // The baseline's build may lack some.
        let (mut known, others) =
            (serde_json::json!(Counters::default()), ["node", "cpu_seconds", "queue_delay_seconds", "shed_share"]);
        others.into_iter().for_each(|key| known[key] = 0.into());
        for (key, zero) in known.as_object().into_iter().flatten() {
            all.iter_mut().filter(|shard| shard[key].is_null()).for_each(|shard| shard[key] = zero.clone());
        }
        Ok(serde_json::from_value(all.into())?)
    }

    pub(crate) fn shard_ports(&self) -> Result<Vec<SocketAddr>> {
        Ok(self.shards()?.iter().map(|shard| shard.address).collect())
    }

    pub(crate) fn shared_port(&self) -> Result<SocketAddr> {
        let first = self.shard_ports()?[0];
        Ok(SocketAddr::new(first.ip(), first.port() - 1))
    }

    /// One counter as a percentage of another, over all shards.
    pub(crate) fn percentage(&self, part_and_whole: impl Fn(&Counters) -> (u64, u64)) -> Result<f64> {
        let add = |sum: (u64, u64), (part, whole)| (sum.0 + part, sum.1 + whole);
        let (part, whole) = self.shards()?.iter().map(|shard| part_and_whole(&shard.counters)).fold((0, 0), add);
        Ok(100.0 * part as f64 / whole as f64)
    }

    pub(crate) fn fill_note(&self) -> Result<String> {
        ensure!(self.shards()?.iter().all(|shard| shard.lost_log_entries == 0), "not every fill was logged");
        Ok(format!("{:.1}% filled", self.percentage(|counters| (counters.filled, counters.decisions))?))
    }
}
