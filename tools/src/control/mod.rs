//! The control plane: it compiles catalogs and answers the admin port, at low priority and off the serving path.

mod admin;
pub(crate) mod api;
mod catalogs;
mod upkeep;

use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use adshard_engine::audience::Version;
use adshard_engine::budget::Ledger;
use adshard_engine::enrich::{Extras, Knowledge};
use adshard_engine::snapshot::Snapshot;
use adshard_net::ports;
use adshard_shards::{Fleet, Live, Options, Past};
use adshard_storage::journal::Journal;
use adshard_storage::log::{Log, LogLimits};
use adshard_storage::{Archive, DataFolder, History, ServerAddresses};
use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::audiences::Keeper;
use crate::audiences::sources::Declarations;
use crate::spare_time;
use catalogs::{Catalogs, Staged};

const NICENESS: i32 = 10;
const TEND_EVERY: Duration = Duration::from_secs(1);
/// A start or a publish waits this long for new lists, and then says that they are still loading.
const LIST_PATIENCE: Duration = Duration::from_secs(3);

/// What is wrong with what an operator asked for.
#[derive(Debug)]
pub(crate) struct Mistake(String);

impl Mistake {
    pub(crate) fn new(cause: impl ToString) -> Mistake {
        Mistake(cause.to_string())
    }
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}

struct Control {
    folder: DataFolder,
    fleet: Fleet,
    ledger: Arc<Ledger>,
    /// Held for a whole publish, so that versions go live in the order of their numbers.
    catalogs: Arc<Mutex<Catalogs>>,
    keeper: Arc<Keeper>,
    live: watch::Sender<Live>,
    /// Held while the shards change what they serve.
    switching: Mutex<()>,
    singles_changed: Notify,
    /// Held while the shards' single IDs are being copied, so that an older copy never replaces a newer.
    sharing: Mutex<()>,
    /// Held for a whole change of keys.
    keys: Mutex<()>,
}

impl Control {
    fn snapshot(&self) -> Arc<Snapshot> {
        self.live.borrow().snapshot.clone()
    }

    /// Returns when every shard serves what `edit` leaves, with the audiences as they now stand.
    async fn switch(&self, edit: impl FnOnce(&mut Live, &mut Extras)) -> Result<()> {
        let _turn = self.switching.lock().await;
        let (mut live, keeper) = (self.live.borrow().clone(), self.keeper.clone());
        let mut extras = live.knowledge.extras.clone();
        edit(&mut live, &mut extras);
        let live = spawn_blocking(move || with_audiences(live, extras, &keeper)).await?;
        self.fleet.serve(&live).await?;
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

pub(crate) struct Retention {
    pub journal: Duration,
    pub log: LogLimits,
}

/// Serves until SIGINT or SIGTERM. `serving` is called once every port answers.
pub(crate) fn serve(
    catalog: Option<&Path>,
    folder: &DataFolder,
    admin: SocketAddr,
    retention: Retention,
    options: &Options,
    serving: impl FnOnce(ServerAddresses) -> Result<()>,
) -> Result<()> {
    let _lock = folder.lock()?;
    let (secrets, token) = (folder.secrets()?, folder.admin_token_or_new()?);
    Journal::of(folder).recover()?;
    let mut history = History::load(folder)?;
    let mut catalogs = Catalogs::open(folder, history.ledger.clone())?;
    let (Staged { live, declared, geo }, keeper) = (catalogs.start(catalog)?, Keeper::open(folder, secrets.salt)?);
    let live =
        with_audiences(Live { is_ready: declared.lists.is_empty(), ..live }, Extras { geo, singles: None }, &keeper);
    while !history.is_whole {
        history.write_checkpoint(folder, live.snapshot.calendar(), SystemTime::now().into())?;
        history = History::load(folder)?;
        catalogs.ledger = history.ledger.clone();
    }
    let (archive, ledger) = (Archive::open(folder, retention.journal)?, history.ledger.clone());
    let journal = archive.journal().clone();
    let epoch = catalogs.store.next_epoch(SystemTime::now().into())?;
    let log = Log::of(folder).writer(epoch, retention.log)?;
    let fleet = Fleet::start(options, &live, Past { secrets, epoch, history, journal: journal.clone(), log })?;
    let admin = ports::bind_exclusive(admin).context("the admin port")?;
    let addresses = ServerAddresses { listen: fleet.address(), admin: admin.local_addr()? };
    // On Linux this lowers the calling thread and those it starts from now on, and so not the shards.
    rustix::process::nice(NICENESS)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Past a limit on file size, a write then fails as on a full disk, and does not end the process.
        let _ignored = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
        let (campaigns, version) = (live.snapshot.root().campaigns.len(), live.version);
        let control = Arc::new(Control {
            folder: folder.clone(),
            fleet,
            ledger,
            catalogs: Arc::new(catalogs.into()),
            keeper,
            live: watch::Sender::new(live),
            switching: Mutex::default(),
            singles_changed: Notify::new(),
            sharing: Mutex::default(),
            keys: Mutex::default(),
        });
        let (loads, loading) = (control.declare(declared).await?, control.clone());
        let ready = tokio::spawn(async move {
            loading.keeper.settled(&loads).await;
            upkeep::share_singles(&loading).await?;
            loading.switch(|live, _| live.is_ready = true).await
        });
        let _still_loading = timeout(LIST_PATIENCE, ready).await;
        folder.write_addresses(addresses)?;
        tracing::info!(
            "serving {} of catalog version {version} on http://{} with {} on {}; admin port http://{}",
            crate::output::counted(campaigns, "campaign"),
            addresses.listen,
            crate::output::counted(options.shards, "shard"),
            control.fleet.driver(),
            addresses.admin,
        );
        serving(addresses)?;
        let tending = control.clone();
        std::thread::Builder::new().name("archive".into()).spawn(move || tend(archive, &tending))?;
        tokio::select! {
            outcome = admin::serve(admin, token, control.clone()) => outcome?,
            failure = control.fleet.failure() => return Err(failure.into()),
            never = upkeep::run(&control) => match never {},
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping");
        control.fleet.stop().await?;
        Ok(journal.note_extent()?)
    });
    // A compile that is under way is not waited for. What it has not stored was never acknowledged.
    runtime.shutdown_background();
    outcome
}

/// Every step replaces its file whole, so the process may end at any point of this.
fn tend(mut archive: Archive, control: &Control) {
    spare_time::lower_this_thread();
    let (mut last_error, mut reviewed) = (None, None);
    loop {
        let (calendar, now) = (control.snapshot().calendar().clone(), SystemTime::now());
        let (mut outcome, today) = (archive.tend(&calendar, now), calendar.moment(now.into()).day());
        if reviewed != Some(today) {
            control.ledger.forget_past_days(now.into());
            outcome = outcome.and(archive.teach(&control.ledger.shape, today).map(|()| reviewed = Some(today)));
        }
        let error = outcome.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("the journal is kept, but reports or the checkpoint are falling behind it: {error}");
        }
        last_error = error;
        std::thread::sleep(TEND_EVERY);
    }
}
