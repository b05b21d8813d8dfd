//! Keeps the stored lists and profiles as the catalog and its operators want them.
//!
//! A change takes its version when it is asked for, and takes effect unless a later one has. So changes to one list
//! end as if made in their order, although they run side by side.

mod change;
mod download;
pub(crate) mod offline;
mod schedule;
pub(crate) mod sources;
pub(crate) mod status;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use adshard_engine::audience::Version;
use adshard_engine::device::Salt;
use adshard_storage::DataFolder;
use adshard_storage::audiences::{Audiences, Load};
use anyhow::Result;
use tokio::sync::{Semaphore, watch};

pub(crate) use change::Change;
use change::Job;
pub(crate) use schedule::Asked;
use sources::Declarations;

/// Files of up to this size, and how many of them are read at once. A list waits only behind those of its own lane.
const LANES: [(u64, usize); 3] = [(4 << 20, 8), (128 << 20, 4), (u64::MAX, 3)];
const MAX_DOWNLOADS: usize = 64;

pub(crate) struct Keeper {
    pub store: Audiences,
    salt: Salt,
    state: Mutex<State>,
    /// Sent to whenever a change ends.
    changed: watch::Sender<()>,
    lanes: [Semaphore; LANES.len()],
    downloads: Semaphore,
}

#[derive(Default)]
struct State {
    declared: Arc<Declarations>,
    /// By list, oldest first.
    jobs: BTreeMap<String, Vec<Arc<Job>>>,
    /// Lists whose sources failed when they were last read.
    failures: BTreeMap<String, Failure>,
}

struct Failure {
    version: Version,
    cause: String,
    at: Instant,
    in_a_row: u32,
}

impl State {
    fn running(&self, id: &str) -> impl DoubleEndedIterator<Item = &Arc<Job>> {
        self.jobs.get(id).into_iter().flatten().filter(|job| !job.progress.is_cancelled())
    }
}

impl Keeper {
    pub(crate) fn open(folder: &DataFolder, salt: Salt) -> Result<Arc<Keeper>> {
        Ok(Arc::new(Keeper {
            store: Audiences::open(folder)?,
            salt,
            state: Mutex::default(),
            changed: watch::Sender::new(()),
            lanes: LANES.map(|(_, places)| Semaphore::new(places)),
            downloads: Semaphore::new(MAX_DOWNLOADS),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it is locked")
    }

    pub(crate) fn declared(&self) -> Arc<Declarations> {
        self.state().declared.clone()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Returns when no change from between those versions is under way.
    pub(crate) async fn settled(&self, versions: &std::ops::Range<Version>) {
        let mut changes = self.changes();
        let is_awaited = |job: &Arc<Job>| versions.contains(&job.version) && !job.progress.is_cancelled();
        while self.state().jobs.values().flatten().any(is_awaited) {
            let _never_closed = changes.changed().await;
        }
    }

    /// Does one merge if one is due, and returns whether it did.
    pub(crate) fn merge(&self) -> Result<bool> {
        let is_reading = self.state().jobs.values().flatten().any(|job| job.is_reading());
        let has_merged = self.store.merge_if_due(if is_reading { Load::Loading } else { Load::Quiet })?;
        has_merged.then(|| self.changed.send_replace(()));
        Ok(has_merged)
    }
}
