//! The control plane: it compiles catalogs and answers the admin port, at low priority and off the serving path.

mod admin;
pub(crate) mod api;
mod catalogs;
mod changes;
mod monitor;
pub(crate) mod restart;
mod routing;
mod serve;
mod upkeep;
mod vault;

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::audience::Version;
use adshard_engine::blocks::Blocks;
use adshard_engine::budget::Ledger;
use adshard_engine::catalog::objects::Objects;
use adshard_engine::enrich::{Extras, Knowledge};
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_shards::{Fleet, Live};
use adshard_storage::DataFolder;
use adshard_storage::registry::Registry;
use anyhow::{Context, Result};
use tokio::sync::{Mutex, Notify, OnceCell, oneshot, watch};
use tokio::task::spawn_blocking;

pub(crate) use serve::{Settings, rehearse, serve};

use crate::audiences::Keeper;
use crate::audiences::sources::Declarations;
use catalogs::Catalogs;
use changes::Canary;

const TEND_EVERY: Duration = Duration::from_secs(1);
/// A start or a publish waits this long for new lists, and then says that they are still loading.
const LIST_PATIENCE: Duration = Duration::from_secs(3);
const COMPILE_PATIENCE: Duration = Duration::from_mins(2);

/// What is wrong with what an operator asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mistake(String);

impl Mistake {
    pub(crate) fn new(cause: impl ToString) -> Mistake {
        Mistake(cause.to_string())
    }
}

/// Why it cannot be done as things now stand.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Conflict(String);

#[derive(Debug, thiserror::Error)]
#[error("there is no {0}")]
struct Missing(String);

fn now() -> Second {
    SystemTime::now().into()
}

struct Control {
    settings: Settings,
    folder: DataFolder,
    fleet: Fleet,
    ledger: Arc<Ledger>,
    registry: Registry,
    catalogs: Catalogs,
    keeper: Arc<Keeper>,
    /// A number that no other start has, and when this one was.
    started: (u32, Instant),
    /// See [`changes::Turn`].
    turn: Arc<Mutex<Vec<String>>>,
    /// Those of the live version, with its number. They are read from its text once, after the start.
    objects: watch::Sender<Option<(u32, Objects)>>,
    first_objects: OnceCell<()>,
    live: watch::Sender<Live>,
    canary: watch::Sender<Option<Canary>>,
    /// Held while they change.
    blocks: Mutex<Option<Arc<Blocks>>>,
    /// Held while the shards change what they serve.
    switching: Mutex<()>,
    singles_changed: Notify,
    /// Held while the shards' single IDs are being copied, so that an older copy never replaces a newer.
    sharing: Mutex<()>,
    /// Held for a whole change of keys, for a whole rearrangement of partitions, and for a whole capture.
    keys: Mutex<()>,
    routing: Mutex<()>,
    capturing: Mutex<()>,
    recent: Mutex<monitor::pulse::Recent>,
    /// To the thread that writes them.
    checkpoints: mpsc::Sender<oneshot::Sender<Result<()>>>,
    upgrade: Notify,
    /// Its files cannot be used, so the next start would fail.
    is_certificate_bad: std::sync::atomic::AtomicBool,
}

impl Control {
    fn snapshot(&self) -> Arc<Snapshot> {
        self.live.borrow().snapshot.clone()
    }

    /// For what looks at every campaign: it waits until edits have been compiled in.
    async fn whole(&self) -> Result<Live> {
        let mut live = self.live.subscribe();
        let whole = tokio::time::timeout(COMPILE_PATIENCE, live.wait_for(|live| !live.snapshot.is_overlaid())).await;
        Ok(whole.context(Conflict("the catalog is being edited; try again".into()))??.clone())
    }

    async fn objects(self: &Arc<Self>) -> Result<(u32, Objects)> {
        let read = async || {
            let (control, number) = (self.clone(), self.live.borrow().version);
            let objects = spawn_blocking(move || {
                let store = control.catalogs.own_store()?;
                anyhow::Ok(store.objects(&store.version(number)?.context("the live version is stored")?)?)
            });
            self.objects.send_replace(Some((number, objects.await??)));
            anyhow::Ok(())
        };
        self.first_objects.get_or_try_init(read).await?;
        self.objects.borrow().clone().context("they have been read")
    }

    /// Returns when every shard serves what `edit` leaves, or its canary, with the audiences as they now stand.
    async fn switch(&self, edit: impl FnOnce(&mut Live, &mut Extras)) -> Result<()> {
        let _turn = self.switching.lock().await;
        let (mut live, keeper) = (self.live.borrow().clone(), self.keeper.clone());
        let mut extras = live.knowledge.extras.clone();
        edit(&mut live, &mut extras);
        let (tried, on_trial) = (self.canary.borrow().as_ref())
            .map(|Canary { staged, shards, .. }| {
                (
                    (
                        Live { is_ready: live.is_ready, ..staged.live.clone() },
                        Extras { geo: staged.geo.clone(), ..extras.clone() },
                    ),
                    shards.clone(),
                )
            })
            .unzip();
        let know = move |(live, extras)| with_audiences(live, extras, &keeper);
        let (live, tried) = spawn_blocking(move || (know((live, extras)), tried.map(&know))).await?;
        let on_trial = on_trial.unwrap_or_default();
        self.fleet.serve(&live, self.fleet.ids().filter(|shard| !on_trial.contains(shard))).await?;
        if let Some(tried) = tried {
            self.fleet.serve(&tried, on_trial).await?;
        }
        // The old files' last owner is here, so that no shard pays for unmapping them.
        let old = self.live.send_replace(live);
        drop(spawn_blocking(move || drop(old)));
        Ok(())
    }

    /// Returns the versions of the changes to lists that the catalog asks for.
    async fn declare(&self, declared: Declarations) -> Result<Range<Version>> {
        let keeper = self.keeper.clone();
        spawn_blocking(move || keeper.declare(declared)).await?
    }
}

fn with_audiences(live: Live, extras: Extras, keeper: &Keeper) -> Live {
    Live { knowledge: Knowledge::new(live.snapshot.root(), &keeper.store.library(), extras).into(), ..live }
}
