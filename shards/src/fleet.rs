//! Starts a server's shards, and is the control plane's handle on them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use adshard_engine::decision::Billing;
use adshard_engine::device::{DeviceId, Salt, User, UserKey};
use adshard_engine::event::{Epoch, Keyring};
use adshard_engine::partition::{PARTITIONS, PartitionTable, ShardId};
use adshard_net::client::Resolver;
use adshard_net::ports::{self, BindError};
use adshard_net::runtime::{Driver, Runtime};
use adshard_net::server::{Limits, Proxies};
use adshard_storage::journal::Journal;
use adshard_storage::log::LogWriter;
use adshard_storage::{History, Secrets, StorageError};
use bytes::Bytes;
use tokio::sync::{oneshot, watch};

use crate::commit::Link;
use crate::exchange::{Directory, Services};
use crate::launch::Launch;
use crate::logging::Logger;
use crate::mailbox::Mailbox;
use crate::shard::{Command, Placement};
use crate::state::{Change, Job, Known, Live, SegmentLimits, Setup, Solicited, Unchanged, UrlBase};
use crate::stats::ShardStats;

const RETRY_AFTER: Duration = Duration::from_millis(1);
const LOG_PATIENCE: Duration = Duration::from_secs(5);
/// Few enough that a command is no pause for a shard.
const CHANGES_AT_ONCE: usize = 256;
const NOTE_BYTES_AT_ONCE: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub shards: usize,
    /// What event URLs begin with, if not the shared port.
    pub public_url: Option<String>,
    /// The best driver to try.
    pub driver: Driver,
    /// For each shard.
    pub limits: Limits,
    pub proxies: Proxies,
    /// For each shard.
    pub user_bytes: usize,
    /// The HTML at `/`.
    pub home_page: Option<&'static str>,
}

