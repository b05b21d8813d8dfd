//! The admin API's routes for editors, uploaded files, and a server that begins empty. `scripts/test-console` has the rest.

use serde_json::{Value, json};

use crate::harness::{Connection, Folder, Server, ad_request, catalog, get, post, wait_for};

/// Enough of a picture of 300 by 320 pixels, and all of it text.
const GIF: &str = "GIF89a\x2c\x01\x40\x01\0\0\0;";

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row.pointer(key).cloned()).collect()
}

#[test]
fn the_console_needs_no_token_and_runs_only_its_own_script() {
    let server = Server::start(&[], "");
    let page = Connection::to(server.admin).get("/");
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(
        ["/console.js", "/console.css", "/other"].map(|path| server.call("", &format!("GET {path}"), "", "").status),
        [200, 200, 401]
    );
    let token = server.folder.read("data/admin.token");
    assert_eq!(server.run("console").trim(), format!("http://{}/#token={}", server.admin, token.trim()));
}

#[test]
fn a_server_begins_empty_and_a_later_file_does_not_replace_its_edits_silently() {
    let folder = Folder::with_catalog(&catalog(&[("sale", "")]));
    let bare = |folder: Folder| {
        let command = folder.command("serve --data data --listen 127.0.0.1:0 --admin 127.0.0.1:0 --shards 1");
        folder.serve_with(command)
    };
    let server = bare(folder);
    assert_eq!(server.api("PUT /objects/slots/made", "{}").json()["version"], 2);
    let server = bare(server.crash());
    assert_eq!(server.api("GET /objects/slots/made", "").status, 200);
    assert!(server.stop().serve("").folder.read("log").contains("replaces published version 2"));
}

#[test]
fn an_uploaded_file_is_served_at_the_servers_address_of_the_day() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let asset = server.api("POST /assets", GIF).json();
    let (url, name) = (asset["url"].as_str().unwrap(), asset["name"].as_str().unwrap());
    assert_eq!((&asset["size"], server.api("POST /assets", GIF).json()), (&json!("300x320"), asset.clone()));
    for (file, cause) in [("<svg onload='alert(1)'/>", "none of PNG"), ("", "none of PNG"), (&GIF[..7], "damaged")] {
        assert!(server.api("POST /assets", file).body.contains(cause), "{file}");
    }
    let show = |url: &str| {
        let creatives = json!({"creatives": [{"id": "a", "image_url": url, "landing_url": "https://a.example/"}]});
        server.api("PATCH /objects/campaigns/sale", &creatives.to_string())
    };
    assert!(show("/assets/absent.png").body.contains("upload it again"));
    assert_eq!([show("/assets/../keys.json").status, show(url).status], [422, 200]);
    assert_eq!(server.api(&format!("DELETE /assets/{name}"), "").status, 409);

    let server = server.crash().serve("--public-url https://ads.example.com");
    let (mut visitor, whole) = (server.connect(), format!("https://ads.example.com{url}"));
    assert_eq!(visitor.ask(&ad_request("u1")).json()["slots"][0]["ads"][0]["content"]["image_url"], whole);
    let auction = r#"{"id": "1", "imp": [{"id": "1", "tagid": "top", "banner": {}}]}"#;
    assert!(visitor.send(&post("/openrtb2/auction", auction)).body.contains(&whole));
    let file = visitor.get(url);
    assert_eq!((file.header("content-type"), &*file.body), (Some("image/gif"), GIF));
    for (range, status, part) in [("1-2", 206, "IF"), ("-1", 206, ";"), ("99-", 416, ""), ("0-1,4-5", 200, GIF)] {
        let reply = visitor.send(&get(url).replace("Host:", &format!("Range: bytes={range}\r\nHost:")));
        assert_eq!((reply.status, &*reply.body), (status, part), "{range}");
    }
    assert_eq!(["/assets/format.json", "/assets/../keys.json"].map(|path| visitor.get(path).status), [404; 2]);

    server.api("PATCH /objects/campaigns/sale", r#"{"creatives": {"id": "a", "landing_url": "https://a.example/"}}"#);
    assert_eq!(column(&server.api("GET /assets", "").json()["items"], "/url"), json!([url]));
    assert_eq!([server.api(&format!("DELETE /assets/{name}"), "").status, visitor.get(url).status], [200, 404]);
}

