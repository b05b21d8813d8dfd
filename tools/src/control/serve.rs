//! A server from its start to its end.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::enrich::Extras;
use adshard_engine::partition::ShardId;
use adshard_shards::{Ending, Fleet, Live, Options, Past};
use adshard_storage::journal::Journal;
use adshard_storage::log::{Log, LogLimits};
use adshard_storage::registry::Registry;
use adshard_storage::{Archive, DataFolder, History, ServerAddresses};
use anyhow::{Context, Result, anyhow};
use rustix::process::Signal;
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::catalogs::{Catalogs, Staged};
use super::monitor::webhooks;
use super::restart::{Ports, Program};
use super::{Control, LIST_PATIENCE, TEND_EVERY, admin, changes, now, routing, upkeep, with_audiences};
use crate::audiences::Keeper;
use crate::audiences::sources::Declarations;
use crate::output::counted;
use crate::spare_time;

const NICENESS: i32 = 10;

/// Those of `serve` that shards do not need.
#[derive(Clone)]
pub(crate) struct Settings {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    /// The TLS port, with the files of its certificate and its key.
    pub secure: Option<(SocketAddr, [PathBuf; 2])>,
    pub shards: Options,
    /// Where all that is not a shard runs.
    pub control_cpus: Vec<usize>,
    pub journal_retention: Duration,
    pub log: LogLimits,
    pub stall_timeout: Duration,
    pub otlp_endpoint: Option<String>,
    /// `None` if it cannot be started again.
    pub program: Option<Program>,
}

/// Shows that this program could take a running server's folder over, and leaves a snapshot that it can use.
pub(crate) fn rehearse(folder: &DataFolder) -> Result<()> {
    let ledger = History::load(folder)?.ledger;
    adshard_storage::reports::Reports::open(folder)?;
    Catalogs::open(folder, &Registry::open(folder)?, ledger)?.start(None).map(drop)
}

/// Serves until SIGINT or SIGTERM. `serving` is called once every port answers.
pub(crate) fn serve(
    catalog: Option<&Path>,
    folder: &DataFolder,
    (settings, inherited): (Settings, Option<Ports>),
    serving: impl FnOnce(ServerAddresses) -> Result<()> + Send,
) -> Result<()> {
    let _lock = folder.lock()?;
    let (secrets, registry, shards) = (folder.secrets()?, Registry::open(folder)?, settings.shards.seats.len());
    Journal::of(folder).recover()?;
    let mut history = History::load(folder)?;
    let mut catalogs = Catalogs::open(folder, &registry, history.ledger.clone())?;
    catalogs.store().recover()?;
    // What an operator is still editing must not go live because the server took over from itself.
    let Staged { live, declared, geo } = catalogs.start(catalog.filter(|_| inherited.is_none()))?;
    let keeper = Keeper::open(folder, secrets.salt)?;
    let live =
        with_audiences(Live { is_ready: declared.lists.is_empty(), ..live }, Extras { geo, singles: None }, &keeper);
    while !history.is_whole {
        history.write_checkpoint(folder, live.snapshot.calendar(), now())?;
        history = History::load(folder)?;
        catalogs.ledger = history.ledger.clone();
    }
    let (archive, ledger) = (Archive::open(folder, settings.journal_retention)?, history.ledger.clone());
    let (journal, epoch) = (archive.journal().clone(), catalogs.store().next_epoch(now())?);
    let (log, blocks) = (Log::of(folder).writer(epoch, settings.log)?, admin::blocks::stored(&registry)?);
    let secure = settings.secure.as_ref().map(|(address, _)| *address);
    let ports = inherited.map_or_else(|| Ports::bind([settings.listen, settings.admin], secure, shards), Ok)?;

    // Threads inherit this, and each shard then pins itself.
    let (all_cpus, mut for_control) = (sched_getaffinity(None)?, rustix::thread::CpuSet::new());
    settings.control_cpus.iter().for_each(|&cpu| for_control.set(cpu));
    sched_setaffinity(None, &for_control)?;
    let (table, (checkpoints, wanted)) = (routing::stored(&registry, shards)?, mpsc::channel());
    let assets = catalogs.assets.files.clone();
    let past = Past { secrets, epoch, history, journal: journal.clone(), log, table, blocks: blocks.clone(), assets };
    let control = Arc::new(Control {
        fleet: Fleet::start(&settings.shards, ports.shards, &live, past)?,
        settings,
        folder: folder.clone(),
        ledger,
        registry,
        catalogs,
        keeper,
        started: (epoch.0, Instant::now()),
        turn: Arc::default(),
        objects: watch::Sender::new(None),
        first_objects: Default::default(),
        live: watch::Sender::new(live),
        canary: watch::Sender::new(None),
        blocks: blocks.into(),
        switching: Default::default(),
        singles_changed: Default::default(),
        sharing: Default::default(),
        keys: Default::default(),
        routing: Default::default(),
        capturing: Default::default(),
        recent: Default::default(),
        checkpoints,
        upgrade: Default::default(),
        is_certificate_bad: false.into(),
    });
    let tending = control.clone();
    std::thread::Builder::new().name("archive".into()).spawn(move || tend(archive, &wanted, &tending))?;

    // This thread keeps its priority, for the program that may take over.
    let at_low_priority = || {
        rustix::process::nice(NICENESS)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ending = runtime.block_on(run(&control, declared, ports.admin.try_clone()?, serving));
        // A compile that is under way is not waited for. What it has not stored was never acknowledged.
        runtime.shutdown_background();
        ending
    };
    let ending = std::thread::scope(|scope| {
        std::thread::Builder::new().name("control".into()).spawn_scoped(scope, at_low_priority).map(|it| it.join())
    })?;
    let ending = ending.map_err(|_| anyhow!("the control plane panicked"))??;
    let (noted, uptime) = (journal.note_extent(), control.started.1.elapsed());
    match (ending, &control.settings.program) {
        (Ending::Close, _) => Ok(noted?),
        (_, None) => Err(anyhow!("a shard has failed")),
        (_, Some(program)) => {
            sched_setaffinity(None, &all_cpus)?;
            program.take_over(&ports.admin, control.fleet.listeners(), (ending != Ending::HandOver).then_some(uptime))
        }
    }
}

