//! For setting a DSP up: the request that it gets, what becomes of its reply, and what each mapping rule does.

use adshard_engine::catalog::{self, Format};
use adshard_engine::exchange::mapping;
use adshard_net::server::MAX_BODY_BYTES;
use adshard_shards::Echo;
use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::catalog::{explained, user_of};
use super::{Answer, Document, Named, Refusal, Shared};
use crate::control::now;
use crate::input;

const MAX_MAPPED_BYTES: usize = 256 * 1024;
const MAX_WRITTEN_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trial {
    /// An ad request.
    request: Box<RawValue>,
    #[serde(default)]
    send: bool,
    reply: Option<String>,
}

pub(super) async fn sound(
    State(control): Shared,
    Named(dsp): Named<String>,
    Document(Trial { request, send, reply }): Document<Trial>,
) -> Answer<Value> {
    let (body, has_reply) = (Bytes::from(request.get().to_owned()), send || reply.is_some());
    if body.len() > MAX_BODY_BYTES {
        return Err(Refusal::bad_request(format!("`request` may have {MAX_BODY_BYTES} bytes, as any ad request")));
    }
    let echo = match (send, reply) {
        (true, Some(_)) => return Err(Refusal::bad_request("give `send` or `reply`, and not both")),
        (true, None) => Echo::Live,
        (false, reply) => reply.map_or(Echo::None, Echo::Given),
    };
    let user = user_of(&control, &body)?;
    let sounding = control.fleet.sound(user, body.clone(), dsp.clone(), echo).await?.map_err(Refusal::bad_request)?;
    let auction = (sounding.live, sounding.solicited);
    let explanation = explained(control, body, auction, None, Some(0)).await?;
    let bids = explanation.slots.into_iter().flat_map(|slot| slot.bids).filter(|bid| has_reply && bid.dsp == dsp);
    let ([openrtb_request, request], [reply, openrtb_reply]) = (sounding.requests, sounding.replies);
    Ok(Json(json!({
        "passed_over": sounding.passed_over.map(|it| json!({ "reason": it.reason, "detail": it.detail })),
        "openrtb_request": openrtb_request,
        "request": request,
        "status": sounding.status,
        "seconds": sounding.time.map(|time| time.as_secs_f64()),
        "reply": reply,
        "openrtb_reply": openrtb_reply,
        "bids": Vec::from_iter(bids),
        "warnings": explanation.warnings,
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mapping {
    rules: Box<RawValue>,
    document: Box<RawValue>,
}

pub(super) async fn map(Document(Mapping { rules, document }): Document<Mapping>) -> Answer<Value> {
    if document.get().len() > MAX_MAPPED_BYTES {
        return Err(Refusal::bad_request(format!("`document` may have {MAX_MAPPED_BYTES} bytes")));
    }
    let document: Value = serde_json::from_str(document.get()).map_err(Refusal::bad_request)?;
    spawn_blocking(move || {
        // The rules are read just as they would be when they are saved.
        let dsp = format!(r#""id": "d", "endpoint": "http://d/", "slots": "s", "mapping": {{"response": {rules}}}"#);
        let text = format!(r#"{{"slots": {{"id": "s"}}, "dsps": {{{dsp}}}}}"#);
        let checked = catalog::check(&text, Format::Json, now(), input::compile);
        let faults = Vec::from_iter(checked.faults.into_iter().map(|fault| fault.message.replace("DSP `d`: ", "")));
        let Some(snapshot) = checked.value else {
            return Ok(Json(json!({ "faults": faults, "steps": [], "result": null })));
        };
        let (mut result, mut room) = (document.clone(), MAX_WRITTEN_BYTES);
        let steps = snapshot.root().exchange.dsps[0].wire.mapping.response.iter().map(|rule| {
            let before = result.clone();
            mapping::apply_one(rule, &document, &mut result, &mut room).map(|()| json_patch::diff(&before, &result))
        });
        let steps = steps.collect::<Result<Vec<_>, _>>().map_err(Refusal::bad_request)?;
        Ok(Json(json!({ "faults": [], "steps": steps, "result": result })))
    })
    .await?
}
