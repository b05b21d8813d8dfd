//! Bids against campaigns: who wins, and what is paid.

use serde_json::json;

use crate::bidder::{Market, catalog, response};
use crate::harness::{ad_request, post, wait_for};

const TWO: [(&str, &str); 2] = [("a", ""), ("b", "")];

#[test]
fn the_best_of_bids_and_campaigns_wins_and_is_billed_and_reported() {
    let market =
        Market::open(&TWO, &[("sale", "price: {cpm: 3}")], "", json!({"a": [{"price": 4.5}], "b": [{"price": 2}]}));
    let ad = market.server.connect().ask(&ad_request("ann")).json()["slots"][0]["ads"][0].clone();
    assert_eq!((&ad["dsp"], &ad["content"]["markup"], ad.get("campaign")), (&json!("a"), &json!("<b>ad</b>"), None));
    assert!(!ad.to_string().contains("4.5"));
    assert_eq!(
        ["impression_url", "impression_url", "click_url"].map(|url| market
            .server
            .connect()
            .get(ad[url].as_str().unwrap())
            .status),
        [204; 3]
    );
    market.bidder.set("a", json!(null));
    assert_eq!(market.show("ann"), "sale");
    let rows = json!([["a", 2, 1, 0.5, 1.0, 0.0, 1, 1, "0.0045", {"no_bid": 1}, {}], ["b", 2, 2, 1.0, 0.0, 0.0, 0, 0, "0.00", {}, {"outranked": 2}]]);
    market.expect_report(
        "dsp",
        "bid_requests,bids,bid_rate,win_rate,timeout_rate,impressions,clicks,spend,no_bid_reasons,loss_reasons",
        rows,
    );
    market.expect_report("campaign", "spend", json!([["sale", "0.003"]]));
    market.expect_report("slot", "requests,spend", json!([["top", 2, "0.0075"]]));
    let logged = market.server.stop().lines("decisions --data data");
    assert_eq!(
        (&logged[0]["slots"][0]["ads"][0]["dsp"], &logged[0]["slots"][0]["bids"][1]["worth"]),
        (&json!("a"), &json!("2.00"))
    );
}

#[test]
fn no_dsp_is_asked_when_it_cannot_win() {
    let dsps = [
        ("a", ""),
        ("ios", "targeting: os = ios"),
        ("off", "paused: true"),
        ("none", "share: 0"),
        ("guess", "estimate_cpm: 1"),
    ];
    let campaigns = [
        ("sponsor", "tier: sponsorship, price: {cpm: 1}, caps: {impressions: 1, per: day}"),
        ("sale", "price: {cpm: 2}"),
    ];
    let market = Market::open(&dsps, &campaigns, "", json!({"a": [{"price": 9}]}));
    assert_eq!((market.winner("ann"), market.bidder.heard("a").len()), ("sponsor".into(), 0));
    assert_eq!(market.winner("ann"), "a");
    assert_eq!(
        market.bids("dsp reason"),
        ["a -", "ios targeting", "off paused", "none outside_share", "guess outranked"]
    );
    assert!(dsps[1..].iter().all(|(id, _)| market.bidder.heard(id).is_empty()));
}

#[test]
fn a_bid_is_adjusted_once_by_its_cash_ratio() {
    let slots = "slots: [{id: top, floor_cpm: 0.25}]";
    let market =
        Market::open(&[("a", "cash_ratio: 0.95")], &[], slots, json!({"a": [{"price": 0.2761}, {"price": 0.263}]}));
    assert_eq!(market.bids("worth paid reason"), ["0.262295 0.2761 -", "0.24985 - below_floor"]);
    assert_eq!(market.bidder.asked("a")["imp"][0]["bidfloor"], 0.263158);
}

#[test]
fn a_bid_in_euros_is_told_its_price_in_euros_and_billed_in_dollars() {
    let mut reply = response(&json!([{"price": 1.237, "nurl": "$OWN/win?${AUCTION_PRICE}-${AUCTION_CURRENCY}"}]));
    reply["cur"] = "eur".into();
    let script = json!({"a": {"body": reply}, "b": [{"price": 1.3}]});
    let market = Market::open(
        &[("a", "currency: EUR"), ("b", "")],
        &[],
        "floor_cpm: 1.1\nexchange: {rates: {EUR: 1.1}}",
        script,
    );
    assert_eq!((market.show("ann"), market.bidder.notices("win", 1)), ("a".into(), vec!["1.237-EUR".into()]));
    let imp = &market.bidder.asked("a")["imp"][0];
    assert_eq!((&imp["bidfloor"], &imp["bidfloorcur"]), (&json!(1.0), &json!("EUR")));
    market.expect_report("dsp", "spend", json!([["a", "0.0013607"], ["b", "0.00"]]));
}