/// Returns when the shards have stopped.
async fn run(
    control: &Arc<Control>,
    declared: Declarations,
    admin: std::net::TcpListener,
    serving: impl FnOnce(ServerAddresses) -> Result<()>,
) -> Result<Ending> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Past a limit on file size, a write then fails as on a full disk, and does not end the process.
    let _ignored = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let (loads, loading, token) =
        (control.declare(declared).await?, control.clone(), control.folder.admin_token_or_new()?);
    let ready = tokio::spawn(async move {
        loading.keeper.settled(&loads).await;
        upkeep::share_singles(&loading).await?;
        loading.switch(|live, _| live.is_ready = true).await
    });
    let _still_loading = timeout(LIST_PATIENCE, ready).await;
    changes::recover(control)?;
    let (fleet, live) = (&control.fleet, control.live.borrow().clone());
    let secure = fleet.listeners()[0].secure.as_ref().map(|listener| listener.local_addr()).transpose()?;
    let addresses = ServerAddresses { listen: fleet.address(), admin: admin.local_addr()?, secure };
    control.folder.write_addresses(addresses)?;
    tracing::info!(
        "serving {} of catalog version {} on http://{}{} with {} on {}; admin port and console http://{}",
        counted(live.snapshot.root().campaigns.len(), "campaign"),
        live.version,
        addresses.listen,
        secure.map(|secure| format!(" and https://{secure}")).unwrap_or_default(),
        counted(fleet.ids().count(), "shard"),
        fleet.driver(),
        addresses.admin,
    );
    drop(live);
    serving(addresses)?;
    let _has_no_manager = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
    let upgrade = async {
        control.upgrade.notified().await;
        // Nothing is left half moved or half published.
        (control.routing.lock().await, control.turn.lock().await)
    };
    let (ending, _turns) = tokio::select! {
        outcome = admin::serve(admin, token, control.clone()) => return outcome.and(Err(anyhow!("the admin port closed"))),
        shard = fleet.failure(control.settings.stall_timeout) => (failed(control, shard), None),
        never = upkeep::run(control) => match never {},
        turns = upgrade => (Ending::HandOver, Some(turns)),
        _ = interrupt.recv() => (Ending::Close, None),
        _ = terminate.recv() => (Ending::Close, None),
    };
    tracing::info!("{}", if ending == Ending::Close { "stopping" } else { "handing the ports over" });
    // Only the holds of the last epoch stand, and shards that took partitions are in later ones than the others.
    let epoch = control.catalogs.store().next_epoch(now()).ok();
    let stopped = fleet.stop(ending, epoch, control.settings.stall_timeout).await;
    let signalled = async {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    };
    let ending = timeout(Duration::from_millis(1), signalled).await.map_or(ending, |()| Ending::Close);
    if ending == Ending::Close {
        stopped?
    } else {
        stopped.unwrap_or_else(|error| tracing::error!("{error}"))
    }
    Ok(ending)
}

fn failed(control: &Control, ShardId(shard): ShardId) -> Ending {
    tracing::error!(shard, "shard {shard} has died or stalled, so the server starts again from its journal");
    webhooks::raise(control, "shard_failed", &control.started.0.to_string(), serde_json::json!({ "shard": shard }));
    Ending::HandOverWithout(ShardId(shard))
}

/// Every step replaces its file whole, so the process may end at any point of this.
fn tend(mut archive: Archive, wanted: &mpsc::Receiver<oneshot::Sender<Result<()>>>, control: &Control) {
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
        if let Ok(done) = wanted.recv_timeout(TEND_EVERY) {
            drop(
                done.send(archive.checkpoint(&calendar, SystemTime::now()).context("the checkpoint cannot be written")),
            );
        }
    }
}
