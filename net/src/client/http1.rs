//! One HTTP/1.1 connection, with one request at a time. httparse reads what comes back.
//!
//! hyper's client passes each request through two channels and two header maps, which was a sixth of an auction.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use http::StatusCode;
use httparse::Status;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::{Failure, Outgoing, Received, broken};

const MAX_HEAD_BYTES: usize = 64 * 1024;
const MAX_HEADERS: usize = 100;
const READ_BYTES: usize = 4096;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Connection(pub Box<dyn Stream>);

#[derive(Clone, Copy)]
enum Framing {
    Length(usize),
    Chunked,
    UntilClosed,
}

struct Head {
    status: StatusCode,
    location: String,
    framing: Framing,
    is_last: bool,
}

/// `path` must be percent-encoded.
pub(super) fn encode(outgoing: &Outgoing<'_>, host: &str, path: &str, out: &mut Vec<u8>) {
    let mut line =
        |parts: &[&str]| parts.iter().chain(&["\r\n"]).for_each(|part| out.extend_from_slice(part.as_bytes()));
    line(&[outgoing.method.as_str(), " ", path, " HTTP/1.1\r\nhost: ", host]);
    outgoing.headers().for_each(|(name, value)| line(&[name, ": ", value]));
    if outgoing.method != http::Method::GET {
        line(&["content-length: ", itoa::Buffer::new().format(outgoing.body.0.len())]);
    }
    line(&[]);
    out.extend_from_slice(&outgoing.body.0);
}

/// With its length. `None` if more of it is to come.
fn read_head(bytes: &[u8]) -> Result<Option<(Head, usize)>, Failure> {
    let (mut headers, mut response) =
        ([const { MaybeUninit::uninit() }; MAX_HEADERS], httparse::Response::new(&mut []));
    let parsed =
        httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut response, bytes, &mut headers);
    let Status::Complete(length) = parsed.map_err(|error| broken(format_args!("its reply is not HTTP: {error}")))?
    else {
        return Ok(None);
    };
    let status = StatusCode::from_u16(response.code.unwrap_or(0)).map_err(broken)?;
    let mut head =
        Head { status, location: String::new(), framing: Framing::UntilClosed, is_last: response.version == Some(0) };
    for header in &*response.headers {
        let (is, text) =
            (|name: &str| header.name.eq_ignore_ascii_case(name), || str::from_utf8(header.value).unwrap_or_default());
        if is("content-length") {
            head.framing = match (head.framing, text().parse()) {
                (Framing::Chunked, _) => Framing::Chunked,
                (Framing::UntilClosed, Ok(length)) => Framing::Length(length),
                (Framing::Length(known), Ok(length)) if known == length => head.framing,
                _ => return Err(broken("its reply has no one length")),
            };
        } else if is("transfer-encoding") {
            head.framing = Some(Framing::Chunked)
                .filter(|_| text().eq_ignore_ascii_case("chunked"))
                .ok_or_else(|| broken("its reply has an unknown transfer encoding"))?;
        } else if is("connection") {
            head.is_last |= text().split(',').any(|option| option.trim().eq_ignore_ascii_case("close"));
        } else if is("location") {
            head.location = text().into();
        }
    }
    if matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        head.framing = Framing::Length(0);
    }
    Ok(Some((head, length)))
}

impl Connection {
    /// It also starts the read that notices the other side closing it.
    pub(super) fn is_idle(&mut self) -> bool {
        Pin::new(&mut self.0)
            .poll_read(&mut Context::from_waker(Waker::noop()), &mut ReadBuf::new(&mut [0]))
            .is_pending()
    }

