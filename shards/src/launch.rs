//! A shard's thread, from its start until it serves.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Barrier};

use adshard_engine::blocks::Blocks;
use adshard_net::ports::ShardListeners;
use adshard_net::runtime::Runtime;
use adshard_storage::History;
use core_affinity::CoreId;
use tokio::sync::watch;

use crate::commit::Link;
use crate::exchange::Services;
use crate::fleet::{FleetError, Options};
use crate::logging::Logger;
use crate::mailbox::Mailbox;
use crate::shard::{Placement, Shard};
use crate::state::{Live, Setup, State};

/// What the thread takes with it.
pub(crate) struct Launch {
    pub placement: Placement,
    pub setup: Setup,
    pub live: Live,
    pub blocks: Option<Arc<Blocks>>,
    pub history: Arc<History>,
    /// No shard accepts until all can answer a hop, so that `/ready` is true of the whole server.
    pub restored: Arc<Barrier>,
    pub mailboxes: Arc<[Mailbox]>,
    pub writers: (Link, Logger),
    pub listeners: ShardListeners,
    pub http: (Arc<Options>, Services),
}

impl Launch {
    /// Reports once, when the shard serves or has failed to. What is returned closes when the thread ends.
    pub(crate) fn spawn(self, report: Sender<Result<(), FleetError>>) -> io::Result<watch::Receiver<()>> {
        let (alive, life) = watch::channel(());
        std::thread::Builder::new().name(format!("shard-{}", self.placement.id.0)).spawn(move || {
            let _alive = alive;
            let outcome = catch_unwind(AssertUnwindSafe(|| self.run(|| drop(report.send(Ok(()))))));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(io::Error::other("it panicked").into())) {
                drop(report.send(Err(error)));
            }
        })?;
        Ok(life)
    }

    fn run(self, serving: impl FnOnce()) -> Result<(), FleetError> {
        let Launch { mut placement, setup, live, blocks, history, restored, mailboxes, writers, listeners, http } =
            self;
        // Pinned before anything is allocated, so that the shard's memory is local to its core.
        if !core_affinity::set_for_current(CoreId { id: placement.cpu }) {
            return Err(io::Error::other(format!("it cannot be pinned to CPU {}", placement.cpu)).into());
        }
        let mut state = State::restore(placement.id, setup, live, &history, rand::make_rng())?;
        state.decider.block(blocks);
        drop(history);
        let mut runtime = Runtime::new(placement.driver)?;
        placement.driver = runtime.driver;
        restored.wait();
        runtime.block_on(async {
            let shard = Shard::open(placement, state, mailboxes, listeners, writers, http)?;
            serving();
            shard.run().await;
            Ok(())
        })
    }
}
