//! Redis with its default encodings and no persistence.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::{Cpus, Process, free_address, output_of, resident_bytes};

pub(crate) struct Redis {
    process: Process,
    address: SocketAddr,
    bytes_at_start: f64,
    folder: TempDir,
}

impl Redis {
    pub(crate) fn start() -> Result<Redis> {
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        let mut command = Cpus::Server.command("redis-server")?;
        command.current_dir(&folder).stdout(Stdio::null());
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
        let process = Process::listening(&mut command, address)?;
        Ok(Redis { bytes_at_start: resident_bytes(process.id())?, process, address, folder })
    }

    /// Sends a file of `count` commands by its own bulk loader.
    pub(crate) fn pipe(&self, commands: &Path, count: u64) -> Result<()> {
        let mut command = Cpus::Load.command("redis-cli")?;
        command.args(["--pipe", "-p", &self.address.port().to_string()]).stdin(File::open(commands)?);
        let output = output_of(&mut command)?;
        ensure!(output.contains(&format!("errors: 0, replies: {count}")), "Redis refused commands: {output}");
        Ok(())
    }

    /// Resident memory.
    pub(crate) fn bytes_gained(&self) -> Result<f64> {
        Ok(resident_bytes(self.process.id())? - self.bytes_at_start)
    }
}

/// How much a fresh server gains from inline commands.
pub(crate) fn bytes_gained(mut commands: impl Iterator<Item = String>) -> Result<f64> {
    let redis = Redis::start()?;
    let path = redis.folder.path().join("commands");
    let mut file = BufWriter::new(File::create(&path)?);
    let count = commands.try_fold(0, |count, command| write!(file, "{command}\r\n").map(|()| count + 1))?;
    file.flush()?;
    redis.pipe(&path, count)?;
    redis.bytes_gained()
}
