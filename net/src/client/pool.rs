//! One loop's connections to one origin, over HTTP/1.1 or HTTP/2, with or without TLS.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;

use super::resolver::{Addresses, TLS};
use super::{Origin, Reach, Resolver};
use crate::runtime::{self, Socket};

/// Most servers allow at least this many streams on a connection.
const MAX_STREAMS: usize = 100;
const MAX_IDLE: Duration = Duration::from_secs(50);
const MAX_HEAD_BYTES: usize = 64 * 1024;
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("too many calls are under way")]
    Busy,
    #[error("its address is neither public nor the DSP's own")]
    Forbidden,
    #[error("it did not answer in time")]
    Timeout,
    #[error("its reply is over {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Connection(String),
}

fn broken(error: impl std::fmt::Display) -> Failure {
    Failure::Connection(error.to_string())
}

trait Stream: hyper::rt::Read + hyper::rt::Write + Unpin {}
impl<T: hyper::rt::Read + hyper::rt::Write + Unpin> Stream for T {}

/// Whoever uses it drives it, which saves a task and its wake-ups.
struct Single {
    sender: http1::SendRequest<Full<Bytes>>,
    connection: Option<http1::Connection<Box<dyn Stream>, Full<Bytes>>>,
    since: Instant,
}

impl Single {
    #[inline]
    fn drive(&mut self, cx: &mut Context<'_>) {
        self.connection.take_if(|connection| Pin::new(connection).poll(cx).is_ready());
    }

    /// It also starts the read that notices the other side closing it.
    fn is_usable(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.connection.is_some() && self.sender.is_ready()
    }
}

#[derive(Clone)]
struct Spawner;

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        drop(runtime::spawn(task));
    }
}

pub(super) struct Pool {
    pub origin: Origin,
    authority: Option<(Authority, HeaderValue)>,
    reach: Reach,
    is_http2: bool,
    addresses: Addresses,
    /// The address to try first.
    next_address: Cell<usize>,
    /// Boxed, since they are large and go in and out for each call.
    #[expect(clippy::vec_box)]
    idle: RefCell<Vec<Box<Single>>>,
    /// Each call has a clone, so their counts are those of the streams.
    shared: tokio::sync::Mutex<Vec<Rc<http2::SendRequest<Full<Bytes>>>>>,
    used: Cell<Instant>,
}

impl Pool {
    /// Each call must have a clone of the `Rc` for as long as it lasts.
    pub(super) fn new(origin: Origin, reach: Reach, is_http2: bool, resolver: Resolver) -> Rc<Pool> {
        let host = if origin.host.contains(':') { format!("[{}]", origin.host) } else { origin.host.clone() };
        let authority =
            if origin.port == if origin.is_tls { 443 } else { 80 } { host } else { format!("{host}:{}", origin.port) };
        Rc::new(Pool {
            origin,
            authority: authority.parse().ok().zip(authority.parse().ok()),
            reach,
            is_http2,
            addresses: Addresses::new(resolver),
            next_address: Cell::new(0),
            idle: RefCell::default(),
            shared: Default::default(),
            used: Cell::new(Instant::now()),
        })
    }

    pub(super) fn in_flight(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }

    pub(super) fn is_unused(self: &Rc<Self>) -> bool {
        self.in_flight() == 0 && self.used.get().elapsed() > MAX_IDLE
    }

