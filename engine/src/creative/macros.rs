//! Macros in a creative's URLs and third-party tag.
//!
//! Each is found when the catalog is read, and leaves a numbered hole that knows what it lies in. Serving fills the holes.

use std::borrow::Cow;
use std::fmt::Write;

use percent_encoding::utf8_percent_encode;
use rkyv::{Archive, Serialize};

use crate::auction::macros::{ESCAPED, macro_at};
use crate::request::AdRequest;
use crate::targeting::{AUDIENCE, Schema};

/// Noncharacters, which no text has and JSON leaves as they are.
const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';
const MAX_HOLES: usize = 256;
/// A longer value is left out, so that no request can make a click's URL too long for proxies.
const MAX_VALUE_BYTES: usize = 128;
const MAX_CONSENT_BYTES: usize = 1024;
/// What follows it in a click's URL is where a third-party tag sends the click on to.
pub const ONWARD: &str = "&to=";

#[derive(Clone, Debug, PartialEq, Archive, Serialize)]
enum Macro {
    ClickUrl,
    ClickUrlEscaped,
    CacheBuster,
    RequestId,
    Campaign,
    Creative,
    Slot,
    DeviceId,
    Gdpr,
    GdprConsent,
    Gpp,
    GppSections,
    UsPrivacy,
    Attribute(String),
    /// What our own URLs begin with.
    Server,
}

const NAMES: [(&str, Macro); 17] = [
    ("CLICK_URL", Macro::ClickUrl),
    ("CLICK_URL_UNESC", Macro::ClickUrl),
    ("CLICK_URL_ESC", Macro::ClickUrlEscaped),
    ("CLICK_URL_ENC", Macro::ClickUrlEscaped),
    ("CACHEBUSTER", Macro::CacheBuster),
    ("CACHEBUSTING", Macro::CacheBuster),
    ("REQUEST_ID", Macro::RequestId),
    ("CAMPAIGN_ID", Macro::Campaign),
    ("CREATIVE_ID", Macro::Creative),
    ("SLOT_ID", Macro::Slot),
    ("DEVICE_ID", Macro::DeviceId),
    ("GDPR", Macro::Gdpr),
    ("GDPR_CONSENT", Macro::GdprConsent),
    ("GPP_STRING", Macro::Gpp),
    ("GPP_SID", Macro::GppSections),
    ("US_PRIVACY", Macro::UsPrivacy),
    ("RANDOM", Macro::CacheBuster),
];

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Hole {
    what: Macro,
    /// Whether it is in the text that HTML shows. Any other is in a URL, a tag or a script.
    is_shown: bool,
}

impl Hole {
    pub(crate) fn attribute(&self) -> Option<&str> {
        if let Macro::Attribute(name) = &self.what { Some(name) } else { None }
    }
}

/// What a text is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    Url,
    Html,
}

/// The name of a macro that begins at `start`, and its length. Vendors write them in three ways.
fn written_at(text: &str, start: usize) -> Option<(&str, usize)> {
    let rest = &text[start..];
    let between = |open: &str, close: &str| {
        let inner = rest.strip_prefix(open)?;
        let name = &inner[..inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?];
        (!name.is_empty() && inner[name.len()..].starts_with(close)).then_some((name, name.len() + open.len() * 2))
    };
    // Anywhere but as a parameter's value, brackets are likely to be a script's.
    let in_brackets = || match between("[", "]").filter(|_| text[..start].ends_with('='))? {
        (name, length) if ["timestamp", "cachebuster", "cachebusting", "random"].contains(&&*name.to_lowercase()) => {
            Some(("CACHEBUSTER", length))
        }
        _ => None,
    };
    macro_at(rest).or_else(|| between("%%", "%%")).or_else(in_brackets)
}

fn named(name: &str, schema: &Schema) -> Result<Option<Macro>, String> {
    if let Some((_, attribute)) = name.split_once('.').filter(|(kind, _)| kind.eq_ignore_ascii_case("ATTRIBUTE")) {
        let known = schema.find(attribute).map(|id| &schema[id].name).filter(|name| *name != AUDIENCE);
        let unknown = || format!("`{attribute}` is no attribute that a macro can have; declare it under `attributes`");
        return known.map(|name| Some(Macro::Attribute(name.clone()))).ok_or_else(unknown);
    }
    // The consent frameworks put a vendor's number after theirs.
    let plain =
        name.rsplit_once('_').filter(|(_, vendor)| vendor.parse::<u32>().is_ok()).map_or(name, |(name, _)| name);
    Ok(NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(plain)).map(|(_, what)| what.clone()))
}

