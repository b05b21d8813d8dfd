//! p99 at half of saturation, open-loop, from the replay tool.

use std::net::SocketAddr;
use std::time::Duration;

use adshard::replay::{self, Length, Plan, Report};
use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::serving::{compare, small_workload};
use crate::Settings;
use crate::peers::nginx::Nginx;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::Server;
use crate::workload::Traffic;
use crate::wrk::Wrk;

/// A shared host stalls any server for milliseconds about once a second. In a long round that decides p99 for
/// both arms, by chance. Most short rounds have no such stall, and the mean over all rounds is shown too.
const ROUNDS_PER_SECOND: u32 = 4;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let (server, nginx) = (Server::start(&catalog, Cpus::Server, 1)?, Nginx::start()?);
    let (rate, ports) = (half_of_saturation(settings, &server, &traffic)?, server.shard_ports()?);

    let rounds = settings.rounds * settings.seconds * ROUNDS_PER_SECOND;
    let reports = interleave(rounds, 2, |arm| send(&traffic, [ports[0], nginx.address][arm], rate))?;
    let of = |arm: usize, figure: fn(&Report) -> f64| median(reports[arm].iter().map(figure));
    let p99 = |report: &Report| report.latency_us.p99;
    let mean = |arm: usize| reports[arm].iter().map(p99).sum::<f64>() / f64::from(rounds);
    results.add(Figure {
        work: format!("p99 at half of saturation, {}/s", grouped(rate as usize)),
        ours: format!("{:.0} µs", of(0, p99)),
        peer: format!("nginx: {:.0} µs", of(1, p99)),
        result: (of(0, p99) / of(1, p99), "×"),
        target: Target::AtMost(2.0),
        note: format!(
            "{:.1}% filled; mean of rounds {:.0} and {:.0} µs",
            of(0, |r| r.fill_rate) * 100.0,
            mean(0),
            mean(1)
        ),
    });
    Ok(())
}

pub(super) fn half_of_saturation(settings: Settings, server: &Server, traffic: &Traffic) -> Result<f64> {
    let (wrk, ports) = (Wrk::new(traffic, 1, Cpus::Load, settings.seconds)?, server.shard_ports()?);
    Ok(compare(settings, &[&|| wrk.measure(&server.process, &ports)])?[0].per_second / 2.0)
}

/// One short round.
pub(super) fn send(traffic: &Traffic, target: SocketAddr, rate: f64) -> Result<Report> {
    let count = (rate / f64::from(ROUNDS_PER_SECOND)) as usize;
    let plan = Plan {
        targets: vec![target],
        requests: (0..count).map(|_| (0, traffic.random_request().into())).collect(),
        length: Length::Requests(count as u64),
        rate: Some(rate),
        impressions: 0.0,
        clicks: 0.0,
        connections: 64,
        threads: 1,
        timeout: Duration::from_secs(5),
    };
    let report = Cpus::Load.run(|| replay::run(&plan, &ProgressBar::hidden(), &false.into()))?;
    ensure!(report.errors == 0, "requests failed: {:?}", report.errors_by_cause);
    Ok(report)
}

/// Of the rounds during some job, against those without it.
pub(super) fn p99_figure(work: String, during: Vec<f64>, normal: Vec<f64>, server: &Server) -> Result<Figure> {
    ensure!(!during.is_empty(), "no round fell within the job");
    let (rounds, mean) = (during.len(), |all: &[f64]| all.iter().sum::<f64>() / all.len() as f64);
    let note =
        format!("{}; mean of {rounds} rounds {:.0} and {:.0} µs", server.fill_note()?, mean(&during), mean(&normal));
    let (during, normal) = (median(during), median(normal));
    let (ours, peer) = (format!("{during:.0} µs"), format!("without: {normal:.0} µs"));
    Ok(Figure { work, ours, peer, result: (during / normal, "×"), target: Target::AtMost(2.0), note })
}
