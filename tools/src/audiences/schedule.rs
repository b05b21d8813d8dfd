//! When each of the catalog's sources is read, and when a list is withdrawn without being asked.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::audience::Version;
use adshard_engine::time::Second;
use adshard_storage::audiences::import::{ImportReport, Input};
use adshard_storage::audiences::{Fetched, Override};
use anyhow::{Result, anyhow, bail};
use tokio::task::{JoinHandle, spawn_blocking};

use super::download::{Downloaded, download};
use super::sources::{self, Declarations, Declared, Source};
use super::{Change, Failure, Keeper};
use crate::spare_time;

/// It doubles with each failure.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const MAX_RETRY_DOUBLINGS: u32 = 8;
/// Stands for the source of a list that left the catalog.
const NO_SOURCE: Fetched =
    Fetched { address: 0, validator: None, checksum: None, checked: Second(0), overridden: None };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asked {
    ByCatalog,
    /// That also undoes an operator's own import.
    ByOperator,
}

impl Keeper {
    /// Starts reading the sources that are new or have changed, and withdraws the lists whose sources have left the
    /// catalog. It returns the versions of those changes.
    pub(crate) fn declare(self: &Arc<Self>, declared: Declarations) -> Result<Range<Version>> {
        let (declared, first) = (Arc::new(declared), self.store.next_version());
        let before = std::mem::replace(&mut self.state().declared, declared.clone());
        let records = self.store.records();
        let address = |all: &Declarations, id: &str| all.lists.get(id)?.address();
        self.state().failures.retain(|id, _| address(&declared, id.as_str()) == address(&before, id.as_str()));
        for (id, list) in &declared.lists {
            let stored = records.get(id).and_then(|record| record.source.as_ref());
            let (current, owner) = (list.current(), &list.owner);
            let is_replaced =
                |source: &Fetched| current.as_ref().is_none_or(|current| current.address != source.address);
            self.state()
                .running(id)
                .filter(|job| job.source.as_ref().is_some_and(is_replaced))
                .for_each(|job| job.progress.cancel());
            if let Some(record) = records.get(id).filter(|record| record.owner != *owner) {
                self.store.amend(id, record.version, |record| record.owner.clone_from(owner))?;
            }
            let running = self.state().running(id).next_back().and_then(|job| job.source.clone());
            match current {
                Some(current) if running.as_ref().or(stored).is_none_or(|last| current.differs_from(last)) => {
                    drop(self.load(id, list, Asked::ByCatalog))
                }
                None if list.source == Source::None && stored == Some(&NO_SOURCE) => {
                    self.begin(id, list.kind).commit(None, Some(ImportReport::default()), None)?;
                }
                _ => {}
            }
        }
        let stored =
            records.iter().filter(|(_, record)| record.source.as_ref().is_some_and(|source| *source != NO_SOURCE));
        let loading = before.lists.iter().filter(|(id, _)| self.state().running(id).any(|job| job.source.is_some()));
        let sourced = std::collections::BTreeMap::from_iter(
            stored.map(|(id, record)| (id, record.kind)).chain(loading.map(|(id, list)| (id, list.kind))),
        );
        for (id, kind) in sourced.into_iter().filter(|(id, _)| !declared.lists.contains_key(*id)) {
            self.begin(id, kind).commit(None, None, Some(NO_SOURCE))?;
        }
        self.changed.send_replace(());
        Ok(first..self.store.next_version())
    }

    /// Call this about once a second. It starts refreshes and retries, and withdraws what has outlived its retention.
    pub(crate) fn tend(self: &Arc<Self>) -> Result<()> {
        let (declared, records, now) = (self.declared(), self.store.records(), Second::from(SystemTime::now()));
        for (id, list) in
            declared.lists.iter().filter(|(_, list)| matches!(list.source, Source::File(_) | Source::Url(_)))
        {
            let state = self.state();
            let is_stale = |last: &Fetched| {
                list.refresh_seconds.is_some_and(|seconds| last.checked.plus(seconds) <= now)
                    && last.overridden != Some(Override::Deleted)
                    || Some(last.address) != list.address()
            };
            let is_due = state.running(id).next().is_none()
                && match state.failures.get(id) {
                    Some(failure) => {
                        failure.at.elapsed() >= FIRST_RETRY * (1 << (failure.in_a_row - 1).min(MAX_RETRY_DOUBLINGS))
                    }
                    None => records.get(id).and_then(|record| record.source.as_ref()).is_none_or(is_stale),
                };
            drop(state);
            is_due.then(|| self.load(id, list, Asked::ByCatalog));
        }
        for (id, record) in records {
            let has_expired =
                record.report.is_some() && record.confirmed.plus(declared.retention_seconds(Some(&id))) <= now;
            // A reading that is under way may confirm it.
            if has_expired && self.state().running(&id).all(|job| job.source.is_none()) {
                // It keeps its version, so that single IDs that were added since stand.
                self.store.amend(&id, record.version, |record| record.report = None)?;
                tracing::warn!("`{id}` has outlived its retention, and is withdrawn until it is imported again");
                self.changed.send_replace(());
            }
        }
        Ok(())
    }

