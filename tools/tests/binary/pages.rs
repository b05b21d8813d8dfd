//! Rules across the slots of one request.

use serde_json::json;

use crate::bidder::Market;
use crate::visit::{creative, request};

#[test]
fn slots_take_their_pick_by_priority_even_where_priorities_repeat_or_have_gaps() {
    let slots = "slots: [{id: top}, {id: a, priority: 70}, {id: b, priority: 70}, {id: c, priority: -5}]
page_rules: [{id: once, unique: [advertiser, product, title]}]";
    let of = |cpm, advertiser, product, title| {
        format!("slots: [top, a, b, c], advertiser: {advertiser}, product: {product}, {}", creative(cpm, title))
    };
    let campaigns = [
        ("best", of(9, "acme", "shoes", "title: Big sale")),
        ("same_advertiser", of(8, "acme", "hats", "title: Hats")),
        ("same_product", of(7, "bolt", "Shoes", "title: Run")),
        ("same_title", of(6, "core", "tea", "title: ' BIG Sale'")),
        // Having no title is not having the same title.
        ("blank1", of(5, "dune", "jam", "")),
        ("blank2", of(4, "echo", "oil", "")),
        ("last", of(3, "fern", "ink", "title: Ink")),
    ];
    let market = Market::direct(&campaigns.each_ref().map(|(id, keys)| (*id, &**keys)), slots);
    assert_eq!(market.fills("c top b a"), "last|blank2|best|blank1");
    for id in ["same_advertiser", "same_product", "same_title"] {
        assert_eq!(market.why("a top", id), "duplicate: by page rule `once`, an ad like it is on the page");
    }
}

#[test]
fn competitors_do_not_share_a_page_whether_campaigns_or_bids() {
    let more = "advertisers: [{id: acme, domains: acme.example}, {id: bolt}]
page_rules: [{id: shoes, competitors: [acme, bolt, rival.example]}]
slots: [{id: top, sizes: 300x250, max_ads: 9}]";
    let campaigns = [("a1", "price: {cpm: 5}"), ("b1", "advertiser: bolt, price: {cpm: 4}"), ("a2", "price: {cpm: 3}")];
    let market = Market::open(&[("dsp", "")], &campaigns, more, json!({}));
    for (bid, expected) in [
        (json!({"price": 1, "adomain": ["www.rival.example"]}), "a1 a2"),
        (json!({"price": 1, "adomain": ["acme.example"]}), "a1 a2 dsp"),
        (json!({"price": 9, "adomain": ["rival.example"]}), "dsp"),
    ] {
        market.bidder.set("dsp", json!([bid]));
        assert_eq!(market.fills("top*9"), expected);
    }
    assert_eq!(market.why("top*9", "b1"), "competitor: by page rule `shoes`, a competitor's ad is on the page");
}

const THREE: &str = "slots: [{id: top}, {id: side}, {id: foot}]";
const OTHER: (&str, &str) = ("other", "slots: [top, side, foot], price: {cpm: 1}");

#[test]
fn a_roadblock_takes_all_its_slots_or_none_and_holds_nothing_when_it_cannot() {
    let all = "slots: [top, side], roadblock: all, price: {cpm: 5}, caps: {impressions: 3, per: day}";
    let market = Market::direct(&[("block", all), OTHER], THREE);
    assert_eq!(market.fills("top foot"), "other|");
    assert_eq!(market.why("top", "block"), "incomplete_roadblock: it needs slot `side` too, and cannot have it");
    assert_eq!(market.fills("foot side top"), "other|block|block");
    // One impression of the cap is left, and it needs two.
    assert_eq!(market.fills("side top"), "other|");
    market.change("roadblock: all", "roadblock: available");
    assert_eq!(
        ["side top @ann", "top @bob", "top side @eve"].map(|words| market.fills(words)),
        ["block|other", "block", "block|block"]
    );
}

#[test]
fn a_roadblock_never_passes_its_budget() {
    let keys = "slots: [top, side], roadblock: all, price: {cpm: 1000}, budget: {total: 3}, pacing: asap";
    let market = Market::direct(&[("block", keys), OTHER], THREE);
    assert_eq!([(); 2].map(|()| market.fills("top side")), ["block|block", "other|"]);
    assert!(!market.why("top side", "block").starts_with("served"));
}

