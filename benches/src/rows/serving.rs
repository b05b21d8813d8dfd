//! The CPU that a request costs a running server, under wrk.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::Settings;
use crate::peers::floor::Kind;
use crate::peers::nginx::Nginx;
use crate::process::{Cpus, Process, free_address};
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::Server;
use crate::workload::{Shape, Traffic, Workload};
use crate::wrk::{Cost, Wrk};

const PIPELINE_DEPTH: usize = 32;

pub(crate) fn small_workload(settings: Settings) -> Result<(String, Traffic)> {
    let mut workload = Workload::new(Shape::Serving, 1000, settings.seed);
    let traffic = workload.traffic()?;
    Ok((workload.catalog, traffic))
}

/// The median cost of each arm, after one round of each that is not counted.
pub(crate) fn compare(settings: Settings, arms: &[&dyn Fn() -> Result<Cost>]) -> Result<Vec<Cost>> {
    let costs = interleave(settings.rounds + 1, arms.len(), |arm| arms[arm]())?;
    Ok(costs.iter().map(|costs| Cost::median(&costs[1..])).collect())
}

pub(crate) fn cpu_figure(
    work: String,
    ours: Cost,
    (peer, theirs): (&str, Cost),
    target: Target,
    note: String,
) -> Figure {
    let result = (ours.cpu_micros / theirs.cpu_micros, "×");
    let (ours, peer) = (format!("{:.2} µs", ours.cpu_micros), format!("{peer}: {:.2} µs", theirs.cpu_micros));
    Figure { work, ours, peer, result, target, note }
}

/// The difference is small beside the machine's drift, so it is taken round by round.
pub(crate) fn extra_cost(settings: Settings, wrk: &Wrk, servers @ [with, _]: [&Server; 2]) -> Result<Figure> {
    let measure = |arm: usize| Ok(wrk.measure(&servers[arm].process, &servers[arm].shard_ports()?)?.cpu_micros);
    let costs = interleave(settings.rounds * 2 + 1, 2, measure)?;
    Ok(Figure {
        work: String::new(),
        ours: format!("{:.2} µs", median(costs[0].iter().copied())),
        peer: format!("without: {:.2} µs", median(costs[1].iter().copied())),
        result: (median(costs[0].iter().zip(&costs[1]).map(|(with, without)| with - without)), " µs more"),
        target: Target::None,
        note: with.fill_note()?,
    })
}

pub(crate) fn decisions(settings: Settings, results: &mut Results) -> Result<()> {
    let nginx = Nginx::start()?;
    for (campaigns, limit) in [(1000, 1.5), (100_000, 1.75), (1_000_000, 2.0)] {
        if campaigns > settings.max_campaigns {
            continue;
        }
        let mut workload = Workload::new(Shape::Serving, campaigns, settings.seed);
        let wrk = Wrk::new(&workload.traffic()?, 1, Cpus::Load, settings.seconds)?;
        let server = Server::start(&workload.catalog, Cpus::Server, 1)?;
        let ports = server.shard_ports()?;
        let costs = compare(
            settings,
            &[&|| wrk.measure(&server.process, &ports), &|| wrk.measure(&nginx.process, &[nginx.address])],
        )?;
        let note = format!("{}, {:.0} bytes a reply", server.fill_note()?, costs[0].reply_bytes);
        let work = format!("A decision, {} campaigns", grouped(campaigns));
        results.add(cpu_figure(work, costs[0], ("nginx", costs[1]), Target::AtMost(limit), note));
    }
    Ok(())
}

pub(crate) fn shared_port(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let [unsorted, sorted] = [1, 2].map(|shards| Wrk::new(&traffic, shards, Cpus::Both, settings.seconds));
    let (unsorted, sorted) = (unsorted?, sorted?);
    let (shared, routed) = (Server::start(&catalog, Cpus::Both, 2)?, Server::start(&catalog, Cpus::Both, 2)?);
    let (shared_ports, own_ports) = ([shared.shared_port()?; 2], routed.shard_ports()?);
    let costs = compare(
        settings,
        &[&|| unsorted.measure(&shared.process, &shared_ports), &|| sorted.measure(&routed.process, &own_ports)],
    )?;
    let forwarded = |server: &Server| server.percentage(|counters| (counters.forwarded, counters.requests));
    ensure!(forwarded(&routed)? == 0.0, "routed requests made a hop");
    let note = format!("{}, {:.0}% forwarded", shared.fill_note()?, forwarded(&shared)?);
    let work = "A decision through the shared port, 2 shards".into();
    results.add(cpu_figure(work, costs[0], ("shard ports", costs[1]), Target::AtMost(1.3), note));
    Ok(())
}

/// With two CPUs the load competes with the second shard. Pipelining makes it cheap, so that it hides less.
pub(crate) fn scaling(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    for (depth, how) in [(1, "one request at a time"), (PIPELINE_DEPTH, "pipelined")] {
        let arm = |shards| {
            let mut wrk = Wrk::new(&traffic, shards, Cpus::Both, settings.seconds)?;
            wrk.depth = depth;
            anyhow::Ok((wrk, Server::start(&catalog, Cpus::Both, shards)?))
        };
        let measure = |(wrk, server): &(Wrk, Server)| wrk.measure(&server.process, &server.shard_ports()?);
        let (two, one) = (arm(2)?, arm(1)?);
        let costs = compare(settings, &[&|| measure(&two), &|| measure(&one)])?;
        let speed = |cost: Cost| format!("{}/s, {:.2} µs", grouped(cost.per_second as usize), cost.cpu_micros);
        results.add(Figure {
            work: format!("2 shards sharing 2 CPUs with the load, {how}"),
            ours: speed(costs[0]),
            peer: format!("1 shard: {}", speed(costs[1])),
            result: (costs[0].per_second / costs[1].per_second, "×"),
            target: Target::None,
            note: two.1.fill_note()?,
        });
    }
    Ok(())
}

pub(crate) fn floor(settings: Settings, results: &mut Results) -> Result<()> {
    let wrk = Wrk::new(&small_workload(settings)?.1, 1, Cpus::Load, settings.seconds)?;
    let nginx = Nginx::start()?;
    for kind in Kind::value_variants() {
        let (described, address) = (kind.to_possible_value().context("no kind is hidden")?, free_address()?);
        let mut command = Cpus::Server.command(std::env::current_exe()?)?;
        command.args(["constant-server", described.get_name(), &address.port().to_string()]);
        let server = Process::listening(&mut command, address)?;
        let costs = compare(
            settings,
            &[&|| wrk.measure(&server, &[address]), &|| wrk.measure(&nginx.process, &[nginx.address])],
        )?;
        let work = format!("A constant: {}", described.get_help().context("each kind is described")?);
        results.add(cpu_figure(work, costs[0], ("nginx", costs[1]), Target::None, String::new()));
    }
    Ok(())
}
