//! `adshard replay`

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Process, Server, wait_for};

/// Three of its four kinds of request fill.
fn server(options: &str) -> Server {
    let server = Server::start(&[("sale", "targeting: age > 0")], options);
    let line = |n| {
        json!({"device": {"id": format!("d{n}")}, "attributes": {"age": n % 4}, "slots": [{"id": "top"}]}).to_string()
    };
    server.folder.write("requests.jsonl", (0..200).map(line).collect::<Vec<_>>().join("\r\n\r\n"));
    server
}

#[test]
fn it_reports_what_the_server_counted_and_routing_saves_the_hop() {
    let server = server("--shards 3");
    let report = server
        .folder
        .json("replay requests.jsonl --data data --route --requests 1000 --threads 2 --impressions 1 --clicks 0.5");
    assert_eq!(["requests", "ads", "impressions", "errors"].map(|key| &report[key]), [1000, 750, 750, 0]);
    assert_eq!(report["fill_rate"], 0.75);
    assert!((250..500).contains(&server.total("clicks")) && report["clicks"] == server.total("clicks"));
    assert_eq!(["decisions", "impressions", "forwarded"].map(|counter| server.total(counter)), [1000, 750, 0]);

    let table = server.folder.run(&format!("replay requests.jsonl --to http://{}", server.shared));
    assert!(table.contains("75.0%") && table.contains("latency p99"), "{table}");
    assert!(server.total("decisions") == 1200 && server.total("forwarded") > 0);
}

#[test]
fn a_rate_and_a_duration_decide_how_many_are_sent() {
    let report = server("").folder.json("replay requests.jsonl --data data --rate 500 --duration 400ms");
    assert_eq!(report["requests"], 200);
    assert!(report["seconds"].as_f64().unwrap() >= 0.398);
}

#[test]
fn latency_counts_from_when_a_request_was_due() {
    // All are due at once, and one connection sends them in turn. So the last one waits for nearly the whole run.
    let report = server("").folder.json("replay requests.jsonl --data data --rate 1e9 --connections 1");
    assert!(
        report["latency_us"]["max"].as_f64().unwrap() > report["seconds"].as_f64().unwrap() * 1e6 / 2.0,
        "{report}"
    );
}

#[test]
fn failures_are_counted_by_cause_and_fail_the_command() {
    let server = server("--shards 1");
    let mut command = server
        .folder
        .command("replay requests.jsonl --data data --rate 50000 --duration 3s --timeout 200ms --format json");
    let mut replay =
        Process(command.stdout(std::fs::File::create(server.folder.path("report")).unwrap()).spawn().unwrap());
    wait_for(|| (server.total("requests") > 0).then_some(()));
    server.process.signal(Signal::STOP);
    assert_eq!(replay.exit_status().code(), Some(1));
    let report: Value = serde_json::from_str(&server.folder.read("report")).unwrap();
    assert!(report["errors_by_cause"]["timed out"].as_u64() >= Some(64), "{report}");
    assert!(report["errors_by_cause"]["not sent by the end of the run"].as_u64() > Some(0), "{report}");
}

#[test]
fn a_bad_line_is_named_before_anything_is_sent() {
    let server = server("");
    server.folder.write("bad.jsonl", "{\"slots\": []}\n\n{\"slot\": 1}\n");
    server.folder.fails("replay bad.jsonl --data data", 1, "bad.jsonl:3: `slots` is missing");
    assert_eq!(server.total("requests"), 0);
}

#[test]
fn a_click_on_a_bid_with_no_landing_page_is_no_error() {
    let crate::bidder::Market { server, .. } =
        &crate::bidder::Market::open(&[("alpha", "")], &[], "", serde_json::json!({"alpha": [{"price": 5}]}));
    server.folder.write("one.jsonl", crate::harness::ad_request("u1"));
    assert_eq!(server.json("replay one.jsonl --impressions 1 --clicks 1")["clicks"], 1);
}
