//! Prebid Cache's `/cache`: texts go in by POST, and come out by GET with their `uuid`.

use std::borrow::Cow;

use adshard_engine::json::JsonReader;
use http::StatusCode;

use crate::ads::BadRequest;
use crate::json::Lenient;
use crate::server::{Body, Page, Reply};

pub const PATH: &str = "/cache";
const MAX_PUTS: usize = 64;

pub fn read_puts(body: &[u8]) -> Result<Vec<Cow<'_, str>>, BadRequest> {
    let (mut json, mut texts) = (JsonReader::new(str::from_utf8(body).map_err(|_| BadRequest::Encoding)?), Vec::new());
    json.object(|json, key| match &*key {
        "puts" => json.each(|json| {
            let text: &mut Cow<'_, str> = texts.push_mut("".into());
            json.object(|json, key| match &*key {
                "value" if json.peek()? == jiter::Peek::String => json.text().map(|value| *text = value),
                "value" => json.raw().map(|value| *text = value.into()),
                _ => json.skip(),
            })
        }),
        _ => json.skip(),
    })?;
    let is_sound = (1..=MAX_PUTS).contains(&texts.len()) && texts.iter().all(|text| !text.is_empty());
    is_sound.then_some(texts).ok_or(BadRequest::Shape("send 1 to 64 `puts`, each with a `value`"))
}

pub fn write_ids(ids: impl Iterator<Item = u128>) -> Reply {
    Reply::ok(
        &serde_json::json!({ "responses": Vec::from_iter(ids.map(|id| serde_json::json!({ "uuid": uuid(id) }))) }),
    )
}

pub fn url(base: &str, id: u128) -> String {
    format!("{base}{PATH}?uuid={}", uuid(id))
}

pub fn uuid(id: u128) -> String {
    let hex = format!("{id:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub fn read_id(query: &str) -> Option<u128> {
    let (_, id) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "uuid")?;
    u128::from_str_radix(&id.replace('-', ""), 16).ok()
}

pub fn page(text: &str) -> Reply {
    let is_xml = text.trim_start_matches('\u{feff}').trim_start().starts_with('<');
    Reply::Page(Page::new(
        StatusCode::OK,
        if is_xml { "application/xml" } else { "application/json" },
        Body(text.into()),
    ))
}