    /// The request's URI is its path and query. It is sent at most once. Dropping the future closes its connection.
    pub(super) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let (authority, host) = self.authority.as_ref().ok_or_else(|| broken("its host is not valid"))?;
        if self.is_http2 {
            return Box::pin(self.send_shared(request, authority, max_bytes)).await;
        }
        request.headers_mut().insert(HOST, host.clone());
        let idle = std::iter::from_fn(|| self.idle.borrow_mut().pop())
            .find_map(|mut single| single.is_usable().then_some(single));
        let mut single = match idle {
            Some(single) => single,
            None => Box::pin(self.connect_single()).await?,
        };
        let mut exchange = pin!(read(single.sender.send_request(request), max_bytes));
        let reply = poll_fn(|cx| {
            single.drive(cx);
            exchange.as_mut().poll(cx)
        });
        let reply = reply.await?;
        if single.is_usable() {
            single.since = Instant::now();
            self.used.set(single.since);
            self.idle.borrow_mut().push(single);
        }
        Ok(reply)
    }

    async fn send_shared(
        &self,
        mut request: Request<Full<Bytes>>,
        authority: &Authority,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let path = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let uri = Uri::builder().scheme(if self.origin.is_tls { Scheme::HTTPS } else { Scheme::HTTP });
        *request.uri_mut() = uri.authority(authority.clone()).path_and_query(path).build().map_err(broken)?;
        let sender = self.shared_sender().await?;
        read((*sender).clone().send_request(request), max_bytes).await
    }

    async fn shared_sender(&self) -> Result<Rc<http2::SendRequest<Full<Bytes>>>, Failure> {
        let mut all = self.shared.lock().await;
        all.retain(|sender| !sender.is_closed());
        if let Some(sender) = all.iter().find(|&sender| Rc::strong_count(sender) <= MAX_STREAMS) {
            return Ok(sender.clone());
        }
        let (sender, connection) = http2::handshake(Spawner, self.connect().await?).await.map_err(broken)?;
        drop(runtime::spawn(connection));
        Ok(all.push_mut(Rc::new(sender)).clone())
    }

    async fn connect_single(&self) -> Result<Box<Single>, Failure> {
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(MAX_HEAD_BYTES)
            .handshake(self.connect().await?)
            .await
            .map_err(broken)?;
        Ok(Box::new(Single { sender, connection: Some(connection), since: Instant::now() }))
    }

    async fn connect(&self) -> Result<Box<dyn Stream>, Failure> {
        let mut addresses = self.addresses.of(&self.origin).await;
        let mut failure = if addresses.is_empty() { broken("its name was not found") } else { Failure::Forbidden };
        addresses.retain(|address| self.reach.allows(address.ip()));
        for at in (self.next_address.get()..).take(addresses.len()) {
            // So that the next attempt goes elsewhere if this one is given up.
            self.next_address.set(at + 1);
            let io =
                match Socket::connect(addresses[at % addresses.len()]).await.and_then(|socket| socket.into_io(|| ())) {
                    Ok(io) => io,
                    Err(error) => {
                        failure = broken(error);
                        continue;
                    }
                };
            self.next_address.set(at % addresses.len());
            if !self.origin.is_tls {
                return Ok(Box::new(io));
            }
            let connector =
                tokio_rustls::TlsConnector::from(TLS.as_ref().map_err(broken)?[usize::from(self.is_http2)].clone());
            let tls = connector.connect(self.origin.host.clone().try_into().map_err(broken)?, TokioIo::new(io)).await;
            return Ok(Box::new(TokioIo::new(tls.map_err(broken)?)));
        }
        Err(failure)
    }

    /// Call this now and then. It closes old connections, and opens new ones until `wanted` are ready or in use.
    pub(super) async fn tend(self: &Rc<Self>, wanted: usize) -> Result<(), Failure> {
        self.idle.borrow_mut().retain_mut(|single| single.since.elapsed() < MAX_IDLE && single.is_usable());
        let warm = async {
            if self.is_http2 && wanted > 0 {
                return self.shared_sender().await.map(drop);
            }
            let ready = self.idle.borrow().len();
            for _ in ready + self.in_flight()..wanted {
                let single = self.connect_single().await?;
                self.idle.borrow_mut().insert(0, single);
            }
            Ok(())
        };
        runtime::within(CONNECT_PATIENCE, warm).await.unwrap_or(Err(Failure::Timeout))
    }
}

async fn read(
    reply: impl Future<Output = hyper::Result<Response<Incoming>>>,
    max_bytes: usize,
) -> Result<Response<Bytes>, Failure> {
    let ((head, mut body), mut pieces) = (reply.await.map_err(broken)?.into_parts(), Vec::new());
    while !body.is_end_stream() {
        if body.size_hint().lower().saturating_add(pieces.len() as u64) > max_bytes as u64 {
            return Err(Failure::TooLarge(max_bytes));
        }
        match body.frame().await.transpose().map_err(broken)?.map(|frame| frame.into_data()) {
            // A body that came in one piece, as nearly all do, is not copied.
            Some(Ok(whole)) if pieces.is_empty() && body.is_end_stream() && whole.len() <= max_bytes => {
                return Ok(Response::from_parts(head, whole));
            }
            Some(Ok(piece)) => pieces.extend_from_slice(&piece),
            Some(Err(_trailers)) => {}
            None => break,
        }
    }
    if pieces.len() > max_bytes {
        Err(Failure::TooLarge(max_bytes))
    } else {
        Ok(Response::from_parts(head, pieces.into()))
    }
}
