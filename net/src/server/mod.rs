//! The HTTP/1.1 server of one loop, with its limits.

mod connections;
mod proxies;
mod reply;
mod shared_io;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, TcpListener};
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::rt::{Read, ReadBuf, Write};
use hyper::server::conn::http1;
use hyper::service::service_fn;

pub use connections::ConnectionCounts;
pub use proxies::Proxies;
pub use reply::{Body, Page, Reply};

use crate::gzip::{self, Unpacking};
use crate::protobuf;
use crate::runtime::{self, Acceptor, Socket};
use connections::{Connection, Connections, Phase};
use shared_io::SharedIo;

pub const MAX_BODY_BYTES: usize = 64 * 1024;
/// Outside `/v1/`, where OpenRTB and VAST are sent.
const MAX_WEB_BODY_BYTES: usize = 256 * 1024;
/// The request line and all headers. hyper also refuses more than 100 headers.
pub const MAX_HEAD_BYTES: usize = 32 * 1024;
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(20);
const DRAIN_POLL: Duration = Duration::from_millis(5);
const REFUSAL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-type: application/json\r\ncontent-length: 32\r\n\r\n{\"error\":\"too many connections\"}";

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
    /// Only outside `/v1/`, where browsers call.
    pub headers: Option<Box<HeaderMap>>,
}

pub trait Handler: 'static {
    fn handle(&self, request: Request) -> impl Future<Output = Reply>;

    fn proxies(&self) -> Option<&Proxies> {
        None
    }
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

    pub fn listen(&self, listener: TcpListener, handler: Rc<impl Handler>) -> io::Result<()> {
        let acceptor = Rc::new(Acceptor::new(listener)?);
        self.acceptors.borrow_mut().push(acceptor.clone());
        drop(runtime::spawn(accept(acceptor, self.connections.clone(), handler)));
        Ok(())
    }

    pub fn counts(&self) -> ConnectionCounts {
        self.connections.counts()
    }

    /// Stops accepting, and returns when every request under way has been answered or has timed out.
    pub async fn drain(&self) {
        self.connections.drain();
        self.acceptors.take().iter().for_each(|acceptor| acceptor.close());
        while self.counts().open > 0 {
            runtime::sleep(DRAIN_POLL).await;
        }
    }
}

async fn accept(acceptor: Rc<Acceptor>, connections: Rc<Connections>, handler: Rc<impl Handler>) {
    let mut is_failing = false;
    while !connections.is_draining() {
        match acceptor.accept().await {
            Ok(socket) => {
                is_failing = false;
                drop(connections.admit().map(|connection| runtime::spawn(serve(socket, connection, handler.clone()))));
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) && !connections.is_draining() {
                    tracing::warn!("cannot accept connections: {error}");
                }
                runtime::sleep(ACCEPT_BACK_OFF).await;
            }
        }
    }
}

async fn serve(socket: Socket, connection: Connection, handler: Rc<impl Handler>) -> io::Result<()> {
    let ends = socket.addresses()?.map(|address| address.ip().to_canonical());
    let mut io = socket.into_io(|| connection.on_data())?;
    if connection.is_over_limit() || runtime::has_too_many_sockets() {
        connection.until_overdue(poll_fn(|cx| Pin::new(&mut io).poll_write(cx, REFUSAL))).await;
    } else {
        let service = service_fn(|request| answer(request, ends, &connection, &*handler));
        let mut builder = http1::Builder::new();
        builder
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(2 * MAX_HEAD_BYTES);
        let shared = RefCell::new(&mut io);
        let mut http = pin!(builder.serve_connection(SharedIo(&shared), service));
        let exchange = poll_fn(|cx| {
            if connection.take_drain_notice() {
                http.as_mut().graceful_shutdown();
            }
            // hyper wakes itself after each request, and can do nothing more until the reply has gone.
            std::task::ready!(Pin::new(&mut **shared.borrow_mut()).poll_flush(cx))?;
            http.as_mut().poll(cx).map_err(io::Error::other)
        });
        // Errors are the client's, and hyper has answered those that can be answered.
        if connection.until_overdue(exchange).await.is_none() {
            return Ok(());
        }
    }
    let has_unread = connection.is_mid_request();
    connection.enter(Phase::Closing);
    connection.until_overdue(close(&mut io, has_unread)).await.unwrap_or(Ok(()))
}

/// Closing with bytes unread resets the connection, and the client may lose the reply. So they are read first.
async fn close(io: &mut (impl Read + Write + Unpin), has_unread: bool) -> io::Result<()> {
    poll_fn(|cx| Pin::new(&mut *io).poll_shutdown(cx)).await?;
    poll_fn(|cx| {
        let mut bytes = [MaybeUninit::uninit(); 4096];
        loop {
            let mut discarded = ReadBuf::uninit(&mut bytes);
            if has_unread {
                std::task::ready!(Pin::new(&mut *io).poll_read(cx, discarded.unfilled()))?;
            }
            if discarded.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    })
    .await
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
            headers: is_web.then(|| headers.clone().into()),
        };
        // A panic would otherwise end the whole loop.
        let reply = AssertUnwindSafe(handler.handle(request)).catch_unwind().await;
        connection.enter(Phase::Idle);
        match reply.unwrap_or_else(|_| Reply::internal_error()) {
            Reply::HangUp => Err("it hangs up"),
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
