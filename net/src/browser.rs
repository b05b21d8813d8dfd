//! What a browser's headers say, and those that let a page on another origin read our replies.

use std::borrow::Cow;

use adshard_engine::request::AdRequest;
use http::header::{self, HeaderName};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::server::{Body, Page, Reply};

const COOKIE: &str = "adshard_id";
/// The longest that browsers allow.
const COOKIE_SECONDS: u32 = 400 * 86_400;

#[derive(Clone, Copy)]
pub struct Browser<'a>(pub &'a HeaderMap);

impl<'a> Browser<'a> {
    fn get(self, name: impl header::AsHeaderName) -> &'a str {
        self.0.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn origin(self) -> &'a str {
        self.get(header::ORIGIN)
    }

    pub fn opts_out(self) -> bool {
        self.get("sec-gpc") == "1"
    }

    /// Our ID for it, or nothing.
    pub fn cookie(self) -> &'a str {
        let all =
            self.0.get_all(header::COOKIE).into_iter().flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let mut ours = all.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        ours.find(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).unwrap_or_default()
    }

    /// Adds what the request does not say itself. A server that calls for its users states their addresses.
    pub fn complete(self, request: &mut AdRequest<'a>) {
        if request.device.agent.is_empty() && request.device.addresses.iter().all(|address| address.is_empty()) {
            request.device.agent = Cow::from(self.get(header::USER_AGENT));
        }
        if request.device.id.is_empty() {
            request.device.id = self.cookie().into();
        }
        if self.opts_out() {
            let signals = request.privacy.get_or_insert_default();
            (signals.refuses, signals.has_gpc) = (true, true);
        }
    }

    pub fn share(self, reply: Reply) -> Reply {
        let Some(origin) = self.0.get(header::ORIGIN) else { return reply };
        let mut page = match reply {
            Reply::Page(page) => page,
            Reply::Json(status, body) => Page::new(status, "application/json", body),
            _ => return reply,
        };
        page.headers.extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
        Reply::Page(page)
    }

    pub fn preflight(self) -> Reply {
        let mut page = Page::new(StatusCode::OK, "text/plain", Body(Vec::new()));
        let fixed = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"), (header::ACCESS_CONTROL_MAX_AGE, "7200")];
        page.headers.extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
        page.headers.extend(
            self.0
                .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
                .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
        );
        Reply::Page(page)
    }
}

/// A page on another site sends it only if it is `SameSite=None`, which browsers allow only over HTTPS.
pub fn set_cookie(id: &str, url_base: &str) -> Option<(HeaderName, HeaderValue)> {
    let sharing = if url_base.starts_with("https:") { "SameSite=None; Secure" } else { "SameSite=Lax" };
    Some((
        header::SET_COOKIE,
        format!("{COOKIE}={id}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; {sharing}").parse().ok()?,
    ))
}
