//! Looking at requests: a past one, those that come now, and those in shadow.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use adshard_engine::decision::{Explanation, Focus};
use adshard_engine::device::DeviceId;
use adshard_engine::sample::Sample;
use anyhow::Context;
use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde_json::{Map, Value, json};

use super::server::watch_time;
use super::{Answer, Named, Params, Refusal, Shared, parsed};
use crate::control::api::{CampaignQuery, CaptureQuery, ExplainQuery};
use crate::control::{Conflict, Control};
use crate::lines::decision;
use crate::{input, spare_time};

const COLLECT_EVERY: Duration = Duration::from_millis(100);
const MAX_CAPTURED_BYTES: usize = 256 << 20;
/// What is kept of a request, and of its `device`, unless it is captured raw.
const IMPERSONAL: [&str; 6] = ["slots", "attributes", "device", "privacy", "app", "timeout_ms"];
const OF_MANY_DEVICES: [&str; 4] = ["id", "ua", "width", "height"];

pub(super) async fn look_up(State(control): Shared, Named(id): Named<String>) -> Answer<Value> {
    let id = input::request_id(&id).map_err(Refusal::bad_request)?;
    control.fleet.flush_log().await?;
    let trace = control.fleet.debug_trace(id).await?;
    let logged = spare_time::run(move || decision::find(&control.folder, id, decision::line)).await??;
    if logged.is_none() && trace.is_none() {
        return Err(Refusal(StatusCode::NOT_FOUND, decision::NOT_FOUND.into()));
    }
    Ok(Json(json!({ "decision": logged, "trace": trace })))
}

pub(super) async fn explain(
    State(control): Shared,
    Named(id): Named<String>,
    Params(CampaignQuery { campaign }): Params<CampaignQuery>,
    Params(ExplainQuery { most }): Params<ExplainQuery>,
) -> Answer<Explanation> {
    let id = input::request_id(&id).map_err(Refusal::bad_request)?;
    control.fleet.flush_log().await?;
    let found = spare_time::run(move || {
        let focus = Focus { campaign: campaign.as_deref(), most, blocks: None };
        decision::find(&control.folder, id, |logged| crate::explain::logged(&control.folder, logged, focus))
    });
    let found = found.await??.ok_or(Refusal(StatusCode::NOT_FOUND, decision::NOT_FOUND.into()))?;
    found.map(Json).map_err(Refusal::bad_request)
}

/// The same device keeps the same pseudonym, so that caps work when it is replayed.
fn disguise(control: &Control, request: &mut Map<String, Value>) {
    request.retain(|key, _| IMPERSONAL.contains(&key.as_str()));
    if let Some(Value::Object(device)) = request.get_mut("device") {
        device.retain(|key, _| OF_MANY_DEVICES.contains(&key.as_str()));
        if let Some(id) = device.get_mut("id") {
            *id = id.as_str().and_then(DeviceId::new).map(|id| control.fleet.user(&id).key.to_string()).into();
        }
    }
}

pub(super) async fn capture(
    State(control): Shared,
    Params(CaptureQuery { duration, share, raw }): Params<CaptureQuery>,
) -> Result<String, Refusal> {
    let end = Instant::now() + watch_time("duration", duration.as_deref())?;
    let share = Sample::of_millionths((parsed("share", share.as_deref(), input::share)?.unwrap_or(1.0) * 1e6) as u32);
    let _turn = control.capturing.try_lock().context(Conflict("another capture is running".into()))?;
    let (mut bodies, mut bytes) = (Vec::new(), 0);
    while Instant::now() < end && bytes < MAX_CAPTURED_BYTES {
        bodies.extend(control.fleet.capture(Some(share)).await?.into_iter().inspect(|body| bytes += body.len()));
        tokio::time::sleep(COLLECT_EVERY).await;
    }
    bodies.extend(control.fleet.capture(None).await?);
    let control = control.clone();
    let line = move |body: bytes::Bytes| {
        let mut request = serde_json::from_slice(&body).ok()?;
        (!raw).then(|| disguise(&control, &mut request));
        Some(format!("{}\n", Value::Object(request)))
    };
    Ok(tokio::task::spawn_blocking(move || bodies.into_iter().filter_map(line).collect()).await?)
}

pub(super) async fn shadow(State(control): Shared) -> Answer<Vec<Value>> {
    let mut all = BTreeMap::<_, u64>::new();
    control
        .fleet
        .comparisons()
        .await?
        .into_iter()
        .flatten()
        .for_each(|(key, count)| *all.entry(key).or_default() += count);
    Ok(Json(all.into_iter().map(|([slot, incumbent, ours], count)| json!({ "slot": slot, "incumbent": incumbent, "adshard": ours, "requests": count })).collect()))
}
