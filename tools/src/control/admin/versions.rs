//! The catalog's history.

use adshard_storage::{CatalogStore, CatalogVersion};
use anyhow::Context;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::changes::Proposer;
use super::{Answer, Named, Params, Refusal, Shared};
use crate::control::api::{Page, PageQuery, Published};
use crate::control::catalogs::{Given, MAX_LISTED_EDITS};
use crate::control::{Conflict, Control};

const NAMED_EDITS: usize = 5;

fn find(store: &CatalogStore, number: u32) -> Result<CatalogVersion, Refusal> {
    store.version(number)?.ok_or_else(|| Refusal::not_found(format!("version {number}")))
}

fn summary(control: &Control, store: &CatalogStore, version: &CatalogVersion) -> Result<Value, Refusal> {
    let edits = store.edits(version)?;
    Ok(json!({
        "number": version.number,
        "state": if version.number == control.live.borrow().version { "live" } else if version.is_trial { "canary only" } else { "past" },
        "created": version.created.timestamp().to_string(),
        "author": version.author,
        "note": version.note,
        "touches": Vec::from_iter(edits.iter().take(NAMED_EDITS).map(|edit| edit.name()).chain((edits.len() > NAMED_EDITS).then(|| "…".into()))),
        "has_more_edits": edits.len() > MAX_LISTED_EDITS,
    }))
}

pub(super) async fn list(State(control): Shared, Params(query): Params<PageQuery>) -> Answer<Page<Value>> {
    spawn_blocking(move || {
        let (store, mut before, mut items) =
            (control.catalogs.own_store()?, query.before()?.unwrap_or(u32::MAX), Vec::new());
        while items.len() < query.limit()?
            && let Some(version) = store.before(before)?
        {
            items.push(summary(&control, &store, &version)?);
            before = version.number;
        }
        query.page(items, |version| version["number"].to_string())
    })
    .await?
}

pub(super) async fn show(State(control): Shared, Named(number): Named<u32>) -> Answer<Value> {
    let store = control.catalogs.store();
    let version = find(&store, number)?;
    let mut shown = summary(&control, &store, &version)?;
    shown["edits"] = json!(store.edits(&version)?);
    Ok(Json(shown))
}

fn gone(number: u32) -> Conflict {
    Conflict(format!("the text of version {number} is no longer kept"))
}

pub(super) async fn export(State(control): Shared, Named(number): Named<u32>) -> Result<String, Refusal> {
    let store = control.catalogs.own_store()?;
    spawn_blocking(move || Ok(store.source(&find(&store, number)?).context(gone(number))?.text)).await?
}

pub(super) async fn roll_back(mut proposer: Proposer, Named(number): Named<u32>) -> Result<Published, Refusal> {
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
    proposer.replace(given, Some(live)).await
}
