//! Publishers, apps, scenes and slots; their styles, and how their ads behave.

use serde_json::json;

use crate::bidder::Market;
use crate::visit::{creative, native, request};

#[test]
fn settings_are_inherited_downwards_and_reports_have_each_level() {
    let places = "publishers: [{id: daily, floor_cpm: 2, max_ads: 2, caps: {impressions: 3, per: day}}]
apps: [{id: ios, publisher: daily}, {id: old, publisher: daily, paused: true}]
scenes: [{id: home, app: ios, max_ads: 1}]
slots: [{id: top, scene: home}, {id: feed, app: ios, floor_cpm: 0}, {id: gone, app: old, paused: false}, {id: free}]";
    let everywhere = |cpm| format!("slots: [top, feed, gone, free], price: {{cpm: {cpm}}}");
    let market = Market::direct(&[("a", &everywhere(4)), ("b", &everywhere(3)), ("c", &everywhere(1))], places);
    assert_eq!(["top*3 @1", "feed*3 @2", "gone @3"].map(|words| market.fills(words)), ["a", "a b", ""]);
    assert!(market.why("top", "c").starts_with("below_floor"));
    assert!(market.why("feed", "c").starts_with("outranked"));
    assert_eq!(market.why("gone", "a"), "paused: the slot is paused, or a place above it");

    // The publisher's cap counts over all its slots.
    for slot in ["top", "feed", "top"] {
        assert_eq!(market.call(&market.first_ad(&request(slot)), "impression", "").status, 204);
    }
    assert_eq!(market.fills("feed free"), "|a");
    assert!(market.why("feed", "a").starts_with("frequency_cap: the publisher cap of 3"));
    let rows = json!([["", "", "", 0], ["daily", "ios", "", 1], ["daily", "ios", "home", 2], ["daily", "old", "", 0]]);
    market.expect_report("publisher,app,scene", "impressions", rows);
}

const STYLES: &str = "styles:
- {id: hero, format: native, ratio: '16:9', min_size: 640x360, title_length: 10, min_sdk: 2.10}
- {id: square, format: native, ratio: '1:1', tolerance: 0%}
- {id: clip, format: video, max_duration: 15s}
slots: [{id: top, styles: [hero, square, clip], max_ads: 9}]";

#[test]
fn a_creative_gets_the_first_style_that_it_fits_and_that_the_client_can_show() {
    let picture =
        |cpm, title, size| creative(cpm, &format!("title: {title}, size: {size}, image_url: 'https://cdn.example/p'"));
    let video = |cpm, length| {
        creative(cpm, &format!("video: {{url: 'https://cdn.example/v', duration: {length}, size: 640x360}}"))
    };
    let campaigns = [
        ("wide", picture(9, "十个字的标题正好放下", "1280x700")),
        ("wordy", picture(8, "Eleven long", "1280x720")),
        ("small", picture(7, "Sale", "320x180")),
        ("even", picture(6, "Eleven long", "500x500")),
        ("short", video(5, "15s")),
        ("long", video(4, "16s")),
    ];
    let market = Market::direct(&campaigns.each_ref().map(|(id, keys)| (*id, &**keys)), STYLES);
    let page = market.page(&request("top*9 sdk_version=2.10.1"));
    let shown =
        page["slots"][0]["ads"].as_array().unwrap().iter().map(|ad| json!([ad["campaign"], ad["style"], ad["crop"]]));
    let crop = json!({"left": 18, "top": 0, "width": 1244, "height": 700});
    assert_eq!(
        json!(Vec::from_iter(shown)),
        json!([["wide", "hero", crop], ["even", "square", null], ["short", "clip", null]])
    );
    assert_eq!(["top*9 sdk_version=2.9", "top*9"].map(|words| market.fills(words)), ["even short"; 2]);
    assert_eq!(
        ["wordy", "small", "long"].map(|id| market.why("top sdk_version=3", id)),
        ["no_style: its title is too long", "no_style: it is too small", "no_style: its duration is outside"]
    );
    market.call(&page["slots"][0]["ads"][0], "impression", "");
    let styles = || market.server.folder.json("report --data data --by style --columns impressions");
    crate::harness::wait_for(|| {
        styles().as_array()?.contains(&json!({"style": "hero", "impressions": 1})).then_some(())
    });
}

