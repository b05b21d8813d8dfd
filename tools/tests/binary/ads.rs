//! `POST /v1/ads`

use serde_json::json;

use crate::harness::{Connection, LANDING, Server, ad_request, post};

#[test]
fn a_response_has_the_documented_shape_and_no_price() {
    let server = Server::start(&[("sale", "targeting: os = ios and age >= 18"), ("plain", "price: {cpm: 1}")], "");
    let request = json!({"device": {"id": "A-1", "ip": "203.0.113.7"}, "attributes": {"os": [" iOS "], "age": "31"},
                         "slots": [{"id": "top", "count": 2}, {"id": "top"}], "other": {"ignored": [1]}});
    let reply = server.connect().ask(&request.to_string());
    assert_eq!((reply.status, reply.header("content-type")), (200, Some("application/json")));

    let mut response = reply.json();
    assert_eq!(response["request_id"].take().as_str().unwrap().len(), 32);
    for ad in response["slots"][0]["ads"].as_array_mut().unwrap() {
        for url in ["impression_url", "click_url"] {
            assert!(ad[url].take().as_str().unwrap().starts_with(&format!("http://{}/v1/", server.shared)));
        }
    }
    let ad = |campaign| {
        json!({"campaign": campaign, "creative": "hero", "content": {"title": "Sale", "landing_url": LANDING},
               "impression_url": null, "click_url": null})
    };
    let slots = json!([{"id": "top", "ads": [ad("sale"), ad("plain")]}, {"id": "top", "ads": []}]);
    assert_eq!(response, json!({"request_id": null, "slots": slots}));
}

#[test]
fn what_is_passed_over_is_named_in_warnings_and_stays_text() {
    let server = Server::start(&[("sale", "targeting: not has age and not has os")], "");
    let request = json!({"attributes": {"age": 31.5, "os": {"a": 1}, "audience": "x", "area": 1},
                         "slots": [{"id": "\"]}\\\n"}, {"id": "top"}]});
    let response = server.connect().ask(&request.to_string()).json();
    assert_eq!(response["slots"][0], json!({"id": "\"]}\\\n", "ads": []}));
    assert_eq!(response["slots"][1]["ads"][0]["campaign"], "sale");
    let warnings = [
        "attribute `age` counts as missing: it takes an integer, such as 18",
        "attribute `os` counts as missing: it takes a string",
        "attribute `audience` cannot be set by a request, and is ignored",
        "attribute `area` is not declared, and is ignored",
        "unknown slot `\"]}\\\n`",
    ];
    assert_eq!(response["warnings"], json!(warnings));
}

#[test]
fn json_numbers_and_escapes_mean_what_they_say() {
    let server = Server::start(&[("sale", "targeting: os !~ 1"), ("umlaut", "price: {cpm: 9}, targeting: os = ä")], "");
    let mut connection = server.connect();
    let mut winner = |os| {
        let reply = connection.ask(&format!(r#"{{"attributes": {{"\u006fs": {os}}}, "slots": [{{"id": "top"}}]}}"#));
        reply.json()["slots"][0]["ads"][0]["campaign"].clone()
    };
    assert_eq!([winner("1"), winner("null"), winner(r#""\u00c4""#)], [json!(null), json!("sale"), json!("umlaut")]);
}

#[test]
fn a_malformed_request_gets_400_with_its_cause_and_the_connection_lives_on() {
    let server = Server::start(&[("sale", "")], "");
    let mut connection = server.connect();
    for (body, cause) in [
        ("", "not valid JSON"),
        (r#"{"slots": [{"id": "top"}]} x"#, "not valid JSON"),
        (&format!(r#"{{"x": {}"#, "[".repeat(50_000)), "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ("{}", "`slots` is missing"),
        (r#"{"slots": ["top"]}"#, "list of objects"),
        (r#"{"slots": [{"id": "top", "count": -1}]}"#, "`count`"),
        (r#"{"device": "a", "slots": []}"#, "`device` must be an object"),
        (&ad_request(&"a".repeat(257)), "longer than 256 bytes"),
        (&json!({"slots": vec![json!({"id": "top"}); 65]}).to_string(), "at most 64 slots"),
    ] {
        let reply = connection.ask(body);
        assert!(reply.status == 400 && reply.json()["error"].as_str().unwrap().contains(cause), "{reply:?}");
    }
    assert_eq!(connection.ask("\u{feff}{\"attributes\": [], \"slots\": []}").status, 200);
    assert!(connection.ad(&"a".repeat(256)).is_some());
}

#[test]
fn other_paths_and_methods_get_their_own_answers() {
    let server = Server::start(&[], "--shards 2");
    for port in [server.shared, server.port(0), server.port(1)] {
        assert_eq!(Connection::to(port).get("/ready").status, 200);
    }
    let mut connection = server.connect();
    assert_eq!(connection.get("/v1/ads").header("allow"), Some("POST"));
    assert_eq!(connection.send("GET /api/v1/shards HTTP/1.1\r\n\r\n").status, 404);
}

#[test]
fn requests_may_be_chunked_pipelined_or_half_closed() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let (mut connection, body) = (server.connect(), ad_request("a"));
    let chunks: String = body.chars().map(|character| format!("1\r\n{character}\r\n")).collect();
    let chunked = format!("POST /v1/ads HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    let pipelined: String = (0..50).map(|device| post("/v1/ads", &ad_request(&format!("d{device}")))).collect();
    connection.write(&(chunked + &pipelined)).unwrap();
    connection.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    for _ in 0..51 {
        assert_eq!(connection.reply().json()["slots"][0]["ads"][0]["campaign"], "sale");
    }
}
