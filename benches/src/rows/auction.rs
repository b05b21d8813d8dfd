//! Auctions among mock DSPs: what one costs, and how they fare when some DSPs fail.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use adshard::replay::{self, Length, Plan};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde_json::{Map, Value, json};

use super::serving::{compare, cpu_figure, small_workload};
use crate::Settings;
use crate::peers::nginx::Nginx;
use crate::peers::prebid::{Bidder, Prebid};
use crate::process::{Cpus, Process, free_address, heap_bytes};
use crate::results::{Figure, Results, Target, grouped};
use crate::server::{Server, binary};
use crate::workload::Traffic;
use crate::wrk::{Cost, Wrk};

pub(super) const BIDDERS: usize = 6;
/// Prebid Server is measured with whichever of these is best.
const GC_PERCENTS: [u32; 3] = [100, 800, 3200];
const IN_FLIGHT: usize = 5000;
const DEADLINE: Duration = Duration::from_secs(2);
const FAULTS_LAST: Duration = Duration::from_secs(40);

/// One process plays them all, each by its own query.
pub(super) fn mocks(queries: &[&str]) -> Result<(Process, Vec<Bidder>)> {
    mocks_on(Cpus::Load, queries)
}

pub(super) fn mocks_on(cpus: Cpus, queries: &[&str]) -> Result<(Process, Vec<Bidder>)> {
    let (address, mut command) = (free_address()?, cpus.command(binary()?)?);
    command
        .args(["mock-dsp", "--notices=false", "--price=1-20", "--listen", &address.to_string()])
        .stdout(Stdio::null());
    let bidder = |(query, nth)| (format!("mock{nth}"), format!("http://{address}/{nth}?{query}"));
    Ok((Process::listening(&mut command, address)?, queries.iter().zip(1..).map(bidder).collect()))
}

/// Each DSP is on every slot, and has the keys of `more`.
pub(super) fn with_dsps(catalog: &str, bidders: &[Bidder], more: &Value) -> Result<String> {
    let mut catalog: Value = serde_json::from_str(catalog)?;
    let slots = Value::from_iter(catalog["slots"].as_array().into_iter().flatten().map(|slot| slot["id"].clone()));
    let dsp = |(id, endpoint): &Bidder| {
        let mut dsp = more.clone();
        (dsp["id"], dsp["endpoint"], dsp["slots"]) = (json!(id), json!(endpoint), slots.clone());
        dsp
    };
    catalog["dsps"] = bidders.iter().map(dsp).collect();
    Ok(catalog.to_string())
}

/// The same request for both servers. Like an ad request's body, it follows the device.
fn as_openrtb(body: &str, bidders: &[Bidder]) -> Result<String> {
    let request: Value = serde_json::from_str(&format!("{{{body}"))?;
    let named = Map::from_iter(bidders.iter().map(|(name, _)| (name.clone(), json!({}))));
    let imp = json!({"id": "1", "tagid": request["slots"][0]["id"], "banner": {"format": [{"w": 300, "h": 250}]}, "ext": {"prebid": {"bidder": named}}});
    let site = json!({"domain": "news.example", "page": "https://news.example/story", "publisher": {"id": "1"}});
    let ext = json!({"attributes": request["attributes"], "prebid": {"targeting": {"includewinners": true, "includebidderkeys": false}}});
    Ok(json!({"id": "r1", "imp": [imp], "site": site, "tmax": 1000, "ext": ext}).to_string()[1..].into())
}

/// One column of the report, for each DSP.
pub(super) fn by_dsp(server: &Server, column: &str) -> Result<Vec<f64>> {
    let rows: Vec<Value> = serde_json::from_value(server.ask(&["report", "--by", "dsp"])?)?;
    rows.iter().map(|row| row[column].as_f64().with_context(|| format!("a DSP has no {column}"))).collect()
}

