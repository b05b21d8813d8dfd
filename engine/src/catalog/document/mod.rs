//! YAML and JSON as one tree that remembers where each part was written.
//!
//! Scalars stay text, so that amounts and versions are read exactly, and `no` is not a boolean unless one is wanted.

mod json;
mod yaml;

use std::borrow::Cow;

use super::fault::Offset;

pub const MAX_CATALOG_BYTES: usize = 2 << 30;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    pub fn of_file_name(name: &str) -> Format {
        if name.to_ascii_lowercase().ends_with(".json") { Format::Json } else { Format::Yaml }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node<'a> {
    pub at: Offset,
    pub value: Value<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    List(Box<[Node<'a>]>),
    Map(Box<[Member<'a>]>),
}

#[derive(Clone, Debug)]
pub(super) struct Member<'a> {
    pub at: Offset,
    pub key: Cow<'a, str>,
    pub node: Node<'a>,
}

type SyntaxError = (Offset, String);

pub(super) fn parse(text: &str, format: Format) -> Result<Node<'_>, SyntaxError> {
    if text.len() > MAX_CATALOG_BYTES {
        return Err((0, format!("the catalog is larger than {} GiB; remove ended campaigns", MAX_CATALOG_BYTES >> 30)));
    }
    match format {
        Format::Yaml => yaml::parse(text),
        Format::Json => json::parse(text),
    }
}

fn too_deep(at: Offset) -> SyntaxError {
    (at, format!("this is nested more than {MAX_DEPTH} deep, which no catalog needs; check the brackets"))
}
