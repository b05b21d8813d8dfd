//! Prebid Server, from a copy that was built elsewhere, with each mock bidder behind its pass-through adapter.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::process::{Cpus, Process, free_address, output_of};

/// Its name, and its endpoint.
pub(crate) type Bidder = (String, String);

pub(crate) struct Prebid {
    pub process: Process,
    pub address: SocketAddr,
    _folder: TempDir,
}

impl Prebid {
    /// `gc_percent` is Go's `GOGC`.
    pub(crate) fn start(copy: &Path, bidders: &[Bidder], gc_percent: u32) -> Result<Prebid> {
        let is_cut_off = fs::read_to_string("/proc/net/route")?.lines().count() <= 1;
        ensure!(
            is_cut_off,
            "Prebid Server calls an outside host when it starts; `scripts/bench` gives it only loopback"
        );
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        output_of(Command::new("cp").arg("-r").arg(copy.join("static")).arg(folder.path()))?;
        // It needs no other bidder, and with Go 1.26 one of theirs fails its check of endpoints.
        for file in fs::read_dir(folder.path().join("static/bidder-info"))? {
            Some(file?.path()).filter(|path| !path.ends_with("ezoic.yaml")).map_or(Ok(()), fs::remove_file)?;
        }
        for (name, endpoint) in bidders {
            let alias = json!({"aliasOf": "ezoic", "endpoint": endpoint});
            fs::write(folder.path().join(format!("static/bidder-info/{name}.yaml")), alias.to_string())?;
        }
        let settings = json!({
            "host": address.ip(),
            "port": address.port(),
            "admin": {"enabled": false},
            "gdpr": {"enabled": false, "default_value": "0"},
            "currency_converter": {"fetch_url": ""},
            "http_client": {"max_idle_connections": 4096, "max_idle_connections_per_host": 512},
        });
        fs::write(folder.path().join("pbs.yaml"), settings.to_string())?;
        let mut command = Cpus::Server.command(std::path::absolute(copy.join("prebid-server"))?)?;
        command.current_dir(&folder).env("GOGC", gc_percent.to_string()).args(["-log_dir", "."]).stderr(Stdio::null());
        Ok(Prebid { process: Process::listening(&mut command, address)?, address, _folder: folder })
    }
}
