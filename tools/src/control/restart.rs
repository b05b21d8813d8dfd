//! Replaces the running program, keeping its process and its ports. That is both an upgrade and the cure for a failed shard.
//!
//! Connections wait in the ports' queues meanwhile. A thread that is stuck can be ended in no other way.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use adshard_net::ports::{self, ShardListeners};
use anyhow::{Context, Result, ensure};
use rustix::io::{FdFlags, fcntl_setfd};

use super::Mistake;

/// The admin port's descriptor, and then each shard's.
const LISTENERS: &str = "ADSHARD_LISTENERS";
/// How many times in a row a shard has failed soon after a start.
const FAILURES: &str = "ADSHARD_FAILURES";
/// With this, `serve` only shows that it could take over.
const REHEARSAL: &str = "ADSHARD_REHEARSAL";
const MAX_FAILURES: u32 = 3;
const SOON: Duration = Duration::from_mins(1);

pub(crate) struct Ports {
    pub admin: TcpListener,
    pub shards: Vec<ShardListeners>,
}

pub(crate) fn is_rehearsal() -> bool {
    std::env::var_os(REHEARSAL).is_some()
}

/// How many failures of shards in a row have led to this start.
pub(super) fn failures() -> u32 {
    std::env::var(FAILURES).ok().and_then(|count| count.parse().ok()).unwrap_or(0)
}

impl Ports {
    /// Those that the last program left, if it left any. Call this once, before any file is opened.
    pub(crate) fn inherited(has_tls: bool) -> Result<Option<Ports>> {
        let Ok(numbers) = std::env::var(LISTENERS) else { return Ok(None) };
        let take = |number: &str| {
            #[expect(unsafe_code)]
            // SAFETY: the program before us left these descriptors open for us alone, and each is taken once.
            let listener = unsafe { TcpListener::from_raw_fd(number.parse()?) };
            fcntl_setfd(&listener, FdFlags::CLOEXEC)?;
            anyhow::Ok(listener)
        };
        let mut all = numbers.split(',').map(take).collect::<Result<Vec<_>>>().context(LISTENERS)?.into_iter();
        let admin = all.next().context(LISTENERS)?;
        let of_shard = || {
            Some(ShardListeners {
                shared: all.next()?,
                own: all.next()?,
                secure: has_tls.then(|| all.next()).flatten(),
            })
        };
        Ok(Some(Ports { admin, shards: std::iter::from_fn(of_shard).collect() }))
    }

    pub(super) fn bind([listen, admin]: [SocketAddr; 2], secure: Option<SocketAddr>, shards: usize) -> Result<Ports> {
        let shards = ports::bind_shards(listen, secure, shards)?;
        Ok(Ports { admin: ports::bind_exclusive(admin).context("the admin port")?, shards })
    }
}

/// The file that this program was started from, which may be another program by now.
#[derive(Clone)]
pub(crate) struct Program(PathBuf);

impl Program {
    /// A link is kept as a link, so that pointing it elsewhere is an upgrade too.
    pub(crate) fn own() -> Result<Program> {
        let called = std::env::args_os().next().map(PathBuf::from).filter(|path| path.components().count() > 1);
        Ok(Program(called.map_or_else(std::env::current_exe, std::path::absolute)?))
    }

    fn command(&self, file: &std::path::Path) -> Command {
        let mut command = Command::new(file);
        command.arg0(&self.0).args(std::env::args_os().skip(1)).env_remove(LISTENERS);
        command
    }

    /// Has the new program read its options and the data folder, and compile the catalog if it must.
    pub(super) fn rehearse(&self) -> Result<()> {
        let cannot = || Mistake::new(format!("{} cannot take over, so nothing was changed", self.0.display()));
        let output = self.command(&self.0).env(REHEARSAL, "1").output().with_context(cannot)?;
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        ensure!(
            output.status.success() && output.stdout.trim_ascii() == READY.as_bytes(),
            anyhow::anyhow!(said).context(cannot())
        );
        Ok(())
    }

    /// Returns only if it fails. After a shard's failure, `uptime` is given, and the program stays the one that runs.
    pub(super) fn take_over(
        &self,
        admin: &TcpListener,
        shards: &[ShardListeners],
        uptime: Option<Duration>,
    ) -> Result<()> {
        let before = failures();
        let failures = uptime.map_or(0, |uptime| if uptime < SOON { before + 1 } else { 1 });
        ensure!(failures <= MAX_FAILURES, "a shard has failed {failures} times in a row");
        let listeners = Vec::from_iter([admin].into_iter().chain(shards.iter().flat_map(ShardListeners::iter)));
        listeners.iter().try_for_each(|listener| fcntl_setfd(listener, FdFlags::empty()))?;
        let numbers = Vec::from_iter(listeners.iter().map(|listener| listener.as_raw_fd().to_string())).join(",");
        let run = |file: &std::path::Path| {
            self.command(file).env(LISTENERS, &numbers).env(FAILURES, failures.to_string()).exec()
        };
        if uptime.is_none() {
            tracing::error!("{} cannot be run, so the old program goes on: {}", self.0.display(), run(&self.0));
        }
        Err(run("/proc/self/exe".as_ref())).context("the server cannot start again")
    }
}

/// What a rehearsal prints, so that no other program passes for one.
pub(crate) const READY: &str = "ready to take over";
