//! Reads how an advertiser's conversions are attributed.

use super::reader::{Fields, Reader};
use super::scalar;
use crate::attribution::MAX_WINDOW_DAYS;
use crate::event::CLICK_ID_PLACE;
use crate::time::SECONDS_PER_DAY;

const MAX_PARAMETER_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct Conversions {
    /// For an impression and for a click. Zero if that kind earns no credit.
    pub window_seconds: [u32; 2],
    /// Changing it revokes the postback URLs issued so far.
    pub key_version: u32,
    /// What the click's ID is called in landing URLs.
    parameter: String,
}

impl Default for Conversions {
    fn default() -> Conversions {
        Conversions {
            window_seconds: [SECONDS_PER_DAY, 7 * SECONDS_PER_DAY],
            key_version: 1,
            parameter: "adshard_click".into(),
        }
    }
}

pub(super) fn read(reader: &mut Reader<'_>, advertiser: Fields<'_>) -> Option<Conversions> {
    let fields =
        reader.section(advertiser, "conversions", &["click_window", "view_window", "parameter", "key_version"])?;
    let mut conversions = Conversions::default();
    for (key, seconds) in ["view_window", "click_window"].into_iter().zip(&mut conversions.window_seconds) {
        *seconds = reader.optional(fields, key, window).unwrap_or(*seconds);
    }
    conversions.parameter = reader.optional(fields, "parameter", parameter).unwrap_or(conversions.parameter);
    conversions.key_version = reader.optional(fields, "key_version", scalar::number(1..=1_000_000)).unwrap_or(1);
    Some(conversions)
}

fn window(text: &str) -> Result<u32, String> {
    let seconds = scalar::seconds_or_zero(text).ok().filter(|&seconds| seconds <= MAX_WINDOW_DAYS * SECONDS_PER_DAY);
    seconds
        .ok_or_else(|| format!("write a time up to {MAX_WINDOW_DAYS} days, such as `24h` or `7d`, or 0; not `{text}`"))
}

fn parameter(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    match is_plain && (1..=MAX_PARAMETER_BYTES).contains(&text.len()) {
        true => Ok(text.into()),
        false => Err(format!("write up to {MAX_PARAMETER_BYTES} letters, digits, `_`, `-` and `.`, not `{text}`")),
    }
}

impl Conversions {
    /// The landing URL with a place for the click's ID. `None` if clicks earn no credit.
    pub(super) fn tag(&self, url: &str) -> Option<String> {
        let (address, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let joint = if address.contains('?') { '&' } else { '?' };
        (self.window_seconds[1] > 0).then(|| format!("{address}{joint}{}={CLICK_ID_PLACE}{fragment}", self.parameter))
    }
}
