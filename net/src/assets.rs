//! Serves an uploaded picture or video, whole or in the part that a player asks for.

use bytes::Bytes;
use http::header::{ACCEPT_RANGES, ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_range::{HttpRange, HttpRangeParseError};

use crate::server::{Page, Reply};

/// By a name's ending. None of them can hold a script.
pub const TYPES: [(&str, &str); 7] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("avif", "image/avif"),
    ("mp4", "video/mp4"),
    ("webm", "video/webm"),
];

pub fn type_of(name: &str) -> Option<&'static str> {
    let ending = name.rsplit('.').next()?;
    TYPES.iter().find(|(known, _)| *known == ending).map(|&(_, kind)| kind)
}

pub fn reply(name: &str, file: &Bytes, request: &HeaderMap) -> Reply {
    let (size, asked) = (file.len() as u64, request.get(RANGE).map(HeaderValue::as_bytes).unwrap_or_default());
    let (status, part, range) = match HttpRange::parse_bytes(asked, size).as_deref() {
        Ok(&[HttpRange { start, length }]) if length > 0 => (
            StatusCode::PARTIAL_CONTENT,
            file.slice(start as usize..(start + length) as usize),
            Some(format!("bytes {start}-{}/{size}", start + length - 1)),
        ),
        Err(HttpRangeParseError::NoOverlap) => {
            (StatusCode::RANGE_NOT_SATISFIABLE, Bytes::new(), Some(format!("bytes */{size}")))
        }
        // A server may pass over any range, and we do so for several.
        _ => (StatusCode::OK, file.clone(), None),
    };
    let mut page = Page::new(status, type_of(name).unwrap_or("application/octet-stream"), part);
    let caching = status.is_success().then_some((CACHE_CONTROL, "public, max-age=31536000, immutable"));
    let headers = [(ACCEPT_RANGES, "bytes"), (ACCESS_CONTROL_ALLOW_ORIGIN, "*")].into_iter().chain(caching);
    page.headers.extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    page.headers.extend(range.and_then(|range| Some((CONTENT_RANGE, range.try_into().ok()?))));
    Reply::Page(page)
}