#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("cannot start a shard")]
    Start(#[from] io::Error),
    #[error(transparent)]
    Restore(#[from] StorageError),
    #[error("the journal could not be written to its end; all that was acknowledged is in it")]
    Unwritten,
    #[error(transparent)]
    Unchanged(#[from] Unchanged),
    #[error("shard {} has stopped", .0.0)]
    Stopped(ShardId),
}

/// What the data folder gives a new fleet.
pub struct Past {
    pub secrets: Secrets,
    pub epoch: Epoch,
    pub history: History,
    pub journal: Journal,
    pub log: LogWriter,
}

pub struct Fleet {
    listen: SocketAddr,
    driver: Driver,
    table: PartitionTable,
    salt: Salt,
    url_base: UrlBase,
    logger: Logger,
    directory: Directory,
    mailboxes: Arc<[Mailbox]>,
    /// Each closes when its shard's thread ends.
    lives: Vec<watch::Receiver<()>>,
}

/// The CPUs in this thread's mask.
pub fn allowed_cpus() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
}

impl Fleet {
    /// Returns when every shard has restored its partitions and is serving.
    pub fn start(options: &Options, live: &Live, past: Past) -> Result<Fleet, FleetError> {
        let (Past { secrets, epoch, history, journal, log }, &Options { shards, user_bytes, limits, .. }) =
            (past, options);
        let (listen, listeners) = ports::bind_shards(options.listen, shards)?;
        let mailboxes = (0..shards).map(|_| Mailbox::new()).collect::<io::Result<Arc<[_]>>>()?;
        let (table, salt, driver) = (PartitionTable::new(shards), secrets.salt, best_driver(options.driver)?);
        let url_base = options.public_url.clone().map_or_else(|| UrlBase::local(listen), UrlBase::Public);
        let setup = Setup {
            table: table.clone(),
            epoch,
            secrets,
            url_base: url_base.clone(),
            home_page: options.home_page,
            user_bytes,
            shards,
            segments: SegmentLimits::default(),
        };
        let (history, restored, logger) = (Arc::new(history), Arc::new(Barrier::new(shards)), Logger::spawn(log)?);
        let resolver = Resolver::spawn()?;
        let services = Services { directory: Directory::spawn(resolver.clone())?, resolver };
        services.directory.prepare(&live.snapshot.root().exchange);
        let ((report, reports), mut lives) = (mpsc::channel(), Vec::new());
        let cpus = Some(allowed_cpus())
            .filter(|cpus| !cpus.is_empty())
            .ok_or(io::Error::other("the CPU mask cannot be read"))?;
        for ((id, listeners), cpu) in (0..).map(ShardId).zip(listeners).zip(cpus.into_iter().cycle()) {
            let launch = Launch {
                placement: Placement { id, cpu, address: listeners.own.local_addr()?, driver },
                setup: setup.clone(),
                live: live.clone(),
                history: history.clone(),
                restored: restored.clone(),
                mailboxes: mailboxes.clone(),
                writers: (Link::spawn(format!("journal-{}", id.0), journal.writer((epoch, id)))?, logger.for_shard()),
                listeners,
                http: (limits, options.proxies.clone(), services.clone()),
            };
            lives.push(launch.spawn(report.clone())?);
        }
        drop(report);
        (0..shards).try_for_each(|_| reports.recv().map_err(io::Error::other)?)?;
        Ok(Fleet { listen, driver, table, salt, url_base, logger, directory: services.directory, mailboxes, lives })
    }

    /// The shared port.
    pub fn address(&self) -> SocketAddr {
        self.listen
    }

    /// What event URLs begin with.
    pub fn url_base(&self) -> &str {
        self.url_base.as_str()
    }

    pub fn driver(&self) -> Driver {
        self.driver
    }

    pub fn table(&self) -> &PartitionTable {
        &self.table
    }

    /// Returns when every shard serves the new version.
    pub async fn serve(&self, live: &Live) -> Result<(), FleetError> {
        self.directory.prepare(&live.snapshot.root().exchange);
        self.ask_all(|done| Command::Serve(live.clone(), done)).await.map(drop)
    }

    pub async fn use_keys(&self, keyring: &Keyring) -> Result<(), FleetError> {
        self.ask_all(|done| Command::UseKeys(keyring.clone(), done)).await.map(drop)
    }

    pub fn salt(&self) -> &Salt {
        &self.salt
    }

    pub fn user(&self, device: &DeviceId<'_>) -> User {
        device.user(&self.salt)
    }

    pub async fn stats(&self) -> Result<Vec<ShardStats>, FleetError> {
        self.ask_all(Command::Stats).await
    }

    /// A copy of what the user's owner has about them, and whether that shard can record events.
    pub async fn inspect(&self, user: Option<User>) -> Result<(Option<Known>, Billing), FleetError> {
        self.ask(self.owner(user), |answer| Command::Inspect(user, answer)).await
    }

    /// Calls the DSPs for one of the user's ad requests, as a test. With their replies comes the catalog that was used.
    pub async fn rehearse(&self, user: Option<User>, body: Bytes) -> Result<Option<(Live, Solicited)>, FleetError> {
        let job = Job::Ads { body, local_ip: self.listen.ip(), client: Ipv4Addr::UNSPECIFIED.into() };
        self.ask(self.owner(user), |answer| Command::Rehearse(job, answer)).await
    }

    fn owner(&self, user: Option<User>) -> ShardId {
        user.map_or(ShardId(0), |user| self.table.owner(user.partition))
    }

    /// Returns when they are all durable.
    pub async fn change(&self, changes: Vec<(User, Change)>) -> Result<(), FleetError> {
        let mut by_shard = Vec::from_iter(self.ids().map(|_| Vec::new()));
        changes.into_iter().for_each(|change| by_shard[self.table.owner(change.0.partition).index()].push(change));
        let of_shard = async |(id, changes): (ShardId, Vec<_>)| {
            let mut changes = changes.into_iter().peekable();
            while changes.peek().is_some() {
                self.ask(id, |answer| Command::Change(changes.by_ref().take(CHANGES_AT_ONCE).collect(), answer))
                    .await??;
            }
            Ok::<_, FleetError>(())
        };
        futures_util::future::try_join_all(self.ids().zip(by_shard).map(of_shard)).await.map(drop)
    }

    /// Returns when the log has every decision so far.
    pub async fn flush_log(&self) -> Result<(), FleetError> {
        self.ask_all(Command::FlushLog).await?;
        let _disk_is_stalled = tokio::time::timeout(LOG_PATIENCE, self.logger.flush()).await;
        Ok(())
    }

    /// Every user's notes of single additions to lists and removals from them, sorted.
    pub async fn singles(&self) -> Result<Vec<(UserKey, Vec<u8>)>, FleetError> {
        let mut all = Vec::new();
        for stats in self.stats().await?.into_iter().filter(|stats| stats.note_bytes > 0) {
            let at_once = (PARTITIONS / stats.note_bytes.div_ceil(NOTE_BYTES_AT_ONCE)).max(1);
            for some in Vec::from_iter(self.table.owned_by(stats.shard)).chunks(at_once) {
                all.extend(self.ask(stats.shard, |answer| Command::Singles(some.into(), answer)).await?);
            }
        }
        all.sort_unstable();
        Ok(all)
    }

    /// Returns when a shard's thread has ended.
    pub async fn failure(&self) -> FleetError {
        let (shard, ..) = futures_util::future::select_all(self.ids().map(|id| Box::pin(self.ended(id)))).await;
        shard
    }

    /// Answers the requests under way, writes the holds, and ends every shard.
    pub async fn stop(&self) -> Result<(), FleetError> {
        self.ask_all(Command::Drain).await?;
        let written = self.ask_all(Command::Stop).await?;
        let _disk_is_stalled = tokio::time::timeout(LOG_PATIENCE, self.logger.flush()).await;
        if written.contains(&false) { Err(FleetError::Unwritten) } else { Ok(()) }
    }

    pub fn ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.mailboxes.len() as u16).map(ShardId)
    }

    async fn ended(&self, id: ShardId) -> FleetError {
        let _closed = self.lives[id.index()].clone().changed().await;
        FleetError::Stopped(id)
    }

    async fn send(&self, id: ShardId, mut command: Command) {
        while let Err(refused) = self.mailboxes[id.index()].command(command) {
            command = refused;
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn ask<T>(&self, id: ShardId, command: impl FnOnce(oneshot::Sender<T>) -> Command) -> Result<T, FleetError> {
        let (sender, answer) = oneshot::channel();
        answered(self.send(id, command(sender)), answer, self.ended(id)).await.ok_or(FleetError::Stopped(id))
    }

    async fn ask_all<T>(&self, command: impl Fn(oneshot::Sender<T>) -> Command) -> Result<Vec<T>, FleetError> {
        futures_util::future::try_join_all(self.ids().map(|id| self.ask(id, &command))).await
    }
}

/// `None` if the shard ends without answering.
async fn answered<T>(sent: impl Future, mut answer: oneshot::Receiver<T>, ended: impl Future) -> Option<T> {
    let exchange = async {
        sent.await;
        (&mut answer).await.ok()
    };
    tokio::select! {
        biased;
        answer = exchange => answer,
        // A shard that is told to stop answers and ends, perhaps between these two looks.
        _ = ended => answer.try_recv().ok(),
    }
}

/// The first driver from `best` on that the kernel allows.
fn best_driver(best: Driver) -> io::Result<Driver> {
    let Runtime { driver, refusal, .. } = Runtime::new(best)?;
    if let Some(refusal) = refusal {
        tracing::warn!(
            "the kernel refused {best} ({refusal}), so shards use {driver}, which costs more CPU; \
             it needs Linux 6.1, and in a container a seccomp profile that allows it"
        );
    }
    Ok(driver)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_answer_that_comes_just_as_its_shard_ends_counts() {
        let (sender, answer) = oneshot::channel();
        assert_eq!(answered(async {}, answer, async { sender.send(7) }).now_or_never(), Some(Some(7)));
        let (_silent, answer) = oneshot::channel::<u8>();
        assert_eq!(answered(async {}, answer, async {}).now_or_never(), Some(None));
    }
}