#[test]
fn a_bid_is_fitted_to_a_style_or_turned_away() {
    let bids = json!([native(9, "Tall", [400, 900]), native(2, "A title that runs on", [1280, 700])]);
    let market = Market::open(&[("a", "")], &[], STYLES, json!({"a": bids}));
    let ad = market.first_ad(&request("top sdk_version=3"));
    assert_eq!(json!([ad["style"], ad["content"]["title"], ad["crop"]["width"]]), json!(["hero", "A title t…", 1244]));
    assert_eq!(market.bids_for(request("top sdk_version=3"), "reason"), ["-", "no_style"]);
    let imp = &market.bidder.asked("a")["imp"][0];
    assert!(imp["native"].is_object() && imp["video"]["maxduration"] == 15 && imp["banner"].is_null(), "{imp}");
}

#[test]
fn interaction_is_set_by_app_version_and_channel_and_the_nearest_place_wins() {
    let places = "interaction: {label: Ad, close_after: 5s, shake: true}
apps: [{id: app, interaction: [{close_position: top_left}, {targeting: 'channel = store and app_version >= 3.2', shake: false, downloads: disclosed, confirm_download: true}]}]
slots: [{id: top, app: app, max_ads: 2, interaction: {close_after: 0}}]";
    let download = |cpm, more| {
        creative(cpm, &format!("actions: {{download: {{url: 'https://store.example/g', bundle: com.game, {more}}}}}"))
    };
    let told = "name: Game, developer: Acme, version: '1', privacy_url: 'https://g.example/p', permissions_url: 'https://g.example/q', description: Fun";
    let market = Market::direct(&[("silent", &download(2, "")), ("open", &download(1, told))], places);
    let (usual, strict) = ("top*2 channel=store app_version=3.1.9", "top*2 channel=store app_version=3.10");
    assert_eq!([usual, strict].map(|words| market.fills(words)), ["silent open", "open"]);
    let shake = json!({"acceleration": 15, "angle": 35, "seconds": 3});
    assert_eq!(
        [usual, strict].map(|words| market.first_ad(&request(words))["interaction"].clone()),
        [
            json!({"label": "Ad", "close_after": 0, "close_position": "top_left", "shake": shake}),
            json!({"label": "Ad", "close_after": 0, "close_position": "top_left", "confirm_download": true})
        ]
    );
    assert!(market.why(strict, "silent").starts_with("undisclosed"));
}

#[test]
fn an_upstream_caller_gets_an_ad_only_in_a_format_that_has_a_style_and_in_its_own_size() {
    let styles = "styles: [{id: b, format: banner}, {id: v, format: video, max_duration: 15s}, {id: n, format: native}]
slots: [{id: top, styles: [b, v, n]}]";
    let long = creative(2, "title: Long, video: {url: 'https://cdn.example/v', duration: 60s, size: 640x360}");
    let market = Market::direct(
        &[("long", &long), ("tag", &creative(1, "html: '<p>__TIME_MS__ __DOWN_X__', size: 300x250"))],
        styles,
    );
    assert_eq!(market.first_ad(&request("top"))["style"], "n");
    assert!(!market.server.connect().get("/vast?slot=top").body.contains("<Ad"));
    let bid = |[w, h]: [u32; 2]| {
        market.auction(&json!({"id": "1", "imp": [{"id": "1", "tagid": "top", "banner": {"w": w, "h": h}}]})).json()["seatbid"][0]["bid"][0].clone()
    };
    assert!(bid([300, 250])["adm"].as_str().unwrap().ends_with("000 -1") && bid([728, 90]).is_null());
}
