//! Servers that answer every request with a constant: the least that a request can cost on each runtime.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use adshard_net::runtime::{Driver, Runtime};
use adshard_net::server::{Body, Handler, Limits, Reply, Request, Server};
use anyhow::{Result, anyhow};
use futures_util::{AsyncReadExt, AsyncWriteExt};
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};

use super::nginx::constant_body;

const READ_BYTES: usize = 4096;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Kind {
    /// monoio, tuned ring, adshard's HTTP server on hyper
    Hyper,
    /// monoio, tuned ring, no HTTP parsing
    MonoioTuned,
    /// monoio, default ring, no HTTP parsing
    MonoioDefault,
    /// glommio, no HTTP parsing
    Glommio,
}

pub(crate) fn serve(kind: Kind, port: u16) -> Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let body = constant_body();
    let reply =
        format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let reply: &'static [u8] = reply.leak().as_bytes();
    match kind {
        Kind::Hyper => Runtime::new(Driver::TunedRing)?.block_on(on_hyper(address, body)),
        Kind::MonoioTuned => Runtime::new(Driver::TunedRing)?.block_on(on_monoio(address, reply)),
        Kind::MonoioDefault => Runtime::new(Driver::PlainRing)?.block_on(on_monoio(address, reply)),
        Kind::Glommio => glommio::LocalExecutor::default().run(on_glommio(address, reply)).map_err(|e| anyhow!("{e}")),
    }
}

struct Constant(String);

impl Handler for Constant {
    async fn handle(&self, _: Request) -> Reply {
        Reply::Json(http::StatusCode::OK, Body(self.0.clone().into()))
    }
}

async fn on_hyper(address: SocketAddr, body: String) -> Result<()> {
    let server = Server::new(Limits {
        connections: 1024,
        sockets: 1024,
        idle: Duration::from_secs(75),
        request: Duration::from_secs(10),
    });
    server.listen(adshard_net::ports::bind_exclusive(address)?, None, Rc::new(Constant(body)))?;
    std::future::pending().await
}

/// wrk sends one request at a time, and over loopback it arrives in one piece. So each read is a request.
async fn on_monoio(address: SocketAddr, reply: &'static [u8]) -> Result<()> {
    let listener = monoio::net::TcpListener::bind(address)?;
    loop {
        let (mut socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        monoio::spawn(async move {
            let mut buffer = Vec::with_capacity(READ_BYTES);
            while let (Ok(1..), filled) = socket.read(buffer).await {
                buffer = filled;
                socket.write_all(reply).await.0?;
            }
            std::io::Result::Ok(())
        });
    }
}

async fn on_glommio(address: SocketAddr, reply: &'static [u8]) -> glommio::Result<(), ()> {
    let listener = glommio::net::TcpListener::bind(address)?;
    loop {
        let mut socket = listener.accept().await?;
        socket.set_nodelay(true)?;
        let exchange = async move {
            let mut buffer = [0; READ_BYTES];
            while socket.read(&mut buffer).await? > 0 {
                socket.write_all(reply).await?;
            }
            std::io::Result::Ok(())
        };
        glommio::spawn_local(exchange).detach();
    }
}
