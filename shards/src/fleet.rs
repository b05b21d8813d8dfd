//! Starts a server's shards, and is the control plane's handle on them.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use adshard_engine::device::{DeviceId, Salt};
use adshard_engine::event::Epoch;
use adshard_engine::frequency::Record;
use adshard_engine::partition::{PartitionTable, ShardId};
use adshard_net::ports::{self, BindError, ShardListeners};
use adshard_net::runtime::{Driver, Runtime};
use adshard_net::server::Limits;
use adshard_storage::Secrets;
use core_affinity::CoreId;
use tokio::sync::{oneshot, watch};

use crate::mailbox::Mailbox;
use crate::shard::{Command, Placement, Shard};
use crate::state::{Live, Setup, State, UrlBase};
use crate::stats::ShardStats;

const RETRY_AFTER: Duration = Duration::from_millis(1);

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
    /// For each shard.
    pub user_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("cannot start a shard: {0}")]
    Start(io::Error),
    #[error("shard {} has stopped", .0.0)]
    Stopped(ShardId),
}

pub struct Fleet {
    listen: SocketAddr,
    driver: Driver,
    table: PartitionTable,
    salt: Salt,
    mailboxes: Arc<[Mailbox]>,
    /// Each closes when its shard's thread ends.
    lives: Vec<watch::Receiver<()>>,
}

/// The CPUs in this thread's mask.
pub fn allowed_cpus() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
}

impl Fleet {
    /// Returns when every shard is serving.
    pub fn start(options: &Options, live: &Live, secrets: Secrets, epoch: Epoch) -> Result<Fleet, FleetError> {
        let (listen, listeners) = ports::bind_shards(options.listen, options.shards)?;
        let mailboxes = (0..options.shards).map(|_| Mailbox::new()).collect::<io::Result<Arc<[_]>>>();
        let mailboxes = mailboxes.map_err(FleetError::Start)?;
        let (table, salt) = (PartitionTable::new(options.shards), secrets.salt);
        let url_base = options.public_url.clone().map_or_else(|| UrlBase::local(listen), UrlBase::Public);
        let setup = Setup { table: table.clone(), epoch, secrets, url_base, user_bytes: options.user_bytes };
        let (mut driver, mut lives) = (options.driver, Vec::new());
        for ((id, listeners), cpu) in (0..).map(ShardId).zip(listeners).zip(allowed_cpus().into_iter().cycle()) {
            let launch = Launch { setup: setup.clone(), live: live.clone(), mailboxes: mailboxes.clone(), listeners };
            let life;
            // Once one shard has stepped down, the rest need not be refused too.
            (driver, life) = launch.spawn(id, cpu, driver, options.limits).map_err(FleetError::Start)?;
            lives.push(life);
        }
        if lives.len() < options.shards {
            return Err(FleetError::Start(io::Error::other("the CPU mask cannot be read")));
        }
        Ok(Fleet { listen, driver, table, salt, mailboxes, lives })
    }

    /// The shared port.
    pub fn address(&self) -> SocketAddr {
        self.listen
    }

    pub fn driver(&self) -> Driver {
        self.driver
    }

    pub fn table(&self) -> &PartitionTable {
        &self.table
    }

    /// Returns when every shard serves the new version.
    pub async fn serve(&self, live: &Live) -> Result<(), FleetError> {
        self.ask_all(|done| Command::Serve(live.clone(), done)).await.map(drop)
    }

    pub async fn stats(&self) -> Result<Vec<ShardStats>, FleetError> {
        self.ask_all(Command::Stats).await
    }

    /// A copy of what the device's owner has counted for it.
    pub async fn record_of(&self, device: &DeviceId<'_>) -> Result<Record, FleetError> {
        let user = device.user(&self.salt);
        self.ask(self.table.owner(user.partition), |answer| Command::Record(user, answer)).await
    }

    /// Returns when a shard's thread has ended.
    pub async fn failure(&self) -> FleetError {
        let (shard, ..) = futures_util::future::select_all(self.ids().map(|id| Box::pin(self.ended(id)))).await;
        shard
    }

    /// Answers the requests under way, and then ends every shard.
    pub async fn stop(&self) -> Result<(), FleetError> {
        self.ask_all(Command::Drain).await?;
        for id in self.ids() {
            self.send(id, Command::Stop).await;
            self.ended(id).await;
        }
        Ok(())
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
        let exchange = async {
            self.send(id, command(sender)).await;
            answer.await.map_err(|_| FleetError::Stopped(id))
        };
        tokio::select! {
            biased;
            answer = exchange => answer,
            stopped = self.ended(id) => Err(stopped),
        }
    }

    async fn ask_all<T>(&self, command: impl Fn(oneshot::Sender<T>) -> Command) -> Result<Vec<T>, FleetError> {
        futures_util::future::try_join_all(self.ids().map(|id| self.ask(id, &command))).await
    }
}

/// What a shard's thread takes with it.
struct Launch {
    setup: Setup,
    live: Live,
    mailboxes: Arc<[Mailbox]>,
    listeners: ShardListeners,
}

impl Launch {
    /// Returns when the shard serves, with the driver that it got.
    fn spawn(self, id: ShardId, cpu: usize, best: Driver, limits: Limits) -> io::Result<(Driver, watch::Receiver<()>)> {
        let ((alive, life), (report, started)) = (watch::channel(()), mpsc::channel());
        std::thread::Builder::new().name(format!("shard-{}", id.0)).spawn(move || {
            let _alive = alive;
            if let Err(error) = self.run(id, cpu, best, limits, |driver| drop(report.send(Ok(driver)))) {
                drop(report.send(Err(error)));
            }
        })?;
        Ok((started.recv().map_err(io::Error::other)??, life))
    }

    fn run(
        self,
        id: ShardId,
        cpu: usize,
        best: Driver,
        limits: Limits,
        serving: impl FnOnce(Driver),
    ) -> io::Result<()> {
        // Pinned before anything is allocated, so that the shard's memory is local to its core.
        if !core_affinity::set_for_current(CoreId { id: cpu }) {
            return Err(io::Error::other(format!("it cannot be pinned to CPU {cpu}")));
        }
        let mut runtime = Runtime::new(best)?;
        let driver = runtime.driver;
        if let Some(refusal) = &runtime.refusal {
            tracing::warn!(
                "the kernel refused {best} ({refusal}), so shards use {driver}, which costs more CPU; \
                 it needs Linux 6.1, and in a container a seccomp profile that allows it"
            );
        }
        let placement = Placement { id, cpu, address: self.listeners.own.local_addr()?, driver };
        let state = State::new(id, self.setup, self.live, rand::make_rng());
        runtime.block_on(async {
            let shard = Shard::open(placement, state, self.mailboxes, self.listeners, limits)?;
            serving(driver);
            shard.run().await;
            Ok(())
        })
    }
}
