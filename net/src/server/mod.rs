//! The HTTP server of one loop, with its limits.

mod connections;
mod proxies;
mod reply;
mod shared_io;
mod speak;
mod tls;

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

pub use connections::ConnectionCounts;
pub use proxies::Proxies;
pub use reply::{Body, Page, Reply};
pub use tls::Tls;

use crate::gzip::{self, Unpacking};
use crate::protobuf;
use crate::runtime::{self, Acceptor};
use connections::{Connection, Connections, Phase};

pub const MAX_BODY_BYTES: usize = 64 * 1024;
/// Outside `/v1/`, where OpenRTB and VAST are sent.
const MAX_WEB_BODY_BYTES: usize = 256 * 1024;
/// The request line and all headers. hyper also refuses more than 100 headers.
pub const MAX_HEAD_BYTES: usize = 32 * 1024;
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(20);
const DRAIN_POLL: Duration = Duration::from_millis(2);
/// How long a server that leaves gently waits on a connection that it had, and on one that it has just accepted.
const FOR_NEXT_REQUEST: Duration = Duration::from_secs(2);
const FOR_FIRST_REQUEST: Duration = Duration::from_millis(500);
const FOR_LAST_REQUEST: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// How long a connection may go without a reply being made on it.
    pub idle: Duration,
    /// How long a request may take from its first byte to its reply.
    pub request: Duration,
    /// Those of clients and those that the loop opens, together.
    pub sockets: usize,
}

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub body: Bytes,
    /// The address of ours that the client connected to.
    pub local_ip: IpAddr,
    /// The peer, or whom a trusted proxy names.
    pub client: IpAddr,
    /// By its `Content-Type`.
    pub is_protobuf: bool,
    /// Only outside `/v1/`, where browsers call, or if the handler asks for them.
    pub headers: Option<Box<HeaderMap>>,
}

pub trait Handler: 'static {
    fn handle(&self, request: Request) -> impl Future<Output = Reply>;

    fn proxies(&self) -> Option<&Proxies> {
        None
    }

    /// Whether requests under `/v1/` keep their headers too.
    fn reads_headers(&self) -> bool {
        false
    }
}

/// How a server stops accepting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    AtOnce,
    /// First it has each client close its connection after a reply, so that none sends on one that is being closed.
    Gently,
}

pub struct Server {
    acceptors: RefCell<Vec<Rc<Acceptor>>>,
    connections: Rc<Connections>,
}

impl Server {
    /// Must be called on a running loop.
    pub fn new(limits: Limits) -> Server {
        runtime::limit_sockets(limits.sockets);
        Server { acceptors: RefCell::default(), connections: Connections::watched(limits) }
    }

    pub fn listen(&self, listener: TcpListener, tls: Option<Tls>, handler: Rc<impl Handler>) -> io::Result<()> {
        let acceptor = Rc::new(Acceptor::new(listener)?);
        self.acceptors.borrow_mut().push(acceptor.clone());
        for nth in 0..Acceptor::at_once() {
            drop(runtime::spawn(accept(
                (acceptor.clone(), nth),
                tls.clone(),
                self.connections.clone(),
                handler.clone(),
            )));
        }
        Ok(())
    }

    pub fn counts(&self) -> ConnectionCounts {
        self.connections.counts()
    }

    /// Stops accepting, and returns when every request under way has been answered or has timed out.
    pub async fn drain(&self, leaving: Leaving) {
        let patience = |time| if leaving == Leaving::Gently { time } else { Duration::ZERO };
        self.connections.begin_leaving();
        wait_until(patience(FOR_NEXT_REQUEST), || !self.connections.has_old()).await;
        self.connections.dismiss_old();
        // A slow client is waited for while others are still let in.
        wait_until(patience(Duration::MAX), || !self.connections.has_old()).await;
        let acceptors = self.acceptors.take();
        acceptors.iter().for_each(|acceptor| acceptor.stop());
        self.connections.stop_accepting();
        wait_until(Duration::MAX, || acceptors.iter().all(|acceptor| Rc::strong_count(acceptor) == 1)).await;
        wait_until(patience(FOR_FIRST_REQUEST), || self.counts().open == 0).await;
        self.connections.dismiss_all();
        wait_until(if leaving == Leaving::Gently { FOR_LAST_REQUEST } else { Duration::MAX }, || {
            self.counts().open == 0
        })
        .await;
    }
}

