//! One user at a time: tags and buyer IDs, export and erasure. IDs come in bodies, which proxies do not log.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::audience::{Forms, Library, Version, WHOLE_WEIGHT, weight};
use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES, User, UserKey};
use adshard_engine::identity::{Identity, LinkReport};
use adshard_engine::notes::{MAX_BYTES_PER_USER, NoRoom, Note, Subject};
use adshard_engine::time::Second;
use adshard_engine::{catalog, fold};
use adshard_shards::state::{Change, Known};
use adshard_storage::log::Log;
use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::{Document, Refusal};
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
        if notes.len() > MAX_BYTES_PER_USER {
            return Err(Mistake::new(NoRoom::ForUser));
        }
        Ok::<_, Mistake>((user(&control, id)?, Change::Notes(notes)))
    };
    control.fleet.change(users.iter().map(change).collect::<Result<_, _>>()?).await?;
    Ok(Json(json!({ "users": users.len() })))
}

pub(super) async fn link(State(control): State<Arc<Control>>) -> Result<Json<LinkReport>, Refusal> {
    Ok(Json(upkeep::link(&control).await?))
}

/// The ID in every form, and then those that are linked to it.
fn identify(control: &Control, library: &Library, written: &str) -> Result<Vec<Identity>, Mistake> {
    let mut own = Identity { user: user(control, written)?, digests: Default::default() };
    Forms { raw: true, md5: true, sha256: true }
        .digest_keys(written, control.fleet.salt(), |key| own.digests.push(key));
    let key = own.user.key;
    Ok([own].into_iter().chain(library.links.iter().flat_map(|links| links.of(&key, Second(0)))).collect())
}

pub(super) async fn export(
    State(control): State<Arc<Control>>,
    Document(Person { id }): Document<Person>,
) -> Result<Json<Value>, Refusal> {
    let (library, mut devices) = (control.keeper.store.library(), Vec::new());
    let identities = identify(&control, &library, &id)?;
    for identity in &identities {
        devices.push(device(
            &library,
            identity,
            control.fleet.inspect(Some(identity.user)).await?.0.unwrap_or_default(),
        ));
    }
    control.fleet.flush_log().await?;
    let keys = Vec::from_iter(identities.iter().map(|identity| identity.user.key));
    let (events, decisions) = spare_time::run(move || lines::of_user(&control.folder, &keys)).await??;
    let mut all = devices.remove(0);
    (all["id"], all["linked"], all["events"], all["decisions"]) =
        (id.into(), devices.into(), json!(events), decisions.into());
    Ok(Json(all))
}

/// What its shard has about it now.
pub(super) async fn inspect(
    State(control): State<Arc<Control>>,
    Document(Person { id }): Document<Person>,
) -> Result<Json<Value>, Refusal> {
    let library = control.keeper.store.library();
    let own = identify(&control, &library, &id)?.remove(0);
    let mut all = device(&library, &own, control.fleet.inspect(Some(own.user)).await?.0.unwrap_or_default());
    (all["partition"], all["shard"]) =
        (json!(own.user.partition), json!(control.fleet.table().owner(own.user.partition)));
    Ok(Json(all))
}

pub(super) async fn reset(
    State(control): State<Arc<Control>>,
    Document(person): Document<Person>,
) -> Result<Json<Value>, Refusal> {
    control.fleet.change(vec![(user(&control, &person.id)?, Change::Reset)]).await?;
    inspect(State(control), Document(person)).await
}

fn device(library: &Library, identity: &Identity, Known { record, notes, touches }: Known) -> Value {
    let (keys, now) = (Vec::from_iter(identity.keys()), SystemTime::now().into());
    let time = |until: Second| (until != Second::NEVER).then(|| until.timestamp().to_string());
    let tag = |source: &str, attribute: &str, value: &str, weight: u8, until| json!({ "attribute": attribute, "value": value, "weight": f64::from(weight) / 100.0, "until": time(until), "source": source });
    let (mut tags, mut singles, mut buyer_ids) = (Vec::new(), Vec::new(), Vec::new());
    let mut hidden = Vec::new();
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
            Subject::Hidden { facet, name } => {
                hidden.push(json!({ "kind": facet, "name": name, "until": time(until) }))
            }
            Subject::BuyerId { dsp, id } => buyer_ids.push(json!({ "dsp": dsp, "id": id, "until": time(until) })),
        }
    }
    json!({
        "key": identity.user.key.to_string(),
        "lists": Vec::from_iter(library.lists_with(&keys)),
        "single_changes": singles,
        "tags": tags,
        "buyer_ids": buyer_ids,
        "hidden": hidden,
        "frequency_counts": Vec::from_iter(record.counts().map(|(count, until)| json!({ "count": count, "until": time(until) }))),
        "touches": Vec::from_iter(touches.iter().map(|(kind, campaign, until)| json!({ "kind": kind.as_touch(), "campaign": campaign, "until": time(*until) }))),
    })
}

pub(super) async fn erase(
    State(control): State<Arc<Control>>,
    Document(Person { id }): Document<Person>,
) -> Result<Json<Erased>, Refusal> {
    user(&control, &id)?;
    // An import that is under way may have the user, and the log may have IDs that are not linked yet.
    control.keeper.settled(&(Version(0)..control.keeper.store.next_version())).await;
    upkeep::link(&control).await?;
    let library = control.keeper.store.library();
    let identities = identify(&control, &library, &id)?;
    let (keys, linked_ids): (Vec<UserKey>, _) =
        (identities.iter().flat_map(Identity::keys).collect(), identities.len() - 1);
    let profiles =
        library.profiles.iter().filter(|(_, profiles)| keys.iter().any(|key| profiles.dictionary.get(key).is_some()));
    let sources = library.lists_with(&keys).chain(profiles.map(|(id, _)| id.as_str())).map(String::from).collect();
    control.fleet.change(identities.iter().map(|identity| (identity.user, Change::Erase)).collect()).await?;
    control.fleet.flush_log().await?;
    let owned = control.clone();
    // The log goes first, so that no later run links the user again from it.
    spare_time::run(move || Log::of(&owned.folder).erase(&keys).and_then(|()| owned.keeper.store.erase(&keys)))
        .await??;
    upkeep::share_singles(&control).await?;
    Ok(Json(Erased { linked_ids, sources }))
}
