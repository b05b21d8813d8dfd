//! What a handler answers. It is plain data, so it can cross to another shard.

use std::cell::Cell;
use std::io::Cursor;

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION,
    RETRY_AFTER, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::Full;

pub(super) type Response = http::Response<Full<Cursor<Payload>>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Json(StatusCode, Body),
    NoContent,
    Redirect(HeaderValue),
    /// With the methods that are allowed.
    WrongMethod(&'static str),
    Page(Box<Page>),
    /// The connection is closed with no reply.
    HangUp,
}

/// Any other reply. No browser runs a script in it, or takes it for another type.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    status: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    body: Payload,
}

impl Page {
    pub fn new(status: StatusCode, content_type: &'static str, body: impl Into<Payload>) -> Box<Page> {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, "sandbox"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        Box::new(Page {
            status,
            headers: headers.map(|(name, value)| (name, HeaderValue::from_static(value))).into(),
            body: body.into(),
        })
    }
}

/// A reply's bytes. Once they are sent, their memory is kept for the thread's next reply, while it is in the cache.
#[derive(Debug, PartialEq, Eq)]
pub struct Body(pub Vec<u8>);

const SPARE_BYTES: std::ops::RangeInclusive<usize> = 2048..=16 * 1024;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Body {
    pub fn spare() -> Body {
        let mut bytes = SPARE.take();
        bytes.clear();
        bytes.reserve(*SPARE_BYTES.start());
        Body(bytes)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Payload {
    Own(Body),
    /// Such as a mapped file, which is sent without a copy of the whole.
    Shared(Bytes),
}

impl From<Body> for Payload {
    fn from(body: Body) -> Payload {
        Payload::Own(body)
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Payload {
        Payload::Shared(bytes)
    }
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        match self {
            Payload::Own(body) => &body.0,
            Payload::Shared(bytes) => bytes,
        }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if SPARE_BYTES.contains(&self.0.capacity()) {
            let _ending_thread = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl Reply {
    pub fn ok(value: &impl serde::Serialize) -> Reply {
        Reply::Json(StatusCode::OK, Body(serde_json::to_vec(value).expect("plain data always serialises")))
    }

    pub fn error(status: StatusCode, message: &str) -> Reply {
        Reply::Json(status, Body(serde_json::json!({ "error": message }).to_string().into()))
    }

    pub fn internal_error() -> Reply {
        Reply::error(StatusCode::INTERNAL_SERVER_ERROR, "internal error; the server's log has the cause")
    }

    pub fn redirect(url: &[u8]) -> Reply {
        HeaderValue::from_bytes(url).map_or_else(|_| Reply::internal_error(), Reply::Redirect)
    }

    /// `headers` are the request's. hyper takes the map back for the next request, so none is ever allocated.
    pub(super) fn into_response(self, mut headers: HeaderMap) -> Response {
        headers.clear();
        let mut set = |name, value| headers.insert(name, value);
        // A page that sends an event must learn whether to send it again. These replies tell it nothing else.
        if matches!(self, Reply::NoContent) || matches!(self, Reply::Json(status, _) if status != StatusCode::OK) {
            set(ACCESS_CONTROL_ALLOW_ORIGIN, const { HeaderValue::from_static("*") });
        }
        let (status, body) = match self {
            Reply::Json(status, body) => {
                set(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
                if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
                    set(RETRY_AFTER, const { HeaderValue::from_static("1") });
                }
                (status, body.into())
            }
            Reply::Page(page) => {
                page.headers.into_iter().for_each(|(name, value)| drop(set(name, value)));
                (page.status, page.body)
            }
            Reply::NoContent | Reply::HangUp => {
                set(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
                (StatusCode::NO_CONTENT, Bytes::new().into())
            }
            Reply::Redirect(url) => {
                set(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
                set(LOCATION, url);
                (StatusCode::FOUND, Bytes::new().into())
            }
            Reply::WrongMethod(allowed) => {
                let error = Reply::error(StatusCode::METHOD_NOT_ALLOWED, &format!("this path takes {allowed}"));
                let mut response = error.into_response(headers);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
                return response;
            }
        };
        let mut response = Response::new(Full::new(Cursor::new(body)));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    /// The connection is closed after it.
    pub(super) fn into_last_response(self, headers: HeaderMap) -> Response {
        let mut response = self.into_response(headers);
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }
}
