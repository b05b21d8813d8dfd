//! `adshard doctor`, `adshard haproxy` and `adshard upgrade`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use adshard_storage::DataFolder;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::serve::Ports;
use crate::admin_client::{DEFAULT_DATA, ServerArgs};
use crate::control::api;
use crate::doctor::{self, Verdict};
use crate::output::{self, Format};
use crate::topology::PlacementArgs;
use crate::{haproxy, input};

const UPGRADE_PATIENCE: Duration = Duration::from_mins(5);

/// It takes them as `serve` does.
#[derive(clap::Args)]
pub(super) struct Doctor {
    /// The data folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    ports: Ports,
    #[command(flatten)]
    placement: PlacementArgs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Haproxy {
    /// Where HAProxy is to listen
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:80", value_parser = input::address)]
    bind: SocketAddr,
    /// The most that it accepts
    #[arg(long, value_name = "N", default_value_t = 8000)]
    connections: usize,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn doctor(Doctor { data, ports, placement, format }: Doctor) -> Result<()> {
    let (folder, system, placed) = (DataFolder::at(data), placement.system(), placement.place()?);
    let ports = doctor::ports(&folder, [ports.listen, ports.admin], placed.seats.len());
    let all = [
        doctor::placement(&placed),
        doctor::kernel(system, &placed),
        vec![ports],
        doctor::disk(&folder),
        doctor::cards(system, &placed),
    ];
    let all = Vec::from_iter(all.into_iter().flatten());
    format.print(&all, |all| {
        let remedies = all.iter().filter_map(|it| Some(format!("\n\n{}: {}", it.check, it.remedy.as_ref()?)));
        output::records(&["check", "verdict", "found"], &Vec::from_iter(all.iter().map(|it| json!(it))))
            + &String::from_iter(remedies)
    })?;
    ensure!(all.iter().all(|finding| finding.verdict != Verdict::Error), "this machine is not ready to serve");
    Ok(())
}

pub(super) fn haproxy(Haproxy { bind, connections, server }: Haproxy) -> Result<()> {
    output::print(&haproxy::configuration(&server.client()?.routing()?, bind, connections))
}

pub(super) fn upgrade(server: &ServerArgs) -> Result<()> {
    let client = server.client()?;
    let (old, began) = (client.post::<Value>(api::UPGRADE, &(), "")?, Instant::now());
    loop {
        std::thread::sleep(Duration::from_millis(100));
        match client.get::<Value>(api::STATUS, &()) {
            Ok(new) if new["start"] != old["start"] => {
                return output::print(&format!(
                    "adshard {} has taken over",
                    new["program"].as_str().unwrap_or_default()
                ));
            }
            // A call that the old program accepted may get no answer. The port itself never closes.
            Err(error) if std::net::TcpStream::connect(client.address).is_err() => {
                return Err(error.context("the server has stopped; see its log"));
            }
            _ => ensure!(began.elapsed() < UPGRADE_PATIENCE, "the new program has not answered yet; see its log"),
        }
    }
}