pub(crate) fn cost(settings: Settings, prebid_copy: Option<&Path>, results: &mut Results) -> Result<()> {
    let ((catalog, traffic), (_mocks, bidders)) = (small_workload(settings)?, mocks(&["bid_rate=1"; BIDDERS])?);
    let bodies = traffic.bodies.iter().map(|body| as_openrtb(body, &bidders)).collect::<Result<_>>()?;
    let (plain, openrtb) = (Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?, Traffic { bodies, ..traffic });
    let expecting = |bids| Wrk::new(&openrtb, 1, Cpus::Load, settings.seconds).map(|wrk| wrk.with_bids(bids));
    let (winner, all_bids) = (expecting(1)?, expecting(BIDDERS)?);
    let server = Server::start(&with_dsps(&catalog, &bidders, &json!({"timeout_ms": 1000}))?, Cpus::Server, 1)?;
    let (ports, nginx) = (server.shard_ports()?, Nginx::start()?);
    let prebids = GC_PERCENTS
        .iter()
        .filter_map(|&percent| Some(Prebid::start(prebid_copy?, &bidders, percent)))
        .collect::<Result<Vec<_>>>()?;

    let of_prebids =
        Vec::from_iter(prebids.iter().map(|prebid| || all_bids.measure(&prebid.process, &[prebid.address])));
    let arms: [&dyn Fn() -> Result<Cost>; 3] =
        [&|| winner.measure(&server.process, &ports), &|| plain.measure(&server.process, &ports), &|| {
            plain.measure(&nginx.process, &[nginx.address])
        }];
    let costs = compare(settings, &Vec::from_iter(arms.into_iter().chain(of_prebids.iter().map(|arm| arm as _))))?;
    let (asked, decided) =
        (by_dsp(&server, "bids")?.iter().sum::<f64>(), server.shards()?[0].counters.decisions as f64);
    let note = format!("{}, {:.2} bids in each", server.fill_note()?, asked / decided);
    for (work, cost) in [("An OpenRTB auction", costs[0]), ("An auction through /v1/ads", costs[1])] {
        results.add(cpu_figure(
            format!("{work}, {BIDDERS} bidders"),
            cost,
            ("nginx", costs[2]),
            Target::AtMost(15.0),
            note.clone(),
        ));
    }
    let Some((best, percent)) =
        costs[3..].iter().zip(GC_PERCENTS).min_by(|a, b| a.0.cpu_micros.total_cmp(&b.0.cpu_micros))
    else {
        eprintln!("skipped: Prebid Server, which needs --prebid-server");
        return Ok(());
    };
    let note = format!(
        "GOGC={percent}; {}/s against {}/s",
        grouped(costs[0].per_second as usize),
        grouped(best.per_second as usize)
    );
    let figure = cpu_figure(
        format!("An OpenRTB auction, {BIDDERS} bidders"),
        costs[0],
        ("Prebid Server", *best),
        Target::AtLeast(10.0),
        note,
    );
    results.add(Figure { result: (1.0 / figure.result.0, "×"), ..figure });
    Ok(())
}

/// Each against the plain auction through `/v1/ads`.
pub(crate) fn variants(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let (posts, gets) = (Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?, Wrk::for_paths(64, settings.seconds)?);
    let slot = serde_json::from_str::<Value>(&catalog)?["slots"][0]["id"].as_str().context("it has a slot")?.to_owned();
    gets.set_paths(&Vec::from_iter(traffic.devices.iter().map(|id| format!("/vast?slot={slot}&device_id={id}"))))?;
    let start = |count, query, keys: &Value| {
        let (mock, bidders) = mocks(&vec![query; count])?;
        anyhow::Ok((Server::start(&with_dsps(&catalog, &bidders, keys)?, Cpus::Server, 1)?, mock))
    };
    let measure = |wrk: &Wrk, server: &Server| wrk.measure(&server.process, &server.shard_ports()?);
    let mapping =
        json!({"request": {"to": "imp[].position", "from": "imp[].tagid"}, "response": {"to": "cur", "const": "USD"}});
    let (plain, _mock) = start(BIDDERS, "bid_rate=1", &json!({}))?;
    for (work, wrk, count, query, keys) in [
        ("1 bidder", &posts, 1, "bid_rate=1", json!({})),
        ("60 bidders", &posts, 60, "bid_rate=1", json!({"timeout_ms": 1000})),
        ("protobuf", &posts, BIDDERS, "bid_rate=1", json!({"encoding": "protobuf"})),
        ("gzip", &posts, BIDDERS, "bid_rate=1", json!({"gzip": true})),
        ("a mapping each way", &posts, BIDDERS, "bid_rate=1", json!({"mapping": mapping})),
        ("a notice for each bid", &posts, BIDDERS, "notices=true", json!({})),
        ("VAST", &gets, BIDDERS, "bid_rate=1", json!({})),
    ] {
        let (server, _mock) = start(count, query, &keys)?;
        let costs = compare(settings, &[&|| measure(wrk, &server), &|| measure(&posts, &plain)])?;
        let least = by_dsp(&server, "bid_rate")?.into_iter().fold(1.0, f64::min) * 100.0;
        let note = format!(
            "{}; {least:.1}% bid; {} notices lost",
            server.fill_note()?,
            server.shards()?[0].counters.lost_notices
        );
        results.add(cpu_figure(format!("An auction with {work}"), costs[0], ("plain", costs[1]), Target::None, note));
    }
    Ok(())
}

