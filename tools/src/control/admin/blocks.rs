//! Emergency blocks. They wait for no approval, compile or other change.

use std::collections::BTreeMap;
use std::sync::Arc;

use adshard_engine::blocks::{Blocked, Blocks};
use adshard_storage::registry::{Record, Registry};
use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::Caller;
use super::{Answer, Named, Params, Refusal, Shared};
use crate::control::api::NoteQuery;
use crate::control::{Conflict, Control, now};

const MAX_BLOCKS: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Block {
    blocked: Blocked,
    by: String,
    since: String,
    note: String,
}

impl Record for Block {
    const KIND: &str = "block";
}

fn compiled<'b>(all: impl IntoIterator<Item = &'b Block>) -> Option<Arc<Blocks>> {
    Blocks::of(all.into_iter().map(|block| &block.blocked)).map(Arc::new)
}

pub(in crate::control) fn stored(registry: &Registry) -> anyhow::Result<Option<Arc<Blocks>>> {
    Ok(compiled(registry.all()?.iter().map(|(_, block)| block)))
}

fn named((kind, name): (String, String)) -> Result<Blocked, Refusal> {
    serde_json::from_value::<Blocked>(json!({ kind: name }))
        .map_err(Refusal::bad_request)?
        .checked()
        .map_err(Refusal::bad_request)
}

pub(super) async fn list(State(control): Shared) -> Answer<Vec<Block>> {
    Ok(Json(control.registry.all()?.into_iter().map(|(_, block)| block).collect()))
}

/// A typing error would leave the ad running, so the reply says if the catalog has nothing of that name.
pub(super) async fn add(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(name): Named<(String, String)>,
    Params(NoteQuery { note }): Params<NoteQuery>,
) -> Answer<Value> {
    let block = Block {
        blocked: named(name)?,
        by: caller.name,
        since: now().timestamp().to_string(),
        note: format!("{:.500}", note.unwrap_or_default()),
    };
    {
        let (mut served, key) = (control.blocks.lock().await, block.blocked.to_string());
        let mut all = BTreeMap::from_iter(control.registry.all()?);
        all.insert(key.clone(), block.clone());
        if all.len() > MAX_BLOCKS {
            return Err(
                Conflict(format!("there are {MAX_BLOCKS} blocks; move some into the catalog, and lift them")).into()
            );
        }
        // The shards come before the disk.
        *served = compiled(all.values());
        control.fleet.block(served.clone()).await?;
        anyhow::Context::context(
            control.registry.put(&key, &block),
            "it is blocked, but only until the next restart or block",
        )?;
    }
    let warning = (!is_known(&control, &block.blocked))
        .then(|| format!("the catalog has no {}; check the spelling", block.blocked));
    Ok(Json(json!({ "blocked": block.blocked, "warning": warning })))
}

/// Bids may name any advertiser, domain or creative.
fn is_known(control: &Control, blocked: &Blocked) -> bool {
    let Some((_, objects)) = control.objects.borrow().clone() else { return true };
    let (campaign, has_dsps) = (|id| objects.get("campaigns", Some(id)), objects.list("dsps").next().is_some());
    let mentions = |json: &str, name: &str| json.to_lowercase().contains(&name.to_lowercase());
    match blocked {
        Blocked::Campaign(id) => campaign(id).is_some(),
        Blocked::Creative(name) => name.split_once('/').is_some_and(|(owner, id)| {
            objects.get("dsps", Some(owner)).is_some()
                || campaign(owner).is_some_and(|it| {
                    let creatives =
                        it["creatives"].as_array().map_or(std::slice::from_ref(&it["creatives"]), Vec::as_slice);
                    creatives.iter().any(|creative| super::objects::text(&creative["id"]) == id)
                })
        }),
        Blocked::Domain(_) => true,
        Blocked::Advertiser(name) => {
            let written = format!("\"advertiser\":{}", json!(name));
            has_dsps && name.contains('.') || objects.list("campaigns").any(|(_, json)| mentions(json, &written))
        }
    }
}

pub(super) async fn lift(State(control): Shared, Named(name): Named<(String, String)>) -> Answer<Vec<Block>> {
    let (key, mut served) = (named(name)?.to_string(), control.blocks.lock().await);
    if !control.registry.remove::<Block>(&key)? {
        return Err(Refusal::not_found(format!("block of the {key}")));
    }
    *served = stored(&control.registry)?;
    control.fleet.block(served.clone()).await?;
    list(State(control.clone())).await
}
