//! Sends sampled traces to an OpenTelemetry collector, as OTLP in JSON.

use std::time::{Duration, UNIX_EPOCH};

use adshard_shards::{STAGES, Trace};
use anyhow::Result;
use serde_json::{Value, json};

use crate::control::Control;

/// OTLP's kinds of span.
const INTERNAL: u8 = 1;
const SERVER: u8 = 2;

pub(in crate::control) async fn export(control: &Control, endpoint: &str) -> Result<()> {
    let by_shard = control.fleet.take_traces().await?;
    let spans = Vec::from_iter(
        (0..).zip(&by_shard).flat_map(|(shard, traces)| traces.iter().flat_map(move |it| spans(shard, it))),
    );
    if spans.is_empty() {
        return Ok(());
    }
    let resource =
        json!({ "attributes": [text("service.name", "adshard"), text("service.version", env!("CARGO_PKG_VERSION"))] });
    let body = json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "scope": { "name": "adshard" }, "spans": spans }] }] });
    let url = format!("{}/v1/traces", endpoint.trim_end_matches("/v1/traces"));
    super::post(url, Vec::new(), body.to_string()).await
}

fn text(key: &str, value: &str) -> Value {
    json!({ "key": key, "value": { "stringValue": value } })
}

/// Without a caller's trace, the trace's ID is the request's.
fn spans(shard: usize, trace: &Trace) -> Vec<Value> {
    let (own, mut at) = (rand::random_range(1..u64::MAX), trace.began.duration_since(UNIX_EPOCH).unwrap_or_default());
    let span = |name: &str, kind: u8, [id, parent]: [Option<u64>; 2], start: Duration, length: Duration| {
        let hex = |id: Option<u64>| id.map(|id| format!("{id:016x}")).unwrap_or_default();
        json!({
            "traceId": format!("{:032x}", trace.parent.map_or(trace.request_id, |parent| parent.trace)),
            "spanId": hex(id),
            "parentSpanId": hex(parent),
            "name": name,
            "kind": kind,
            "startTimeUnixNano": start.as_nanos().to_string(),
            "endTimeUnixNano": (start + length).as_nanos().to_string(),
        })
    };
    let mut all = vec![span(
        "ad request",
        SERVER,
        [Some(own), trace.parent.map(|parent| parent.span)],
        at,
        trace.laps.iter().sum(),
    )];
    let whole = |key, number: usize| json!({ "key": key, "value": { "intValue": number.to_string() } });
    let (id, slots) = (format!("{:032x}", trace.request_id), trace.slots.join(","));
    all[0]["attributes"] = json!([
        text("adshard.request_id", &id),
        text("adshard.slots", &slots),
        whole("adshard.ads", trace.ads),
        whole("adshard.shard", shard)
    ]);
    for (name, lap) in STAGES.into_iter().zip(trace.laps).filter(|(_, lap)| !lap.is_zero()) {
        all.push(span(name, INTERNAL, [Some(rand::random_range(1..u64::MAX)), Some(own)], at, lap));
        at += lap;
    }
    all
}