#[test]
fn campaigns_are_listed_by_state_and_by_words_in_their_values() {
    let campaigns = [
        ("drafted", "draft: true"),
        ("ended", "end: 2020-01-01"),
        ("full", "goal: {impressions: 1}, end: 2100-01-01, tier: sponsorship"),
        ("late", "start: 2020-01-01, end: 2100-01-01, goal: {impressions: 1000000}, advertiser: Bölt"),
        ("next", "start: 2100-01-01"),
        ("off", "paused: true, category: 'a \"price\" war'"),
    ];
    let server = Server::start(&campaigns, "");
    let mut visitor = server.connect();
    let ad = visitor.ad("u1").unwrap();
    visitor.get(&ad.impression_url);
    let listed = |query: &str, key| column(&server.api(&format!("GET /campaigns?{query}"), "").json()["items"], key);
    assert_eq!(listed("", "/standing/state"), json!(["draft", "ended", "complete", "running", "scheduled", "paused"]));
    assert_eq!(listed("state=attention", "/standing/attention"), json!(["spent", "behind"]));
    for (search, found) in
        [("price", json!(["off"])), ("%22PRICE%22+war", json!(["off"])), ("B%C3%96LT+top", json!(["late"]))]
    {
        assert_eq!(listed(&format!("search={search}"), "/id"), found);
    }
    assert_eq!(
        ["advertiser=b%C3%B6lt&slot=top", "advertiser=acm"].map(|query| listed(query, "/id")),
        [json!(["late"]), json!([])]
    );
    server.api("PUT /blocks/campaign/next", "");
    assert_eq!(listed("state=blocked", "/id"), json!(["next"]));
    let page = server.api("GET /campaigns?after=ended&limit=2", "").json();
    assert_eq!(
        json!([column(&page["items"], "/id"), page["next"], page["total"]]),
        json!([["full", "late"], "late", 6])
    );

    let line = &server.api("GET /pacing/late", "").json()["lines"][0];
    let due = column(&line["points"], "/due");
    assert_eq!(json!([line["amount"], due[0], due[48], due[96]]), json!([1e6, 0.0, 0.5, 1.0]));
    let acme = server.token("acme --role viewer --advertiser ACME");
    let call = |path: &str| server.call(&acme, &format!("GET /api/v1/{path}"), "", "");
    assert_eq!((call("pacing/late").status, &call("campaigns").json()["total"]), (404, &json!(5)));
}

#[test]
fn live_points_and_sorted_reports_add_up_to_what_was_billed() {
    let server = Server::start(
        &[("a", "price: {cpm: 9}"), ("=b", "price: {cpm: 10}, caps: {impressions: 1, per: day}")],
        "--shards 2",
    );
    let points = || server.api("GET /live", "").json()["points"].as_array().unwrap().clone();
    wait_for(|| points().pop());
    let mut visitor = server.connect();
    for _ in 0..2 {
        let ad = visitor.ad("u1").unwrap();
        visitor.get(&ad.impression_url);
    }
    let sum = |points: &[Value], key: &str| {
        points.iter().map(|it| it[key].to_string().trim_matches('"').parse::<f64>().unwrap()).sum::<f64>()
    };
    let points = wait_for(|| Some(points()).filter(|points| sum(points, "impressions") == 2.0));
    assert_eq!([sum(&points, "filled"), (sum(&points, "spend") * 1e3).round()], [2.0, 19.0]);
    assert!(points.iter().any(|point| point["latency"]["p50"].as_f64() > Some(0.0)));

    assert_eq!(server.api("GET /report.csv?sort=spend&limit=1&columns=spend", "").body, "campaign,spend\n'=b,0.01\n");
    assert_eq!(server.json("report --by total --columns spend"), json!([{"spend": "0.019"}]));
}

#[test]
fn a_trafficker_declares_only_lists_that_are_uploaded() {
    let server = Server::start(&[], "");
    let tina = server.token("tina --role trafficker");
    let declare =
        |source| server.call(&tina, "PUT /api/v1/objects/audiences/a", "", &json!({"source": source}).to_string());
    assert_eq!(["catalog.yaml", "upload"].map(|source| declare(source).status), [403, 200]);
}