    /// Reads the list's source. The answer is `None` if that has not changed.
    pub(crate) fn load(
        self: &Arc<Self>,
        id: &str,
        list: &Declared,
        asked: Asked,
    ) -> JoinHandle<Result<Option<ImportReport>>> {
        let (change, list) = (self.begin_from(id, list.kind, list.current()), list.clone());
        tokio::spawn(async move {
            let (outcome, id) = (load(&change, list, asked).await, &change.id);
            match &outcome {
                _ if change.progress().is_cancelled() => {}
                Ok(report) => {
                    change.keeper.state().failures.remove(id);
                    report.iter().for_each(|report| tracing::info!("`{id}` is loaded: {report}"));
                }
                Err(error) => {
                    tracing::error!("`{id}` cannot be loaded, and stays as it was: {error:#}");
                    let failures = &mut change.keeper.state().failures;
                    let in_a_row = failures.get(id).map_or(0, |failure| failure.in_a_row) + 1;
                    failures.insert(
                        id.clone(),
                        Failure {
                            version: change.job.version,
                            cause: format!("{error:#}"),
                            at: Instant::now(),
                            in_a_row,
                        },
                    );
                }
            }
            outcome
        })
    }
}

async fn load(change: &Arc<Change>, list: Declared, asked: Asked) -> Result<Option<ImportReport>> {
    let (store, no_source) = (&change.keeper.store, || anyhow!("the catalog has no file or URL for it"));
    let mut fetched = change.job.source.clone().ok_or_else(no_source)?;
    // What a source gave last, if that may stand.
    let last = store.record(&change.id).filter(|record| record.report.is_some());
    let last = last
        .and_then(|record| Some((record.version, record.source?)))
        .filter(|(_, last)| asked == Asked::ByCatalog || last.overridden.is_none());
    let known =
        last.as_ref().filter(|(_, last)| last.address == fetched.address).and_then(|(_, last)| last.validator.clone());
    let is_download = matches!(list.source, Source::Url(_));
    let file = match list.source {
        Source::File(_) if known.is_some() && known == fetched.validator => None,
        Source::File(path) => Some(sources::open(&path)?),
        Source::Url(url) => {
            let (_place, mut scratch, owned) =
                (change.keeper.downloads.acquire().await?, store.scratch()?, change.clone());
            fetched.validator.clone_from(&known);
            let fetch =
                move || download(&url, known.as_deref(), &mut scratch, &owned).map(|outcome| (outcome, scratch.file));
            match spare_time::apart(fetch).await?? {
                (Downloaded::Unchanged, _) => None,
                (Downloaded::New { etag }, file) => {
                    fetched.validator = etag;
                    Some(file)
                }
            }
        }
        Source::Upload | Source::None => return Err(no_source()),
    };
    let imported = match file {
        Some(file) => Some(change.import(Input::File(file), list.column).await?),
        None => None,
    };
    let change = change.clone();
    spawn_blocking(move || {
        let (store, known) = (&change.keeper.store, last.as_ref().and_then(|(_, last)| last.checksum));
        (fetched.checksum, fetched.checked) =
            (imported.as_ref().map(|(file, _)| file.checksum).or(known), SystemTime::now().into());
        match imported {
            Some((file, report)) if is_download && report.is_one_word => {
                store.discard(file);
                bail!("its server sent one word, which is taken for an error message")
            }
            Some((file, report)) if fetched.checksum != known => {
                change.commit(Some(file), Some(report.clone()), Some(fetched)).map(|()| Some(report))
            }
            // The same members again are no new version, so single changes and erasures stand.
            same => {
                same.into_iter().for_each(|(file, _)| store.discard(file));
                let Some((version, Fetched { overridden, .. })) = last else { return Ok(None) };
                store.amend(&change.id, version, |record| {
                    record.confirmed = if overridden.is_some() { record.confirmed } else { fetched.checked };
                    record.source = Some(Fetched { overridden, ..fetched });
                })?;
                Ok(None)
            }
        }
    })
    .await?
}
