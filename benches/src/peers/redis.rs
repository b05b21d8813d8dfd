//! Redis with its default encodings and no persistence.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::TcpStream;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::process::{Cpus, Process, free_address, resident_bytes};

const PIPELINE: usize = 1000;

/// How much resident memory a fresh server gains from inline commands that each have a one-line reply.
pub(crate) fn bytes_gained(commands: impl Iterator<Item = String>) -> Result<f64> {
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    let mut command = Cpus::Server.command("redis-server")?;
    command.current_dir(&folder).stdout(Stdio::null());
    command.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
    let server = Process::listening(&mut command, address)?;
    let before = resident_bytes(server.id())?;
    let socket = TcpStream::connect(address)?;
    let (mut writer, mut replies, mut commands) =
        (BufWriter::new(&socket), BufReader::new(&socket).lines(), commands.peekable());
    while commands.peek().is_some() {
        let batch: Vec<_> = commands.by_ref().take(PIPELINE).collect();
        write!(writer, "{}\r\n", batch.join("\r\n"))?;
        writer.flush()?;
        for reply in replies.by_ref().take(batch.len()) {
            ensure!(!reply?.starts_with('-'), "Redis refused a command");
        }
    }
    Ok(resident_bytes(server.id())? - before)
}