#[test]
fn a_companion_shows_only_beside_its_main_ad() {
    let creatives = "[{id: main, slots: top, landing_url: 'https://x.example/'}, {id: mate, slots: side, landing_url: 'https://x.example/'}]";
    let keys = format!("companions: side, price: {{cpm: 5}}, creatives: {creatives}");
    let market = Market::direct(&[("pair", &keys), OTHER], THREE);
    let slots = &market.page(&request("side top"))["slots"];
    assert_eq!([0, 1].map(|at| &slots[at]["ads"][0]["creative"]), ["mate", "main"]);
    assert_eq!(["side", "top"].map(|words| market.fills(words)), ["other", "pair"]);
    market.change("companions: side", "companions: {slots: side, required: true}");
    assert_eq!(["top", "top side"].map(|words| market.fills(words)), ["other", "pair|pair"]);
}

#[test]
fn an_ad_with_a_position_stands_there() {
    let campaigns = [
        ("third", "position: 3, price: {cpm: 9}"),
        ("a", "price: {cpm: 8}"),
        ("also_third", "position: 3, price: {cpm: 7}"),
        ("first", "position: 1, price: {cpm: 6}"),
        ("b", "price: {cpm: 5}"),
    ];
    let market = Market::direct(&campaigns, "slots: [{id: top, max_ads: 4}]");
    assert_eq!(["top*4", "top*2"].map(|words| market.fills(words)), ["first a third b", "first a"]);
    assert_eq!(market.first_ad(&request("top*4"))["position"], 1);
    assert_eq!(market.why("top*4", "also_third"), "position_taken: a better campaign has the same `position`");
}

#[test]
fn a_fallback_fills_each_slot_that_would_be_empty_and_no_other() {
    let house = "slots: [top, side, foot], price: {cpm: 0}, tier: house, fallback: true";
    let more = "slots: [{id: top, max_ads: 2}, {id: side}, {id: foot}]\npage_rules: [{id: once, unique: advertiser}]";
    let market = Market::direct(&[("house", house), OTHER], more);
    assert_eq!(market.fills("top*2 side foot"), "other|house|house");
    assert_eq!(market.why("top*2", "house"), "not_needed: it is a fallback, and the slot has an ad");
}

#[test]
fn a_roadblock_gives_way_to_a_higher_tier_only_when_that_serves() {
    let block = ("block", "slots: [top, side], roadblock: all, price: {cpm: 5}");
    let deal = "slots: side, deals: {id: d, type: guaranteed, cpm: 1}";
    let market = Market::open(&[("a", deal)], &[block], THREE, json!({"a": [{"price": 1, "dealid": "d"}]}));
    assert_eq!(market.fills("top side"), "|a");
    market.bidder.set("a", json!([{"price": 2}]));
    assert_eq!(market.fills("top side"), "block|block");

    let paced = "slots: side, tier: guaranteed, price: {cpm: 1}, goal: {impressions: 9}, end: 2099-01-01";
    let sponsor = "slots: side, tier: sponsorship, share: 30%, price: {cpm: 1}";
    let market = Market::direct(&[block, ("paced", paced), ("sponsor", sponsor)], THREE);
    let pages = Vec::from_iter((0..400).map(|_| market.fills("top side")));
    let [blocks, sponsored, paced] =
        ["block|block", "|sponsor", "|paced"].map(|it| pages.iter().filter(|page| *page == it).count());
    assert!(
        blocks + sponsored + paced == 400 && (80..160).contains(&sponsored) && paced < 3,
        "{blocks} {sponsored} {paced}"
    );
}

#[test]
fn a_dsp_is_asked_for_a_slot_whose_campaign_its_own_bid_may_keep_out() {
    let more = format!("{THREE}\npage_rules: [{{id: shoes, competitors: [acme, rival.example]}}]");
    let bids = json!([{"price": 1, "adomain": ["agency.example", "rival.example"]}, {"price": 1, "impid": "2"}]);
    let sponsor = ("sponsor", "slots: side, tier: sponsorship, price: {cpm: 1}");
    assert_eq!(
        Market::open(&[("a", "slots: [top, side]")], &[sponsor], &more, json!({"a": bids})).fills("top side"),
        "a|a"
    );
}

#[test]
fn companions_of_companions_are_filled_in_their_order() {
    let campaigns = [
        ("first", "companions: side, targeting: os = ios, price: {cpm: 1}"),
        ("second", "slots: side, companions: foot, price: {cpm: 1}"),
    ];
    let market = Market::direct(&campaigns, THREE);
    assert_eq!(
        ["foot side", "foot side top os=ios"].map(|words| market.fills(words)),
        ["second|second", "|first|first"]
    );
}
