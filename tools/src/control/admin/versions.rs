//! The catalog's history.

use adshard_engine::catalog::objects::Edit;
use adshard_storage::{CatalogStore, CatalogVersion};
use anyhow::Context;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::changes::Proposer;
use super::{Answer, Named, Params, Refusal, Shared};
use crate::control::api::{HistoryQuery, Page, PageQuery, Published, RollbackQuery};
use crate::control::catalogs::{Given, MAX_LISTED_EDITS};
use crate::control::{Conflict, Control};

const NAMED_EDITS: usize = 5;
/// For one page, which may then be short and still have a next.
const MAX_SEARCHED: usize = 2000;

fn find(store: &CatalogStore, number: u32) -> Result<CatalogVersion, Refusal> {
    store.version(number)?.ok_or_else(|| Refusal::not_found(format!("version {number}")))
}

fn summary(control: &Control, version: &CatalogVersion, edits: &[Edit]) -> Value {
    json!({
        "number": version.number,
        "state": if version.number == control.live.borrow().version { "live" } else if version.is_trial { "canary only" } else { "past" },
        "created": version.created.timestamp().to_string(),
        "author": version.author,
        "note": version.note,
        "touches": Vec::from_iter(edits.iter().take(NAMED_EDITS).map(|edit| edit.name()).chain((edits.len() > NAMED_EDITS).then(|| "…".into()))),
        "has_more_edits": edits.len() > MAX_LISTED_EDITS,
    })
}

pub(super) async fn list(
    State(control): Shared,
    Params(query): Params<PageQuery>,
    Params(HistoryQuery { object }): Params<HistoryQuery>,
) -> Answer<Page<Value>> {
    spawn_blocking(move || {
        let (store, mut before, mut items) =
            (control.catalogs.own_store()?, query.before()?.unwrap_or(u32::MAX), Vec::new());
        for _ in 0..MAX_SEARCHED {
            let Some(version) = store.before(before)? else { return Ok(Json(Page { items, next: None, total: None })) };
            if items.len() == query.limit()? {
                break;
            }
            let edits = store.edits(&version)?;
            let is_wanted = object.as_ref().is_none_or(|object| edits.iter().any(|edit| edit.name() == *object));
            items.extend(is_wanted.then(|| summary(&control, &version, &edits)));
            before = version.number;
        }
        Ok(Json(Page { items, next: Some(before.to_string()), total: None }))
    })
    .await?
}

pub(super) async fn show(State(control): Shared, Named(number): Named<u32>) -> Answer<Value> {
    let store = control.catalogs.store();
    let version = find(&store, number)?;
    let edits = store.edits(&version)?;
    let mut shown = summary(&control, &version, &edits);
    shown["edits"] = json!(edits);
    Ok(Json(shown))
}

fn gone(number: u32) -> Conflict {
    Conflict(format!("the text of version {number} is no longer kept"))
}

pub(super) async fn export(State(control): Shared, Named(number): Named<u32>) -> Result<String, Refusal> {
    let store = control.catalogs.own_store()?;
    spawn_blocking(move || Ok(store.source(&find(&store, number)?).context(gone(number))?.text)).await?
}

pub(super) async fn roll_back(
    mut proposer: Proposer,
    Named(number): Named<u32>,
    Params(RollbackQuery { base }): Params<RollbackQuery>,
) -> Result<Published, Refusal> {
    let store = proposer.control.catalogs.own_store()?;
    let given = spawn_blocking(move || {
        let version = find(&store, number)?;
        // With no digest it is an edit, so that a restart does not import the file again.
        Ok::<_, Refusal>(Given {
            source: store.source(&version).context(gone(number))?,
            objects: store.objects(&version)?,
            digest: 0,
        })
    });
    let note = &mut proposer.proposal.note;
    *note = format!("back to version {number}{}{note}", if note.is_empty() { "" } else { ": " });
    let (given, live) = (given.await??, proposer.control.live.borrow().version);
    proposer.replace(given, base.or(Some(live))).await
}
