//! An HTTP/1.1 connection to one address, on the loop.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};

use crate::runtime::{self, Socket};

const MAX_REPLY_BYTES: usize = 16 << 20;

/// It connects when first used, and again after the connection is lost.
pub struct Client {
    address: SocketAddr,
    host: HeaderValue,
    sender: Option<SendRequest<Full<Bytes>>>,
    /// The last reply's map, used again for the next request.
    headers: HeaderMap,
}

impl Client {
    pub fn new(address: SocketAddr) -> Client {
        let host = HeaderValue::from_str(&address.to_string()).expect("an address is ASCII");
        Client { address, host, sender: None, headers: HeaderMap::new() }
    }

    pub async fn connect(&mut self) -> io::Result<()> {
        self.sender = Some(self.take_sender().await?);
        Ok(())
    }

    /// Sends a GET, or a POST if there is a JSON body. Dropping the future closes the connection.
    pub async fn send(&mut self, path: Uri, json: Option<Bytes>) -> io::Result<(StatusCode, Bytes)> {
        let mut sender = self.take_sender().await?;
        let mut headers = std::mem::take(&mut self.headers);
        headers.clear();
        headers.insert(HOST, self.host.clone());
        let method = if json.is_some() { Method::POST } else { Method::GET };
        if json.is_some() {
            headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        }
        let mut request = http::Request::new(Full::new(json.unwrap_or_default()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, path, headers);

        let (head, body) = sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(io::Error::other)?;
        (self.sender, self.headers) = (Some(sender), head.headers);
        Ok((head.status, body.to_bytes()))
    }

    async fn take_sender(&mut self) -> io::Result<SendRequest<Full<Bytes>>> {
        if let Some(mut sender) = self.sender.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        // Boxed, because it is rare and would make every request's future large.
        Box::pin(async {
            let io = Socket::connect(self.address).await?.into_io(|| ())?;
            let (sender, connection) = http1::handshake(io).await.map_err(io::Error::other)?;
            drop(runtime::spawn(connection));
            Ok(sender)
        })
        .await
    }
}
