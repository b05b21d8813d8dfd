//! Traffic rules.

use serde_json::json;

use crate::bidder::{Market, catalog};
use crate::harness::Folder;
use crate::visit::creative;

#[test]
fn rules_block_everything_some_dsps_or_kinds_of_ad_by_priority_and_time() {
    let rules = "rules:
- {id: review, priority: 9, targeting: 'channel = store and app_version = 4.0', block: all}
- {id: staff, priority: 10, targeting: os = staff, allow: {campaigns: sale}}
- {id: no_a, targeting: 'has os and os not in [ios, staff]', block: {dsps: a}}
- {id: no_apps, targeting: channel = kids, block: {kinds: download, categories: Gambling}}
- {id: later, start: 2099-01-01, block: all}
- {id: elsewhere, slots: side, block: all}
slots: [{id: top, sizes: 300x250, max_ads: 9}, {id: side}]";
    let game = creative(2, "actions: {download: {url: 'https://store.example/g', bundle: com.game}}");
    let bids = json!({"a": [{"price": 9}], "b": [{"price": 8, "cat": ["gambling"]}]});
    let market = Market::open(&[("a", ""), ("b", "")], &[("sale", "price: {cpm: 3}"), ("game", &game)], rules, bids);
    let in_review = "top*9 channel=store app_version=4";
    assert_eq!(market.fills(in_review), "");
    assert_eq!(market.fills(&format!("{in_review} os=staff")), "sale");
    assert_eq!(market.fills("top*9 os=android"), "b sale game");
    assert_eq!(
        [market.bidder.heard("a").len(), market.bidder.heard("b").len()],
        [0, 1],
        "a blocked DSP is told nothing"
    );
    assert_eq!(["top*9", "top*9 os=ios"].map(|words| market.fills(words)), ["a b sale game"; 2]);
    assert_eq!(market.fills("top*9 channel=kids"), "a sale");
    assert_eq!(
        [(in_review, "sale"), ("top os=android", "a"), ("top channel=kids", "game"), ("top channel=kids", "b")]
            .map(|(words, name)| market.why(words, name)),
        ["review", "no_a", "no_apps", "no_apps"].map(|rule| format!("traffic_rule: rule `{rule}` blocks it"))
    );
}

#[test]
fn a_block_by_audience_holds_for_a_user_who_withholds_consent() {
    let rules = "audiences: [{id: paying}]\nrules: [{id: ad_free, targeting: audience = paying, block: all}]";
    let market = Market::direct(&[("sale", "price: {cpm: 1}")], rules);
    market.server.folder.run("audience add paying ann --data data");
    assert_eq!(["top @ann", "top @bob"].map(|words| market.fills(words)), ["", "sale"]);
    assert_eq!(market.server.winners_of(json!({"device": {"id": "ann", "lmt": 1}})), "");
}

#[test]
fn check_finds_rules_that_contradict_or_hide_each_other() {
    let of = |rules: &str| {
        Folder::with_catalog(&catalog("http://127.0.0.1:1", &[("a", "")], &[], &format!("rules: [{rules}]")))
    };
    let blocking = "{id: x, targeting: app_version < 3, block: {dsps: all}}";
    of(&format!("{blocking}, {{id: y, targeting: app_version > 2, allow: {{dsps: a}}}}")).fails(
        "check catalog.yaml",
        1,
        "rule `y` allows what rule `x` blocks, for some request; give one of them a higher `priority`",
    );
    of(&format!("{blocking}, {{id: y, targeting: app_version >= 3, allow: {{dsps: a}}}}")).run("check catalog.yaml");
    let folder = of(&format!("{blocking}, {{id: y, priority: 1, block: all}}"));
    let said = String::from_utf8(folder.command("check catalog.yaml").output().unwrap().stderr).unwrap();
    assert!(said.contains("rule `x` can never apply: rule `y` decides all its requests first"), "{said}");
}

#[test]
fn an_exception_to_one_rule_does_not_lift_another() {
    let rules = "rules:
- {id: only_a, priority: 5, block: {dsps: all}, allow: {dsps: a}}
- {id: cars, targeting: os = cars, block: all, allow: {campaigns: sale}}
- {id: kids, targeting: os = kids, block: all, allow: {kinds: house}}";
    let bids = json!({"a": [{"price": 9}], "b": [{"price": 8}]});
    let market = Market::open(&[("a", ""), ("b", "")], &[("sale", "price: {cpm: 1}")], rules, bids);
    assert_eq!(["top*3", "top*3 os=cars"].map(|words| market.fills(words)), ["a sale", "sale"]);
    assert_eq!(market.server.winners_of(json!({"attributes": {"os": ["cars", "kids"]}})), "");
}
