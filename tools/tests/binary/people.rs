//! Profiles, linked IDs, consent, export and erasure.

use serde_json::{Value, json};

use crate::harness::{Folder, Server, catalog, wait_for};

fn start(top: &str, campaigns: &[(&str, &str)]) -> Server {
    let sources = "audiences: [{id: buyers, source: buyers.txt}]\nprofiles: [{id: crm, source: crm.csv}]";
    let folder = Folder::with_catalog(&format!(
        "{sources}\n{top}\n{}",
        catalog(campaigns).replace("os: string", "likes: string")
    ));
    folder.write("buyers.txt", "ann\ncy");
    folder.write("crm.csv", "device_id,attribute,value,weight\nann,likes,Golf,0.9\nann,age,31,\nbo,likes,golf,0.1\n");
    folder.serve("--shards 2")
}

const LISTED: (&str, &str) = ("listed", "price: {cpm: 9}, targeting: 'audience in [buyers]'");
const GOLF: (&str, &str) = ("golf", "price: {cpm: 8}, targeting: likes = golf and age > 30");

#[test]
fn tags_are_attributes_and_live_ones_outlast_a_crash_and_expire() {
    let server = start("min_tag_weight: 0.5", &[GOLF]);
    let tag = |server: &Server, arguments: &str| drop(server.folder.run(&format!("user tag {arguments} --data data")));
    assert_eq!(server.winners("ann"), "golf");
    assert_eq!(server.winners_of(json!({"device": {"id": "ann"}, "attributes": {"age": 12}})), "");
    tag(&server, "bo age=40");
    assert_eq!(server.winners("bo"), "");
    tag(&server, "bo likes=GOLF --weight 0.6");
    tag(&server, "ann likes=golf --weight 0");
    let server = server.crash().serve("--shards 3");
    assert_eq!(["ann", "bo"].map(|device| server.winners(device)), ["", "golf"]);
    tag(&server, "bo age=40 --ttl 1s");
    wait_for(|| server.winners("bo").is_empty().then_some(()));
    server.folder.fails("user tag bo like=golf --data data", 1, "`like` is not an attribute");
    server.folder.fails("user tag bo age=old --data data", 1, "`age` takes an integer");
}

#[test]
fn without_consent_nothing_stored_targets_the_user_and_exclusions_fail_safe() {
    let campaigns = [LISTED, GOLF, ("others", "targeting: 'not audience = buyers'"), ("plain", "price: {cpm: 1}")];
    let server = start("", &campaigns);
    let winners = |server: &Server, device, privacy: &Value| {
        server.winners_of(json!({"device": {"id": device}, "privacy": privacy}))
    };
    for refusal in [
        json!({"limit_ad_tracking": true}),
        json!({"personalised": false}),
        json!({"minor": 1, "personalised": true}),
        json!({"coppa": "1"}),
        json!({"gdpr": 1}),
        json!({"tcf": "garbled"}),
        json!({"gpp": "DBABTA~1YYN", "gpp_sid": [6]}),
        json!({"us_privacy": "1YYN"}),
        json!({"copa": true}),
    ] {
        assert_eq!(["ann", "bo"].map(|device| winners(&server, device, &refusal)), ["plain"; 2], "{refusal}");
    }
    assert_eq!(server.winners_of(json!({"device": {"id": "ann", "lmt": 1}})), "plain");
    let logged = wait_for(|| Some(server.folder.lines("decisions --data data")).filter(|lines| lines.len() == 19));
    assert!(logged.iter().all(|line| line["audiences"] == json!([]) && line["attributes"] == json!({})));
    for silence in [Value::Null, json!({"coppa": 0, "gdpr": 0, "us_privacy": "1YNN"})] {
        assert_eq!(
            ["ann", "bo"].map(|device| winners(&server, device, &silence)),
            ["listed golf plain", "others plain"]
        );
    }

    let server = start("privacy: {consent: required}", &campaigns);
    assert_eq!(
        [Value::Null, json!({"personalised": true})].map(|privacy| winners(&server, "ann", &privacy)),
        ["plain", "listed golf plain"]
    );
}

#[test]
fn lists_and_caps_follow_linked_ids_but_not_junk_or_those_without_consent() {
    let server = start("", &[("listed", "targeting: 'audience in [buyers]', caps: {impressions: 1, per: day}")]);
    for (id, other, lmt) in [
        ("phone", "ann", 0),
        ("phone", "tablet", 0),
        ("x", "null", 0),
        ("cy", "null", 0),
        ("null", "y", 0),
        ("null", "cy", 0),
        ("shy", "cy", 1),
    ] {
        server.winners_of(json!({"device": {"id": id, "ids": {"oaid": other}, "lmt": lmt}, "slots": []}));
    }
    assert_eq!(server.winners("tablet"), "");
    assert!(server.folder.run("user link --data data").starts_with("people: 1\nlinked IDs: 3\n"));
    assert_eq!(["x", "y", "shy"].map(|device| server.winners(device)), [""; 3]);
    let ad = server.connect().ad("tablet").unwrap();
    assert_eq!(server.connect().get(&ad.impression_url).status, 204);
    wait_for(|| (server.total("users") == 3).then_some(()));
    let server = server.stop().serve("--shards 1");
    assert_eq!(["phone", "ann", "cy"].map(|device| server.winners(device)), ["", "", "listed"]);
}

#[test]
fn one_command_exports_a_user_and_one_erases_them_for_good() {
    let server = start("", &[("listed", "targeting: 'audience in [buyers]', caps: {impressions: 5, per: day}")]);
    server.import("hashed", "7e0d7f8a5d96c24ffcc840f31bce72b2");
    server.folder.run("user buyer-id ann alpha A-1 --data data");
    server.folder.run("user tag ann likes=tea --data data");
    server.winners_of(json!({"device": {"id": "ann", "ids": {"cookie": "web"}}, "slots": []}));
    server.folder.run("user link --data data");
    server.connect().get(&server.connect().ad("ann").unwrap().impression_url);
    let export = |server: &Server, device: &str| {
        let all: Value =
            serde_json::from_str(&server.folder.run(&format!("user export {device} --data data"))).unwrap();
        ["lists", "tags", "buyer_ids", "linked", "frequency_counts", "decisions", "events"]
            .map(|part| all[part].as_array().unwrap().len())
    };
    assert_eq!(export(&server, "Ann"), [2, 3, 1, 1, 1, 2, 1]);

    assert!(server.folder.run("user erase ann --data data").contains("sources of buyers, hashed, crm"));
    server.folder.write("buyers.txt", "ann\ncy");
    let server = server.crash().serve("");
    server.folder.run("user link --data data");
    // The journal keeps billing events for its retention.
    assert_eq!([export(&server, "ann"), export(&server, "web")], [[0, 0, 0, 0, 0, 0, 1], [0; 7]]);
    assert_eq!(["ann", "cy"].map(|device| server.winners(device)), ["", "listed"]);
    assert!(server.folder.lines("decisions --data data").iter().all(|line| line["device"]["ids"] == json!({})));
}

#[test]
fn a_list_of_digests_follows_a_link_and_erasure_does_too() {
    let server = start("", &[LISTED]);
    server.import("buyers", "7e0d7f8a5d96c24ffcc840f31bce72b2");
    server.winners_of(json!({"device": {"id": "cookie", "ids": {"idfa": "ann"}}}));
    server.folder.run("user link --data data");
    assert_eq!(server.winners("cookie"), "listed");
    server.folder.run("user erase cookie --data data");
    assert_eq!(server.winners("ann"), "");
}
