//! The calls behind the console's lists, on a large catalog that has had traffic.

use std::time::Instant;

use anyhow::Result;

use crate::Settings;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, median};
use crate::server::Server;
use crate::workload::{Shape, Workload};
use crate::wrk::Wrk;

const CAMPAIGNS: usize = 100_000;
const CALLS: [(&str, &str); 8] = [
    ("The first page of campaigns", "/campaigns?limit=50"),
    ("A late page", "/campaigns?limit=50&after=c9"),
    ("A search", "/campaigns?limit=50&search=advertiser7+slot"),
    ("Those that are running", "/campaigns?limit=50&state=running"),
    ("Those that need attention", "/campaigns?limit=8&state=attention"),
    ("One campaign's pacing line", "/pacing/c7"),
    ("One campaign's funnel", "/delivery?campaign=c7"),
    ("The 200 that earn most", "/report?by=campaign&sort=spend&limit=200"),
];

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    for campaigns in [CAMPAIGNS, 10 * CAMPAIGNS].into_iter().filter(|&campaigns| campaigns <= settings.max_campaigns) {
        let mut workload = Workload::new(Shape::Serving, campaigns, settings.seed);
        let server = Server::start(&workload.catalog, Cpus::Both, 1)?;
        Wrk::new(&workload.traffic()?, 1, Cpus::Load, settings.seconds)?
            .measure(&server.process, &server.shard_ports()?)?;
        server.process.settled_cpu_time()?;
        for (work, path) in CALLS {
            let timed = |_| {
                let began = Instant::now();
                server.call("GET", path, "").map(|()| began.elapsed().as_secs_f64() * 1e3)
            };
            results.add(Figure {
                work: format!("{work}, of {}", grouped(campaigns)),
                ours: String::new(),
                peer: String::new(),
                result: (median((0..settings.rounds).map(timed).collect::<Result<Vec<_>>>()?), " ms"),
                target: Target::None,
                note: String::new(),
            });
        }
    }
    Ok(())
}
