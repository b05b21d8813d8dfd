//! What a handler answers. It is plain data, so it can cross to another shard.

use std::io::Cursor;

use http::header::{ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::Full;

pub(super) type Response = http::Response<Full<Cursor<Vec<u8>>>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Json(StatusCode, Vec<u8>),
    NoContent,
    Redirect(HeaderValue),
    /// With the methods that are allowed.
    WrongMethod(&'static str),
}

impl Reply {
    pub fn error(status: StatusCode, message: &str) -> Reply {
        Reply::Json(status, serde_json::json!({ "error": message }).to_string().into())
    }

    pub fn internal_error() -> Reply {
        Reply::error(StatusCode::INTERNAL_SERVER_ERROR, "internal error; the server's log has the cause")
    }

    pub fn redirect(url: &str) -> Reply {
        HeaderValue::from_str(url).map_or_else(|_| Reply::internal_error(), Reply::Redirect)
    }

    /// `headers` are the request's. hyper takes the map back for the next request, so none is ever allocated.
    pub(super) fn into_response(self, mut headers: HeaderMap) -> Response {
        headers.clear();
        let mut set = |name, value| headers.insert(name, value);
        let (status, body) = match self {
            Reply::Json(status, body) => {
                set(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
                if status == StatusCode::SERVICE_UNAVAILABLE {
                    set(RETRY_AFTER, const { HeaderValue::from_static("1") });
                }
                (status, body)
            }
            Reply::NoContent => {
                set(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
                (StatusCode::NO_CONTENT, Vec::new())
            }
            Reply::Redirect(url) => {
                set(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
                set(LOCATION, url);
                (StatusCode::FOUND, Vec::new())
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

    /// For a request whose body was not read to its end.
    pub(super) fn into_last_response(self, headers: HeaderMap) -> Response {
        let mut response = self.into_response(headers);
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }
}
