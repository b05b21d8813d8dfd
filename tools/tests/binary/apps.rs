//! What apps need: preloading, a fallback for when the server is away, and rewards.

use adshard_engine::signature::sign;
use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{post, wait_for};
use crate::visit::{names, request, with};

fn preload(market: &Market) -> Vec<Value> {
    market.page(&with("top", json!({"preload": true})))["slots"][0]["ads"].as_array().unwrap().clone()
}

fn among(device: &str, ads: &[&Value]) -> Value {
    let keys = Vec::from_iter(ads.iter().map(|ad| &ad["cache_key"]));
    json!({"device": {"id": device}, "slots": [{"id": "top", "cached": keys}]})
}

#[test]
fn preloading_holds_nothing_and_the_second_phase_picks_among_what_the_client_has() {
    let campaigns = [
        ("capped", "price: {cpm: 9}, caps: {impressions: 1, per: day}"),
        ("plain", "price: {cpm: 5}"),
        ("third", "price: {cpm: 4}"),
        ("far", "price: {cpm: 99}, start: 2099-01-01"),
    ];
    let market = Market::direct(&campaigns, "slots: [{id: top, preload: {ads: 2, lifetime: 1h}}]");
    let (_, ads) = (preload(&market), preload(&market));
    let facts = Vec::from_iter(
        ads.iter().map(|ad| json!([ad["campaign"], ad["expires_in"], ad["impression_url"].is_string()])),
    );
    assert_eq!(facts, [json!(["capped", 3600, false]), json!(["plain", 3600, true])]);
    let (both, first) = (among("ann", &[&ads[0], &ads[1]]), among("ann", &[&ads[0]]));
    assert_eq!([&both, &both, &first].map(|request| names(&market.page(request))), ["capped", "plain", ""]);
    assert_eq!(market.why_of(&both, "third"), "not_cached: the client has not preloaded it");

    // Shown with no second phase, twice.
    assert_eq!([(); 2].map(|()| market.call(&ads[1], "impression", "").status), [204; 2]);
    market.expect_report("slot", "requests,impressions,spend", json!([["top", 3, 1, "0.005"]]));
    market.change("title: Sale", "title: Mended");
    assert_eq!(names(&market.page(&both)), "", "the client's copy is out of date");
}

#[test]
fn a_preloaded_bid_competes_again_without_a_call_and_is_billed_once() {
    let bid = json!({"price": 7, "exp": 600, "burl": "$OWN/bill?p=${AUCTION_PRICE}"});
    let slots = "slots: [{id: top, sizes: 300x250, preload: true}]";
    let market =
        Market::open(&[("a", "preload_only: true")], &[("own", "price: {cpm: 5}")], slots, json!({"a": [bid]}));
    let ads = preload(&market);
    assert_eq!(json!([ads[0]["dsp"], ads[0]["expires_in"], ads[1]["campaign"]]), json!(["a", 600, "own"]));
    assert_eq!(names(&market.page(&among("bob", &[&ads[0], &ads[1]]))), "own", "it is another user's");
    let both = among("ann", &[&ads[0], &ads[1]]);
    let again = market.first_ad(&both);
    assert_eq!(again["cache_key"], ads[0]["cache_key"]);
    assert_eq!([&again, &ads[0]].map(|ad| market.call(ad, "impression", "").status), [204; 2]);
    assert_eq!((&*names(&market.page(&both)), market.bidder.heard("a").len()), ("own", 1));
    market.expect_report("slot", "impressions,spend", json!([["top", 1, "0.007"]]));
    assert_eq!(market.bidder.notices("bill", 1), ["p=7"]);
    market.expect_report("dsp", "bid_requests,bids", json!([["a", 1, 1]]));
    let of_test = market.first_ad(&with("top", json!({"preload": true, "test": true})));
    assert_eq!(names(&market.page(&among("ann", &[&of_test]))), "");
}

#[test]
fn a_slot_tells_the_client_what_to_do_without_the_server_and_hears_when_it_did() {
    let more = "apps: [{id: app, client_fallback: {timeout_ms: 300, waterfall: [{network: other, placement: p1}]}}]\nslots: [{id: top, app: app}]";
    let market = Market::direct(&[], more);
    let expected = json!({"timeout_ms": 300, "retry": 1, "longest_retry": 300, "waterfall": [{"network": "other", "placement": "p1"}]});
    assert_eq!(market.page(&request("top"))["slots"][0]["fallback"], expected);
    let reply = market
        .server
        .connect()
        .send(&post("/v1/beacons", &json!({"beacons": [{"event": "fallback", "slot": "top"}]}).to_string()));
    assert!(reply.status < 300, "{reply:?}");
    market.expect_report("slot", "beacons", json!([["top", {"fallback": 1}]]));
}

#[test]
fn a_reward_is_granted_once_by_a_signed_callback_that_outlasts_a_crash() {
    let secret = "sixteen-letters-long";
    let reward =
        |after| format!("{{url: '$OWN/grant?app=1', secret: {secret}, item: coins, amount: 5, after: {after}}}");
    let slots = format!("slots: [{{id: top, reward: {}}}, {{id: slow, reward: {}}}]", reward("0"), reward("1h"));
    let mut market = Market::open(
        &[],
        &[("spot", "slots: [top, slow], price: {cpm: 1}")],
        &slots,
        json!({"grant": {"status": 503}}),
    );
    assert_eq!(market.call(&market.first_ad(&request("slow")), "reward", "").status, 425);
    assert_eq!(market.call(&market.first_ad(&with("top", json!({"test": true}))), "reward", "").status, 204);
    let ad = market
        .first_ad(&with("top", json!({"reward": {"user_id": "u 1&amount=9", "custom_data": "${AUCTION_PRICE}"}})));
    assert_eq!(["impression", "reward", "reward"].map(|kind| market.call(&ad, kind, "").status), [204; 3]);
    let refused = market.bidder.notices("grant", 1).remove(0);
    let folder = market.server.crash();
    market.bidder.set("grant", Value::Null);
    let before = market.bidder.heard("grant").len();
    market.server = folder.serve("--shards 2");
    assert_eq!(market.call(&ad, "reward", "").status, 204);
    wait_for(|| {
        (market.bidder.heard("grant").len() > before && market.server.total("owed_notices") == 0).then_some(())
    });
    assert_eq!(market.bidder.notices("grant", 0), vec![refused.clone(); before + 1]);

    let (signed, signature) = refused.split_once("&signature=").unwrap();
    assert_eq!(signature, sign(secret, &[signed.as_bytes()]));
    let values = "&slot=top&item=coins&amount=5&user_id=u+1%26amount%3D9&custom_data=%24%7BAUCTION_PRICE%7D&served_at=";
    assert!(signed.starts_with("app=1&transaction_id=") && signed.contains(values), "{signed}");
    market.expect_report("campaign", "impressions,beacons", json!([["spot", 1, {"reward": 1}]]));
}

#[test]
fn an_ad_that_a_rule_will_block_is_not_for_showing_offline() {
    let more =
        "slots: [{id: top, preload: {lifetime: 300d}}]\nrules: {id: soon, start: SOON, block: {campaigns: game}}";
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(5);
    let market = Market::direct(
        &[("game", "price: {cpm: 2}"), ("tea", "price: {cpm: 1}")],
        &more.replace("SOON", &soon.strftime("%F %R").to_string()),
    );
    assert_eq!(Vec::from_iter(preload(&market).iter().map(|ad| ad["impression_url"].is_string())), [false, true]);
}
