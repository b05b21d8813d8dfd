//! A server as its operator meets it: overloaded, idle, being edited, and being rearranged for a long time.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use adshard::replay::{self, Length, Plan, Report};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::auction::{BIDDERS, by_dsp, mocks, mocks_on, with_dsps};
use super::serving::{compare, extra_cost, small_workload};
use crate::Settings;
use crate::process::{Cpus, heap_bytes, resident_bytes};
use crate::results::{Figure, Results, Target, grouped, median};
use crate::server::Server;
use crate::workload::{Shape, Traffic, Workload};
use crate::wrk::Wrk;

const OVERLOAD_LASTS: Duration = Duration::from_secs(30);
const OVERLOAD_CONNECTIONS: usize = 4000;
const IDLE_CONNECTIONS: usize = 15_000;
const EDITED_CAMPAIGNS: usize = 100_000;
const SOAK_RATE: f64 = 2000.0;
const BETWEEN_STEPS: Duration = Duration::from_secs(5);

fn plan(traffic: &Traffic, targets: Vec<SocketAddr>, rate: f64, length: Duration) -> Plan {
    Plan {
        requests: (0..100_000).map(|nth| (nth % targets.len(), traffic.random_request().into())).collect(),
        targets,
        length: Length::Time(length),
        rate: Some(rate),
        impressions: 0.0,
        clicks: 0.0,
        connections: 256,
        threads: 1,
        timeout: Duration::from_secs(10),
    }
}

fn during<T>(plan: &Plan, work: impl FnOnce() -> Result<T>) -> Result<(Report, T)> {
    adshard::raise_open_files();
    std::thread::scope(|scope| {
        let load = scope.spawn(|| Cpus::Load.run(|| replay::run(plan, &ProgressBar::hidden(), &false.into())));
        let outcome = work()?;
        Ok((load.join().ok().context("a thread panicked")??, outcome))
    })
}