#[test]
fn a_second_price_is_a_cent_above_the_next_bid_campaign_or_floor() {
    let campaigns = [("sale", "price: {cpm: 2}, targeting: os = ios")];
    let market = Market::open(
        &[("a", "auction: second_price"), ("b", "")],
        &campaigns,
        "floor_cpm: 1",
        json!({"a": [{"price": 5}, {"price": 4}]}),
    );
    let paid =
        |os: &str| market.bids_for(json!({"attributes": {"os": os}, "slots": [{"id": "top"}]}), "paid")[0].clone();
    assert_eq!([paid("android"), paid("ios")], ["1.01", "2.01"]);
    for (other, price) in [(3.0, "3.01"), (4.995, "5.00")] {
        market.bidder.set("b", json!([{"price": other}]));
        assert_eq!(paid("ios"), price);
    }
}

#[test]
fn the_most_specific_floor_stands_and_is_named() {
    let more = "floor_cpm: 1\nfloors: [{id: ios, cpm: 2, targeting: os = ios}, {id: b_ios, cpm: 0.5, dsps: b, targeting: os = ios}, {id: over, cpm: 9, end: 2020-01-01}]";
    let market = Market::open(
        &[("a", ""), ("b", ""), ("c", "slots: [{slot: top, placement: p7, floor_cpm: 3}]")],
        &[],
        more,
        json!({}),
    );
    assert_eq!(market.bids("floor floor_source"), ["1.00 catalog", "1.00 catalog", "3.00 placement"]);
    let on_ios = json!({"attributes": {"os": "ios"}, "slots": [{"id": "top"}]});
    assert_eq!(
        market.bids_for(on_ios, "placement floor floor_source"),
        ["top 2.00 ios", "top 0.50 b_ios", "p7 3.00 placement"]
    );
    assert_eq!(market.bidder.asked("c")["imp"][0]["tagid"], "p7");
}

#[test]
fn deals_rank_by_their_kind_and_a_guaranteed_one_stops_at_its_goal() {
    let deals = "deals: [{id: pa, type: pa, cpm: 3}, {id: pd, type: pd, cpm: 2}, {id: pdb, type: pdb, cpm: 1, goal: {impressions: 2}, pacing: asap}]";
    let bids = json!([{"price": 4, "dealid": "pa"}, {"price": 2.5, "dealid": "pd"}, {"price": 1, "dealid": "pdb"}, {"price": 9, "dealid": "x"}]);
    let market = Market::open(&[("a", deals), ("b", "")], &[], "", json!({"a": bids, "b": [{"price": 8}]}));
    assert_eq!(["ann", "bob", "cy"].map(|device| market.show(device)), ["a"; 3]);
    market.expect_report(
        "deal --dsp a",
        "impressions,spend",
        json!([["a", "", 0, "0.00"], ["a", "pa", 0, "0.00"], ["a", "pd", 1, "0.002"], ["a", "pdb", 2, "0.002"]]),
    );
    market.expect_report("deal --deal pdb", "bid_requests,bid_rate", json!([["a", "pdb", 2, 1.0]]));
    market.bidder.set(
        "a",
        json!([{"price": 9, "dealid": "pa"}, {"price": 2.9, "dealid": "pa"}, {"price": 1.9, "dealid": "pd"}]),
    );
    assert_eq!(market.bids("deal paid reason"), ["pa 9.00 -", "pd - below_floor", "- - outranked", "pa - below_floor"]);
}

