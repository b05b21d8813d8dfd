//! One user at a time: tags and buyer IDs, export and erasure. IDs come in bodies, which proxies do not log.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::audience::{Forms, Library, WHOLE_WEIGHT, weight};
use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES, User, UserKey};
use adshard_engine::identity::LinkReport;
use adshard_engine::notes::{Note, Subject};
use adshard_engine::time::Second;
use adshard_engine::{catalog, fold};
use adshard_shards::state::{Change, Known};
use adshard_storage::log::Log;
use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::{Document, Refusal, detached};
use crate::control::api::{Erased, Person, UserNotes};
use crate::control::{Control, Mistake, upkeep};
use crate::lines;
use crate::spare_time;

pub(super) fn user(control: &Control, written: &str) -> Result<User, Mistake> {
    let id = DeviceId::new(written).filter(|id| id.as_str().len() <= MAX_DEVICE_ID_BYTES && !id.is_junk());
    id.map(|id| control.fleet.user(&id))
        .ok_or_else(|| Mistake::new(format!("`{written:.64}` is not a usable device ID")))
}

/// When something that is set now ends.
pub(super) fn expiry(ttl: Option<&str>, retention_seconds: u32, now: Second) -> Result<Second, Mistake> {
    let seconds = ttl.map(catalog::seconds).transpose().map_err(|remedy| Mistake::new(format!("`ttl`: {remedy}")))?;
    Ok(now.plus(seconds.unwrap_or(retention_seconds).min(retention_seconds)))
}

/// All are checked before any is made.
pub(super) async fn set_notes(
    State(control): State<Arc<Control>>,
    Document(users): Document<Vec<UserNotes>>,
) -> Result<Json<Value>, Refusal> {
    let (snapshot, now, retention) =
        (control.snapshot(), SystemTime::now().into(), control.keeper.declared().retention_seconds(None));
    let change = |UserNotes { id, tags, buyer_ids, ttl }: &UserNotes| {
        let (mut notes, until) = (Vec::new(), expiry(ttl.as_deref(), retention, now)?);
        for tag in tags {
            let [value, given_weight] = [Some(&tag.value), tag.weight.as_ref()]
                .map(|value| value.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)));
            let (attribute, value) = (&fold(&tag.attribute), &fold(&value.unwrap_or_default()));
            snapshot.root().check_tag(attribute, value).map_err(Mistake::new)?;
            let weight = given_weight
                .map_or(Some(WHOLE_WEIGHT), |text| weight(&text))
                .ok_or(Mistake::new("a weight is from 0 to 1"))?;
            Note { subject: Subject::Tag { attribute, value, weight }, until }.write(&mut notes);
        }
        for (dsp, id) in buyer_ids {
            let until = if id.is_some() { until } else { now };
            Note { subject: Subject::BuyerId { dsp: &fold(dsp), id: id.as_deref().unwrap_or_default() }, until }
                .write(&mut notes);
        }
        Ok::<_, Mistake>((user(&control, id)?, Change::Notes(notes)))
    };
    control.fleet.change(users.iter().map(change).collect::<Result<_, _>>()?).await?;
    Ok(Json(json!({ "users": users.len() })))
}

pub(super) async fn link(State(control): State<Arc<Control>>) -> Result<Json<LinkReport>, Refusal> {
    Ok(Json(upkeep::link(&control).await?))
}

/// The keys of the ID in every form, and the users who are linked to it.
fn identify(control: &Control, library: &Library, written: &str) -> Result<(User, Vec<UserKey>, Vec<User>), Mistake> {
    let user = user(control, written)?;
    let mut keys = vec![user.key];
    Forms { raw: true, md5: true, sha256: true }.digest_keys(written, control.fleet.salt(), |key| keys.push(key));
    Ok((user, keys, library.links.iter().flat_map(|links| links.of(&user.key, Second(0))).collect()))
}