/// Whether what follows this HTML is text that it shows. When in doubt it is not, which is escaped more strictly.
fn is_followed_by_text(html: &str) -> bool {
    let (lower, mut at) = (html.to_ascii_lowercase(), 0);
    while let Some(start) = lower[at..].find('<').map(|start| at + start) {
        let raw = [("<script", "</script"), ("<style", "</style"), ("<!--", "--")];
        let closer = raw.into_iter().find(|(opener, _)| lower[start..].starts_with(opener));
        let Some(last) = closer.map_or(Some(0), |(_, closer)| Some(lower[start + 4..].find(closer)? + 4)) else {
            return false;
        };
        let mut quote = None;
        let ends_tag = |c: char| {
            quote = if quote == Some(c) { None } else { quote.or(matches!(c, '"' | '\'').then_some(c)) };
            c == '>' && quote.is_none()
        };
        let Some(end) = lower[start + last..].find(ends_tag) else { return false };
        at = start + last + end + 1;
    }
    true
}

/// Whether what follows this text is in the host of a URL.
fn is_followed_by_host(text: &str) -> bool {
    let url = text.rsplit(|c: char| c.is_whitespace() || "\"'`(>".contains(c)).next().unwrap_or_default();
    url.split_once("//").is_some_and(|(before, rest)| !before.contains('?') && !rest.contains(['/', '?', '#', ';']))
}

/// Whether what follows this HTML is in a script, and in none of the strings of its line.
fn is_followed_by_code(html: &str) -> bool {
    let lower = html.to_ascii_lowercase();
    let script = lower.rsplit_once("<script").and_then(|(_, rest)| rest.split_once('>')).map(|(_, script)| script);
    let Some(script) = script.filter(|script| !script.contains("</script")) else { return false };
    let line = script.rsplit('\n').next().unwrap_or_default();
    let (mut quote, mut is_escaped) = (None, false);
    for c in line.chars() {
        if !is_escaped && (quote == Some(c) || quote.is_none() && "\"'`".contains(c)) {
            quote = quote.xor(Some(c));
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    quote.is_none() && script.matches('`').count() % 2 == 0
}

/// Those in capitals that are not ours, which a tag keeps as they are.
pub(crate) fn foreign(html: &str) -> impl Iterator<Item = &str> {
    let names = html.match_indices("${").filter_map(|(start, _)| macro_at(&html[start..])).map(|(name, _)| name);
    names.filter(|name| name.len() > 3 && !name.contains(|c: char| c.is_ascii_lowercase()))
}

/// The text with a hole for each macro. The error has the remedy.
pub(crate) fn mark<'t>(
    text: Cow<'t, str>,
    medium: Medium,
    schema: &Schema,
    holes: &mut Vec<Hole>,
) -> Result<Cow<'t, str>, String> {
    let (mut out, mut done) = (String::new(), 0);
    for start in memchr::memchr3_iter(b'$', b'%', b'[', text.as_bytes()) {
        let Some((name, length)) = written_at(&text, start).filter(|_| start >= done) else { continue };
        let is_scripts_own = medium == Medium::Html && text[start..].starts_with('$');
        let what = match named(name, schema) {
            _ if is_scripts_own && !name.starts_with(|c: char| c.is_ascii_uppercase()) => continue,
            Ok(None) if is_scripts_own => continue,
            Ok(None) => {
                let remedy = crate::spelling::suggest_choice(name, &NAMES.map(|(name, _)| name));
                return Err(format!("unknown macro `{}`; {remedy}", &text[start..start + length]));
            }
            Ok(Some(what)) => what,
            Err(cause) => return Err(cause),
        };
        let is_ours = matches!(what, Macro::ClickUrl | Macro::ClickUrlEscaped | Macro::CacheBuster);
        match medium {
            Medium::Url if matches!(what, Macro::ClickUrl | Macro::ClickUrlEscaped) => {
                return Err("a click macro is for `html`; remove it here".into());
            }
            _ if is_followed_by_host(&text[..start]) && (medium == Medium::Url || !is_ours) => {
                return Err("a macro cannot be in a URL's host; move it to the path or the query".into());
            }
            Medium::Html if !is_ours && is_followed_by_code(&text[..start]) => {
                return Err(format!("`{}` would be run as code; put it in quotes", &text[start..start + length]));
            }
            _ if holes.len() >= MAX_HOLES => {
                return Err(format!("a creative may have {MAX_HOLES} macros; remove some"));
            }
            _ => {}
        }
        write!(out, "{}{OPEN}{}{CLOSE}", &text[done..start], holes.len()).expect("memory takes every write");
        holes.push(Hole { what, is_shown: medium == Medium::Html && is_followed_by_text(&text[..start]) });
        done = start + length;
    }
    Ok(if done == 0 { text } else { (out + &text[done..]).into() })
}

