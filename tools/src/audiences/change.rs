//! One change to one list, from when it is asked for until it takes effect or fails.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use adshard_engine::audience::Version;
use adshard_storage::audiences::import::{Import, ImportReport, Input, Progress};
use adshard_storage::audiences::{DictionaryFile, Fetched, Kind, Override, Record, Scratch};
use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::sources::Declared;
use super::status::Stage;
use super::{Keeper, LANES};
use crate::control::Mistake;
use crate::spare_time;

pub(super) struct Job {
    pub version: Version,
    /// The catalog's source that it reads, if it reads one.
    pub source: Option<Fetched>,
    pub progress: Progress,
    stage: Mutex<Stage>,
}

impl Job {
    pub(super) fn stage(&self) -> Stage {
        *self.stage.lock().expect("nothing panics while it is locked")
    }

    pub(super) fn is_reading(&self) -> bool {
        matches!(self.stage(), Stage::Waiting | Stage::Reading)
    }
}

/// It ends when it is dropped.
pub(crate) struct Change {
    pub(super) keeper: Arc<Keeper>,
    pub(super) id: String,
    kind: Kind,
    /// The catalog's source as it stood at the beginning, which is not to undo this change.
    overrides: Option<Fetched>,
    pub(super) job: Arc<Job>,
}

impl Keeper {
    pub(crate) fn begin(self: &Arc<Self>, id: &str, kind: Kind) -> Arc<Change> {
        self.begin_from(id, kind, None)
    }

    pub(super) fn begin_from(self: &Arc<Self>, id: &str, kind: Kind, source: Option<Fetched>) -> Arc<Change> {
        let (current, stored) = (
            self.declared().lists.get(id).and_then(Declared::current),
            self.store.record(id).and_then(|record| record.source),
        );
        let overrides = current.map(|current| stored.filter(|stored| !current.differs_from(stored)).unwrap_or(current));
        let mut state = self.state();
        let job = Arc::new(Job {
            version: self.store.next_version(),
            source,
            progress: Progress::default(),
            stage: Stage::Receiving.into(),
        });
        state.jobs.entry(id.into()).or_default().push(job.clone());
        Arc::new(Change { keeper: self.clone(), id: id.into(), kind, overrides, job })
    }
}

impl Change {
    pub(crate) fn progress(&self) -> &Progress {
        &self.job.progress
    }

    pub(crate) fn enter(&self, stage: Stage) {
        *self.job.stage.lock().expect("nothing panics while it is locked") = stage;
        self.job.progress.begin(None);
    }

    /// The file is in force only once it has been committed.
    pub(crate) async fn import(
        self: &Arc<Self>,
        input: Input,
        column: Option<String>,
    ) -> Result<(DictionaryFile, ImportReport)> {
        let (change, size) = (self.clone(), input.size()?);
        self.enter(Stage::Waiting);
        let _place = self.keeper.lanes[LANES.partition_point(|&(most, _)| most < size)].acquire().await?;
        self.enter(Stage::Reading);
        let import = move || {
            let Change { keeper, kind, job, .. } = &*change;
            keeper.store.import(
                input,
                Import { kind: *kind, column: column.as_deref(), salt: &keeper.salt, progress: &job.progress },
            )
        };
        // A small list is loaded even while the shards are overloaded.
        Ok(if size <= LANES[0].0 { spawn_blocking(import).await? } else { spare_time::run(import).await? }?)
    }

    /// Adds to a download or an upload. Call it on a thread of its own.
    pub(crate) fn receive(&self, bytes: &[u8], scratch: &mut Scratch) -> io::Result<()> {
        if (scratch.size()..scratch.size() + bytes.len() as u64).contains(&LANES[0].0) {
            spare_time::lower_this_thread();
        }
        self.progress().advance(bytes.len()).and_then(|()| scratch.write_all(bytes))
    }

    /// Puts an operator's own content in force, until the catalog's source for the list changes.
    pub(crate) fn replace(&self, file: Option<DictionaryFile>, report: ImportReport) -> Result<()> {
        self.commit(file, Some(report), self.overriding(Override::Replaced))
    }

    pub(crate) fn delete(&self) -> Result<()> {
        self.commit(None, None, self.overriding(Override::Deleted))
    }

    fn overriding(&self, how: Override) -> Option<Fetched> {
        self.overrides.clone().map(|source| Fetched { overridden: Some(how), ..source })
    }

    /// Without a report it is a withdrawal.
    pub(super) fn commit(
        &self,
        file: Option<DictionaryFile>,
        report: Option<ImportReport>,
        source: Option<Fetched>,
    ) -> Result<()> {
        let (store, version, confirmed) = (&self.keeper.store, self.job.version, SystemTime::now().into());
        let owner = self
            .keeper
            .declared()
            .lists
            .get(&self.id)
            .map_or_else(|| store.record(&self.id)?.owner, |list| list.owner.clone());
        let is_in_force = if self.progress().is_cancelled() {
            file.into_iter().for_each(|file| store.discard(file));
            false
        } else {
            store.commit(&self.id, Record { kind: self.kind, version, report, confirmed, source, owner }, file)?
        };
        ensure!(is_in_force, Mistake::new("a later change took its place"));
        let mut state = self.keeper.state();
        state.running(&self.id).filter(|job| job.version < version).for_each(|job| job.progress.cancel());
        state.failures.retain(|id, failure| *id != self.id || failure.version > version);
        self.keeper.changed.send_replace(());
        Ok(())
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        let mut state = self.keeper.state();
        let mut jobs = state.jobs.remove(&self.id).unwrap_or_default();
        jobs.retain(|job| job.version != self.job.version);
        state.jobs.extend((!jobs.is_empty()).then(|| (self.id.clone(), jobs)));
        self.keeper.changed.send_replace(());
    }
}
