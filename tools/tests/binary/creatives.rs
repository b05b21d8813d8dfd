//! Groups, tags, trackers, actions and macros.

use serde_json::json;

use crate::bidder::Market;
use crate::harness::LANDING;
use crate::visit::{creative, native, request, with};

#[test]
fn a_group_is_chosen_by_targeting_arm_and_screen() {
    let groups = "[{id: ios, targeting: os = ios}, {id: bold, arm: look.bold}, {id: tall, screen_ratio: '9:19.5'}, {id: wide, screen_ratio: '3:4'}]";
    let creatives =
        ["ios", "bold", "tall", "wide"].map(|id| format!("{{id: {id}, group: {id}, landing_url: '{LANDING}'}}"));
    let keys = format!("price: {{cpm: 1}}, groups: {groups}, creatives: [{}]", creatives.join(", "));
    let market = Market::direct(&[("sale", &keys)], "experiments: [{id: look, arms: {bold: 25%, plain: 75%}}]");
    let chosen = |words, device| market.first_ad(&with(words, json!({"device": device})))["creative"].clone();
    assert_eq!(chosen("top os=ios", json!({"id": "ann"})), "ios");
    let screens = [[1080, 2400], [1536, 2048], [2048, 1536]];
    assert_eq!(
        screens.map(|[width, height]| chosen("top", json!({"width": width, "height": height}))),
        ["tall", "wide", "wide"]
    );
    let bold = || Vec::from_iter((0..400).filter(|nth| chosen("top", json!({"id": format!("user{nth}")})) == "bold"));
    assert!((70..130).contains(&bold().len()) && bold() == bold());
}

#[test]
fn a_landing_url_with_a_cache_buster_and_two_parameters_arrives_whole() {
    let keys = creative(1, "landing_url: 'https://shop.example/?a=1&n=${CACHEBUSTER}&b=2'");
    let market = Market::direct(&[("sale", &keys)], "");
    let numbers = [(); 2].map(|()| {
        let ad = market.first_ad(&request("top"));
        let location = market.call(&ad, "click", "").header("location").unwrap().to_owned();
        assert_eq!(ad["content"]["landing_url"], location);
        location
            .strip_prefix("https://shop.example/?a=1&n=")
            .unwrap()
            .strip_suffix("&b=2")
            .unwrap()
            .parse::<u32>()
            .unwrap()
    });
    assert_ne!(numbers[0], numbers[1]);
}

