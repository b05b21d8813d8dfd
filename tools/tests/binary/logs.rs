//! The decision log, and beacons.

use serde_json::{Value, json};

use crate::harness::{Folder, Server, ad_request, catalog, post, wait_for};

const DEVICE: &str = "6d92078a-8246-4ba4-ae5b-76104861e7dc";

#[test]
fn a_logged_decision_names_no_device_and_replays_on_its_own_catalog_version() {
    let server = Server::start(&[("sale", "targeting: 'os = ios and age > 17'")], "--shards 2");
    let attributes = json!({"OS": "iOS", "age": 31, "email": "someone@example.com"});
    let request =
        json!({"device": {"id": DEVICE}, "attributes": attributes, "slots": [{"id": "nowhere"}, {"id": "top"}]});
    let response = server.connect().ask(&request.to_string()).json();
    server.connect().get(response["slots"][1]["ads"][0]["impression_url"].as_str().unwrap());
    server.folder.write("next.yaml", catalog(&[("other", "")]));
    server.folder.run("publish next.yaml --data data");
    let (folder, id) = (server.stop(), response["request_id"].as_str().unwrap());

    let [logged] = &folder.lines(&format!("decisions --data data --request-id {id}"))[..] else { panic!("not one") };
    let event = &folder.lines("events --data data")[0];
    assert_eq!(logged["attributes"], json!({"OS": ["iOS"], "age": ["31"]}));
    let ad = json!({"ad": event["ad"], "campaign": "sale", "creative": "hero"});
    assert_eq!(logged["slots"], json!([{"id": "top", "count": 1, "ads": [ad], "no_fill": null, "bids": []}]));
    assert_eq!([&logged["catalog_version"], &logged["device"]["id"]], [&json!(1), &event["user"]]);
    for name in ["log", "journal"] {
        let files = std::fs::read_dir(folder.path(&format!("data/{name}"))).unwrap();
        let bytes: Vec<_> = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        assert!(["6d92078a", "someone"].iter().all(|text| !String::from_utf8_lossy(&bytes).contains(text)));
    }

    let outcome = &folder.json(&format!("explain --data data --request-id {id}"))["slots"][0]["campaigns"][0];
    assert_eq!([&outcome["campaign"], &outcome["reason"]], [&json!("sale"), &Value::Null]);
    folder.write("logged.jsonl", logged.to_string());
    assert_eq!(folder.lines("match --catalog catalog.yaml logged.jsonl"), [json!({"campaigns": ["sale"]})]);
    folder.fails(&format!("explain --data data --request-id {:032}", 0), 1, "no such request");
}

#[test]
fn every_fill_is_logged_and_a_sample_of_the_rest() {
    let server = Folder::with_catalog(&(catalog(&[("sale", "caps: {min_gap: 1h}")]) + "sample: {no_fills: 25%}"))
        .serve("--shards 2");
    let mut connection = server.connect();
    (0..1000).for_each(|number| drop(connection.ask(&ad_request(&format!("d{}", number % 200)))));
    let logged = server.stop().lines("decisions --data data");
    let count = |no_fill: Value, sample| {
        logged.iter().filter(|line| line["slots"][0]["no_fill"] == no_fill && line["sample"] == sample).count()
    };
    assert_eq!(count(Value::Null, 1.0), 200);
    assert!((120..280).contains(&count(json!("frequency_cap"), 0.25)));
}

#[test]
fn the_log_stays_within_its_size_and_damage_to_it_loses_only_what_is_damaged() {
    let server = Server::start(&[("sale", "")], "--shards 1 --log-size 1MB");
    let (mut connection, request) =
        (server.connect(), json!({"attributes": {"os": "x".repeat(50_000)}, "slots": [{"id": "top"}]}));
    (0..100).for_each(|_| drop(connection.ask(&request.to_string())));
    let folder = server.stop();
    let kept = folder.lines("decisions --data data").len();
    assert!((10..30).contains(&kept), "{kept}");

    let oldest = std::fs::read_dir(folder.path("data/log")).unwrap().map(|file| file.unwrap().path()).min().unwrap();
    let mut bytes = std::fs::read(&oldest).unwrap();
    bytes[..100].fill(0);
    std::fs::write(oldest, bytes).unwrap();
    assert!((kept - 2..kept).contains(&folder.lines("decisions --data data").len()));
}

#[test]
fn beacons_come_singly_or_in_batches_on_any_shard_and_count_no_impression() {
    let server = Server::start(&[("sale", "")], "--shards 3");
    let mut connection = server.connect();
    let urls = ["a", "b", "c", "d"].map(|device| connection.ad(device).unwrap().impression_url);
    let hops = server.total("forwarded");
    assert_eq!(connection.get(&urls[0].replace("/impression/", "/viewable/")).status, 204);
    assert_eq!(connection.get(&(urls[0].replace("/impression/", "/install/") + "A")).status, 400);
    let mut beacons = urls.each_ref().map(|url| json!({"event": "render", "impression_url": url})).to_vec();
    beacons.extend([
        json!({"event": "impression", "impression_url": urls[0]}),
        json!({"event": "close", "impression_url": "x"}),
    ]);
    let receipt = connection.send(&post("/v1/beacons", &json!({"beacons": beacons}).to_string())).json();
    assert_eq!(receipt, json!({"accepted": 4, "dropped": 0, "rejected": [4, 5]}));
    assert!(connection.send(&post("/v1/beacons", "[]")).body.contains("impression_url"));
    assert_eq!(server.total("forwarded"), hops);

    let expected = json!([[0, {"render": 4, "viewable": 1}]]);
    wait_for(|| (server.folder.report(&["impressions", "beacons"]) == expected).then_some(()));
    let csv = server.stop().run("events --data data --beacons --format csv");
    assert_eq!([csv.lines().count(), csv.matches(",render,").count()], [6, 4]);
}

#[test]
fn sampled_beacons_keep_all_or_none_of_an_ad_and_are_scaled_up_in_reports() {
    let server = Folder::with_catalog(&(catalog(&[("sale", "")]) + "sample: {beacons: 25%}")).serve("--shards 1");
    let mut connection = server.connect();
    for _ in 0..400 {
        let url = connection.ad("a").unwrap().impression_url;
        ["/render/", "/close/"].into_iter().for_each(|name| drop(connection.get(&url.replace("/impression/", name))));
    }
    let (kept, folder) = (server.total("beacons") / 2, server.stop());
    assert!((50..150).contains(&kept), "{kept}");
    assert_eq!(folder.report(&["beacons"]), json!([[{"render": kept * 4, "close": kept * 4}]]));
}
