//! Conversion postbacks.

use serde_json::{Value, json};

use crate::harness::{Ad, Folder, LANDING, Server, catalog, post, wait_for};

fn start(conversions: &str, options: &str) -> Server {
    let campaigns =
        [("sale", "price: {cpm: 9}, caps: {min_gap: 1h}"), ("rest", ""), ("rival", "advertiser: other, paused: true")];
    let advertisers =
        format!("advertisers: [{{id: ACME, conversions: {conversions}}}, {{id: other, conversions: true}}]");
    Folder::with_catalog(&(catalog(&campaigns) + &advertisers)).serve(options)
}

fn postback_url(server: &Server, advertiser: &str) -> String {
    server.folder.run(&format!("keys postback {advertiser} --data data")).trim().into()
}

fn show(server: &Server, device: &str) -> Ad {
    server.connect().ad(device).inspect(|ad| assert_eq!(server.connect().get(&ad.impression_url).status, 204)).unwrap()
}

fn click(server: &Server, ad: &Ad) -> String {
    let reply = server.connect().get(&ad.click_url);
    reply.header("location").unwrap().strip_prefix(&format!("{LANDING}&adshard_click=")).unwrap().into()
}

/// What it was attributed to, the campaign, and whether it was a repeat.
#[track_caller]
fn convert(server: &Server, url: &str, parameters: &str) -> Value {
    let reply = server.connect().get(&format!("{url}&{parameters}"));
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.json().as_object().unwrap().values().cloned().collect()
}

#[test]
fn a_conversion_goes_to_the_last_click_or_else_the_last_view_and_counts_once() {
    let server = start("true", "--shards 3");
    let url = postback_url(&server, "acme");
    assert_eq!(convert(&server, &url, "device_id=a"), json!([null, null, false]));
    let first = show(&server, "a");
    assert_eq!(convert(&server, &url, "device_id=A&id=1&value=10.50"), json!(["view", "sale", false]));
    let click_id = click(&server, &first);
    assert_eq!(show(&server, "a").campaign, "rest");
    assert_eq!(
        convert(&server, &url, "device_id=a&click_id=%7Bmacro%7D&id=2&value=0.24999999999999997"),
        json!(["click", "sale", false])
    );
    assert_eq!(convert(&server, &url, &format!("click_id={click_id}&id=2")), json!(["click", "sale", true]));
    assert_eq!(convert(&server, &url, &format!("click_id={click_id}")), json!(["click", "sale", false]));
    assert_eq!(convert(&server, &url, &format!("click_id={}", click(&server, &first)))[2], true);
    assert_eq!(convert(&server, &postback_url(&server, "other"), "device_id=a"), json!([null, null, false]));

    let columns = ["conversions", "click_conversions", "view_conversions", "conversion_value", "cost_per_conversion"];
    assert_eq!(server.folder.report(&columns), json!([[0, 0, 0, "0.00", null], [3, 2, 1, "10.75", "0.003"]]));
    let events = server.folder.lines("events --data data --campaign sale");
    let order = events.iter().find(|event| event["id"] == "2").unwrap();
    assert_eq!(
        [&order["ad"], &order["attributed_to"], &order["value"]],
        [&events[0]["ad"], &json!("click"), &json!("0.25")]
    );
}

#[test]
fn touches_and_conversions_survive_a_crash_from_the_journal_and_from_a_checkpoint() {
    let mut server = start("true", "--shards 2");
    let url = postback_url(&server, "acme");
    show(&server, "a");
    convert(&server, &url, "device_id=a&id=first");
    for (order, options) in ["--shards 3", "--shards 1 --journal-retention 1ms", "--shards 4"].into_iter().enumerate() {
        server = server.crash().serve(options);
        wait_for(|| (!options.contains("retention") || server.folder.segments().is_empty()).then_some(()));
        assert_eq!(convert(&server, &url, "device_id=a&id=first"), json!(["view", "sale", true]));
        let form = format!("key={}&device_id=a&id=order+{order}", url.split_once("key=").unwrap().1);
        assert_eq!(server.connect().send(&post("/v1/conversion", &form)).json()["repeat"], false);
    }
    assert_eq!(server.crash().report(&["conversions"]), json!([[4]]));
}

#[test]
fn nothing_is_credited_outside_a_window() {
    let server = start("{click_window: 1s, view_window: 0}", "");
    let (url, ad) = (postback_url(&server, "acme"), show(&server, "a"));
    assert!(convert(&server, &url, "device_id=a")[0].is_null());
    let click_id = click(&server, &ad);
    wait_for(|| convert(&server, &url, &format!("click_id={click_id}"))[0].is_null().then_some(()));
    assert!(convert(&server, &url, "device_id=a")[0].is_null());
    assert!(
        convert(&server, &url, &format!("click_id={}", click(&server, &ad)))[0].is_null(),
        "a repeat opened a window"
    );
}

#[test]
fn a_postback_that_is_not_the_advertisers_own_or_is_unreadable_is_refused() {
    let server = start("true", "--shards 2");
    let (url, click_id) = (postback_url(&server, "acme"), click(&server, &show(&server, "a")));
    for (url, status, saying) in [
        ("/v1/conversion?device_id=a".to_owned(), 403, "`key`"),
        (format!("{url}A&device_id=a"), 403, "`key`"),
        (format!("{}&click_id={click_id}", postback_url(&server, "other")), 403, "another advertiser's"),
        (format!("{url}&click_id={click_id}A"), 400, "`click_id`"),
        (format!("{url}&click_id=%7Bmacro%7D"), 400, "`click_id`"),
        (url.clone(), 400, "give `click_id` or `device_id`"),
        (format!("{url}&device_id=a&value=1,50"), 400, "`value`"),
        (format!("{url}&device_id=a&id=1&id=2"), 400, "given twice"),
    ] {
        let reply = server.connect().get(&url);
        assert!(reply.status == status && reply.body.contains(saying), "{url}: {reply:?}");
    }
    assert_eq!(server.total("conversions"), 0);
    let other = postback_url(&server, "other");
    server.folder.write(
        "catalog.yaml",
        server.folder.read("catalog.yaml").replacen("true}, {id: other", "{key_version: 2}}, {id: other", 1),
    );
    server.folder.run("publish catalog.yaml --data data");
    let urls = [url, other, postback_url(&server, "acme")];
    assert_eq!(urls.map(|url| server.connect().get(&format!("{url}&device_id=a")).status), [403, 200, 200]);
    server.folder.fails("keys postback nobody --data data", 1, "conversions: true");
}
