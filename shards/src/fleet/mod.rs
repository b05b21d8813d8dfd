//! Starts a server's shards, and is the control plane's handle on them.

mod copies;
mod ending;
mod moves;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use adshard_engine::blocks::Blocks;
use adshard_engine::decision::Billing;
use adshard_engine::device::{DeviceId, Salt, User, UserKey};
use adshard_engine::event::{Epoch, Keyring};
use adshard_engine::partition::{PARTITIONS, Partition, PartitionTable, ShardId};
use adshard_engine::sample::Sample;
use adshard_net::client::Resolver;
use adshard_net::ports::ShardListeners;
use adshard_net::runtime::{Driver, Runtime};
use adshard_net::server::{Limits, Proxies, Tls};
use adshard_storage::assets::AssetFiles;
use adshard_storage::journal::Journal;
use adshard_storage::log::LogWriter;
use adshard_storage::{History, Secrets, StorageError};
use bytes::Bytes;
use tokio::sync::{RwLock, oneshot, watch};

use crate::commit::Link;
use crate::exchange::{Comparisons, DebugTrace, Directory, Echo, Services, Sounding};
use crate::launch::Launch;
use crate::logging::Logger;
use crate::mailbox::Mailbox;
use crate::orders::Command;
use crate::shard::{Capture, Placement};
use crate::state::{Change, Job, Known, Live, SegmentLimits, Setup, Solicited, Unchanged, UrlBase};
use crate::stats::{Pulse, ShardMetrics, ShardStats};
use crate::timing::Trace;

pub use ending::Ending;

const RETRY_AFTER: Duration = Duration::from_millis(1);
const LOG_PATIENCE: Duration = Duration::from_secs(5);
/// Few enough that a command is no pause for a shard.
const CHANGES_AT_ONCE: usize = 256;
const NOTE_BYTES_AT_ONCE: usize = 64 * 1024;

/// Where one shard is to run: a CPU, and the NUMA node of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub cpu: usize,
    pub node: usize,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// By shard.
    pub seats: Vec<Seat>,
    pub tls: Option<Tls>,
    pub max_queue_delay: Duration,
    /// The ad requests that are traced, if anyone collects traces.
    pub traced: Option<Sample>,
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
    pub table: PartitionTable,
    pub blocks: Option<Arc<Blocks>>,
    pub assets: AssetFiles,
}