async fn wait_until(patience: Duration, is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < patience {
        runtime::sleep(DRAIN_POLL).await;
    }
}

async fn accept(
    (acceptor, nth): (Rc<Acceptor>, usize),
    tls: Option<Tls>,
    connections: Rc<Connections>,
    handler: Rc<impl Handler>,
) {
    let mut is_failing = false;
    while !connections.is_draining() {
        match acceptor.accept().await {
            Ok(socket) => {
                is_failing = false;
                match (connections.admit(), tls.clone()) {
                    (Some(connection), None) => drop(runtime::spawn(speak::plain(socket, connection, handler.clone()))),
                    (Some(connection), Some(tls)) => {
                        drop(runtime::spawn(speak::secure(socket, connection, handler.clone(), tls)))
                    }
                    (None, _) => {}
                }
            }
            Err(_) if connections.is_draining() => {}
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) && nth == 0 {
                    tracing::warn!("cannot accept connections: {error}");
                }
                runtime::sleep(ACCEPT_BACK_OFF).await;
            }
        }
    }
}

/// Not an `async fn`, whose future would keep the whole request beside its parts. hyper copies that future.
fn answer(
    request: http::Request<Incoming>,
    [local_ip, peer]: [IpAddr; 2],
    connection: &Connection,
    handler: &impl Handler,
) -> impl Future<Output = Result<reply::Response, &'static str>> {
    let (Parts { method, uri, headers, .. }, body) = request.into_parts();
    let client = handler.proxies().map_or(peer, |proxies| proxies.client(peer, &headers));
    async move {
        let is_web = !uri.path().starts_with("/v1/");
        let body = match read_body(body, if is_web { MAX_WEB_BODY_BYTES } else { MAX_BODY_BYTES }).await {
            Ok(body) => body,
            Err(refusal) => return Ok(refusal.into_last_response(headers)),
        };
        let is_protobuf = headers.get(CONTENT_TYPE).is_some_and(|value| protobuf::is_named_by(value.as_bytes()));
        let request = Request {
            method,
            uri,
            body,
            local_ip,
            client,
            is_protobuf,
            headers: (is_web || handler.reads_headers()).then(|| headers.clone().into()),
        };
        // A panic would otherwise end the whole loop.
        let reply = AssertUnwindSafe(handler.handle(request)).catch_unwind().await;
        connection.enter(Phase::Idle);
        match reply.unwrap_or_else(|_| Reply::internal_error()) {
            Reply::HangUp => Err("it hangs up"),
            reply if connection.is_leaving() => Ok(reply.into_last_response(headers)),
            reply => Ok(reply.into_response(headers)),
        }
    }
}

async fn read_body(mut body: Incoming, max_bytes: usize) -> Result<Bytes, Reply> {
    let mut pieces = Vec::new();
    while !body.is_end_stream() {
        if body.size_hint().lower().saturating_add(pieces.len() as u64) > max_bytes as u64 {
            return Err(too_large(max_bytes));
        }
        let Some(frame) = body.frame().await else { break };
        let frame =
            frame.map_err(|_| Reply::error(StatusCode::BAD_REQUEST, "the body is cut short or badly chunked"))?;
        match frame.into_data() {
            // A body that came in one piece, as nearly all do, is not copied.
            Ok(whole) if pieces.is_empty() && body.is_end_stream() => return unpacked(whole, max_bytes),
            Ok(piece) => pieces.extend_from_slice(&piece),
            Err(_trailers) => {}
        }
    }
    unpacked(pieces.into(), max_bytes)
}

#[inline]
fn unpacked(body: Bytes, max_bytes: usize) -> Result<Bytes, Reply> {
    gzip::unpacked(body, max_bytes).map_err(|error| match error {
        Unpacking::TooLarge(_) => too_large(max_bytes),
        Unpacking::Damaged(_) => Reply::error(StatusCode::BAD_REQUEST, &format!("the body cannot be used: {error}")),
    })
}

fn too_large(max_bytes: usize) -> Reply {
    Reply::error(StatusCode::PAYLOAD_TOO_LARGE, &format!("the body is larger than {max_bytes} bytes"))
}
