//! Setting and rotating secrets. No route gives a value back.

use std::sync::Arc;

use adshard_engine::catalog::objects::reference;
use adshard_engine::catalog::{self, Format};
use adshard_engine::time::Second;
use adshard_net::ads::sealed;
use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::access::check_name;
use super::{Answer, Named, Params, Refusal, Shared, parsed};
use crate::control::api::SecretQuery;
use crate::control::changes::{self, compile_whole};
use crate::control::vault::Secret;
use crate::control::{Conflict, Control, now};

const MAX_SECRET_BYTES: usize = 8192;
const DEFAULT_OVERLAP_SECONDS: u32 = 86_400;

pub(super) async fn list(State(control): Shared) -> Answer<Vec<Value>> {
    let time = |at: Second| at.timestamp().to_string();
    let shown = |(name, Secret { set, before, .. })| json!({ "name": name, "set": time(set), "old_value_until": before.map(|(_, until)| until).filter(|&until| now() < until).map(time) });
    Ok(Json(control.registry.all()?.into_iter().map(shown).collect()))
}

async fn is_used(control: &Arc<Control>, name: &str) -> Result<bool, Refusal> {
    let ((_, objects), reference) = (control.objects().await?, reference(name));
    Ok(spawn_blocking(move || objects.to_text(Format::Json).contains(&reference)).await?)
}

pub(super) async fn set(
    State(control): Shared,
    Named(name): Named<String>,
    Params(SecretQuery { overlap }): Params<SecretQuery>,
    body: String,
) -> Answer<Vec<Value>> {
    check_name(&name)?;
    let overlap =
        parsed("overlap", overlap.as_deref(), |text| if text.trim() == "0" { Ok(0) } else { catalog::seconds(text) })?;
    let (value, overlap) = (body.trim().to_owned(), overlap.unwrap_or(DEFAULT_OVERLAP_SECONDS));
    if !(1..=MAX_SECRET_BYTES).contains(&value.len()) || value.contains(char::is_control) {
        return Err(Refusal::bad_request(format!("a secret is one line of up to {MAX_SECRET_BYTES} bytes")));
    }
    let (_turn, old) = (control.keys.lock().await, control.registry.get::<Secret>(&name)?);
    // Setting the same value again must not end an overlap.
    let before = old.as_ref().and_then(|old| {
        if old.value == value { old.before.clone() } else { Some((old.value.clone(), now().plus(overlap))) }
    });
    control.registry.put(&name, &Secret { value, set: now(), before: before.filter(|_| overlap > 0) })?;
    while let Some(old) = &old
        && is_used(&control, &name).await?
    {
        match compile_whole(&control).await {
            Ok(true) => break,
            Ok(false) => {}
            Err(cause) => {
                control.registry.put(&name, old)?;
                return Err(Refusal::bad_request(cause.context("the old value stays")));
            }
        }
    }
    if old.is_some() {
        changes::end_canary(&control, &format!("the secret `{name}` was changed")).await?;
    }
    list(State(control.clone())).await
}

pub(super) async fn delete(State(control): Shared, Named(name): Named<String>) -> Answer<Vec<Value>> {
    let _turn = control.turn.lock().await;
    if is_used(&control, &name).await? {
        return Err(Conflict(format!("the catalog uses `{name}`; take it out there first")).into());
    }
    if !control.registry.remove::<Secret>(&name)? {
        return Err(Refusal::not_found(format!("secret `{name}`")));
    }
    list(State(control.clone())).await
}

pub(super) async fn device_key(State(control): Shared) -> Answer<Value> {
    let snapshot = control.snapshot();
    let secret = snapshot
        .root()
        .inventory
        .entrance
        .device_secrets
        .first()
        .ok_or_else(|| Refusal::not_found("`device_secret` in the catalog"))?;
    Ok(Json(json!({ "public_key": sealed::public_key(secret) })))
}
