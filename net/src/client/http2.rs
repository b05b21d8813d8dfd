//! HTTP/2 connections to one origin, by hyper. Each carries many calls at once.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Request;
use http::header::LOCATION;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::http1::Stream;
use super::{Failure, Outgoing, Received, broken};
use crate::runtime::{self, Spawner};

/// Most servers allow at least this many streams on a connection.
const MAX_STREAMS: usize = 100;
/// A connection that answers nothing for this long may have died unnoticed.
const MAX_SILENCE: Duration = Duration::from_secs(6);

pub(super) type Encoded = http::Result<Request<Full<Bytes>>>;

pub(super) struct Sender {
    requests: SendRequest<Full<Bytes>>,
    /// When the first call since its last reply was sent.
    silent_since: Cell<Option<Instant>>,
}

/// Each call has a clone of its sender, so their counts are those of the streams.
#[derive(Default)]
pub(super) struct Connections(tokio::sync::Mutex<Vec<Rc<Sender>>>);

pub(super) fn encode(outgoing: &Outgoing<'_>, url: String) -> Encoded {
    let request = Request::builder().method(&outgoing.method).uri(url);
    outgoing
        .headers()
        .fold(request, |request, (name, value)| request.header(name, value))
        .body(outgoing.body.0.clone().into())
}

impl Connections {
    /// One that has room. `connect` is awaited only if none has.
    pub(super) async fn sender(
        &self,
        connect: impl Future<Output = Result<Box<dyn Stream>, Failure>>,
    ) -> Result<Rc<Sender>, Failure> {
        let mut all = self.0.lock().await;
        all.retain(|sender| {
            !sender.requests.is_closed() && sender.silent_since.get().is_none_or(|since| since.elapsed() < MAX_SILENCE)
        });
        if let Some(sender) = all.iter().find(|&sender| Rc::strong_count(sender) <= MAX_STREAMS) {
            return Ok(sender.clone());
        }
        let (sender, connection) =
            Box::pin(async { http2::handshake(Spawner, TokioIo::new(connect.await?)).await.map_err(broken) }).await?;
        drop(runtime::spawn(connection));
        Ok(all.push_mut(Rc::new(Sender { requests: sender, silent_since: Cell::new(None) })).clone())
    }
}

pub(super) async fn send(sender: Rc<Sender>, request: Encoded, max_bytes: usize) -> Result<Received, Failure> {
    sender.silent_since.update(|since| since.or_else(|| Some(Instant::now())));
    let (head, body) =
        sender.requests.clone().send_request(request.map_err(broken)?).await.map_err(broken)?.into_parts();
    sender.silent_since.set(None);
    let body = Limited::new(body, max_bytes).collect().await;
    let body = body.map_err(|error| {
        if error.is::<LengthLimitError>() { Failure::TooLarge(max_bytes, head.status) } else { broken(error) }
    })?;
    let location = head.headers.get(LOCATION).and_then(|location| location.to_str().ok()).unwrap_or_default();
    Ok(Received { status: head.status, location: location.into(), body: body.to_bytes().into() })
}
