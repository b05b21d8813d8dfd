//! How each list stands, as the admin API and the commands tell it.

use std::collections::BTreeSet;

use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_storage::audiences::Kind;
use adshard_storage::audiences::import::ImportReport;
use serde::{Deserialize, Serialize};

use super::Keeper;
use super::sources::Source;

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub id: String,
    pub kind: Kind,
    pub state: Standing,
    pub owner: Option<String>,
    /// When its source last gave this content.
    pub updated: Option<String>,
    /// Of the version that is in force.
    pub import: Option<ImportReport>,
    pub loading: Option<Loading>,
    /// Why its source could not be read.
    pub error: Option<String>,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Ready,
    /// It has never been loaded.
    Missing,
    Withdrawn,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Loading {
    pub stage: Stage,
    pub bytes: u64,
    pub total_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Receiving,
    /// Behind lists of about its size.
    Waiting,
    Reading,
    Combining,
}

impl Keeper {
    /// Of one list, or of all but those that are withdrawn and no longer in the catalog.
    pub(crate) fn statuses(&self, root: &ArchivedRoot, only: Option<&str>) -> Vec<Status> {
        let (records, state) = (self.store.records(), self.state());
        let stored = records.iter().filter(|(_, record)| record.report.is_some() || only.is_some()).map(|(id, _)| id);
        let ids = BTreeSet::from_iter(stored.chain(state.declared.lists.keys()).chain(state.jobs.keys()));
        let status = |id: &String| {
            let (record, declared) = (records.get(id), state.declared.lists.get(id));
            let (import, kind) = (
                record.and_then(|record| record.report.clone()),
                declared.map(|list| list.kind).or(record.map(|record| record.kind)).unwrap_or_default(),
            );
            let unknown =
                import.iter().flat_map(|report| &report.attributes).filter(|name| root.find_attribute(name).is_none());
            let unknown = Vec::from_iter(unknown.map(|name| format!("`{}`", name.escape_debug())));
            let key = if kind == Kind::List { "audiences" } else { "profiles" };
            Status {
                id: id.clone(),
                kind,
                state: match record {
                    Some(_) if import.is_none() => Standing::Withdrawn,
                    None if declared.is_none_or(|list| list.source != Source::None) => Standing::Missing,
                    _ => Standing::Ready,
                },
                owner: declared.map(|list| &list.owner).or(record.map(|record| &record.owner)).cloned().flatten(),
                updated: record.map(|record| record.confirmed.timestamp().to_string()),
                loading: state.running(id).next_back().map(|job| {
                    let (bytes, total_bytes) = job.progress.bytes();
                    Loading { stage: job.stage(), bytes, total_bytes }
                }),
                error: state.failures.get(id).map(|failure| failure.cause.clone()),
                warning: match declared {
                    None if import.is_some() => {
                        Some(format!("it is not in the catalog; under `{key}`, add `- {{id: {id}, source: upload}}`"))
                    }
                    _ if unknown.is_empty() => None,
                    _ => Some(format!(
                        "its tags for {} are not used; declare those under `attributes`",
                        unknown.join(", ")
                    )),
                },
                import,
            }
        };
        ids.into_iter().filter(|id| only.is_none_or(|only| only == *id)).map(status).collect()
    }
}

impl Status {
    /// All that an operator should know, if there is anything.
    pub(crate) fn note(&self) -> Option<String> {
        let loading = self.loading.map(|Loading { stage, bytes, total_bytes }| {
            let share = total_bytes.map(|total| format!(", {}%", (bytes * 100 / total).min(100)));
            format!("loading ({stage:?}{})", share.unwrap_or_default()).to_lowercase()
        });
        let notes = Vec::from_iter([loading, self.error.clone(), self.warning.clone()].into_iter().flatten());
        (!notes.is_empty()).then(|| notes.join("; "))
    }
}
