//! Prebid Server's `POST /cookie_sync` and `GET /setuid`, by which DSPs tell us their IDs for a browser.

use std::borrow::Cow;

use adshard_engine::auction::macros::{ESCAPED, expand};
use adshard_engine::exchange::ArchivedDsp;
use adshard_engine::json::JsonReader;
use adshard_engine::privacy::Signals;
use adshard_engine::request::AdRequest;
use percent_encoding::utf8_percent_encode;

use crate::ads::{BadRequest, person};
use crate::json::{Json, Lenient};

pub const SYNC_PATH: &str = "/cookie_sync";
pub const SET_PATH: &str = "/setuid";

#[derive(Default)]
pub struct Sync<'a> {
    pub signals: Box<Signals<'a>>,
    pub limit: Option<u32>,
    /// Of a `/setuid`.
    pub dsp: Cow<'a, str>,
    pub buyer_id: Cow<'a, str>,
}

/// Of a `/cookie_sync` body, or of [`query_as_json`].
pub fn read(body: &[u8]) -> Result<Sync<'_>, BadRequest> {
    let (mut sync, mut request) = (Sync::default(), AdRequest::default());
    let text = Some(str::from_utf8(body).map_err(|_| BadRequest::Encoding)?).filter(|text| !text.trim().is_empty());
    JsonReader::new(text.unwrap_or("{}")).object(|json, key| match &*key {
        "gdpr_consent" => person::privacy_member(json, "tcf", &mut request),
        "gdpr" | "us_privacy" | "gpp" | "gpp_sid" | "coppa" => person::privacy_member(json, &key, &mut request),
        "limit" => json.number().map(|limit| sync.limit = limit.filter(|&limit| limit > 0)),
        "bidder" => json.text().map(|dsp| sync.dsp = dsp),
        "uid" => json.text().map(|id| sync.buyer_id = id),
        _ => json.skip(),
    })?;
    Ok(Sync { signals: request.privacy.take().unwrap_or_default(), ..sync })
}

pub fn query_as_json(query: &str) -> Vec<u8> {
    let mut out = Vec::new();
    Json(&mut out).object("", |json| {
        form_urlencoded::parse(query.as_bytes())
            .filter(|(name, _)| !name.is_empty())
            .for_each(|(name, value)| json.foreign_key(&name).quoted(&value))
    });
    out
}

/// Prebid.js runs only the entries that have `no_cookie`.
pub fn write<'d>(dsps: impl Iterator<Item = &'d ArchivedDsp>, signals: &Signals<'_>, url_base: &str) -> Vec<u8> {
    let gdpr = signals.gdpr_applies.map(|applies| u8::from(applies).to_string()).unwrap_or_default();
    let sections = Vec::from_iter(signals.gpp_sections.iter().map(u32::to_string)).join(",");
    let values = [
        ("gdpr", &*gdpr),
        ("gdpr_consent", &signals.tcf),
        ("us_privacy", &signals.us_privacy),
        ("gpp", &signals.gpp),
        ("gpp_sid", &sections),
    ];
    let query =
        String::from_iter(values.map(|(name, value)| format!("&{name}={}", utf8_percent_encode(value, ESCAPED))));
    let mut out = Vec::new();
    Json(&mut out).object("", |json| {
        json.text("status", "ok").key("bidder_status").0.push(b'[');
        for (dsp, template) in dsps.filter_map(|dsp| Some((dsp, dsp.sync_url.as_ref()?))) {
            let url = expand(template, |name| match name {
                "REDIRECT" => {
                    Some(format!("{url_base}{SET_PATH}?bidder={}{query}&uid=", utf8_percent_encode(&dsp.id, ESCAPED)))
                }
                _ => values.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, value)| value.into()),
            });
            json.object("", |json| {
                _ = json
                    .text("bidder", &dsp.id)
                    .raw("no_cookie", "true")
                    .object("usersync", |json| _ = json.text("url", &url).text("type", "redirect"))
            });
        }
        json.0.push(b']');
    });
    out
}
