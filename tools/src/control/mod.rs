//! The control plane: it compiles catalogs and answers the admin port, at low priority and off the serving path.

mod admin;
pub(crate) mod api;
mod catalogs;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use adshard_engine::budget::Ledger;
use adshard_engine::snapshot::Snapshot;
use adshard_net::ports;
use adshard_shards::{Fleet, Live, Options, Past};
use adshard_storage::journal::Journal;
use adshard_storage::log::{Log, LogLimits};
use adshard_storage::{Archive, DataFolder, History, ServerAddresses};
use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, watch};

use catalogs::Catalogs;

const NICENESS: i32 = 10;
const TEND_EVERY: Duration = Duration::from_secs(1);

struct Control {
    folder: DataFolder,
    fleet: Fleet,
    ledger: Arc<Ledger>,
    /// Held for a whole publish, so that versions go live in the order of their numbers.
    catalogs: Arc<Mutex<Catalogs>>,
    live: watch::Sender<Live>,
    /// Held for a whole change of keys.
    keys: Mutex<()>,
}

impl Control {
    fn snapshot(&self) -> Arc<Snapshot> {
        self.live.borrow().snapshot.clone()
    }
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
    let live = catalogs.start(catalog)?;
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
        folder.write_addresses(addresses)?;
        tracing::info!(
            "serving {} of catalog version {} on http://{} with {} on {}; admin port http://{}",
            crate::output::counted(live.snapshot.root().campaigns.len(), "campaign"),
            live.version,
            addresses.listen,
            crate::output::counted(options.shards, "shard"),
            fleet.driver(),
            addresses.admin,
        );
        serving(addresses)?;
        let control = Arc::new(Control {
            folder: folder.clone(),
            fleet,
            ledger,
            catalogs: Arc::new(catalogs.into()),
            live: watch::Sender::new(live),
            keys: Mutex::default(),
        });
        let tending = control.clone();
        std::thread::Builder::new().name("archive".into()).spawn(move || tend(archive, &tending))?;
        tokio::select! {
            outcome = admin::serve(admin, token, control.clone()) => outcome?,
            failure = control.fleet.failure() => return Err(failure.into()),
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
