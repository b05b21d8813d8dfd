//! nginx with one worker, returning a constant.

use std::net::SocketAddr;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Cpus, Process, free_address};

/// 900 bytes that read as an ad response, so that the replay tool does the same work for every server.
pub(crate) fn constant_body() -> String {
    format!("{:x<894}\"}}]}}]}}", r#"{"slots":[{"ads":[{"impression_url":"","click_url":""#)
}

pub(crate) struct Nginx {
    pub process: Process,
    pub address: SocketAddr,
    _folder: TempDir,
}

impl Nginx {
    pub(crate) fn start() -> Result<Nginx> {
        let (folder, address, body) = (tempfile::tempdir()?, free_address()?, constant_body());
        let config = format!(
            "daemon off; user root; master_process off; pid nginx.pid; error_log stderr;
             events {{ worker_connections 1024; }}
             http {{
                 access_log off; keepalive_requests 1000000000; default_type application/json;
                 client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
                 server {{ listen {address}; return 200 '{body}'; }}
             }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Cpus::Server.command("nginx")?;
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Ok(Nginx { process: Process::listening(&mut command, address)?, address, _folder: folder })
    }
}
