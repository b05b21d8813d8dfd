//! One connection from its first byte to its last: TLS if its port has that, and then HTTP/1.1 or HTTP/2.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use hyper::rt::{Read, ReadBuf, Write};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_rustls::TlsAcceptor;

use super::connections::{Connection, Phase};
use super::shared_io::SharedIo;
use super::{Handler, MAX_HEAD_BYTES, Tls, answer, tls};
use crate::runtime::{self, Socket, Spawner};

const MAX_STREAMS: u32 = 128;
const REFUSAL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-type: application/json\r\ncontent-length: 32\r\n\r\n{\"error\":\"too many connections\"}";

fn ends_of(socket: &Socket) -> io::Result<[IpAddr; 2]> {
    Ok(socket.addresses()?.map(|address| address.ip().to_canonical()))
}

fn is_one_too_many(connection: &Connection) -> bool {
    connection.is_over_limit() || runtime::has_too_many_sockets()
}

pub(super) async fn plain(socket: Socket, connection: Connection, handler: Rc<impl Handler>) -> io::Result<()> {
    let (ends, mut io) = (ends_of(&socket)?, socket.into_io(|| connection.on_data())?);
    if is_one_too_many(&connection) {
        connection.until_overdue(poll_fn(|cx| Pin::new(&mut io).poll_write(cx, REFUSAL))).await;
        return close(&mut io, &connection).await;
    }
    speak_http1(&mut io, ends, &connection, &*handler).await
}

/// One too many is closed without a handshake, which would cost more than any request.
pub(super) async fn secure(
    socket: Socket,
    connection: Connection,
    handler: Rc<impl Handler>,
    tls: Tls,
) -> io::Result<()> {
    let (ends, connection) = (ends_of(&socket)?, Rc::new(connection));
    let (watched, acceptor) = (connection.clone(), TlsAcceptor::from(tls.config));
    if is_one_too_many(&connection) {
        return Ok(());
    }
    let handshake = Box::pin(acceptor.accept(TokioIo::new(socket.into_io(move || watched.on_data())?)));
    let Some(stream) = connection.until_overdue(handshake).await.transpose()? else { return Ok(()) };
    connection.enter(Phase::Idle);
    if stream.get_ref().1.alpn_protocol() != Some(tls::HTTP2) {
        return speak_http1(&mut TokioIo::new(stream), ends, &connection, &*handler).await;
    }
    connection.multiplex();
    let of_stream = |request| {
        let (connection, handler) = (connection.clone(), handler.clone());
        async move {
            let answered = runtime::within(connection.request_time(), answer(request, ends, &connection, &*handler));
            answered.await.unwrap_or(Err("it took too long"))
        }
    };
    let mut builder = http2::Builder::new(Spawner);
    builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES as u32);
    let mut http = Box::pin(builder.serve_connection(TokioIo::new(stream), service_fn(of_stream)));
    let exchange = poll_fn(|cx| {
        connection.take_drain_notice().then(|| http.as_mut().graceful_shutdown());
        http.as_mut().poll(cx).map_err(io::Error::other)
    });
    connection.until_overdue(exchange).await.unwrap_or(Ok(()))
}

async fn speak_http1(
    io: &mut (impl Read + Write + Unpin),
    ends: [IpAddr; 2],
    connection: &Connection,
    handler: &impl Handler,
) -> io::Result<()> {
    let (shared, mut unread) = (RefCell::new(&mut *io), Bytes::new());
    loop {
        let is_answered = Cell::new(false);
        let service = service_fn(|request| {
            is_answered.set(false);
            answer(request, ends, connection, handler).inspect(|_| is_answered.set(true))
        });
        let mut builder = http1::Builder::new();
        builder
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(2 * MAX_HEAD_BYTES);
        let mut http = builder.serve_connection(SharedIo(&shared, unread), service);
        let (flush, mut is_ending) =
            (|cx: &mut Context<'_>| Pin::new(&mut **shared.borrow_mut()).poll_flush(cx), false);
        // It says whether the connection rests, and has not ended.
        let exchange = poll_fn(|cx| {
            if connection.take_drain_notice() {
                is_ending = true;
                Pin::new(&mut http).graceful_shutdown();
            }
            // hyper wakes itself after each request, and can do nothing more until the reply has gone.
            ready!(flush(cx))?;
            // Errors are the client's, and hyper has answered those that can be answered.
            if Pin::new(&mut http).poll(cx).is_ready() {
                return Poll::Ready(io::Result::Ok(false));
            }
            if is_answered.get() && !is_ending && connection.is_one_of_many() && !connection.is_leaving() {
                flush(cx).map_ok(|()| true)
            } else {
                Poll::Pending
            }
        });
        match connection.until_overdue(exchange).await {
            None => return Ok(()),
            Some(Ok(true)) => {}
            Some(_) => break,
        }
        let http1::Parts { read_buf, io: SharedIo(_, unused), .. } = http.into_parts();
        unread = [read_buf, unused].concat().into();
        if unread.is_empty() {
            let next = poll_fn(|cx| match connection.take_drain_notice() {
                true => Poll::Ready(Ok(Bytes::new())),
                false => poll_bytes(&mut **shared.borrow_mut(), cx),
            });
            let Some(first) = connection.until_overdue(next).await else { return Ok(()) };
            unread = first?;
        }
        if unread.is_empty() {
            break;
        }
    }
    close(io, connection).await
}

/// It holds no buffer while it waits. Empty is the end.
fn poll_bytes(io: &mut (impl Read + Unpin), cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
    let mut bytes = [MaybeUninit::uninit(); 4096];
    let mut bytes = ReadBuf::uninit(&mut bytes);
    Pin::new(io).poll_read(cx, bytes.unfilled()).map_ok(|()| Bytes::copy_from_slice(bytes.filled()))
}

/// Closing with bytes unread resets the connection, and the client may lose the reply. So they are read first.
async fn close(io: &mut (impl Read + Write + Unpin), connection: &Connection) -> io::Result<()> {
    let has_unread = connection.is_mid_request();
    connection.enter(Phase::Closing);
    let closing = async {
        poll_fn(|cx| Pin::new(&mut *io).poll_shutdown(cx)).await?;
        while has_unread && !poll_fn(|cx| poll_bytes(io, cx)).await?.is_empty() {}
        Ok(())
    };
    connection.until_overdue(closing).await.unwrap_or(Ok(()))
}