fn figure(work: impl Into<String>, result: (f64, &'static str), target: Target, note: String) -> Figure {
    Figure { work: work.into(), ours: String::new(), peer: String::new(), result, target, note }
}

/// One core cannot both play the DSPs and offer twice what a shard does alone. So the shard shares its own core with
/// the DSPs, or has mappings that make it the slower side.
pub(crate) fn overload(settings: Settings, results: &mut Results) -> Result<()> {
    let rules = Vec::from_iter((0..16).map(|nth| json!({"to": format!("imp[].field{nth}"), "from": "imp[].tagid"})));
    let mapping = json!({"mapping": {"request": rules, "response": {"to": "cur", "const": "USD"}}});
    overload_of(settings, ("the DSPs on its core", Cpus::Server, &json!({})), results)?;
    overload_of(settings, ("mappings", Cpus::Load, &mapping), results)
}

/// Useful work is a bid that was in time, and six of them are an auction.
fn overload_of(settings: Settings, (with, cpus, keys): (&str, Cpus, &Value), results: &mut Results) -> Result<()> {
    let ((catalog, mut traffic), (_mocks, bidders)) =
        (small_workload(settings)?, mocks_on(cpus, &["bid_rate=1"; BIDDERS])?);
    // So that users who are new do not count as growth.
    traffic.devices.truncate(1000);
    let server = Server::start_shedding(&with_dsps(&catalog, &bidders, keys)?, Cpus::Server, 1)?;
    let (wrk, ports) = (Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?, server.shard_ports()?);
    let peak = compare(settings, &[&|| wrk.measure(&server.process, &ports)])?[0].per_second;
    let auctions = || anyhow::Ok(by_dsp(&server, "bids")?.iter().sum::<f64>() / BIDDERS as f64);
    let (before, cpu_before) = (auctions()?, server.shards()?[0].cpu_seconds);
    let plan = Plan { connections: OVERLOAD_CONNECTIONS, ..plan(&traffic, ports, 2.0 * peak, OVERLOAD_LASTS) };
    let heap_after = |wait| (std::thread::sleep(wait), heap_bytes(server.process.id())).1;
    let (report, [early, late]) =
        during(&plan, || Ok([heap_after(OVERLOAD_LASTS / 3)?, heap_after(OVERLOAD_LASTS * 2 / 3)?]))?;
    let busy = (server.shards()?[0].cpu_seconds - cpu_before) / report.seconds;
    server.process.settled_cpu_time()?;
    let useful = (auctions()? - before) / report.seconds;
    let (offered, causes, p99) = (report.requests_per_second, &report.errors_by_cause, report.latency_us.p99 / 1000.0);
    let note = format!(
        "{useful:.0}/s of a peak of {peak:.0}/s; {offered:.0}/s offered; shard {:.0}% busy; p99 {p99:.0} ms; {causes:?}",
        busy * 100.0
    );
    results.add(figure(
        format!("Useful auctions at twice the capacity, with {with}"),
        (100.0 * useful / peak, "%"),
        Target::AtLeast(80.0),
        note,
    ));
    results.add(figure(
        "The heap at its end, against that after a third",
        (late / early, "×"),
        Target::AtMost(1.1),
        format!("{:.0} MB", late / 1e6),
    ));
    Ok(())
}

pub(crate) fn idle(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, mut traffic) = small_workload(settings)?;
    traffic.devices.truncate(1);
    let server = Server::start(&catalog, Cpus::Server, 1)?;
    adshard::raise_open_files();
    let port = server.shard_ports()?[0];
    let used_once = |_| {
        let (mut socket, body) = (TcpStream::connect(port)?, traffic.random_request());
        socket.write_all(
            format!("POST /v1/ads HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
        ensure!(socket.read(&mut [0; 16_384])? > 0, "a connection was closed");
        Ok(socket)
    };
    used_once(0)?;
    server.process.settled_cpu_time()?;
    let before = resident_bytes(server.process.id())?;
    let _open = (0..IDLE_CONNECTIONS).map(used_once).collect::<Result<Vec<_>>>()?;
    server.process.settled_cpu_time()?;
    ensure!(server.shards()?[0].connections == IDLE_CONNECTIONS, "not all connections stayed open");
    let each = (resident_bytes(server.process.id())? - before) / 1024.0 / IDLE_CONNECTIONS as f64;
    results.add(figure(
        format!("Each of {} idle connections", grouped(IDLE_CONNECTIONS)),
        (each, " KiB"),
        Target::AtMost(16.0),
        "after one request".into(),
    ));
    Ok(())
}

/// Each call returns when every shard serves its change. All but the first come while the whole catalog compiles.
pub(crate) fn edits(settings: Settings, results: &mut Results) -> Result<()> {
    let mut workload = Workload::new(Shape::Serving, EDITED_CAMPAIGNS.min(settings.max_campaigns), settings.seed);
    let (traffic, server) = (workload.traffic()?, Server::start_shedding(&workload.catalog, Cpus::Both, 2)?);
    server.process.settled_cpu_time()?;
    let timed = |method, path: &str, body: &str| {
        std::thread::sleep(Duration::from_millis(200));
        let began = Instant::now();
        server.call(method, path, body).map(|()| began.elapsed().as_secs_f64() * 1e3)
    };
    let round = |nth| {
        let edit =
            timed("PATCH", &format!("/objects/campaigns/c{nth}"), r#"{"price": {"cpm": "99"}, "targeting": null}"#)?;
        Ok([edit, timed("PUT", &format!("/blocks/advertiser/advertiser{nth}"), "")?])
    };
    let plan = plan(&traffic, server.shard_ports()?, 10_000.0, Duration::from_secs(20));
    let (report, times) = during(&plan, || (0..30).map(round).collect::<Result<Vec<_>>>())?;
    for (at, (work, most)) in
        [("An edit of one campaign", 1000.0), ("An emergency block", 100.0)].into_iter().enumerate()
    {
        let all = || times.iter().map(|times| times[at]);
        let note = format!(
            "median {:.0} ms; {} of {} requests failed meanwhile",
            median(all()),
            report.errors,
            report.requests
        );
        results.add(figure(
            format!("{work} among {}, the slowest of 30", grouped(EDITED_CAMPAIGNS)),
            (all().fold(0.0, f64::max), " ms"),
            Target::AtMost(most),
            note,
        ));
    }
    Ok(())
}

pub(crate) fn door(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let (wrk, plain) =
        (Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?, Server::start(&catalog, Cpus::Server, 1)?);
    let limits = r#""max_ads":5,"rate_limit":"10000000/s","device_rate_limit":"1000/min""#;
    for (work, catalog, blocks) in [
        ("rate limits for slots and devices", &catalog.replace(r#""max_ads":5"#, limits), 0),
        ("100 blocked domains", &catalog, 100),
    ] {
        let server = Server::start(catalog, Cpus::Server, 1)?;
        (0..blocks).try_for_each(|nth| server.call("PUT", &format!("/blocks/domain/bad{nth}.example"), ""))?;
        results.add(Figure {
            work: format!("A decision with {work}"),
            target: Target::None,
            ..extra_cost(settings, &wrk, [&server, &plain])?
        });
    }
    Ok(())
}

pub(crate) fn soak(settings: Settings, results: &mut Results) -> Result<()> {
    let mut workload = Workload::new(Shape::Serving, 5000, settings.seed);
    let (traffic, (_mocks, bidders)) = (workload.traffic()?, mocks(&["bid_rate=0.3&price=9000-11000"; 2])?);
    let catalog = with_dsps(&workload.catalog, &bidders, &json!({}))?;
    let (server, length) =
        (Server::start_shedding(&catalog, Cpus::Both, 2)?, Duration::from_mins(settings.soak_minutes));
    let ports = [server.shard_ports()?, vec![server.shared_port()?]].concat();
    let plan = Plan { impressions: 0.7, clicks: 0.02, ..plan(&traffic, ports, SOAK_RATE, length) };
    let steps = [
        "edit",
        "shard drain 0",
        "publish",
        "shard resume 0",
        "shard move 1000-2999 --to 1",
        "edit",
        "shard rebalance --measure 2s",
        "upgrade",
        "shard checkpoint",
    ];
    let (began, mut done) = (Instant::now(), 0);
    let (report, ()) = during(&plan, || {
        for step in steps.iter().cycle().take_while(|_| began.elapsed() + BETWEEN_STEPS * 2 < length) {
            std::thread::sleep(BETWEEN_STEPS);
            match *step {
                "edit" => {
                    server.call("PATCH", &format!("/objects/campaigns/c{done}"), r#"{"price": {"cpm": "9999"}}"#)?
                }
                "publish" => server.publish(&catalog)?,
                command => drop(server.run(&Vec::from_iter(command.split(' ')))?),
            }
            done += 1;
        }
        Ok(())
    })?;
    server.run(&["shard", "checkpoint"])?;
    let rows: Vec<Value> = serde_json::from_value(server.ask(&["report", "--by", "slot"])?)?;
    let counts = [
        ("requests", report.requests),
        ("served", report.ads),
        ("impressions", report.impressions),
        ("clicks", report.clicks),
    ];
    let off_by =
        counts.map(|(column, sent)| rows.iter().filter_map(|row| row[column].as_u64()).sum::<u64>().abs_diff(sent));
    let work = format!(
        "{} minutes with {} rounds of publishes, moves and an upgrade",
        settings.soak_minutes,
        done / steps.len()
    );
    let (causes, slowest) = (&report.errors_by_cause, report.latency_us.max / 1000.0);
    results.add(figure(
        format!("{work}: failed requests"),
        (report.errors as f64, ""),
        Target::AtMost(0.0),
        format!("{causes:?}; the slowest took {slowest:.0} ms"),
    ));
    results.add(figure(
        format!("{work}: counts are off by"),
        (off_by.iter().sum::<u64>() as f64, ""),
        Target::AtMost(0.0),
        format!("{off_by:?} of {counts:?}"),
    ));
    Ok(())
}
