//! The web tag in Chromium.

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::clients::run;
use crate::visit::creative;

#[track_caller]
fn play(market: &Market, scene: &str) -> Value {
    run(&["tag.js", &format!("http://{}", market.server.shared), scene])
}

fn one_ad() -> Market {
    Market::direct(&[("sale", "price: {cpm: 1}")], "")
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn a_page_is_asked_for_at_once_and_its_ads_are_labelled_sandboxed_and_counted() {
    let trackers = "{impression: '$OWN/seen?w=__SLOT_WIDTH__', click: '$OWN/clicked'}";
    let own = creative(
        1,
        &format!("title: '<img src=x> & more', landing_url: '$OWN/landing?a=1&w=__SLOT_WIDTH__', trackers: {trackers}"),
    );
    let reaches = "[() => parent.document.title, () => localStorage.length, () => document.cookie, () => document.baseURI.split('/')[3], \
        () => document.body.appendChild(document.createElement('iframe')).contentDocument.URL]";
    let script =
        format!("document.write({reaches}.map(f => {{ try {{ return f() }} catch (e) {{ return e.name }} }}))");
    let bids = json!({"a": [{"price": 2, "adm": format!("<a href=$OWN/landing>Bid</a><p><script>{script}</script></p><img src=$OWN/hang>")}], "hang": "hang", "landing": {"body": "Shop"}});
    let slots = "slots: [{id: top, interaction: {label: Anzeige}}, {id: side, sizes: 300x250}, {id: void}]";
    let market = Market::open(&[("a", "slots: side")], &[("sale", &own)], slots, bids);
    let expected = json!({
        "asked": [["top", "side", "void"]],
        "states": ["filled", "filled", "empty"],
        "labels": ["Anzeige", "Ad"],
        "texts": ["<img src=x> & more", "SecurityError,0,,,about:blank"],
        "landed": "?a=1&w=300"
    });
    assert_eq!(play(&market, "page"), expected);
    assert_eq!(market.bidder.notices("seen", 1), ["w=300"]);
    market.expect_report(
        "slot",
        "requests,impressions,clicks",
        json!([["side", 1, 1, 1], ["top", 1, 1, 1], ["void", 1, 0, 0]]),
    );
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn an_impression_needs_half_of_the_ad_in_view_for_a_whole_second() {
    assert_eq!(play(&one_ad(), "visibility"), json!([0, 0, 0, 0, 0, 1, 1]));
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn an_impression_that_fails_is_sent_again_also_from_the_next_page() {
    let market = one_ad();
    let expected = json!({"failures": 2, "before": ["device", "event"], "status": 204, "after": ["device"]});
    assert_eq!(play(&market, "retry"), expected);
    market.expect_report("slot", "requests,impressions", json!([["top", 2, 1]]));
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn a_hidden_ad_does_not_come_back() {
    let market =
        Market::direct(&[("a", &creative(2, "title: First")), ("b", &creative(1, "title: Second"))], "feedback: true");
    assert_eq!(play(&market, "hide"), json!(["First", 0, "Second"]));
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn without_consent_nothing_is_kept_in_the_browser() {
    assert_eq!(
        play(&one_ad(), "consent"),
        json!({"before": ["device"], "after": [["device"], []], "id": null, "gdpr": true})
    );
}

#[test]
#[ignore = "needs chromium, and `npm ci` in tools/tests/clients"]
fn a_preview_link_shows_a_draft_on_our_page_and_on_the_publishers() {
    let market = Market::direct(
        &[
            ("new", &format!("draft: true, {}", creative(1, "title: Draft, trackers: {impression: '$OWN/seen'}"))),
            ("live", "price: {cpm: 9}"),
        ],
        "",
    );
    let link = market.server.folder.run("preview new --data data");
    assert_eq!(
        run(&["tag.js", &format!("http://{}", market.server.shared), "preview", link.trim()]),
        json!(["Draft", "Draft"])
    );
    assert_eq!((&*market.show("ann"), market.bidder.heard("seen").len()), ("live", 0));
    market.expect_report("slot", "requests,impressions,beacons", json!([["top", 1, 1, {}]]));
}