pub struct Fleet {
    listen: SocketAddr,
    driver: Driver,
    table: watch::Sender<PartitionTable>,
    /// Held for writing while partitions have no owner.
    moving: RwLock<()>,
    seats: Vec<Seat>,
    copies: Arc<copies::Copies>,
    listeners: Vec<ShardListeners>,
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
    pub fn start(
        options: &Options,
        listeners: Vec<ShardListeners>,
        live: &Live,
        past: Past,
    ) -> Result<Fleet, FleetError> {
        let (Past { secrets, epoch, history, journal, log, table, blocks, assets }, user_bytes) =
            (past, options.user_bytes);
        let (listen, seats, shards) = (listeners[0].shared.local_addr()?, options.seats.clone(), options.seats.len());
        let mailboxes = (0..shards).map(|_| Mailbox::new()).collect::<io::Result<Arc<[_]>>>()?;
        let (salt, driver, copies) =
            (secrets.salt, best_driver(options.driver)?, Arc::new(copies::Copies::new(&seats)));
        let (by_node, shared_options) = (copies.of(live)?, Arc::new(options.clone()));
        let url_base = options.public_url.clone().map_or_else(|| UrlBase::local(listen), UrlBase::Public);
        let setup = Setup {
            table: table.clone(),
            epoch,
            secrets,
            url_base: url_base.clone(),
            home_page: options.home_page,
            assets,
            user_bytes,
            shards,
            segments: SegmentLimits::default(),
            turnstile: Arc::default(),
        };
        let (history, restored, logger) = (Arc::new(history), Arc::new(Barrier::new(shards)), Logger::spawn(log)?);
        let resolver = Resolver::spawn()?;
        let services = Services { directory: Directory::spawn(resolver.clone())?, resolver };
        services.directory.prepare(&live.snapshot.root().exchange);
        let ((report, reports), mut lives) = (mpsc::channel(), Vec::new());
        for ((id, listeners), &Seat { cpu, node }) in (0..).map(ShardId).zip(&listeners).zip(&seats) {
            let launch = Launch {
                placement: Placement { id, cpu, node, address: listeners.own.local_addr()?, driver },
                setup: setup.clone(),
                live: by_node[&node].clone(),
                blocks: blocks.clone(),
                history: history.clone(),
                restored: restored.clone(),
                mailboxes: mailboxes.clone(),
                writers: (Link::spawn(format!("journal-{}", id.0), journal.writer((epoch, id)))?, logger.for_shard()),
                listeners: listeners.try_clone()?,
                http: (shared_options.clone(), services.clone()),
            };
            lives.push(launch.spawn(report.clone())?);
        }
        drop(report);
        (0..shards).try_for_each(|_| reports.recv().map_err(io::Error::other)?)?;
        let (table, moving, directory) = (watch::Sender::new(table), RwLock::default(), services.directory);
        Ok(Fleet {
            listen,
            driver,
            table,
            moving,
            seats,
            copies,
            listeners,
            salt,
            url_base,
            logger,
            directory,
            mailboxes,
            lives,
        })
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

    pub fn table(&self) -> PartitionTable {
        self.table.borrow().clone()
    }

    pub fn listeners(&self) -> &[ShardListeners] {
        &self.listeners
    }

    /// Returns when each of the shards serves it.
    pub async fn serve(&self, live: &Live, shards: impl IntoIterator<Item = ShardId>) -> Result<(), FleetError> {
        self.directory.prepare(&live.snapshot.root().exchange);
        let (copies, live) = (self.copies.clone(), live.clone());
        let by_node = tokio::task::spawn_blocking(move || copies.of(&live)).await.map_err(io::Error::other)??;
        let serve = |id: ShardId| {
            let live = by_node[&self.seats[id.index()].node].clone();
            self.ask(id, |done| Command::Serve(live, done))
        };
        futures_util::future::try_join_all(shards.into_iter().map(serve)).await.map(drop)
    }

    pub async fn block(&self, blocks: Option<Arc<Blocks>>) -> Result<(), FleetError> {
        self.ask_all(|done| Command::Block(blocks.clone(), done)).await.map(drop)
    }

    pub async fn metrics(&self) -> Result<Vec<ShardMetrics>, FleetError> {
        self.ask_all(Command::Metrics).await
    }

    pub async fn pulse(&self) -> Result<Vec<Pulse>, FleetError> {
        self.ask_all(Command::Pulse).await
    }

    /// By shard, since the last call.
    pub async fn take_traces(&self) -> Result<Vec<Vec<Trace>>, FleetError> {
        self.ask_all(Command::TakeTraces).await
    }

    pub async fn debug_trace(&self, request_id: u128) -> Result<Option<DebugTrace>, FleetError> {
        Ok(self.ask_all(|answer| Command::DebugTrace(request_id, answer)).await?.into_iter().flatten().next())
    }

    /// By shard.
    pub async fn comparisons(&self) -> Result<Vec<Comparisons>, FleetError> {
        self.ask_all(Command::Comparisons).await
    }

    /// The ad requests that were captured since the last call. From now on this share is, or none.
    pub async fn capture(&self, share: Option<Sample>) -> Result<Vec<Bytes>, FleetError> {
        let next = || share.map(|share| Capture { share, bodies: Vec::new() });
        Ok(self.ask_all(|answer| Command::Capture(next(), answer)).await?.concat())
    }

    /// Returns when all that has happened is in closed segments.
    pub async fn close_segments(&self) -> Result<(), FleetError> {
        let written = self.ask_all(Command::CloseSegment).await?;
        if written.contains(&false) { Err(Unchanged::JournalFailing.into()) } else { Ok(()) }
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
        let _owners_stay = self.moving.read().await;
        self.ask(self.owner(user), |answer| Command::Inspect(user, answer)).await
    }

    /// Calls the DSPs for one of the user's ad requests, as a test. With their replies comes the catalog that was used.
    pub async fn rehearse(&self, user: Option<User>, body: Bytes) -> Result<Option<(Live, Solicited)>, FleetError> {
        let _owners_stay = self.moving.read().await;
        self.ask(self.owner(user), |answer| Command::Rehearse(self.job(body), answer)).await
    }

    /// The same for one DSP, whether or not it would be asked. The inner error is for the operator.
    pub async fn sound(
        &self,
        user: Option<User>,
        body: Bytes,
        dsp: String,
        echo: Echo,
    ) -> Result<Result<Sounding, String>, FleetError> {
        let _owners_stay = self.moving.read().await;
        self.ask(self.owner(user), |answer| Command::Sound((self.job(body), dsp, echo).into(), answer)).await
    }

    fn job(&self, body: Bytes) -> Job {
        Job::Ads { body, local_ip: self.listen.ip(), client: Ipv4Addr::UNSPECIFIED.into(), envelope: None }
    }

    fn owner(&self, user: Option<User>) -> ShardId {
        self.table.borrow().owner(user.map_or(Partition::of_hash(0), |user| user.partition))
    }

    /// Returns when they are all durable.
    pub async fn change(&self, changes: Vec<(User, Change)>) -> Result<(), FleetError> {
        let _owners_stay = self.moving.read().await;
        let mut by_shard = Vec::from_iter(self.ids().map(|_| Vec::new()));
        changes.into_iter().for_each(|change| by_shard[self.owner(Some(change.0)).index()].push(change));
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
        let (_owners_stay, mut all) = (self.moving.read().await, Vec::new());
        for stats in self.stats().await?.into_iter().filter(|stats| stats.note_bytes > 0) {
            let at_once = (PARTITIONS / stats.note_bytes.div_ceil(NOTE_BYTES_AT_ONCE)).max(1);
            for some in Vec::from_iter(self.table().owned_by(stats.shard)).chunks(at_once) {
                all.extend(self.ask(stats.shard, |answer| Command::Singles(some.into(), answer)).await?);
            }
        }
        all.sort_unstable();
        Ok(all)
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