    /// Sends what it can without waiting, and returns the rest.
    pub(super) fn begin<'r>(&mut self, request: &'r [u8]) -> &'r [u8] {
        let written = Pin::new(&mut self.0).poll_write(&mut Context::from_waker(Waker::noop()), request);
        if let Poll::Ready(Ok(count)) = written { &request[count..] } else { request }
    }

    /// With the reply comes whether the connection can take another request. After a failure it cannot.
    pub(super) async fn finish(&mut self, unsent: &[u8], max_bytes: usize) -> Result<(Received, bool), Failure> {
        self.0.write_all(unsent).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)?;
        let (mut bytes, mut start) = (Vec::new(), 0);
        let Head { status, location, framing, is_last } = loop {
            match if bytes.len() > start { read_head(&bytes[start..])? } else { None } {
                Some((head, length)) if head.status.is_informational() => start += length,
                Some((head, length)) => break (bytes.drain(..start + length), head).1,
                None if bytes.len() > MAX_HEAD_BYTES => return Err(broken("its reply's headers are too large")),
                None => self.expect_more(&mut bytes).await?,
            }
        };
        let has_more = match framing {
            Framing::Length(length) if length > max_bytes => return Err(Failure::TooLarge(max_bytes, status)),
            Framing::Length(length) => {
                while bytes.len() < length {
                    self.expect_more(&mut bytes).await?;
                }
                bytes.drain(length..).len() > 0
            }
            Framing::Chunked => Box::pin(self.read_chunks(&mut bytes, max_bytes, status)).await?,
            Framing::UntilClosed => {
                while bytes.len() <= max_bytes && self.read(&mut bytes).await? {}
                Some(true).filter(|_| bytes.len() <= max_bytes).ok_or(Failure::TooLarge(max_bytes, status))?
            }
        };
        Ok((Received { status, location, body: bytes }, !is_last && !has_more && self.is_idle()))
    }

    /// `body` has what came after the head, and is left with the chunks' data. It returns whether anything follows them.
    async fn read_chunks(&mut self, body: &mut Vec<u8>, max_bytes: usize, status: StatusCode) -> Result<bool, Failure> {
        let (mut bytes, mut at) = (std::mem::take(body), 0);
        loop {
            let damaged = || broken("its reply is badly chunked");
            match httparse::parse_chunk_size(&bytes[at..]).map_err(|_| damaged())? {
                Status::Complete((_, size)) if size > (max_bytes - body.len()) as u64 => {
                    return Err(Failure::TooLarge(max_bytes, status));
                }
                Status::Complete((start, 0)) => {
                    let (rest, trailers) = (&bytes[at + start..], &mut [httparse::EMPTY_HEADER; MAX_HEADERS]);
                    if let Status::Complete((length, _)) =
                        httparse::parse_headers(rest, trailers).map_err(|_| damaged())?
                    {
                        return Ok(rest.len() > length);
                    }
                }
                Status::Complete((start, size)) if let Some(chunk) = bytes[at + start..].get(..size as usize + 2) => {
                    body.extend_from_slice(chunk.strip_suffix(b"\r\n").ok_or_else(damaged)?);
                    at += start + chunk.len();
                    continue;
                }
                _ => {}
            }
            bytes.drain(..std::mem::take(&mut at));
            if bytes.len() > max_bytes + MAX_HEAD_BYTES {
                return Err(Failure::TooLarge(max_bytes, status));
            }
            self.expect_more(&mut bytes).await?;
        }
    }

    async fn expect_more(&mut self, bytes: &mut Vec<u8>) -> Result<(), Failure> {
        self.read(bytes)
            .await?
            .then_some(())
            .ok_or_else(|| broken("it closed the connection before its reply was whole"))
    }

    /// False at the end. `bytes` grows only once something has come.
    fn read(&mut self, bytes: &mut Vec<u8>) -> impl Future<Output = Result<bool, Failure>> {
        poll_fn(|cx| {
            let mut memory = [const { MaybeUninit::uninit() }; READ_BYTES];
            let mut arrived = ReadBuf::uninit(&mut memory);
            ready!(Pin::new(&mut self.0).poll_read(cx, &mut arrived)).map_err(broken)?;
            bytes.extend_from_slice(arrived.filled());
            Poll::Ready(Ok(!arrived.filled().is_empty()))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    /// The reply arrives in pieces of `step` bytes. If `closes`, the other side then hangs up.
    fn receive(reply: &str, step: usize, closes: bool) -> Result<(String, bool), String> {
        let ((ours, mut theirs), cx) = (tokio::io::duplex(1 << 20), &mut Context::from_waker(Waker::noop()));
        let mut connection = Connection(Box::new(ours));
        let mut finished = pin!(connection.finish(b"", 20));
        let mut outcome = reply.as_bytes().chunks(step).find_map(|piece| {
            assert!(Pin::new(&mut theirs).poll_write(cx, piece).is_ready());
            Some(finished.as_mut().poll(cx)).filter(Poll::is_ready)
        });
        closes.then(|| drop(theirs));
        let Poll::Ready(outcome) = outcome.take().unwrap_or_else(|| finished.poll(cx)) else {
            panic!("it waits for more")
        };
        outcome
            .map(|(reply, is_open)| (String::from_utf8(reply.body).unwrap(), is_open))
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_reply_is_read_the_same_however_it_is_framed_and_split() {
        let ok = |rest: &str| format!("HTTP/1.1 200 OK\r\n{rest}");
        let chunked = |rest: &str| ok(&format!("Transfer-Encoding: Chunked\r\n\r\n{rest}"));
        for step in [1, 2, 7, 1000] {
            for (reply, body, is_open) in [
                (ok("Content-Length: 5\r\n\r\nhello"), "hello", true),
                (format!("HTTP/1.1 100 Continue\r\n\r\n{}", ok("content-length: 2\r\n\r\nhi")), "hi", true),
                (chunked("2;x=y\r\nhe\r\nA\r\nllo there!\r\n0\r\nA: b\r\n\r\n"), "hello there!", true),
                ("HTTP/1.1 204 No Content\r\n\r\n".into(), "", true),
                (ok("Connection: Close\r\nContent-Length: 0\r\n\r\n"), "", false),
                ("HTTP/1.0 200 OK\r\n\r\nto the end".into(), "to the end", false),
            ] {
                assert_eq!(receive(&reply, step, !is_open), Ok((body.into(), is_open)), "{reply}");
            }
            for (reply, cause) in [
                (ok("Content-Length: 5\r\n\r\nhell"), "before its reply was whole"),
                (chunked("2\r\nhe\r\n"), "before its reply was whole"),
                (ok("Content-Length: 21\r\n\r\n"), "over 20 bytes"),
                (ok(&format!("\r\n{}", "x".repeat(21))), "over 20 bytes"),
                (chunked("1\r\nx\r\nffffffffffffffff\r\n"), "over 20 bytes"),
                (ok("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), "no one length"),
                (chunked("1\r\nxyz"), "badly chunked"),
                ("SSH-2.0\r\n".into(), "not HTTP"),
            ] {
                assert!(receive(&reply, step, true).unwrap_err().contains(cause), "{reply}");
            }
        }
        // What follows a reply would be taken for the next one.
        assert_eq!(receive(&ok("Content-Length: 1\r\n\r\nab"), 1000, false), Ok(("a".into(), false)));
        assert!(
            receive(&ok(&format!("A: {}", "x".repeat(70_000))), 1000, false)
                .unwrap_err()
                .contains("headers are too large")
        );
    }
}
