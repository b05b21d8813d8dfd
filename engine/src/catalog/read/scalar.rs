//! Single values as people write them. Each error gives the cause and the remedy.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use jiff::{Span, SpanRelativeTo};
use url::Url;

use crate::exchange::filter::domain;
use crate::money::Money;
use crate::spelling::suggest_choice;
use crate::time::SECONDS_PER_DAY;

const MAX_ID_BYTES: usize = 256;
const MAX_TEXT_BYTES: usize = 16 * 1024;
/// A click URL carries its landing URL, and must stay within the 8 KiB that proxies allow a request line.
const MAX_URL_BYTES: usize = 4096;
pub(super) const MAX_DAYS: u32 = 400;

pub fn id(text: &str) -> Result<&str, String> {
    if text.is_empty() || text.len() > MAX_ID_BYTES || text.contains(char::is_control) {
        return Err(format!("write 1 to {MAX_ID_BYTES} bytes on one line"));
    }
    Ok(text)
}

pub(super) fn text(text: &str) -> Result<&str, String> {
    if text.len() > MAX_TEXT_BYTES { Err(format!("shorten it to {MAX_TEXT_BYTES} bytes")) } else { Ok(text) }
}

pub(super) fn number(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        let number = text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a whole number from {} to {}, not `{text}`", range.start(), range.end()))
    }
}

/// A fraction or a percentage, in millionths.
pub fn millionths(least: u32) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        let (number, nanos_each) = text.strip_suffix('%').map_or((text, 1000), |number| (number.trim(), 100_000));
        let millionths = Money::parse(number).ok().and_then(|rate| rate.nanos().div_ceil(nanos_each).try_into().ok());
        let from = if least == 0 { "from 0" } else { "above 0 and" };
        let share = millionths.filter(|millionths| (least..=1_000_000).contains(millionths));
        share.ok_or_else(|| format!("write a share {from} up to 100%, such as `0.02` or `2%`, not `{text}`"))
    }
}

pub(super) fn choice<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some(&(_, value)) => Ok(value),
        None => {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            Err(format!("unknown value `{text}`; {}", suggest_choice(text, &names)))
        }
    }
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    choice(&[("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)])(text)
}

pub fn seconds(text: &str) -> Result<u32, String> {
    if text.ends_with('M') {
        return Err(format!("`{text}` could be minutes or months; write `m` for minutes, or a number of days"));
    }
    let span = text.to_ascii_lowercase().parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = duration.filter(|duration| duration.subsec_nanos() == 0).and_then(|d| d.as_secs().try_into().ok());
    seconds.filter(|seconds| (1..=MAX_DAYS * SECONDS_PER_DAY).contains(seconds)).ok_or_else(|| {
        format!("write a time from one second to {MAX_DAYS} days, such as `30s`, `10m`, `24h` or `7d`, not `{text}`")
    })
}

/// The URL in ASCII. Other schemes are refused, because a client would run a `javascript:` one.
pub(super) fn web_url(text: &str) -> Result<Cow<'_, str>, String> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && text[url.scheme().len()..].starts_with("://");
    let Some(url) = Url::parse(text).ok().filter(|url| !text.contains(char::is_control) && is_web(url)) else {
        return Err(format!("`{text}` is not a web address; write one that begins with `https://`"));
    };
    let ascii: Cow<str> =
        if text.bytes().all(|b| b.is_ascii_graphic()) { text.into() } else { String::from(url).into() };
    if ascii.len() > MAX_URL_BYTES { Err(format!("shorten it to {MAX_URL_BYTES} bytes")) } else { Ok(ascii) }
}

pub(super) fn currency(code: &str) -> Result<String, String> {
    match code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        true => Ok(code.to_ascii_uppercase()),
        false => Err(format!("write a three-letter code such as `USD`, not `{code}`")),
    }
}

pub(super) fn price(text: &str) -> Result<Money, String> {
    Some(Money::parse(text)?)
        .filter(|&price| price <= Money::MAX_PRICE)
        .ok_or(format!("a price is at most {}; correct it", Money::MAX_PRICE))
}

pub(super) fn seconds_or_zero(text: &str) -> Result<u32, String> {
    if text.trim_end_matches(char::is_alphabetic).trim() == "0" { Ok(0) } else { seconds(text) }
}

pub(super) fn priority(text: &str) -> Result<i32, String> {
    let priority =
        text.strip_suffix(".0").unwrap_or(text).parse::<i32>().ok().filter(|it| it.unsigned_abs() <= 1_000_000);
    priority.ok_or_else(|| format!("write a whole number from -1000000 to 1000000, not `{text}`"))
}

/// Width over height. A lone number would not say which side is the longer.
pub(super) fn ratio(text: &str) -> Result<f64, String> {
    let side = |side: &str| side.trim().parse::<f64>().ok().filter(|side| (0.01..=100_000.0).contains(side));
    let ratio =
        text.split_once([':', '/', 'x', 'X', '×']).and_then(|(width, height)| Some(side(width)? / side(height)?));
    ratio.ok_or_else(|| format!("write a width and a height, such as `16:9` or `9:19.5`, not `{text}`"))
}

pub(super) fn secret(text: &str) -> Result<String, String> {
    Some(text.to_owned()).filter(|text| (16..=1024).contains(&text.len())).ok_or("write 16 to 1,024 characters".into())
}

/// A URL that we call.
pub(super) fn endpoint(text: &str) -> Result<String, String> {
    match web_url(text)? {
        url if url.split('/').nth(2).is_some_and(|authority| authority.contains('@')) => {
            Err("remove its credentials; a DSP takes them under `headers`".into())
        }
        url if url.contains(['"', '<', '>', '`', '#']) => {
            Err("percent-encode its quotes and angle brackets, and remove any `#`".into())
        }
        url => Ok(url.into()),
    }
}

pub(super) fn host(text: &str) -> Result<String, String> {
    let is_domain = |domain: &String| domain.contains('.') && !domain.contains(char::is_whitespace);
    Some(domain(id(text)?))
        .filter(is_domain)
        .ok_or_else(|| format!("write a domain such as `example.com`, not `{text}`"))
}
