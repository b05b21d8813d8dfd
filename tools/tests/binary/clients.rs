//! Real clients that others wrote: Prebid.js in Chromium, and a VAST parser.

use std::process::Command;

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::wait_for;
use crate::inbound::{VIDEO, vast};

fn run(script: &str, url: &str) -> Value {
    let output = Command::new("node")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"))
        .args([script, url])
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
    let seen = run("prebid.js", &format!("http://{}", market.server.shared));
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
    let ads = run("vast.js", &format!("http://{}/vast?slot=top&count=2", market.server.shared));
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
