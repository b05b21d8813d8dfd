//! Edits, versions, approvals, canaries, blocks and imports.

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{Folder, LANDING, Server, catalog, owner, wait_for};

const PAUSE: &str = r#"{"paused": true}"#;

fn campaign(price: &str) -> String {
    format!(
        r#"{{"advertiser": "acme", "slots": ["top"], "price": {{"cpm": {price}}}, "creatives": [{{"id": "a", "landing_url": "{LANDING}"}}]}}"#
    )
}

#[test]
fn two_who_edit_one_object_lose_nothing() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let (token, path) = (server.folder.read("data/admin.token"), "/api/v1/objects/campaigns/new");
    let send = |method, tag: &str, body: &str| {
        let condition = if tag.is_empty() { String::new() } else { format!("If-Match: {tag}\r\n") };
        server.call(&token, &format!("{method} {path}"), &condition, body).status
    };
    assert_eq!(
        [send("PUT", "\"old\"", &campaign("9")), send("PATCH", "", PAUSE), send("PUT", "", &campaign("9.10"))],
        [412, 404, 200]
    );
    assert_eq!(server.winners("u1"), "new sale");
    let read = server.api("GET /objects/campaigns/new", "");
    let (tag, cheap) = (read.header("etag").unwrap(), campaign("1"));
    assert_eq!(read.json()["price"]["cpm"], "9.10");
    assert_eq!(
        [send("PUT", "", &cheap), send("PUT", tag, &cheap), send("PUT", tag, &campaign("2")), send("DELETE", tag, "")],
        [428, 200, 412, 412]
    );
    assert_eq!(server.winners("u1"), "sale new");

    let refused = server.api("PATCH /objects/campaigns/new", r#"{"slots": ["nowhere"]}"#);
    assert!(refused.status == 422 && refused.body.contains("nowhere"), "{refused:?}");
    assert_eq!(server.api("PATCH /objects/campaigns/new?cannary=1", PAUSE).status, 400);
    let stale = json!([{"kind": "campaigns", "id": "new", "before": read.json(), "after": null}]);
    assert_eq!(server.api("POST /edits", &stale.to_string()).status, 409);
    server.folder.fails("publish catalog.yaml --base 1 --data data", 1, "version 3 is live by now");
    assert_eq!([send("DELETE", "*", ""), server.api("PUT /settings/currency", "\"EUR\"").status], [200, 200]);
    assert_eq!(
        (server.winners("u1"), &server.api("GET /settings", "").json()["currency"]),
        ("sale".into(), &json!("EUR"))
    );
}

