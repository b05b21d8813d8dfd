//! The web tag, and the page that shows a preview with it.

use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use http::{HeaderValue, StatusCode};

use crate::server::{Body, Page, Reply};

pub const SCRIPT_PATH: &str = "/tag.js";
/// It is `/v1/ads` for browsers.
pub const ADS_PATH: &str = "/web/ads";
pub const PREVIEW_PATH: &str = "/preview";
/// In the URL of any page that has the tag.
pub const PREVIEW_PARAMETER: &str = "adshard_preview";

pub fn script() -> Reply {
    let mut page =
        Page::new(StatusCode::OK, "text/javascript; charset=utf-8", Body(include_bytes!("../tag/tag.js").into()));
    let headers = [(CACHE_CONTROL, "public, max-age=3600"), (ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
    page.headers.extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Reply::Page(page)
}

pub fn preview_page() -> Reply {
    page(include_str!("../tag/preview.html"))
}

/// One of our own, whose scripts run.
pub fn page(html: &'static str) -> Reply {
    let mut page = Page::new(StatusCode::OK, "text/html; charset=utf-8", Body(html.into()));
    page.headers.retain(|(name, _)| name != CONTENT_SECURITY_POLICY);
    page.headers.push((REFERRER_POLICY, HeaderValue::from_static("strict-origin")));
    Reply::Page(page)
}
