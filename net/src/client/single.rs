//! An HTTP/1.1 connection to one address, on the loop.

use std::io;
use std::net::SocketAddr;

use http::Method;
use hyper_util::rt::TokioIo;

use super::http1::{self, Connection};
use super::{Outgoing, Received};
use crate::runtime::Socket;
use crate::server::Body;

const MAX_REPLY_BYTES: usize = 16 << 20;

/// It connects when first used, and again after the connection is lost.
pub struct Client {
    address: SocketAddr,
    host: String,
    connection: Option<Connection>,
    encoded: Vec<u8>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Client {
        Client { address, host: address.to_string(), connection: None, encoded: Vec::new() }
    }

    pub async fn connect(&mut self) -> io::Result<()> {
        self.connection = Some(self.take_connection().await?);
        Ok(())
    }

    /// Sends a GET, or a POST if there is a JSON body. Dropping the future closes the connection.
    pub async fn send(&mut self, path: &http::Uri, json: Option<&[u8]>) -> io::Result<Received> {
        let mut connection = self.take_connection().await?;
        self.encode(path.path_and_query().map_or("/", |path| path.as_str()), json);
        let (reply, is_open) = connection.finish(&self.encoded, MAX_REPLY_BYTES).await.map_err(io::Error::other)?;
        self.connection = is_open.then_some(connection);
        Ok(reply)
    }

    fn encode(&mut self, path: &str, json: Option<&[u8]>) {
        let mut outgoing = Outgoing::new(if json.is_some() { Method::POST } else { Method::GET }, Body::spare());
        json.into_iter()
            .for_each(|json| outgoing.set("content-type", "application/json").body.0.extend_from_slice(json));
        self.encoded.clear();
        http1::encode(&outgoing, &self.host, path, &mut self.encoded);
    }

    async fn take_connection(&mut self) -> io::Result<Connection> {
        if let Some(connection) = self.connection.take().and_then(|mut open| open.is_idle().then_some(open)) {
            return Ok(connection);
        }
        // Boxed, because it is rare and would make every request's future large.
        Ok(Connection(Box::new(TokioIo::new(Box::pin(Socket::connect(self.address)).await?.into_io(|| ())?))))
    }
}