#[test]
fn a_version_has_its_author_and_its_edits_and_a_rollback_outlasts_a_restart() {
    let server = Server::start(&[("sale", "")], "");
    let tina = server.token("tina --role trafficker");
    server.call(&tina, "PATCH /api/v1/objects/campaigns/sale?note=too+cheap", "", r#"{"price": {"cpm": 5}}"#);
    server.api("PATCH /objects/campaigns/sale", PAUSE);
    let shown = server.run("version show 2");
    for part in ["author: tina", "note: too cheap", "campaigns/sale\n- price: {\"cpm\":\"4.2\"}\n+ price: {\"cpm\":5}"]
    {
        assert!(shown.contains(part), "{shown}");
    }
    assert_eq!(
        (server.winners("u1"), server.run("version rollback 2")),
        (String::new(), "version 4 is live on every shard\n".into())
    );
    let server = server.crash().serve("");
    assert_eq!(server.winners("u1"), "sale");
    let page = server.api("GET /versions?limit=3", "").json();
    assert_eq!(
        [&page["items"][0]["note"], &page["items"][0]["state"], &page["next"]],
        ["back to version 2", "live", "2"]
    );
    assert_eq!(server.api("GET /versions?after=2", "").json()["items"][0]["author"], "start-up");
}

#[test]
fn edits_of_a_large_catalog_are_live_at_once_and_outlast_a_crash() {
    let ids = Vec::from_iter((0..2100).map(|nth| format!("c{nth:04}")));
    let mut campaigns = Vec::from_iter(ids.iter().map(|id| (id.as_str(), "targeting: os = ios")));
    campaigns.extend([("first", "price: {cpm: 8}, caps: [{impressions: 1, per: day}]"), ("second", "price: {cpm: 7}")]);
    let server = Server::start(&campaigns, "--shards 2");
    assert_eq!(server.winners("u1"), "first second");
    for (call, body, of_capped, of_new) in [
        ("PUT /objects/campaigns/new", &*campaign("7.5"), "new second", "first new second"),
        ("PATCH /objects/campaigns/first", r#"{"price": {"cpm": 1}}"#, "new second", "new second first"),
        ("PATCH /objects/campaigns/second", PAUSE, "new", "new first"),
        ("PATCH /objects/campaigns/c0007", r#"{"targeting": null}"#, "new c0007", "new c0007 first"),
    ] {
        assert_eq!(server.api(call, body).status, 200);
        assert_eq!([server.winners("u1"), server.winners(call)], [of_capped, of_new]);
    }
    let server = server.crash().serve("--shards 2");
    assert_eq!(server.winners("u2"), "new c0007 first");
    let (mut after, mut count) = (json!(""), 0);
    while let Some(id) = after.as_str() {
        let page = server.api(&format!("GET /objects/campaigns?limit=1000&after={id}"), "").json();
        (after, count) = (page["next"].clone(), count + page["items"].as_array().unwrap().len());
    }
    assert_eq!(
        (count, &server.api("GET /objects/campaigns?search=C0042", "").json()["items"][0]["id"]),
        (2103, &json!("c0042"))
    );
}

#[test]
fn a_risky_change_waits_for_another_s_approval_and_a_scheduled_one_for_its_time() {
    let server = Server::start(&[("sale", "")], "");
    let mia = server.token("mia --role manager");
    server.run("change policy --high 1");
    assert_eq!(server.api("PUT /objects/campaigns/new", &campaign("9")).status, 200);
    for most in [1, 2, 2] {
        assert_eq!(server.api("PATCH /objects/slots/top", &json!({"max_ads": most}).to_string()).status, 202);
    }
    server.folder.fails("change approve 1 --data data", 1, "no one approves their own change");
    let server = server.crash().serve("");
    assert!(server.winners("u1") == "new sale" && server.run("change show 1").contains("+ max_ads: 1"));
    let decide = |what: &str| server.call(&mia, &format!("POST /api/v1/changes/{what}"), "", "").json();
    assert_eq!([&decide("3/reject")["state"], &decide("1/approve")["state"]], ["rejected", "live"]);
    assert_eq!(decide("2/approve")["cause"], "`slots/top` has changed since it was read; read it again");
    assert_eq!(server.winners("u1"), "new");

    for (id, wait) in [("sale", 3600), ("new", 3)] {
        let at = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(wait);
        assert_eq!(
            server.api(&format!("PATCH /objects/campaigns/{id}?at={at:.0}"), PAUSE).json()["change"]["state"],
            "scheduled"
        );
    }
    wait_for(|| (server.winners("u1") == "sale").then_some(()));
}

#[test]
fn a_canary_that_loses_fill_or_revenue_is_rolled_back_and_a_sound_one_promoted() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let devices = [0, 1].map(|shard| (0..).map(|nth| format!("u{nth}")).find(|id| owner(id, 2) == shard).unwrap());
    let versions = || Vec::from_iter(server.shards().iter().map(|shard| shard["catalog_version"].as_u64().unwrap()));
    for (number, patch, time, state, cause) in [
        (1, PAUSE, "1h", "rolled_back", "fill rate"),
        (2, r#"{"price": {"cpm": 1}}"#, "1h", "rolled_back", "revenue"),
        (3, r#"{"price": {"cpm": 5}}"#, "1s", "live", ""),
    ] {
        assert_eq!(server.api(&format!("PATCH /objects/campaigns/sale?canary=1&canary_for={time}"), patch).status, 202);
        assert_eq!((versions(), server.api("PATCH /objects/campaigns/sale", PAUSE).status), (vec![1, number + 1], 409));
        let mut visitor = server.connect();
        let change = wait_for(|| {
            devices.iter().cycle().take(100).for_each(|device| drop(visitor.ad(device)));
            Some(server.api(&format!("GET /changes/{number}"), "").json()).filter(|change| change["state"] != "canary")
        });
        assert!(change["state"] == state && change["cause"].to_string().contains(cause), "{change}");
    }
    assert_eq!(versions(), [4, 4]);
    server.api("PATCH /objects/campaigns/sale?canary=1", PAUSE);
    let server = server.crash().serve("--shards 2");
    assert_eq!(
        (server.winners(&devices[1]), &server.json("change list")[0]["state"]),
        ("sale".into(), &json!("rolled_back"))
    );
}

#[test]
fn a_block_stops_campaigns_and_bids_and_outlasts_a_restart() {
    let bids = json!({"alpha": [{"price": 9, "adomain": ["ads.bad.example"]}]});
    let Market { server, bidder: _bidder } = Market::open(
        &[("alpha", "")],
        &[("sale", "price: {cpm: 4}"), ("other", "advertiser: rival, price: {cpm: 3}")],
        "",
        bids,
    );
    for (what, left) in [
        ("campaign sale", "alpha other"),
        ("creative sale/hero", "alpha other"),
        ("creative alpha/cr1", "sale other"),
        ("advertiser RIVAL", "alpha sale"),
        ("domain https://www.bad.example/", "sale other"),
        ("domain example.com", "alpha"),
    ] {
        let output = server.folder.command(&format!("block {what} --data data")).output().unwrap();
        assert_eq!(
            (String::from_utf8_lossy(&output.stderr), ["u1", "u4"].map(|id| server.winners(id))),
            ("".into(), [left, left].map(String::from))
        );
        server.run(&format!("block {what} --lift"));
    }
    server.folder.fails("block campaign sail --data data", 0, "the catalog has no campaign sail");
    server.folder.fails("block creative sale/Hero --data data", 0, "the catalog has no creative sale/Hero");
    server.run("block campaign sale");
    let server = server.crash().serve("--shards 2");
    assert_eq!(server.winners("u1"), "alpha other");
    assert!(server.run(r#"explain {"slots":[{"id":"top"}]} --campaign sale"#).contains("emergency_block"));
}

#[test]
fn logged_requests_and_bids_are_decided_again_with_two_catalogs() {
    let Market { server, bidder: _bidder } = Market::open(
        &[("alpha", "")],
        &[("sale", "price: {cpm: 4}, targeting: os = ios")],
        "",
        json!({"alpha": [{"price": 5}]}),
    );
    let ask = |os| {
        server.connect().ask(&json!({"attributes": {"os": os}, "slots": [{"id": "top"}]}).to_string()).json()["request_id"].clone()
    };
    let [ios, _] = ["ios", "android"].map(ask);
    assert_eq!(
        server.api(&format!("GET /requests/{}", ios.as_str().unwrap()), "").json()["decision"]["slots"][0]["ads"][0]["dsp"],
        "alpha"
    );
    server.folder.write("next.yaml", server.folder.read("catalog.yaml").replace("cpm: 4", "cpm: 6"));
    let Value::Object(found) = server.json("replay --compare 1 next.yaml") else { panic!() };
    assert_eq!([&found["requests"], &found["differing"]], [2, 1]);
    let difference = &found["differences"][0];
    assert!(
        difference["request_id"] == ios
            && difference["after"] == "sale/hero"
            && difference["before"].as_str().unwrap().starts_with("alpha/cr1 at 5"),
        "{difference}"
    );
    assert_eq!(server.json("replay --compare 1 1")["differing"], 0);
}

#[test]
fn campaigns_come_from_a_spreadsheet_as_it_is_really_saved() {
    let server = Folder::with_catalog(&catalog(&[("old", "")])).serve("");
    let rows = format!(
        "Line items, January;;\n\nLine item;Advertiser;Ad units;CPM (EUR);Budget;End date;Daily cap;Click URL;Owner\n\
         spring;Acme;top;5,50 €;1.000;31.12.2099;1;{LANDING};Ann\n;;;;;;;https://acme.example/b;\n"
    );
    server.folder.write("sheet.csv", &rows);
    server.folder.fails("import sheet.csv --data data", 1, "the column `Owner` is unknown");
    server.run("import sheet.csv --ignore owner");
    assert_eq!(["u1", "u1"].map(|id| server.winners(id)), ["spring old", "old"]);
    let spring = || server.api("GET /objects/campaigns/spring", "").json();
    assert_eq!(
        [&spring()["budget"]["total"], &spring()["price"]["cpm"], &spring()["creatives"][1]["id"]],
        [&json!(1000), &json!("5.50"), &json!("creative_2")]
    );
    server.folder.write("sheet.csv", "campaign,cpc\nspring,0.40\n");
    server.folder.fails("import sheet.csv --data data", 1, "add --update");
    server.run("import sheet.csv --update");
    assert_eq!([&spring()["price"], &spring()["advertiser"]], [&json!({"cpc": "0.40"}), &json!("Acme")]);
}

#[test]
fn a_canary_or_a_waiting_change_never_undoes_what_came_since() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    server.api("PUT /secrets/key", "the-first-0123456789");
    server.api("PATCH /objects/slots/top", r#"{"signing_secret": "${secret:key}"}"#);
    server.api("PATCH /objects/campaigns/sale?canary=1", PAUSE);
    server.api("PUT /secrets/key?overlap=0", "the-second-0123456789");
    assert_eq!(server.json("change list")[0]["cause"], "the secret `key` was changed");

    server.run("shard drain 1");
    assert_eq!(server.api("PATCH /objects/campaigns/sale?canary=1", PAUSE).status, 400);
    server.run("change policy --high 1");
    let [mia, bob] = ["mia", "bob"].map(|name| server.token(&format!("{name} --role manager")));
    assert_eq!(server.run("version rollback 1"), "change 2 waits for 1 approval\n");
    server.api("PATCH /objects/campaigns/sale", PAUSE);
    assert_eq!(server.call(&mia, "POST /api/v1/changes/2/approve", "", "").json()["state"], "failed");

    server.call(&bob, "PATCH /api/v1/objects/slots/top", "", r#"{"max_ads": 1}"#);
    server.run("token revoke bob");
    let shown = server.run("change show 3");
    assert!(shown.contains("state: rejected") && shown.contains("+ max_ads: 1"), "{shown}");
}
