//! What a client sends, and what it gets.

use std::borrow::Cow;

use http::{Method, StatusCode};
use smallvec::SmallVec;
use url::{Position, Url};

use crate::server::Body;

pub struct Outgoing<'a> {
    pub method: Method,
    /// Percent-encoded, in place of the endpoint's own path and query.
    pub path: Option<String>,
    pub body: Body,
    headers: SmallVec<[(&'a str, Cow<'a, str>); 4]>,
}

impl<'a> Outgoing<'a> {
    pub fn new(method: Method, body: Body) -> Outgoing<'a> {
        Outgoing { method, path: None, body, headers: SmallVec::new() }
    }

    /// `name` is in lower case. A value that is empty, or that a header cannot have, is left out.
    #[inline]
    pub fn set(&mut self, name: &'a str, value: impl Into<Cow<'a, str>>) -> &mut Self {
        let value = value.into();
        self.headers.retain(|(known, _)| *known != name);
        if !value.is_empty() && !value.bytes().any(|byte| byte.is_ascii_control()) {
            self.headers.push((name, value));
        }
        self
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, value)| (*name, &**value))
    }
}

pub struct Received {
    pub status: StatusCode,
    pub(super) location: String,
    pub body: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("its address is neither public nor the DSP's own")]
    Forbidden,
    #[error("it did not answer in time")]
    Timeout,
    #[error("its reply is over {0} bytes")]
    TooLarge(usize, StatusCode),
    #[error("{0}")]
    Connection(String),
}

#[cold]
pub(super) fn broken(error: impl std::fmt::Display) -> Failure {
    Failure::Connection(error.to_string())
}

/// With its query, as a request names it.
pub(crate) fn path_of(url: &Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}
