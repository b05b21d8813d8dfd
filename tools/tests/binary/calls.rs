//! Calling DSPs: deadlines, faults, limits, transports, and what they are told.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bidder::{Bidder, Market, catalog, response};
use crate::harness::{Connection, Folder, Process, ad_request, owner, post, tls_server, wait_for};

#[test]
fn bidders_are_told_less_than_tmax_and_one_that_hangs_is_not_waited_for() {
    let market = Market::open(&[("a", ""), ("slow", "")], &[], "", json!({"a": [{"price": 2}], "slow": "hang"}));
    let request = json!({"id": "r", "tmax": 100.5, "imp": [{"id": "i", "tagid": "top"}]});
    // On a busy machine the other bidder may be late too.
    wait_for(|| (market.auction(&request).json()["seatbid"][0]["seat"] == "a").then_some(()));
    assert!((50..100).contains(&market.bidder.asked("slow")["tmax"].as_u64().unwrap()));
    assert_eq!(
        market.bids_for(json!({"timeout_ms": 100, "slots": [{"id": "top"}]}), "dsp reason detail")[1],
        "slow timeout it had 90 ms"
    );
}

#[test]
fn time_in_the_queue_comes_off_the_callers() {
    let market = Market::open(&[("a", "timeout_ms: 5000")], &[], "", json!({"a": [{"price": 2}]}));
    let request = post("/v1/ads", r#"{"timeout_ms": 4000, "device": {"id": "u1"}, "slots": [{"id": "top"}]}"#);
    let mut callers = Vec::from_iter((0..250).map(|_| Connection::to(market.server.port(owner("u1", 2)))));
    wait_for(|| {
        // So that they all come in one turn.
        market.server.process.signal(Signal::STOP);
        callers.iter_mut().for_each(|caller| caller.write(&request).unwrap());
        market.server.process.signal(Signal::CONT);
        callers.iter_mut().for_each(|caller| drop(caller.reply()));
        let told = Vec::from_iter(
            market
                .bidder
                .heard("a")
                .iter()
                .map(|heard| serde_json::from_slice::<Value>(heard.body()).unwrap()["tmax"].as_u64().unwrap()),
        );
        assert_eq!(told.iter().max(), Some(&3900));
        told.into_iter().find(|&tmax| tmax < 3900)
    });
}

#[test]
fn a_failing_dsp_is_asked_once_and_fails_alone() {
    let script = json!({"a": [{"price": 1}], "reset": "reset", "error": {"status": 500}, "garbage": {"body": "{\"seatbid\": [<"},
        "huge": {"body": " ".repeat(2000)}, "other": {"body": {"id": "x", "seatbid": response(&json!([{"price": 9}]))["seatbid"]}}});
    let dsps =
        [("a", ""), ("other", ""), ("reset", ""), ("error", ""), ("garbage", ""), ("huge", "max_reply_bytes: 1024")];
    let market = Market::open(&dsps, &[], "", script);
    assert_eq!(
        market.bids("reason"),
        ["-", "wrong_auction", "connection_failed", "http_error", "unreadable_reply", "unreadable_reply"]
    );
    assert!(dsps.iter().all(|(id, _)| market.bidder.heard(id).len() == 1));
}

#[test]
fn a_breaker_opens_on_failures_and_closes_when_the_dsp_is_well() {
    let market = Market::open(
        &[("a", "breaker: {min_requests: 5, window: 2s, open: 1s}")],
        &[],
        "",
        json!({"a": {"status": 503}}),
    );
    wait_for(|| (market.winner("ann").is_empty() && market.bids("reason") == ["breaker_open"]).then_some(()));
    market.bidder.set("a", json!([{"price": 1}]));
    wait_for(|| (0..50).all(|_| market.winner("ann") == "a").then_some(()));
    assert!(market.server.folder.read("log").contains("DSP `a` fails too often"));
}

#[test]
fn a_dsp_with_all_its_calls_under_way_is_passed_over() {
    let held = json!({"held": true, "body": response(&json!([{"price": 5}]))});
    let market =
        Market::open(&[("a", "max_in_flight: 1"), ("b", "")], &[], "", json!({"a": held, "b": [{"price": 1}]}));
    let mut first = market.server.connect();
    first.write(&post("/v1/ads", &ad_request("ann"))).unwrap();
    wait_for(|| market.bidder.heard("a").pop());
    assert_eq!(market.bids("dsp reason"), ["b -", "a too_many_calls"]);
    market.bidder.release();
    assert_eq!(first.reply().json()["slots"][0]["ads"][0]["dsp"], "a");
}

#[test]
fn rates_and_daily_limits_hold_and_a_restart_keeps_the_days_count() {
    let dsps = [("rated", "qps: 1"), ("daily", "daily_requests: 20"), ("shown", "daily_impressions: 3")];
    let Market { server, bidder } =
        Market::open(&dsps, &[("house", "tier: house, price: {cpm: 0}")], "", json!({"shown": [{"price": 1}]}));
    let (mut market, began) = (Market { server, bidder }, std::time::Instant::now());
    for _ in 0..2 {
        (0..60).for_each(|nth| drop(market.show(&format!("device-{nth}"))));
        assert_eq!(["daily", "shown"].map(|dsp| market.bidder.heard(dsp).len()), [20, 3]);
        market.server = market.server.stop().serve("--shards 3");
    }
    assert!((1..=6 + began.elapsed().as_secs() as usize).contains(&market.bidder.heard("rated").len()));
}

#[test]
fn connections_are_opened_ahead_and_kept() {
    let market = Market::open(&[("a", "connections: 3")], &[], "", json!({"a": [{"price": 1}]}));
    wait_for(|| (market.bidder.connections() == 6).then_some(()));
    assert!((0..20).all(|nth| market.winner(&nth.to_string()) == "a"));
    assert_eq!(market.bidder.connections(), 6);
}

#[test]
fn tls_http2_gzip_and_headers_work_and_an_untrusted_certificate_does_not() {
    let [(bidder, certificate), (impostor, _)] = [(); 2].map(|()| {
        let (mut config, certificate) = tls_server("localhost");
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        (Bidder::start(json!({"one": [{"price": 3}], "two": [{"price": 2}]}), Some(config)), certificate)
    });
    let (plain, bad) =
        (Bidder::start(json!({"plain": [{"price": 1}]}), None), format!("endpoint: '{}/one'", impostor.url));
    let clear = format!("endpoint: '{}/plain', http2: true", plain.url);
    let dsps = [
        ("one", "gzip: true, headers: {Authorization: Bearer k}"),
        ("two", "http2: true"),
        ("plain", &clear),
        ("bad", &bad),
    ];
    for io in ["auto", "epoll"] {
        let folder = Folder::with_catalog(&catalog(&bidder.url, &dsps, &[], ""));
        folder.write("roots.pem", &certificate);
        let mut command = folder.serve_command(&format!("--io {io}"));
        command.env("SSL_CERT_FILE", "roots.pem").env_remove("SSL_CERT_DIR");
        let server = folder.serve_with(command);
        (0..3).for_each(|_| assert_eq!(server.winners("ann"), "one two plain"));
    }
    let (one, two) = (bidder.heard("one").remove(0), bidder.heard("two").remove(0));
    assert_eq!([one.version(), two.version()], [http::Version::HTTP_11, http::Version::HTTP_2]);
    assert_eq!([&one.headers()["content-encoding"], &one.headers()["authorization"]], ["gzip", "Bearer k"]);
    assert!(one.body().starts_with(&[0x1f, 0x8b]) && impostor.heard("one").is_empty());
}

#[test]
fn user_data_is_withheld_without_consent_and_the_signals_are_passed_on() {
    let market = Market::open(
        &[("a", ""), ("b", "protocol: openrtb-2.5")],
        &[],
        "exchange: {domain: ads.example, seller_id: pub1}",
        json!({}),
    );
    let device = json!({"id": "6D92078A-8246-4BA4-AE5B-76104861E7DC", "ip": "203.0.113.7", "lat": 48.2, "lon": 16.4});
    let mut request =
        json!({"device": device, "buyer_ids": {"a": "b-1"}, "buyer_tokens": {"a": "t-1"}, "slots": [{"id": "top"}]});
    market.server.winners_of(request.clone());
    let (asked, other) = (market.bidder.asked("a"), market.bidder.asked("b"));
    assert_eq!(asked["device"], json!({"ip": "203.0.113.7", "geo": {"lat": 48.2, "lon": 16.4}, "ifa": device["id"]}));
    assert_eq!([&asked["user"]["buyeruid"], &asked["user"]["ext"]["buyer_token"]], ["b-1", "t-1"]);
    assert!(!other.to_string().contains("-1\""), "{other}");
    assert_eq!(
        [&asked["source"]["schain"]["nodes"][0]["sid"], &other["source"]["ext"]["schain"]["nodes"][0]["sid"]],
        ["pub1"; 2]
    );

    request["privacy"] = json!({"gdpr": 1, "us_privacy": "1YYN"});
    market.server.winners_of(request);
    let (asked, other) = (market.bidder.asked("a"), market.bidder.asked("b"));
    assert_eq!((&asked["device"], asked.get("user")), (&json!({"ip": "203.0.113.0"}), None));
    assert_eq!([&asked["regs"], &other["regs"]["ext"]], [&json!({"gdpr": 1, "us_privacy": "1YYN"}); 2]);
}

#[test]
fn the_mock_dsp_bids_in_json_and_protobuf_and_fails_as_it_is_told() {
    let folder = Folder::with_catalog("");
    let mut mock =
        Process(folder.command("mock-dsp --listen 127.0.0.1:0 --price 7").stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(mock.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let queries = [
        "latency=1ms-3ms",
        "price=3.5",
        "bid_rate=0",
        "fault=hang",
        "fault=reset",
        "fault=garbage",
        "fault=error",
        "fault=huge",
        "typo=1",
    ];
    let further = |query| match query {
        "price=3.5" => "encoding: protobuf, gzip: true",
        "fault=hang" => "timeout_ms: 50",
        _ => "",
    };
    let dsps = Vec::from_iter(
        queries
            .iter()
            .zip(0..)
            .map(|(query, nth)| (format!("d{nth}"), format!("endpoint: '$OWN?{query}', {}", further(query)))),
    );
    let dsps = Vec::from_iter(dsps.iter().map(|(id, keys)| (&**id, &**keys)));
    folder.write("catalog.yaml", catalog(line.rsplit(' ').next().unwrap(), &dsps, &[], ""));
    let market = Market { server: folder.serve(""), bidder: Bidder::start(json!({}), None) };
    let failures = [
        "no_bid",
        "timeout",
        "connection_failed",
        "unreadable_reply",
        "http_error",
        "unreadable_reply",
        "request_refused",
    ];
    assert_eq!(market.bids("worth")[..2], ["7.00", "3.50"]);
    assert_eq!(market.bids("reason")[2..], failures);
    market.show("ann");
    market.expect_report("dsp --dsp d0", "billing_notices", json!([["d0", {"delivered": 1}]]));
}

#[test]
fn requests_that_a_dsp_refuses_do_not_open_its_breaker() {
    let market = Market::open(&[("a", "breaker: {min_requests: 2}")], &[], "", json!({"a": {"status": 400}}));
    (0..5).for_each(|_| drop(market.winner("ann")));
    assert_eq!(market.bids("reason"), ["request_refused"]);
}