/// The breakers are set never to open, or else the auctions would soon stop waiting.
pub(crate) fn faults(settings: Settings, results: &mut Results) -> Result<()> {
    let options = ["bid_rate=1", "bid_rate=1", "bid_rate=1", "fault=hang", "fault=reset", "fault=garbage"];
    let ((catalog, mut traffic), (_mocks, bidders)) = (small_workload(settings)?, mocks(&options)?);
    let keys = json!({"timeout_ms": DEADLINE.as_millis() as u64, "max_in_flight": 2 * IN_FLIGHT, "breaker": {"min_requests": u32::MAX}});
    let server = Server::start(&with_dsps(&catalog, &bidders, &keys)?, Cpus::Server, 1)?;
    traffic.devices.truncate(1000);
    let plan = Plan {
        targets: server.shard_ports()?,
        requests: (0..10_000).map(|_| (0, traffic.random_request().into())).collect(),
        length: Length::Time(FAULTS_LAST),
        rate: Some(IN_FLIGHT as f64 / DEADLINE.as_secs_f64()),
        impressions: 0.0,
        clicks: 0.0,
        connections: IN_FLIGHT + IN_FLIGHT / 10,
        threads: 1,
        timeout: DEADLINE * 2,
    };
    adshard::raise_open_files();
    let (report, heaps) = std::thread::scope(|scope| {
        let heap_after = |wait| (std::thread::sleep(wait), heap_bytes(server.process.id())).1;
        let heaps = scope.spawn(move || anyhow::Ok([heap_after(FAULTS_LAST / 4)?, heap_after(FAULTS_LAST * 3 / 4)?]));
        (Cpus::Load.run(|| replay::run(&plan, &ProgressBar::hidden(), &false.into())), heaps.join())
    });
    let (report, [early, late]) = (report?, heaps.ok().context("a thread panicked")??);
    ensure!(report.errors == 0, "requests failed: {:?}", report.errors_by_cause);
    let (work, rates) =
        (format!("{} auctions in flight, 3 of 6 DSPs failing", grouped(IN_FLIGHT)), by_dsp(&server, "bid_rate")?);
    let past = |micros: f64| micros / 1000.0 - DEADLINE.as_secs_f64() * 1000.0;
    let mut add = |part: &str, ours, result, target, note| {
        results.add(Figure { work: format!("{work}: {part}"), ours, peer: String::new(), result, target, note });
    };
    let (median, p99) = (past(report.latency_us.p50), past(report.latency_us.p99));
    add(
        "p99 past the deadline",
        format!("{p99:.1} ms"),
        (p99, " ms"),
        Target::AtMost(5.0),
        format!("median {median:.1} ms; {}", server.fill_note()?),
    );
    let least = rates[..3].iter().copied().fold(1.0, f64::min) * 100.0;
    add("the others' bid rate", format!("{least:.2}%"), (least, "%"), Target::AtLeast(99.9), String::new());
    add(
        "heap at the end",
        format!("{:.0} MB", late / 1e6),
        (late / early, "×"),
        Target::AtMost(1.1),
        format!("{:.0} MB after a quarter of the run", early / 1e6),
    );
    Ok(())
}