/// For a path on this server, whose address only the request knows.
pub(crate) fn mark_own(path: &str, holes: &mut Vec<Hole>) -> String {
    holes.push(Hole { what: Macro::Server, is_shown: false });
    format!("{OPEN}{}{CLOSE}{path}", holes.len() - 1)
}

pub(crate) fn has_click(holes: &[Hole]) -> bool {
    holes.iter().any(|hole| matches!(hole.what, Macro::ClickUrl | Macro::ClickUrlEscaped))
}

/// What one served ad's macros stand for.
#[derive(Clone, Copy)]
pub struct Values<'v, 'r> {
    pub request: &'v AdRequest<'r>,
    pub request_id: u128,
    /// Of its campaign, its creative and its slot.
    pub ids: [&'v str; 3],
    pub cache_buster: u32,
    pub click_url: &'v str,
    pub server_url: &'v str,
}

impl Values<'_, '_> {
    fn of(&self, what: &ArchivedMacro) -> Cow<'_, str> {
        let (request, signals) = (self.request, self.request.privacy.as_deref());
        let within = |most: usize, text| Option::filter(text, |text: &&str| text.len() <= most).unwrap_or("").into();
        match what {
            ArchivedMacro::ClickUrl | ArchivedMacro::ClickUrlEscaped => [self.click_url, ONWARD].concat().into(),
            ArchivedMacro::Server => self.server_url.into(),
            ArchivedMacro::CacheBuster => self.cache_buster.to_string().into(),
            ArchivedMacro::RequestId => format!("{:032x}", self.request_id).into(),
            ArchivedMacro::Campaign => self.ids[0].into(),
            ArchivedMacro::Creative => self.ids[1].into(),
            ArchivedMacro::Slot => self.ids[2].into(),
            ArchivedMacro::DeviceId => {
                within(MAX_VALUE_BYTES, (!request.visitor.is_refused).then(|| request.device.id.trim()))
            }
            ArchivedMacro::Gdpr => {
                signals.and_then(|signals| signals.gdpr_applies).map_or("", |is| if is { "1" } else { "0" }).into()
            }
            ArchivedMacro::GdprConsent => within(MAX_CONSENT_BYTES, signals.map(|signals| &*signals.tcf)),
            ArchivedMacro::Gpp => within(MAX_CONSENT_BYTES, signals.map(|signals| &*signals.gpp)),
            ArchivedMacro::GppSections => {
                let sections = signals.into_iter().flat_map(|signals| signals.gpp_sections.iter().take(8));
                Vec::from_iter(sections.map(u32::to_string)).join(",").into()
            }
            ArchivedMacro::UsPrivacy => within(MAX_VALUE_BYTES, signals.map(|signals| &*signals.us_privacy)),
            ArchivedMacro::Attribute(name) => within(MAX_VALUE_BYTES, request.value_of(name)),
        }
    }

    /// What it puts in needs no further escaping in JSON, XML or a header.
    pub fn fill<'t>(&self, text: &'t str, holes: &[ArchivedHole]) -> Cow<'t, str> {
        if holes.is_empty() {
            return text.into();
        }
        let mut parts = text.split(OPEN);
        let mut out = String::with_capacity(text.len() + 512) + parts.next().unwrap_or_default();
        for part in parts {
            let hole =
                part.split_once(CLOSE).and_then(|(at, rest)| Some((holes.get(at.parse::<usize>().ok()?)?, rest)));
            match hole.map(|(hole, _)| (hole, self.of(&hole.what))) {
                Some((ArchivedHole { what: ArchivedMacro::ClickUrl | ArchivedMacro::Server, .. }, url)) => out += &url,
                Some((hole, value)) if hole.is_shown => value.chars().for_each(|c| match c {
                    c if c.is_alphanumeric() || " .,-".contains(c) => out.push(c),
                    c => write!(out, "&#{};", u32::from(c)).expect("memory takes every write"),
                }),
                // Dots alone would climb a path however they were written, and `__` begins a client's macro.
                Some((_, value)) if value.bytes().all(|byte| byte == b'.') => {}
                Some((_, value)) => utf8_percent_encode(&value, ESCAPED).for_each(|part| match part.contains("__") {
                    true => out += &part.replace('_', "%5F"),
                    false => out += part,
                }),
                None => {}
            }
            out += hole.map_or(part, |(_, rest)| rest);
        }
        out.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plainly_text_counts_as_shown() {
        for html in ["", "<p>", "<a title='a > b'>x", "<script>if (a < b) c('>')</script> ", "<!-- ' --><b>"] {
            assert!(is_followed_by_text(html), "{html}");
        }
        for html in ["<a href='", "<a title='>", "<img src=", "<SCRIPT>a > b; x = '", "<style>", "<!-- > ", "a <"] {
            assert!(!is_followed_by_text(html), "{html}");
        }
    }
}