pub(super) async fn export(
    State(control): State<Arc<Control>>,
    Document(Person { id }): Document<Person>,
) -> Result<Json<Value>, Refusal> {
    let (library, now) = (control.keeper.store.library(), SystemTime::now().into());
    let (user, keys, linked) = identify(&control, &library, &id)?;
    let Known { record, notes, touches } = control.fleet.inspect(Some(user)).await?.0.unwrap_or_default();
    control.fleet.flush_log().await?;
    let time = |until: Second| (until != Second::NEVER).then(|| until.timestamp().to_string());
    let tag = |source: &str, attribute: &str, value: &str, weight: u8, until| json!({ "attribute": attribute, "value": value, "weight": f64::from(weight) / 100.0, "until": time(until), "source": source });
    let (mut tags, mut singles, mut buyer_ids) = (Vec::new(), Vec::new(), Vec::new());
    for (source, profiles) in &library.profiles {
        let stored = keys.iter().flat_map(|key| profiles.tags_of(key, now));
        tags.extend(
            stored.map(|(stored, (attribute, value))| tag(source, attribute, value, stored.weight, stored.until)),
        );
    }
    for Note { subject, until } in Note::read_all(&notes, now) {
        match subject {
            Subject::Tag { attribute, value, weight } => tags.push(tag("live", attribute, value, weight, until)),
            Subject::Member { list, after, .. } if library.lists.get(list).is_some_and(|list| list.version > after) => {
            }
            Subject::Member { list, is_in, .. } => {
                singles.push(json!({ "list": list, "member": is_in, "until": time(until) }))
            }
            Subject::BuyerId { dsp, id } => buyer_ids.push(json!({ "dsp": dsp, "id": id, "until": time(until) })),
        }
    }
    let folder = control.folder.clone();
    let (events, decisions) = spare_time::run(move || lines::of_user(&folder, user.key)).await??;
    Ok(Json(json!({
        "id": id,
        "key": user.key.to_string(),
        "lists": Vec::from_iter(library.lists_with(&keys)),
        "single_changes": singles,
        "tags": tags,
        "buyer_ids": buyer_ids,
        "linked_keys": Vec::from_iter(linked.iter().map(|other| other.key.to_string())),
        "frequency_counts": Vec::from_iter(record.counts().map(|(count, until)| json!({ "count": count, "until": time(until) }))),
        "touches": Vec::from_iter(touches.iter().map(|(kind, campaign, until)| json!({ "kind": kind.as_touch(), "campaign": campaign, "until": time(*until) }))),
        "events": events,
        "decisions": decisions,
    })))
}

/// The log goes first, so that no later run links the user again from it.
pub(super) async fn erase(
    State(control): State<Arc<Control>>,
    Document(Person { id }): Document<Person>,
) -> Result<Json<Erased>, Refusal> {
    let library = control.keeper.store.library();
    let (user, mut keys, linked) = identify(&control, &library, &id)?;
    let users = Vec::from_iter(linked.iter().copied().chain([user]));
    keys.extend(linked.iter().map(|other| other.key));
    let profiles =
        library.profiles.iter().filter(|(_, profiles)| keys.iter().any(|key| profiles.dictionary.get(key).is_some()));
    let sources = library.lists_with(&keys).chain(profiles.map(|(id, _)| id.as_str())).map(String::from).collect();
    drop(library);
    detached(async move {
        control.fleet.change(users.iter().map(|&user| (user, Change::Erase)).collect()).await?;
        control.fleet.flush_log().await?;
        let owned = control.clone();
        spare_time::run(move || {
            Log::of(&owned.folder)
                .erase(&Vec::from_iter(users.iter().map(|user| user.key)))
                .and_then(|()| owned.keeper.store.erase(&keys))
        })
        .await??;
        control.switch(|_| ()).await?;
        Ok(Json(Erased { linked_ids: linked.len(), sources }))
    })
    .await
}