#[test]
fn a_slot_takes_several_winners_in_order_and_each_has_its_own_markup() {
    let script =
        json!({"a": [{"price": 2, "adm": "low"}, {"price": 5, "adm": "high ${AUCTION_PRICE}"}], "b": [{"price": 1}]});
    let market = Market::open(&TWO, &[("sale", "price: {cpm: 3}")], "", script);
    let ads =
        market.server.connect().ask(r#"{"slots": [{"id": "top", "count": 3}]}"#).json()["slots"][0]["ads"].clone();
    assert_eq!(
        [&ads[0]["content"]["markup"], &ads[1]["campaign"], &ads[2]["content"]["markup"]],
        ["high 5", "sale", "low"]
    );
    (0..3).for_each(|nth| {
        assert_eq!(market.server.connect().get(ads[nth]["impression_url"].as_str().unwrap()).status, 204)
    });
    market.expect_report("slot", "requests,served,spend", json!([["top", 1, 3, "0.01"]]));
}

#[test]
fn a_price_for_a_click_ranks_by_the_click_rate_and_is_billed_on_the_click() {
    let native = json!({"link": {"url": "https://shop.example/a b"}, "assets": [{"id": 1, "title": {"text": "T"}}, {"id": 2, "img": {"url": "https://shop.example/i"}}]});
    let dsps = [("a", "billing: cpc, click_rate: 0.02")];
    let market =
        Market::open(&dsps, &[], "slots: [{id: top, native: true}]", json!({"a": [{"price": 0.5, "adm": native}]}));
    assert_eq!(market.bids("worth"), ["10.00"]);
    let ad = market.server.connect().ad("ann").unwrap();
    market.server.connect().get(&ad.impression_url);
    assert_eq!(market.server.connect().get(&ad.click_url).header("location"), Some("https://shop.example/a%20b"));
    market.expect_report("dsp", "spend", json!([["a", "0.50"]]));
    assert!(market.bids("worth")[0].parse::<f64>().unwrap() > 10.0);
}

#[test]
fn caps_and_goals_are_checked_again_when_the_bids_are_in_even_across_a_publish() {
    let dsps = [("a", "caps: {impressions: 1, per: day}")];
    let campaigns = [("once", "price: {cpm: 3}, goal: {impressions: 1}"), ("house", "tier: house, price: {cpm: 0}")];
    let market =
        Market::open(&dsps, &campaigns, "", json!({"a": {"held": true, "body": response(&json!([{"price": 5}]))}}));
    let mut waiting = [(); 4].map(|()| market.server.connect());
    waiting.iter_mut().for_each(|connection| connection.write(&post("/v1/ads", &ad_request("ann"))).unwrap());
    wait_for(|| (market.bidder.heard("a").len() == 4).then_some(()));
    market.server.folder.write("catalog.yaml", catalog(&market.bidder.url, &[("z", ""), dsps[0]], &campaigns[..1], ""));
    market.server.folder.run("publish catalog.yaml --data data");
    market.bidder.release();
    let ads = waiting.map(|mut connection| connection.reply().json()["slots"][0]["ads"][0].clone());
    let mut winners = ads.each_ref().map(|ad| ad["dsp"].as_str().or(ad["campaign"].as_str()).unwrap());
    winners.sort_unstable();
    assert_eq!(winners, ["a", "house", "house", "once"]);
    market.expect_report("campaign,dsp", "served", json!([["", "a", 1], ["house", "", 2], ["once", "", 1]]));
}

#[test]
fn a_dsp_with_no_price_competes_at_its_estimate() {
    let market =
        Market::open(&[("a", "estimate_cpm: 4"), ("b", "")], &[], "", json!({"a": [{}], "b": [{"price": 3}, {}]}));
    assert_eq!(market.bids("dsp worth reason"), ["a 4.00 -", "b 3.00 outranked", "b 0.00 no_price"]);
}

#[test]
fn explain_without_a_server_calls_no_one_and_a_logged_auction_shows_its_bids() {
    let market = Market::open(&[("a", "")], &[], "", json!({"a": [{"price": 2}]}));
    market.server.folder.write("request.json", ad_request("ann"));
    assert!(market.server.folder.run("explain request.json --catalog catalog.yaml").contains("it would be asked"));
    assert!(market.bidder.heard("a").is_empty());
    let id = market.server.connect().ask(&ad_request("ann")).json()["request_id"].as_str().unwrap().to_owned();
    let folder = market.server.stop();
    assert_eq!(folder.json(&format!("explain --request-id {id} --data data"))["slots"][0]["bids"][0]["paid"], "2.00");
}

#[test]
fn equal_campaigns_take_turns_in_slots_with_and_without_dsps() {
    let campaigns = ["one", "two"].map(|id| (id, "slots: [top, side], price: {cpm: 1}"));
    let market = Market::open(&[("a", "")], &campaigns, "slots: [{id: top}, {id: side}]", json!({}));
    for slot in ["top", "side"] {
        let winners = (0..64).map(|_| market.server.winners_of(json!({"slots": [{"id": slot}]})));
        assert_eq!(std::collections::HashSet::<String>::from_iter(winners).len(), 2, "{slot}");
    }
}
