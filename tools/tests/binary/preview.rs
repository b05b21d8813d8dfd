//! Previews and test traffic, which leave no trace in caps, budgets or reports.

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{LANDING, wait_for};
use crate::visit::{names, native, request, with};

const TIGHT: &str = "price: {cpm: 1000}, budget: {total: 1}, pacing: asap, caps: {impressions: 1, per: day}";

#[track_caller]
fn show_and_click(market: &Market, request: &Value) -> String {
    let page = market.page(request);
    assert_eq!(page["test"], true);
    let ad = &page["slots"][0]["ads"][0];
    assert_eq!(market.call(ad, "impression", "").status, 204);
    assert_eq!(market.call(ad, "click", "").status, 302);
    names(&page)
}

#[test]
fn a_previewed_ad_that_is_shown_and_clicked_is_not_billed_capped_or_reported() {
    let draft = format!("{TIGHT}, draft: true, targeting: os = ios, start: 2099-01-01");
    let market = Market::direct(&[("new", &draft), ("live", "price: {cpm: 2000}")], "");
    assert_eq!(market.why("top os=ios", "new"), "draft: it has `draft: true`, and shows only in a preview");
    let link = market.server.folder.json("preview new --data data --page https://news.example/a?b=1#c");
    let token = link["token"].as_str().unwrap();
    assert_eq!(link["url"], format!("https://news.example/a?b=1&adshard_preview={token}#c"));
    let previewing = with("top*2", json!({"preview": token}));
    assert_eq!([(); 3].map(|()| show_and_click(&market, &previewing)), ["new live"; 3]);

    // Its one impression is still there to be had, and is all that the report has.
    market.change("draft: true, targeting: os = ios, start: 2099-01-01", "tier: sponsorship");
    assert_eq!(market.show("ann"), "new");
    market.expect_report("slot", "requests,impressions,clicks,spend", json!([["top", 1, 1, 0, "1.00"]]));
    assert_eq!(show_and_click(&market, &previewing), "new live");
}

#[test]
fn a_preview_link_expires_and_cannot_be_altered() {
    let creatives =
        format!("[{{id: old, landing_url: '{LANDING}'}}, {{id: next, draft: true, landing_url: '{LANDING}'}}]");
    let market = Market::direct(&[("sale", &format!("price: {{cpm: 1}}, creatives: {creatives}"))], "");
    let token = |options| {
        market.server.folder.json(&format!("preview sale --creative next --data data {options}"))["token"].clone()
    };
    let shown = |token: &Value| {
        let page = market.page(&with("top", json!({"preview": token})));
        json!([
            page["slots"][0]["ads"][0]["creative"],
            page["warnings"][0].as_str().map(|text| text.contains("expired"))
        ])
    };
    let (lasting, brief) = (token(""), token("--expires 1s"));
    assert_eq!(shown(&lasting), json!(["next", null]));
    assert_eq!(shown(&json!(lasting.as_str().unwrap()[4..])), json!(["old", false]));
    wait_for(|| (shown(&brief) == json!(["old", true])).then_some(()));
    market.server.folder.fails("preview sael --data data", 1, "did you mean `sale`?");
}

#[test]
fn test_traffic_is_served_as_usual_and_counts_nowhere() {
    let devices = "test_devices: [QA-1, {id: qa-2, preview: new}]";
    let mut bid = native(1, "Bid", [600, 400]);
    (bid["nurl"], bid["burl"]) = (json!("$OWN/win"), json!("$OWN/bill"));
    let more = format!("{devices}\nslots: [{{id: top, native: true}}, {{id: side, native: true}}]");
    let campaigns = [("live", TIGHT), ("new", "draft: true, price: {cpm: 1}")];
    let market = Market::open(&[("a", "slots: side, daily_requests: 1")], &campaigns, &more, json!({"a": [bid]}));
    let tests = [request("top @qa-1"), request("top @qa-2"), with("top", json!({"test": true})), request("side @qa-1")];
    for _ in 0..2 {
        assert_eq!(tests.each_ref().map(|request| show_and_click(&market, request)), ["live", "new", "live", "a"]);
    }
    assert_eq!(market.bidder.asked("a")["test"], 1);
    assert_eq!(market.show("ann"), "live");
    market.expect_report("slot", "requests,impressions,clicks,spend", json!([["top", 1, 1, 0, "1.00"]]));
    assert_eq!([market.bidder.heard("win").len(), market.bidder.heard("bill").len()], [0, 0]);
}
