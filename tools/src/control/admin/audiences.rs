//! Refreshing and deleting lists, and adding and removing single IDs.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::audience::Version;
use adshard_engine::notes::{Note, Subject};
use adshard_engine::time::Second;
use adshard_engine::{catalog, fold};
use adshard_shards::state::Change;
use adshard_storage::audiences::Kind;
use adshard_storage::audiences::import::ImportReport;
use anyhow::{Result, ensure};
use axum::Json;
use axum::extract::State;
use tokio::task::spawn_blocking;

use super::{Document, Params, Refusal, users};
use crate::audiences::Asked;
use crate::audiences::sources::Source;
use crate::audiences::status::Status;
use crate::control::api::{AudienceQuery, Members};
use crate::control::{Control, Mistake};

pub(super) async fn list(
    State(control): State<Arc<Control>>,
    Params(AudienceQuery { id }): Params<AudienceQuery>,
) -> Result<Json<Vec<Status>>, Refusal> {
    Ok(Json(match id {
        Some(id) => vec![status(&control, &id)?],
        None => control.keeper.statuses(control.snapshot().root(), None),
    }))
}

pub(super) fn status(control: &Control, id: &str) -> Result<Status> {
    let found = control.keeper.statuses(control.snapshot().root(), Some(&fold(id))).pop();
    Ok(found.ok_or_else(|| Mistake::new(format!("there is no audience `{id:.64}`; see `audience list`")))?)
}

/// Once every shard serves the list as it stands.
pub(super) async fn served(control: &Control, id: &str) -> Result<Json<Status>, Refusal> {
    control.switch(|_, _| ()).await?;
    Ok(Json(status(control, id)?))
}

/// The folded ID and the kind of a list that is to be written.
pub(super) fn target(control: &Control, id: &str, wanted: Option<Kind>) -> Result<(String, Kind)> {
    let id = fold(catalog::id(id.trim()).map_err(|remedy| Mistake::new(format!("the audience's ID: {remedy}")))?);
    let known = status(control, &id).ok().map(|status| status.kind);
    let other = || {
        Mistake::new(format!(
            "`{id}` is {}; choose another ID",
            if known == Some(Kind::List) { "a list" } else { "a set of profiles" }
        ))
    };
    ensure!(known.zip(wanted).is_none_or(|(known, wanted)| known == wanted), other());
    let has_room = known.is_some() || control.keeper.store.count() < 3 * catalog::MAX_IMPORTS;
    ensure!(has_room, Mistake::new("there are too many audiences; delete some"));
    Ok((id, known.or(wanted).unwrap_or_default()))
}

pub(super) async fn refresh(
    State(control): State<Arc<Control>>,
    Params(AudienceQuery { id }): Params<AudienceQuery>,
) -> Result<Json<Status>, Refusal> {
    let (id, declared) = (status(&control, &id.unwrap_or_default())?.id, control.keeper.declared());
    let list = declared.lists.get(&id).filter(|list| matches!(list.source, Source::File(_) | Source::Url(_)));
    let list = list.ok_or_else(|| Mistake::new(format!("the catalog has no file or URL for `{id}`")))?;
    control.keeper.load(&id, list, Asked::ByOperator).await?.map_err(Refusal::bad_request)?;
    served(&control, &id).await
}

pub(super) async fn delete(
    State(control): State<Arc<Control>>,
    Params(AudienceQuery { id }): Params<AudienceQuery>,
) -> Result<Json<Status>, Refusal> {
    let Status { id, kind, .. } = status(&control, &id.unwrap_or_default())?;
    let change = control.keeper.begin(&id, kind);
    spawn_blocking(move || change.delete()).await??;
    served(&control, &id).await
}

pub(super) async fn clear(
    State(control): State<Arc<Control>>,
    Params(AudienceQuery { id }): Params<AudienceQuery>,
) -> Result<Json<Status>, Refusal> {
    let Status { id, kind, .. } = status(&control, &id.unwrap_or_default())?;
    let change = control.keeper.begin(&id, kind);
    spawn_blocking(move || change.replace(None, ImportReport::default())).await??;
    served(&control, &id).await
}

pub(super) async fn members(
    State(control): State<Arc<Control>>,
    Document(members): Document<Members>,
) -> Result<Json<Status>, Refusal> {
    let (list, _) = target(&control, &status(&control, &members.id)?.id, Some(Kind::List))?;
    let (now, after): (Second, Version) = (SystemTime::now().into(), control.keeper.store.next_version());
    let until = users::expiry(members.ttl.as_deref(), control.keeper.declared().retention_seconds(Some(&list)), now)?;
    let mut changes = Vec::new();
    for (devices, is_in) in [(&members.add, true), (&members.remove, false)] {
        let mut note = Vec::new();
        Note { subject: Subject::Member { list: &list, is_in, after }, until }.write(&mut note);
        for device in devices {
            changes.push((users::user(&control, device)?, Change::Notes(note.clone())));
        }
    }
    let outcome = control.fleet.change(changes).await;
    control.singles_changed.notify_one();
    outcome?;
    Ok(Json(status(&control, &list)?))
}
