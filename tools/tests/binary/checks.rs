//! Outside eligibility checks.

use adshard_engine::signature::sign;
use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{post, wait_for};
use crate::visit::{names, request, with};

const SECRET: &str = "sixteen-letters-long";

/// Checks `x` and `y`, with further keys.
fn open([x, y]: [&str; 2], script: Value) -> Market {
    let check =
        |id, keys| format!("\n- {{<<: {{timeout_ms: 5000, secret: {SECRET}}}, id: {id}, url: '$OWN/{id}', {keys}}}");
    let campaigns = [
        ("both", "checks: [x, y], price: {cpm: 4}"),
        ("of_x", "checks: x, price: {cpm: 3}"),
        ("of_y", "checks: y, price: {cpm: 2}"),
        ("plain", "price: {cpm: 1}"),
        ("later", "checks: x, start: 2099-01-01, price: {cpm: 1}"),
        ("unmatched", "checks: x, targeting: os = tv, price: {cpm: 1}"),
    ];
    Market::open(
        &[],
        &campaigns,
        &format!("rules: {{id: off, targeting: os = off, block: all}}\nchecks:{}{}", check("x", x), check("y", y)),
        script,
    )
}

fn counts(market: &Market, check: &str) -> [u64; 3] {
    let shards = market.server.shards();
    ["calls", "failures", "cached"]
        .map(|key| shards.iter().filter_map(|shard| shard["checks"][check][key].as_u64()).sum())
}

#[test]
fn checks_are_signed_and_asked_side_by_side_and_all_must_agree() {
    let script = json!({"x": {"held": true, "body": {"eligible": ["of_x", "plain"]}}, "y": {"held": true, "body": {"eligible": true}}});
    let market = open(["on_failure: closed, attributes: os", "on_failure: closed"], script);
    let mut connection = market.server.connect();
    connection.write(&post("/v1/ads", &request("top*3 os=ios").to_string())).unwrap();
    wait_for(|| ["x", "y"].iter().all(|check| market.bidder.heard(check).len() == 1).then_some(()));
    market.bidder.release();
    assert_eq!(names(&connection.reply().json()), "of_x of_y plain");
    let asked = json!({"check": "x", "device_id": "ann", "attributes": {"os": ["ios"]}, "campaigns": ["both", "of_x"]});
    assert_eq!(market.bidder.asked("x"), asked);
    let call = market.bidder.heard("x").remove(0);
    let (time, signature) = call.headers()["x-adshard-signature"].to_str().unwrap()[2..].split_once(",v1=").unwrap();
    assert_eq!(signature, sign(SECRET, &[time.as_bytes(), b".", call.body()]));

    market.bidder.set("x", json!({"body": {"eligible": false}}));
    market.bidder.set("y", json!({"body": {"eligible": true}}));
    assert_eq!(market.why("top @bob", "both"), "ineligible: check `x` turned it down");
    market.page(&with("top", json!({"privacy": {"limit_ad_tracking": true}})));
    assert!(market.bidder.asked("x")["device_id"].is_null());
}

#[test]
fn an_answer_is_kept_for_its_own_question_only_and_never_with_a_cache_of_zero() {
    let yes = json!({"body": {"eligible": true}});
    let market =
        open(["on_failure: closed, attributes: os", "on_failure: closed, cache: 0"], json!({"x": yes, "y": yes}));
    assert_eq!(["top os=off", "top*3"].map(|words| market.fills(words)), ["", "both of_x of_y"]);
    ["x", "y"].iter().for_each(|check| market.bidder.set(check, json!({"body": {"eligible": []}})));
    assert_eq!(
        ["top*3", "top*3 @bob", "top*3 os=ios"].map(|words| market.fills(words)),
        ["of_x plain", "plain", "plain"]
    );
    assert_eq!([counts(&market, "x"), counts(&market, "y")], [[3, 0, 1], [4, 0, 0]]);
}

#[test]
fn a_check_that_fails_or_is_switched_off_does_as_it_declares_and_failures_are_counted() {
    let market = open(["on_failure: open, timeout_ms: 300", "on_failure: closed, timeout_ms: 300"], json!({}));
    let faults = [json!("hang"), json!({"status": 500}), json!({"body": "<html>"}), json!({"body": {}}), Value::Null];
    for fault in &faults {
        ["x", "y"].iter().for_each(|check| market.bidder.set(check, fault.clone()));
        assert_eq!(market.fills("top*3"), "of_x plain", "{fault}");
    }
    assert_eq!([counts(&market, "x"), counts(&market, "y")], [[5, 5, 0]; 2]);
    assert!(market.why("top", "of_y").starts_with("check_failed: check `y` gave no answer"));

    market.change("timeout_ms: 300", "paused: true");
    let calls = market.bidder.heard("x").len();
    assert_eq!((&*market.fills("top*3"), market.bidder.heard("x").len()), ("of_x plain", calls));
    market.server.folder.write("bad.yaml", market.server.folder.read("catalog.yaml").replace("on_failure: open, ", ""));
    market.server.folder.fails("check bad.yaml", 1, "`on_failure` is missing");
}

#[test]
fn requests_that_wait_for_a_check_together_do_not_pass_a_cap() {
    let more = format!("checks: [{{id: x, url: '$OWN/x', secret: {SECRET}, on_failure: closed, timeout_ms: 5000}}]");
    let campaigns = [("once", "checks: x, price: {cpm: 1}, caps: {impressions: 1, per: day}")];
    let market = Market::open(&[], &campaigns, &more, json!({"x": {"held": true, "body": {"eligible": true}}}));
    let mut connections = [(); 8].map(|()| market.server.connect());
    connections.iter_mut().for_each(|it| it.write(&post("/v1/ads", &request("top").to_string())).unwrap());
    wait_for(|| (market.bidder.heard("x").len() == 8).then_some(()));
    market.bidder.release();
    assert_eq!(String::from_iter(connections.iter_mut().map(|it| names(&it.reply().json()))), "once");
}
