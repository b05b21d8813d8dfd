//! `adshard replay`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use adshard_engine::partition::ShardId;
use adshard_net::ads;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::builder::RangedU64ValueParser;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::admin_client::ServerArgs;
use crate::control::api::Routing;
use crate::input;
use crate::output::Format;
use crate::replay::{self, Length, Plan, Report};

#[derive(clap::Args)]
pub(super) struct Args {
    /// One JSON ad request on each line, or - for standard input
    #[arg(required_unless_present = "compare")]
    file: Option<PathBuf>,
    /// Send nothing: decide the newest --requests in the log of --data with two catalogs, each a version or a file
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], conflicts_with_all = ["file", "to", "route", "rate", "duration", "admin"])]
    compare: Vec<String>,
    /// Where to send them [default: the shared port of the server given by --data or --admin, else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS", value_parser = input::address, conflicts_with = "route")]
    to: Option<SocketAddr>,
    /// Send each request to the port of the shard that owns its device
    #[arg(long)]
    route: bool,
    #[command(flatten)]
    server: ServerArgs,
    /// Requests per second. Waiting for a free connection counts as latency [default: flat out]
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,
    /// Go round the file until this many were sent [default: the file once]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    requests: Option<u64>,
    /// Go round the file for this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = input::duration, conflicts_with = "requests")]
    duration: Option<Duration>,
    /// The share of ads whose impression is fired, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = input::share)]
    impressions: f64,
    /// The share of ads whose click is fired, from 0 to 1. The landing page is never fetched
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = input::share)]
    clicks: f64,
    /// Connections in all. Each thread has at least one to each port
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    connections: usize,
    /// Threads that send
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: usize,
    /// How long to wait for each reply
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = input::duration)]
    timeout: Duration,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.001..=1e9).contains(rate)).ok_or("write a number of requests per second")
}

pub(super) fn run(args: Args) -> Result<()> {
    if let ([before, after], Some(folder)) = (&args.compare[..], args.server.local_folder()) {
        return super::compare::run(&folder, [before, after], args.requests, args.format);
    }
    let (file, (targets, owners)) = (args.file.clone().unwrap_or_default(), targets(&args)?);
    let mut requests = Vec::new();
    input::for_each_request(&file, |line, body| {
        let request = ads::read_request(body).with_context(|| format!("{}:{line}", file.display()))?;
        let owner = request.device_id().and_then(|device| owners.get(device.partition().index()));
        requests.push((owner.map_or(line % targets.len(), |owner| owner.index()), Bytes::copy_from_slice(body)));
        Ok(())
    })?;
    ensure!(!requests.is_empty(), "{} has no requests", file.display());
    let length = args.duration.map_or(Length::Requests(args.requests.unwrap_or(requests.len() as u64)), Length::Time);
    let Args { rate, impressions, clicks, connections, threads, timeout, .. } = args;
    let plan = Plan { targets, requests, length, rate, impressions, clicks, connections, threads, timeout };
    crate::raise_open_files();
    // The first Ctrl-C ends the run with its report, and a second at once.
    let stop = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 1, stop.clone()).and(flag::register(SIGINT, stop.clone()))?;
    let report = replay::run(&plan, &replay::progress_bar(&plan), &stop)?;
    args.format.print(&report, Report::table)?;
    ensure!(report.errors == 0, "{} of the requests and events failed", report.errors);
    Ok(())
}

/// The ports to send to and, when routing, the one for each partition.
fn targets(args: &Args) -> Result<(Vec<SocketAddr>, Vec<ShardId>)> {
    if args.to.is_some() || !(args.route || args.server.is_given()) {
        return Ok((vec![args.to.unwrap_or(([127, 0, 0, 1], 8080).into())], Vec::new()));
    }
    let Routing { shared, shards, owners } = args.server.client()?.routing()?;
    Ok(if args.route { (shards, owners) } else { (vec![shared], Vec::new()) })
}