#[test]
fn a_value_is_escaped_for_where_it_lands() {
    let html = r#"<p title="${ATTRIBUTE.os}">${ATTRIBUTE.os}</p><script>f("${ATTRIBUTE.os}", `${x}`)</script>"#;
    let urls = "landing_url: 'https://shop.example/?os=${ATTRIBUTE.os}', trackers: {impression: 'https://t.example/${SLOT_ID}?u=${DEVICE_ID}'}";
    let market =
        Market::direct(&[("sale", &creative(1, &format!("html: '{html}', {urls}, fields: {{button: '<b>Buy'}}")))], "");
    let ad = market.first_ad(&with("top @a&b", json!({"attributes": {"os": "é\"'</script>\r\n&x=\\"}})));
    let (coded, shown) =
        ("%C3%A9%22%27%3C%2Fscript%3E%0D%0A%26x%3D%5C", "é&#34;&#39;&#60;&#47;script&#62;&#13;&#10;&#38;x&#61;&#92;");
    assert_eq!(
        ad["content"]["markup"],
        format!(r#"<p title="{coded}">{shown}</p><script>f("{coded}", `${{x}}`)</script>"#)
    );
    assert_eq!(market.call(&ad, "click", "").header("location"), Some(&*format!("https://shop.example/?os={coded}")));
    assert_eq!(
        json!([ad["trackers"], ad["content"]["fields"]]),
        json!([{"impression": ["https://t.example/top?u=a%26b"]}, {"button": "<b>Buy"}])
    );
    for (value, expected) in [("..", ""), ("__TIME__", "%5F%5FTIME%5F%5F")] {
        let ad = market.first_ad(&request(&format!("top os={value}")));
        assert_eq!(ad["content"]["landing_url"], format!("https://shop.example/?os={expected}"));
    }
    let refusing = market.first_ad(&with("top", json!({"privacy": {"limit_ad_tracking": true}})));
    assert_eq!(refusing["trackers"]["impression"][0], "https://t.example/top?u=");
}

#[test]
fn a_third_party_tag_counts_its_click_and_sends_it_on_to_known_domains_only() {
    let html = r#"<a href="%%CLICK_URL_UNESC%%https://go.vendor.example/c?a=1&b=2"><img src="https://vendor.example/i?ord=[timestamp]&c=${CLICK_URL_ESC}"></a>"#;
    let market =
        Market::direct(&[("tag", &creative(1, &format!("html: '{html}', click_domains: partner.example")))], "");
    let ad = market.first_ad(&request("top"));
    let markup = ad["content"]["markup"].as_str().unwrap();
    assert!(!markup.contains("[timestamp]") && markup.contains("&c=http%3A%2F%2F127.0.0.1"), "{markup}");
    market.call(&ad, "impression", "");
    let followed = market.server.connect().get(markup.split('"').nth(1).unwrap());
    assert_eq!(followed.header("location"), Some("https://go.vendor.example/c?a=1&b=2"));
    for (onward, expected) in [
        ("https%3A%2F%2Fwww.partner.example%2F%3Fa%3D1", "https://www.partner.example/?a=1"),
        ("https://vendor.example.other.example/", LANDING),
        ("https://vendor.example@other.example/", LANDING),
        ("javascript://vendor.example/", LANDING),
    ] {
        assert_eq!(market.call(&ad, "click", &format!("&to={onward}")).header("location"), Some(expected));
    }
    market.expect_report("campaign", "impressions,clicks", json!([["tag", 1, 1]]));
}

#[test]
fn actions_come_in_their_order_and_end_with_the_landing_page() {
    let actions = "[{deep_link: 'shop://sale?c=${CAMPAIGN_ID}'}, {mini_program: {id: gh_1, path: pages/sale}}, {download: {url: 'market://details?id=com.shop', bundle: com.shop, name: Shop}}]";
    let market = Market::direct(&[("sale", &creative(1, &format!("actions: {actions}")))], "");
    let ad = market.first_ad(&request("top"));
    let expected = json!([
        {"type": "deep_link", "url": "shop://sale?c=sale"},
        {"type": "mini_program", "id": "gh_1", "path": "pages/sale"},
        {"type": "download", "url": "market://details?id=com.shop", "bundle": "com.shop", "app": {"name": "Shop"}},
        {"type": "landing", "url": LANDING}
    ]);
    assert_eq!(ad["content"]["actions"], expected);
    let failed = ad["impression_url"].as_str().unwrap().replace("/impression/", "/deep_link_failed/");
    assert_eq!(market.server.connect().get(&failed).status, 204);
    market.expect_report("slot", "beacons", json!([["top", {"deep_link_failed": 1}]]));
}

#[test]
fn each_dsps_client_macros_are_rewritten_to_one_set() {
    let bid = |price, word: &str| {
        let mut bid = native(price, "Bid", [600, 400]);
        bid["adm"]["link"] = json!({"url": format!("https://bid.example/?x={word}"), "clicktrackers": [format!("https://t.example/?x={word}")]});
        bid["ext"] = json!({"deeplink": format!("app://open?x={word}")});
        json!([bid])
    };
    let dsps = [("a", "client_macros: {'{DX}': down_x}"), ("b", "client_macros: {__CLICK_X__: down_x}")];
    let bids = json!({"a": bid(2, "%7BDX%7D"), "b": bid(1, "__CLICK_X__")});
    let market = Market::open(&dsps, &[], "slots: [{id: top, native: true, max_ads: 2}]", bids);
    let page = market.page(&request("top*2"));
    for ad in [0, 1].map(|nth| &page["slots"][0]["ads"][nth]) {
        assert_eq!(ad["trackers"]["click"], json!(["https://t.example/?x=__DOWN_X__"]));
        assert_eq!(ad["content"]["actions"][0], json!({"type": "deep_link", "url": "app://open?x=__DOWN_X__"}));
        for (given, expected) in [("&down_x=17", "17"), ("&down_x=1%26a", "-1"), ("", "-1")] {
            assert_eq!(
                market.call(ad, "click", given).header("location"),
                Some(&*format!("https://bid.example/?x={expected}"))
            );
        }
    }
}

#[test]
fn a_click_that_a_tag_sends_on_has_its_id_for_conversions() {
    let keys = creative(1, "html: '<a href=\"${CLICK_URL}https://vendor.example/\">'");
    let market = Market::direct(&[("tag", &keys)], "advertisers: [{id: acme, conversions: true}]");
    let reply = market.call(&market.first_ad(&request("top")), "click", "&to=https://vendor.example/c?a=1");
    let id = reply.header("location").unwrap().strip_prefix("https://vendor.example/c?a=1&adshard_click=");
    assert!(id.is_some_and(|id| id.len() > 20), "{reply:?}");
}
