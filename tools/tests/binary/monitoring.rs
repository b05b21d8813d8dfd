//! Metrics, webhooks, traces and logs.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use adshard_engine::signature::sign;
use serde_json::{Value, json};

use crate::bidder::{Bidder, Market};
use crate::harness::{Connection, Folder, Process, Server, ad_request, catalog, get, post, wait_for};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

fn busy_market() -> Market {
    let market = Market::open(
        &[("alpha", ""), ("silent", "")],
        &[("sale", "price: {cpm: 4}")],
        "",
        json!({"alpha": [{"price": 5}, {"price": 1}]}),
    );
    (0..200).for_each(|nth| drop(market.show(&format!("u{nth}"))));
    market
}

fn metrics(server: &Server) -> String {
    server.call(&server.folder.read("data/admin.token"), "GET /metrics", "", "").body
}

#[test]
fn metrics_count_the_money_and_take_no_label_from_a_request() {
    let Market { server, .. } = &busy_market();
    server.connect().ask(r#"{"slots": [{"id": "made-up"}]}"#);
    let text = metrics(server);
    for line in [
        r#"slot_impressions_total{slot="top"} 200"#,
        r#"slot_spend_total{slot="top"} 1"#,
        r#"dsp_bids_total{dsp="alpha"} 400"#,
        r#"dsp_no_bids_total{dsp="silent",reason="no_bid"} 200"#,
    ] {
        assert!(text.contains(&format!("adshard_{line}\n")), "{line}\n{text}");
    }
    assert!(!text.contains("made-up"));
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_us_and_takes_the_rules_and_the_dashboard() {
    let Market { server, .. } = &busy_market();
    let (folder, address) = (&server.folder, TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    folder.write("metrics", metrics(server));
    for arguments in ["check metrics", "check rules alerts.yml"] {
        let output = Command::new("promtool")
            .args(arguments.split(' '))
            .current_dir(DEPLOY)
            .stdin(std::fs::File::open(folder.path("metrics")).unwrap())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let read = |name| std::fs::read_to_string(format!("{DEPLOY}/{name}")).unwrap();
    folder.write("adshard.token", server.token("prometheus --role monitor"));
    folder.write("alerts.yml", read("alerts.yml"));
    folder.write(
        "prometheus.yml",
        read("prometheus.yml").replace("127.0.0.1:9080", &server.admin.to_string()).replace("15s", "1s"),
    );
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus = Process(command.current_dir(folder.path("")).stderr(Stdio::null()).spawn().unwrap());
    wait_for(|| std::net::TcpStream::connect(address).ok());
    let query = |text: &str| {
        // With HTTP/1.0 a long reply is not chunked.
        let path = format!("/api/v1/query?{}", serde_urlencoded::to_string([("query", text)]).unwrap());
        let mut connection = Connection::to(address);
        connection.write(&format!("GET {path} HTTP/1.0\r\n\r\n")).unwrap();
        let reply = std::io::read_to_string(connection.0).unwrap();
        serde_json::from_str::<Value>(reply.split_once("\r\n\r\n").unwrap().1).unwrap_or_default()
    };
    wait_for(|| (query("sum(adshard_slot_impressions_total)")["data"]["result"][0]["value"][1] == "200").then_some(()));
    let dashboard: Value = serde_json::from_str(&read("grafana.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        assert_eq!(
            query(&target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"))["status"],
            "success",
            "{target}"
        );
    }
    server.api("PATCH /objects/campaigns/sale", r#"{"price": {"cpm": 9}, "caps": [{"impressions": 1, "per": "day"}]}"#);
    server.api("PATCH /objects/dsps/alpha", r#"{"paused": true}"#);
    let mut visitor = server.connect();
    let ad = visitor.ad("u1").unwrap();
    visitor.send(&get(&ad.click_url));
    server.run("block advertiser acme");
    server.run("block creative alpha/cr1");
    server.run("block creative alpha/cr2");
    visitor.ad("u1");
    let (known, used) = (metrics(server), read("grafana.json") + &read("alerts.yml"));
    for name in used.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("adshard_"))
    {
        assert!(known.contains(&format!("\n{name}")), "there is no metric {name}");
    }
}

#[test]
fn webhooks_are_signed_and_retried() {
    let (receiver, secret) = (Bidder::start(json!({"hook": {"status": 500}}), None), "a-webhook-s-secret-0123456789");
    let day = |offset: i64| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * offset)).strftime("%F").to_string()
    };
    let behind =
        format!("price: {{cpm: 1}}, start: {}, end: {}, goal: {{impressions: 1000}}, pacing: even", day(-5), day(5));
    let text = catalog(&[("small", "goal: {impressions: 1}"), ("behind", &behind)]);
    let folder = Folder::with_catalog(&format!(
        "{text}audiences: [{{id: buyers, source: '{0}/list'}}]\nwebhooks: [{{id: chat, url: '{0}/hook', secret: {secret}}}]",
        receiver.url
    ));
    receiver.set("list", json!({"status": 404}));
    let server = folder.serve("");
    let mut visitor = server.connect();
    let ad = visitor.ad("u1").unwrap();
    visitor.get(&ad.impression_url);
    server.run("change policy --high 1");
    server.api("PATCH /objects/slots/top", r#"{"max_ads": 1}"#);
    wait_for(|| receiver.heard("hook").pop());
    receiver.set("hook", Value::Null);
    let events = || {
        std::collections::BTreeSet::from_iter(receiver.heard("hook").iter().map(|call| {
            serde_json::from_slice::<Value>(call.body()).unwrap()["id"]
                .as_str()
                .unwrap()
                .split('/')
                .nth(1)
                .unwrap()
                .to_owned()
        }))
    };
    wait_for(|| {
        events().iter().eq(["approval_waiting", "budget_spent", "import_failed", "under_delivery"]).then_some(())
    });
    let call = receiver.heard("hook").pop().unwrap();
    let (time, signature) = call.headers()["x-adshard-signature"].to_str().unwrap()[2..].split_once(",v1=").unwrap();
    assert_eq!(signature, sign(secret, &[time.as_bytes(), b".", call.body()]));
}

#[test]
fn a_sampled_request_is_traced_within_its_caller_s_trace_and_logs_are_json() {
    let collector = Bidder::start(json!({}), None);
    let server = Server::start(
        &[("sale", "")],
        &format!("--otlp-endpoint {} --trace-share 100% --log-format json", collector.url),
    );
    let header = "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\r\nHost:";
    server.connect().send(&post("/v1/ads", &ad_request("u1")).replace("Host:", header));
    let sent: Value = serde_json::from_slice(wait_for(|| collector.heard("v1/traces").pop()).body()).unwrap();
    let spans = &sent["resourceSpans"][0]["scopeSpans"][0]["spans"];
    assert_eq!(
        [&spans[0]["traceId"], &spans[0]["parentSpanId"]],
        ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"]
    );
    assert!(spans[1]["parentSpanId"] == spans[0]["spanId"] && !sent.to_string().contains("\"u1\""), "{sent}");
    let log = server.folder.read("log");
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string()), "{log}");
}
