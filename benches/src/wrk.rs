//! Closed-loop load from wrk, which is cheap enough to keep a server's core busy.

use std::net::SocketAddr;
use std::process::Stdio;

use adshard_engine::device::DeviceId;
use adshard_engine::partition::PartitionTable;
use adshard_net::{ads, protobuf};
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::{Cpus, Process};
use crate::results::median;
use crate::workload::Traffic;

const CONNECTIONS_PER_PORT: usize = 64;

pub(crate) struct Wrk {
    folder: TempDir,
    cpus: Cpus,
    seconds: u32,
    shards: usize,
    connections: usize,
    /// Requests that are sent at once on each connection.
    pub depth: usize,
    bids: usize,
    is_protobuf: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub cpu_micros: f64,
    pub per_second: f64,
    pub reply_bytes: f64,
}

impl Cost {
    pub(crate) fn median(costs: &[Cost]) -> Cost {
        let of = |figure: fn(&Cost) -> f64| median(costs.iter().map(figure));
        Cost { cpu_micros: of(|c| c.cpu_micros), per_second: of(|c| c.per_second), reply_bytes: of(|c| c.reply_bytes) }
    }
}

#[derive(serde::Deserialize)]
struct Summary {
    requests: f64,
    bytes: f64,
    micros: f64,
    errors: u64,
}

impl Wrk {
    /// The devices are split by their owners among `shards`, and each port that is loaded gets the next part.
    pub(crate) fn new(traffic: &Traffic, shards: usize, cpus: Cpus, seconds: u32) -> Result<Wrk> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("wrk.lua"), include_str!("wrk.lua"))?;
        std::fs::write(folder.path().join("bodies"), traffic.bodies.join("\n"))?;
        let table = PartitionTable::new(shards);
        for shard in 0..shards {
            let is_owned = |id: &&str| DeviceId::new(id).is_some_and(|id| table.owner(id.partition()).index() == shard);
            let owned: Vec<_> = traffic.devices.iter().map(String::as_str).filter(is_owned).collect();
            std::fs::write(folder.path().join(format!("devices-{shard}")), owned.join("\n"))?;
        }
        Ok(Wrk {
            folder,
            cpus,
            seconds,
            shards,
            connections: CONNECTIONS_PER_PORT,
            depth: 1,
            bids: 0,
            is_protobuf: false,
        })
    }

    /// For GETs of the paths that are set before each round.
    pub(crate) fn for_paths(connections: usize, seconds: u32) -> Result<Wrk> {
        let nothing = Traffic { bodies: Vec::new(), devices: Vec::new() };
        Ok(Wrk { connections, ..Wrk::new(&nothing, 1, Cpus::Load, seconds)? })
    }

    /// The requests are then OpenRTB, and each reply must have this many bids.
    pub(crate) fn with_bids(self, bids: usize) -> Wrk {
        Wrk { bids, ..self }
    }

    /// The files are then in hex. A device and a body are each a message, and protobuf joins those.
    pub(crate) fn in_protobuf(self, traffic: &Traffic) -> Result<Wrk> {
        let encoded = |json: String| {
            let bytes = protobuf::encode(ads::protobuf::REQUEST, json.as_bytes()).context("a request is JSON")?;
            anyhow::Ok(String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
        };
        let bodies = traffic.bodies.iter().map(|body| encoded(format!("{{{body}")));
        let devices = traffic.devices.iter().map(|id| encoded(format!(r#"{{"device": {{"id": "{id}"}}}}"#)));
        std::fs::write(self.folder.path().join("bodies"), bodies.collect::<Result<Vec<_>>>()?.join("\n"))?;
        std::fs::write(self.folder.path().join("devices-0"), devices.collect::<Result<Vec<_>>>()?.join("\n"))?;
        Ok(Wrk { is_protobuf: true, ..self })
    }

    pub(crate) fn set_paths(&self, paths: &[String]) -> Result<()> {
        Ok(std::fs::write(self.folder.path().join("bodies"), paths.join("\n"))?)
    }

    /// Loads the ports at once, and fails if any request does.
    pub(crate) fn measure(&self, server: &Process, ports: &[SocketAddr]) -> Result<Cost> {
        let before = server.settled_cpu_time()?;
        let start = |(shard, port): (usize, &SocketAddr)| {
            let mut command = self.cpus.command("wrk")?;
            command.current_dir(&self.folder).stdout(Stdio::piped()).args(["-t1", "-swrk.lua"]);
            command.args([format!("-c{}", self.connections), format!("-d{}", self.seconds), format!("http://{port}")]);
            command.args(["--", "bodies", &format!("devices-{}", shard % self.shards)]);
            Ok(command
                .args([rand::random::<u32>().to_string(), self.depth.to_string(), self.bids.to_string()])
                .args(self.is_protobuf.then_some("protobuf"))
                .spawn()?)
        };
        let runs: Vec<_> = ports.iter().enumerate().map(start).collect::<Result<_>>()?;
        let (mut requests, mut bytes, mut per_second) = (0.0, 0.0, 0.0);
        for run in runs {
            let output = String::from_utf8(run.wait_with_output()?.stdout)?;
            let summary: Summary = serde_json::from_str(output.lines().last().context("wrk printed nothing")?)?;
            ensure!(summary.errors == 0 && summary.requests > 0.0, "requests failed:\n{output}");
            requests += summary.requests;
            bytes += summary.bytes;
            per_second += summary.requests / summary.micros * 1e6;
        }
        let cpu_micros = (server.settled_cpu_time()? - before).as_secs_f64() * 1e6 / requests;
        Ok(Cost { cpu_micros, per_second, reply_bytes: bytes / requests })
    }
}
