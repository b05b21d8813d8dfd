//! The control plane: it compiles catalogs and answers the admin port, at low priority and off the serving path.

mod admin;
pub(crate) mod api;
mod catalogs;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use adshard_net::ports;
use adshard_shards::{Fleet, Live, Options};
use adshard_storage::{DataFolder, ServerAddresses};
use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, watch};

use catalogs::Catalogs;

const NICENESS: i32 = 10;

struct Control {
    fleet: Fleet,
    /// Held for a whole publish, so that versions go live in the order of their numbers.
    catalogs: Arc<Mutex<Catalogs>>,
    live: watch::Sender<Live>,
}

/// Serves until SIGINT or SIGTERM. `serving` is called once every port answers.
pub(crate) fn serve(
    catalog: Option<&Path>,
    folder: &DataFolder,
    admin: SocketAddr,
    options: &Options,
    serving: impl FnOnce(ServerAddresses) -> Result<()>,
) -> Result<()> {
    let _lock = folder.lock()?;
    let (secrets, token) = (folder.secrets()?, folder.admin_token_or_new()?);
    let catalogs = Catalogs::open(folder)?;
    let live = catalogs.start(catalog)?;
    let fleet = Fleet::start(options, &live, secrets, catalogs.store.next_epoch(SystemTime::now().into())?)?;
    let admin = ports::bind_exclusive(admin).context("the admin port")?;
    let addresses = ServerAddresses { listen: fleet.address(), admin: admin.local_addr()? };
    // On Linux this lowers the calling thread and those it starts from now on, and so not the shards.
    rustix::process::nice(NICENESS)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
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
        let control = Arc::new(Control { fleet, catalogs: Arc::new(catalogs.into()), live: watch::Sender::new(live) });
        tokio::select! {
            outcome = admin::serve(admin, token, control.clone()) => outcome?,
            failure = control.fleet.failure() => return Err(failure.into()),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping");
        Ok(control.fleet.stop().await?)
    });
    // A compile that is under way is not waited for. What it has not stored was never acknowledged.
    runtime.shutdown_background();
    outcome
}
