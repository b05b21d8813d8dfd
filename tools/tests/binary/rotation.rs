//! What a user has clicked or hidden decides what comes next.

use serde_json::json;

use crate::bidder::Market;
use crate::harness::wait_for;
use crate::visit::request;

#[test]
fn clicks_move_a_rotation_on_once_each_and_a_crash_loses_none() {
    let rotation =
        "rotations: [{id: r, clicks: 2, ending: fall_back, steps: [{product: math}, {campaign: art, clicks: 1}]}]";
    let campaigns =
        [("algebra", "product: math, price: {cpm: 1}"), ("art", "price: {cpm: 2}"), ("other", "price: {cpm: 9}")];
    let mut market = Market::direct(&campaigns, rotation);
    assert_eq!(market.why("top*3", "art"), "out_of_turn: rotation `r` is not at its step for this user");
    for expected in ["algebra", "algebra", "art", "other"] {
        let ad = market.first_ad(&request("top"));
        assert_eq!(ad["campaign"], expected);
        let statuses = ["impression", "click", "click"].map(|kind| market.call(&ad, kind, "").status);
        assert_eq!(statuses, [204, 302, 302]);
        // A click is answered before it is on disk, and an impression after all that came before it.
        assert_eq!(market.call(&ad, "impression", "").status, 204);
        market = market.restart("--shards 2");
    }
    assert_eq!(market.fills("top @bob"), "algebra");
}

#[test]
fn what_a_user_hides_stays_hidden_from_that_user_over_a_crash_and_a_new_shard_count() {
    let campaigns = [
        ("one", "advertiser: zed, price: {cpm: 9}"),
        ("a1", "price: {cpm: 8}"),
        ("a2", "price: {cpm: 7}"),
        ("shoes1", "advertiser: bolt, category: shoes, price: {cpm: 6}"),
        ("shoes2", "advertiser: core, category: Shoes, price: {cpm: 5}"),
        ("left", "advertiser: zed, price: {cpm: 1}"),
    ];
    let bids = json!([{"price": 4, "cat": ["shoes"]}, {"price": 3, "adomain": ["x.example"]}, {"price": 2, "adomain": ["www.x.example"]}]);
    let mut market = Market::open(&[("dsp", "")], &campaigns, "feedback: true", json!({"dsp": bids}));
    for (shown, what) in [("one", "ad"), ("a1", "advertiser"), ("shoes1", "category"), ("cr2", "advertiser")] {
        let ad = market.first_ad(&request("top"));
        assert!(ad["campaign"] == shown || ad["creative"] == shown, "{ad}");
        assert_eq!(market.call(&ad, "feedback", "&hide=everything").status, 400);
        assert_eq!([(); 2].map(|()| market.call(&ad, "feedback", &format!("&hide={what}")).status), [204; 2]);
    }
    let hides =
        || market.server.folder.json("report --data data --by slot --columns beacons")[0]["beacons"]["hide"].clone();
    wait_for(|| (hides() == 4).then_some(()));
    market = market.restart("--shards 1");
    assert_eq!(["top*3 @ann", "top*3 @bob"].map(|words| market.fills(words)), ["left", "one a1 a2"]);
    assert_eq!(market.why("top", "a2"), "hidden: the user has hidden it, its advertiser or its category");
    let exported = market.server.folder.run("user export ann --data data");
    assert!(
        ["\"one\"", "\"acme\"", "\"shoes\"", "\"x.example\""].iter().all(|name| exported.contains(name)),
        "{exported}"
    );
    assert!(market.first_ad(&json!({"slots": [{"id": "top"}]}))["feedback_url"].is_null());
}