#[test]
fn the_funnel_and_a_past_request_blame_what_really_kept_a_campaign_out() {
    let campaigns = [
        ("best", "price: {cpm: 9}, category: shoes, exclusive: true, caps: {impressions: 1, per: day}"),
        ("rival", "category: shoes, budget: {daily: 20}"),
        ("unready", "draft: true"),
    ];
    let server = Server::start(&campaigns, "");
    let ask = || server.connect().ask(r#"{"device": {"id": "u1"}, "slots": [{"id": "top", "count": 2}]}"#).json();
    let explained = |reply: Value| {
        let path = format!("GET /requests/{}/explanation", reply["request_id"].as_str().unwrap());
        column(&server.api(&path, "").json()["slots"][0]["campaigns"], "/reason")
    };
    assert_eq!(explained(ask()), json!([null, "category_exclusion", "draft"]));
    assert_eq!(column(&server.json("delivery"), "/held_back_by"), json!([null, "category_exclusion", "draft"]));
    // A user who had seen nothing would get the first again.
    assert_eq!(explained(ask()), json!(["outranked", null, "draft"]));
}

#[test]
fn a_partial_edit_leaves_other_keys_and_a_rollback_knows_its_base() {
    let experiments = "experiments: {id: e, arms: {control: 50%, 2: 50%}}";
    let server = Folder::with_catalog(&(catalog(&[("sale", "category: shoes, paused: true")]) + experiments)).serve("");
    let edit = |kind, id, before: Value, after: Value| {
        let edits = json!([{"kind": kind, "id": id, "partial": true, "before": before, "after": after}]);
        server.api("POST /edits", &edits.to_string()).status
    };
    assert_eq!(edit("campaigns", "sale", json!({"paused": true}), json!({"end": "2100-01-01"})), 200);
    assert_eq!(edit("campaigns", "sale", json!({}), json!({"category": "hats"})), 409);
    let sale = server.api("GET /objects/campaigns/sale", "").json();
    assert_eq!(json!([sale["category"], sale["paused"], sale["end"]]), json!(["shoes", null, "2100-01-01"]));
    let arms = |share| json!({"arms": {"2": "50%", "control": share}});
    assert_eq!(edit("experiments", "e", arms("50%"), arms("50.0%")), 200);
    assert!(server.api("GET /objects/experiments/e", "").body.contains(r#"{"control":"50.0%","2""#));
    assert_eq!([2, 3].map(|base| server.api(&format!("POST /versions/1/rollback?base={base}"), "").status), [409, 200]);
}

#[test]
fn a_mapping_that_copies_a_list_into_each_of_its_items_is_stopped() {
    let body = json!({"rules": [{"to": "a[].all", "from": "a"}], "document": {"a": vec![json!({"b": 1}); 20_000]}});
    assert!(Server::start(&[], "").api("POST /mapping", &body.to_string()).body.contains("writes too much"));
}

#[test]
fn a_change_that_waits_outlives_edits_of_other_keys_and_its_author_can_withdraw_it() {
    let server = Server::start(&[("sale", "")], "");
    server.api("PUT /policy?low=1&high=1", "");
    let [tina, tom] = ["tina", "tom"].map(|name| server.token(&format!("{name} --role trafficker")));
    let bodies = [r#"{"price": {"cpm": 7}}"#, r#"{"category": "hats"}"#, r#"{"price": {"cpm": 8}}"#];
    for body in bodies.into_iter().chain([r#"{"budget": {"total": "1.000", "daily": 50}}"#]) {
        let reply = server.call(&tina, "PATCH /api/v1/objects/campaigns/sale", "", body);
        assert_eq!(
            (reply.status, reply.body.contains("is below the campaign's daily")),
            (202, body.contains("budget"))
        );
    }
    assert_eq!(
        [&tom, &tina].map(|token| server.call(token, "POST /api/v1/changes/4/reject", "", "").status),
        [403, 200]
    );
    let states = [2, 1, 3].map(|id| server.api(&format!("POST /changes/{id}/approve"), "").json()["state"].clone());
    let sale = server.api("GET /objects/campaigns/sale", "").json();
    assert_eq!(json!([states, sale["price"]["cpm"], sale["category"]]), json!([["live", "live", "failed"], 7, "hats"]));
    wait_for(|| server.api("GET /live", "").body.contains("Change 3 did not go live").then_some(()));
}
