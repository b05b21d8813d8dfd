//! The CPU of a durable impression, and the memory that counting each event once takes.

use std::net::SocketAddr;

use adshard_engine::counts::Counts;
use adshard_engine::event::{AdId, Epoch, EventKind};
use adshard_engine::partition::{PARTITIONS, Partition};
use adshard_engine::time::Second;
use adshard_net::client::Client;
use adshard_net::runtime::{Driver, Runtime};
use adshard_net::{ads, event_url};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::serving::{compare, cpu_figure, small_workload};
use crate::Settings;
use crate::peers::nginx::Nginx;
use crate::process::{Cpus, own_child, resident_bytes};
use crate::results::{Figure, Results, Target, grouped};
use crate::server::Server;
use crate::workload::Traffic;
use crate::wrk::Wrk;

const CONNECTIONS: usize = 256;
/// More than a shard can count, so that no URL is fired twice.
const URLS_PER_SECOND: usize = 150_000;
const SERVED: usize = 100_000_000;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let (server, nginx) = (Server::start(&catalog, Cpus::Server, 1)?, Nginx::start()?);
    let port = server.shard_ports()?[0];
    let wrk = Wrk::for_paths(CONNECTIONS, settings.seconds)?;
    let ours = || {
        wrk.set_paths(&impression_paths(port, &traffic, URLS_PER_SECOND * settings.seconds as usize)?)?;
        wrk.measure(&server.process, &[port])
    };
    let costs = compare(settings, &[&ours, &|| wrk.measure(&nginx.process, &[nginx.address])])?;
    ensure!(server.shards()?[0].counters.repeated_events == 0, "the URLs ran out");
    let note = format!("{}/s", grouped(costs[0].per_second as usize));
    let work = format!("A durable impression, {CONNECTIONS} connections");
    results.add(cpu_figure(work, costs[0], ("nginx", costs[1]), Target::AtMost(1.75), note));

    let bytes = own_child(&["fill-seen"])? / SERVED as f64;
    results.add(Figure {
        work: format!("Counting events once, {} ads served", grouped(SERVED)),
        ours: format!("{bytes:.2} bytes an ad"),
        peer: String::new(),
        result: (bytes, " bytes"),
        target: Target::AtMost(1.0),
        note: "resident; a random 70% shown, and 1% clicked".into(),
    });
    Ok(())
}

fn impression_paths(port: SocketAddr, traffic: &Traffic, count: usize) -> Result<Vec<String>> {
    let gather = async |_| {
        let (mut client, mut paths) = (Client::new(port), Vec::new());
        while paths.len() < count / CONNECTIONS {
            let reply = client.send(&ads::PATH.parse()?, Some(traffic.random_request().as_bytes())).await?.body;
            let reply: serde_json::Value = serde_json::from_slice(&reply)?;
            let url = reply["slots"][0]["ads"][0]["impression_url"].as_str();
            paths.extend(url.and_then(event_url::without_base).map(String::from));
        }
        anyhow::Ok(paths)
    };
    let all = || Runtime::new(Driver::TunedRing)?.block_on(try_join_all((0..CONNECTIONS).map(&gather)));
    Ok(all()?.concat())
}

/// Prints the resident memory that was gained.
pub(crate) fn fill_seen() -> Result<()> {
    let (mut rng, mut serials, before) =
        (StdRng::seed_from_u64(1), [0; PARTITIONS], resident_bytes(std::process::id())?);
    let mut counts = Counts::default();
    for _ in 0..SERVED {
        let partition = Partition::new(rng.random_range(0..PARTITIONS as u16)).context("no such partition")?;
        let (ad, draw) = (AdId { partition, epoch: Epoch(1), serial: serials[partition.index()] }, rng.random::<f32>());
        serials[partition.index()] += 1;
        for (kind, share) in [(EventKind::Impression, 0.7), (EventKind::Click, 0.01)] {
            ensure!(draw >= share || counts.see(ad, kind, Second::NEVER), "a new event was taken for a repeat");
        }
    }
    println!("{}", resident_bytes(std::process::id())? - before);
    Ok(())
}
