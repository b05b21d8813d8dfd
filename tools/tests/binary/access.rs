//! Roles, tokens, secrets and the audit log.

use serde_json::{Value, json};

use crate::harness::{Folder, Server, catalog};

const ROLES: [&str; 6] = ["monitor", "viewer", "trafficker", "manager", "operator", "admin"];

#[test]
fn no_route_answers_without_its_role() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let tokens = ROLES.map(|role| server.token(&format!("a_{role} --role {role}")));
    let scoped = ["advertiser", "publisher", "dsp"]
        .map(|scope| (scope, server.token(&format!("of_{scope} --role trafficker --{scope} x"))));
    let (revoked, mut walked) = (server.token("gone --role admin"), 0);
    server.run("token revoke gone");
    let forged = format!("a_admin.{}", tokens[0].split_once('.').unwrap().1);
    for (template, methods) in server.api("GET /openapi.json", "").json()["paths"].as_object().unwrap() {
        let path =
            Vec::from_iter(template.split('/').map(|part| if part.starts_with('{') { "1" } else { part })).join("/");
        for (method, operation) in methods.as_object().unwrap() {
            // The unknown parameter is refused after the role, so nothing is done.
            let call = format!("{} {path}?unknown=1", method.to_uppercase());
            let status = |token: &str| server.call(token, &call, "", "").status;
            assert_eq!(["", "wrong", &revoked, &forged].map(status), [401; 4], "{call}");
            let needed = ROLES.iter().position(|role| operation["x-role"] == *role).unwrap();
            for (rank, token) in tokens.iter().enumerate() {
                assert_eq!(status(token), if rank < needed { 403 } else { 400 }, "{call} as {}", ROLES[rank]);
            }
            for (scope, token) in &scoped {
                let is_open = needed <= 2 && operation["x-scopes"].as_array().unwrap().contains(&json!(scope));
                assert_eq!(status(token), if is_open { 400 } else { 403 }, "{call} for one {scope}");
            }
            let only_reads = method == "get" || path.ends_with("overlap") || path.ends_with("targeting");
            assert!(only_reads || needed >= 2, "a viewer may {call}");
            walked += 1;
        }
    }
    assert!(walked > 60, "{walked}");
}

#[test]
fn a_trafficker_edits_only_campaigns_and_a_scoped_one_only_its_own() {
    let server = Server::start(&[("ours", ""), ("theirs", "advertiser: rival, price: {cpm: 9}")], "");
    let mut visitor = server.connect();
    let ad = visitor.ad("u1").unwrap();
    visitor.get(&ad.impression_url);
    let (any, acme) =
        (server.token("tina --role trafficker"), server.token("acme --role trafficker --advertiser acme"));
    let call = |token, call: &str, body| server.call(token, &call.replace(" /", " /api/v1/"), "", body);
    assert_eq!(call(&any, "PATCH /objects/slots/top", r#"{"max_ads": 1}"#).status, 403);
    assert_eq!(call(&any, "POST /edits", r#"[{"kind": "currency", "after": "EUR"}]"#).status, 403);
    assert_eq!(call(&any, "POST /edits", r#"[{"kind": "campaigns", "after": []}]"#).status, 403);
    let listed = call(&acme, "GET /objects/campaigns", "").json();
    assert_eq!(Vec::from_iter(listed["items"].as_array().unwrap().iter().map(|item| &item["id"])), ["ours"]);
    for (path, body, status) in [
        ("GET /objects/campaigns/theirs", "", 404),
        ("GET /objects/slots", "", 403),
        ("PATCH /objects/campaigns/theirs", r#"{"advertiser": "acme"}"#, 403),
        ("PATCH /objects/campaigns/ours", r#"{"advertiser": "rival"}"#, 403),
        ("GET /report?advertiser=rival", "", 403),
        ("PATCH /objects/campaigns/ours", r#"{"paused": true}"#, 200),
    ] {
        assert_eq!(call(&acme, path, body).status, status, "{path}");
    }
    assert_eq!([&any, &acme].map(|token| call(token, "GET /report", "").body.contains("theirs")), [true, false]);

    let deeds = server.json("audit");
    let deed = |at: usize| ["by", "call", "status", "made"].map(|key| deeds[at][key].clone());
    assert_eq!(json!(deed(0)), json!(["acme", "PATCH /api/v1/objects/campaigns/ours", 200, "version 2"]));
    assert_eq!(json!(deed(1)), json!(["acme", "PATCH /api/v1/objects/campaigns/ours", 403, null]));
}

#[test]
fn no_version_diff_export_or_log_has_a_secret() {
    let [first, second, third] = ["first-0123456789abcdef", "second-0123456789abcdef", "third-0123456789abcdef"];
    let lists = "audiences: [{id: a, source: 'http://127.0.0.1:1/a?key=0123456789abcdef'}, {id: b, source: 'http://me:0123456789abcdef@127.0.0.1:1/'}]";
    let server =
        Folder::with_catalog(&format!("{}device_secret: {first}\n{lists}", catalog(&[("sale", "")]))).serve("");
    let key = server.run("secret device-key");
    assert_eq!(server.api("PATCH /objects/slots/top", &json!({"signing_secret": second}).to_string()).status, 200);
    assert_eq!(server.api("PUT /secrets/hook", third).status, 200);
    let hook = |name| {
        json!({"url": "https://hooks.example/T0123456789abcdef", "secret": format!("${{secret:{name}}}")}).to_string()
    };
    assert!(server.api("PUT /objects/webhooks/a", &hook("missing")).body.contains("there is no secret `missing`"));
    assert_eq!(server.api("PUT /objects/webhooks/a", &hook("hook")).status, 200);
    assert_eq!(server.api("DELETE /secrets/hook", "").status, 409);
    assert!(server.api("PUT /secrets/hook", "short").body.contains("the old value stays"));

    let commands = [
        "version export 1",
        "version export",
        "version show 2",
        "version show 3",
        "secret list",
        "audience list",
        "audit",
    ];
    let mut seen = Vec::from(commands.map(|command| server.run(command)));
    seen.extend(["GET /settings", "GET /objects/slots"].map(|call| server.api(call, "").body));
    let stored = std::fs::read_dir(server.folder.path("data/versions")).unwrap().map(|file| file.unwrap().path());
    seen.extend(
        stored
            .chain(["data/catalog.db", "log"].map(|name| server.folder.path(name)))
            .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into()),
    );
    assert!(
        seen[1].contains("${secret:hook}") && seen.iter().all(|text| !text.contains("0123456789abcdef")),
        "{seen:?}"
    );

    server.folder.write("exported.yaml", &seen[1]);
    server.run("publish exported.yaml");
    let server = server.stop().serve("");
    assert_eq!((server.run("secret device-key"), &server.shards()[0]["catalog_version"]), (key, &Value::from(4)));
}
