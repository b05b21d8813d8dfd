//! One change to one list, from when it is asked for until it takes effect or fails.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use adshard_engine::audience::Version;
use adshard_storage::audiences::import::{Import, ImportReport, Progress};
use adshard_storage::audiences::{DictionaryFile, Fetched, Kind, Record};
use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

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
    pub(super) job: Arc<Job>,
}

impl Keeper {
    pub(crate) fn begin(self: &Arc<Self>, id: &str, kind: Kind) -> Arc<Change> {
        self.begin_from(id, kind, None)
    }

    pub(super) fn begin_from(self: &Arc<Self>, id: &str, kind: Kind, source: Option<Fetched>) -> Arc<Change> {
        let mut state = self.state();
        let job = Arc::new(Job {
            version: self.store.next_version(),
            source,
            progress: Progress::default(),
            stage: Stage::Receiving.into(),
        });
        state.jobs.entry(id.into()).or_default().push(job.clone());
        Arc::new(Change { keeper: self.clone(), id: id.into(), kind, job })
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
        file: File,
        column: Option<String>,
    ) -> Result<(DictionaryFile, ImportReport)> {
        let (change, size) = (self.clone(), file.metadata()?.len());
        self.enter(Stage::Waiting);
        let _place = self.keeper.lanes[LANES.partition_point(|&(most, _)| most < size)].acquire().await?;
        self.enter(Stage::Reading);
        let import = move || {
            let Change { keeper, kind, job, .. } = &*change;
            keeper.store.import(
                &file,
                Import { kind: *kind, column: column.as_deref(), salt: &keeper.salt, progress: &job.progress },
            )
        };
        // A small list is loaded even while the shards are overloaded.
        Ok(if size <= LANES[0].0 { spawn_blocking(import).await? } else { spare_time::run(import).await? }?)
    }

    /// Puts an operator's own content in force, until the catalog's source for the list changes.
    pub(crate) fn replace(&self, file: DictionaryFile, report: ImportReport) -> Result<()> {
        self.commit(Some(file), Some(report), self.overridden_source())
    }

    pub(crate) fn delete(&self) -> Result<()> {
        self.commit(
            None,
            None,
            self.overridden_source().map(|source| Fetched { is_deleted: true, checksum: None, ..source }),
        )
    }

    /// The catalog's source as it stands, which is not to undo this change.
    fn overridden_source(&self) -> Option<Fetched> {
        let current = self.keeper.declared().lists.get(&self.id)?.current()?;
        let stored = self.keeper.store.record(&self.id).and_then(|record| record.source);
        Some(Fetched { is_deleted: false, ..stored.filter(|stored| !current.differs_from(stored)).unwrap_or(current) })
    }

    /// Without a report it is a withdrawal.
    pub(super) fn commit(
        &self,
        file: Option<DictionaryFile>,
        report: Option<ImportReport>,
        source: Option<Fetched>,
    ) -> Result<()> {
        let (version, confirmed) = (self.job.version, SystemTime::now().into());
        let is_in_force =
            self.keeper.store.commit(&self.id, Record { kind: self.kind, version, report, confirmed, source }, file)?;
        ensure!(is_in_force, Mistake::new("a later change took its place"));
        let mut state = self.keeper.state();
        state.running(&self.id).filter(|job| job.version < version).for_each(|job| job.progress.cancel());
        state.failures.remove(&self.id);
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
