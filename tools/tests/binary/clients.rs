//! Real clients that others wrote: Prebid.js in Chromium, a VAST parser and a protobuf library.

use std::process::Command;

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::wait_for;
use crate::inbound::{VIDEO, vast};
use crate::visit::{creative, native};

#[track_caller]
pub(crate) fn run(arguments: &[&str]) -> Value {
    let output = Command::new("node")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn prebid_js_wins_renders_and_counts_an_ad() {
    let bid = json!({"price": 2.13, "adm": "<p>A real bid at ${AUCTION_PRICE}</p>", "adomain": ["bid.example"], "burl": "$OWN/bill"});
    let more = "slots: [{id: top, sizes: 300x250}, {id: side, sizes: 300x250}]";
    let (dsps, campaigns) = ([("a", "sync_url: '$OWN/sync?${REDIRECT}'")], [("sale", "slots: side, price: {cpm: 1}")]);
    let market = Market::open(&dsps, &campaigns, more, json!({"a": [bid]}));
    let seen = run(&["prebid.js", &format!("http://{}", market.server.shared)]);
    assert_eq!(
        seen,
        json!({"top": {"bidder": "a", "bucket": "2.10", "text": "A real bid at 2.13"}, "side": {"bidder": "adshard", "bucket": "1.00", "text": "Sale"}})
    );
    market.expect_report("slot", "impressions,spend", json!([["side", 1, "0.001"], ["top", 1, "0.00213"]]));
    wait_for(|| (market.server.total("owed_notices") == 0).then_some(()));
    assert_eq!([market.bidder.heard("bill").len(), market.bidder.heard("sync").len()], [1, 1]);
}

#[test]
#[ignore = "needs `npm ci` in tools/tests/clients"]
fn an_independent_vast_client_reads_a_pod_and_its_events_count() {
    let campaigns = [("spot", &*format!("price: {{cpm: 5}}, {VIDEO}"))];
    let market = Market::open(
        &[("a", "")],
        &campaigns,
        "slots: [{id: top, video: true, max_ads: 2}]",
        json!({"a": [{"price": 9, "adm": vast(30)}]}),
    );
    let ads = run(&["vast.js", &format!("http://{}/vast?slot=top&count=2", market.server.shared)]);
    let facts = [0, 1].map(|nth| {
        json!([
            ads[nth]["title"],
            ads[nth]["seconds"],
            ads[nth]["media"],
            ads[nth]["impressions"].as_array().unwrap().len()
        ])
    });
    assert_eq!(
        facts,
        [json!(["Bid", 30, "https://cdn.example/bid.mp4", 2]), json!(["A & B", 20, "https://cdn.example/v.mp4", 1])]
    );
    let urls = [0, 1]
        .into_iter()
        .flat_map(|nth| ads[nth]["impressions"].as_array().unwrap().iter().chain([&ads[nth]["complete"][0]]));
    for url in urls.filter_map(Value::as_str).filter(|url| url.contains("/v1/")) {
        assert_eq!(market.server.connect().get(url).status, 204);
    }
    market.expect_report("slot", "impressions,spend,beacons", json!([["top", 2, "0.014", {"video_complete": 2}]]));
}

/// With lists of texts as JSON has them, and without what differs from one response to the next.
fn comparable(value: &Value) -> Value {
    match value {
        Value::Object(members) if members.contains_key("values") => members["values"].clone(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| {
                (key.clone(), if key == "request_id" { json!(value.is_string()) } else { comparable(value) })
            })
            .collect(),
        Value::Array(items) => items.iter().map(comparable).collect(),
        Value::String(url) if url.contains("/v1/") => url.split('/').nth(4).into(),
        _ => value.clone(),
    }
}

#[test]
#[ignore = "needs `npm ci` in tools/tests/clients"]
fn a_protobuf_library_with_our_proto_file_gets_what_json_gets() {
    let more = "feedback: true\nstyles: [{id: wide, format: native, ratio: '16:9'}]
slots: [{id: top, styles: wide, max_ads: 3, interaction: {label: Ad, close_after: 0, swipe: false, shake: true}, \
    reward: {url: '$OWN/grant', secret: sixteen-letters-long}, client_fallback: {waterfall: {network: n, placement: p}}}]";
    let rich = "title: Grüße, description: \"a\\nb\", image_url: 'https://cdn.example/p', size: 1280x700, fields: {button: Buy}, \
        video: {url: 'https://cdn.example/v', duration: 9s, size: 640x360}, trackers: {click: ['https://t.example/1', 'https://t.example/2']}, \
        actions: [{mini_program: {id: m, path: p}}, {download: {url: 'market://x', bundle: b, name: N}}]";
    let keys = format!("position: 2, targeting: os = ios and os = tv, {}", creative(5, rich));
    let market = Market::open(&[("a", "")], &[("sale", &keys)], more, json!({"a": [native(3, "Bid", [1280, 720])]}));
    let mut request = json!({"device": {"id": "ann", "width": 9}, "attributes": {"os": ["ios", "tv"]}, "slots": [{"id": "top", "count": 3}]});
    request["slots"].as_array_mut().unwrap().push(json!({"id": "unknown"}));
    let mut expected = comparable(&market.page(&request));
    assert_eq!(crate::visit::names(&expected), "a sale|");
    // Protobuf leaves out what is empty or zero.
    expected["slots"][1] = json!({"id": "unknown"});
    expected["slots"][0]["ads"][1]["crop"].as_object_mut().unwrap().remove("top");
    request["attributes"]["os"] = json!({"values": ["ios", "tv"]});
    let page = run(&["protobuf.js", &format!("http://{}", market.server.shared), &request.to_string()]);
    assert_eq!(comparable(&page), expected);
    assert_eq!(market.call(&page["slots"][0]["ads"][1], "click", "").status, 302);

    let torn = crate::harness::post("/v1/ads", "\x1a\x7f\x0a")
        .replace("Host:", "Content-Type: application/x-protobuf\r\nHost:");
    let reply = market.server.connect().send(&torn);
    assert!(reply.status == 400 && reply.body.contains("ads.proto"), "{reply:?}");
}
