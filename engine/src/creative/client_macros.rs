//! Macros that only a client can fill, such as where a finger touched. Clients know one set, and DSPs have their own.

use std::borrow::Cow;

use percent_encoding::utf8_percent_encode;

use crate::auction::macros::ESCAPED;
use crate::time::Second;

/// Each is written in capitals between double underscores, as `__DOWN_X__`.
pub const NAMES: [&str; 13] = [
    "time",
    "time_ms",
    "down_x",
    "down_y",
    "up_x",
    "up_y",
    "slot_width",
    "slot_height",
    "screen_width",
    "screen_height",
    "video_time",
    "video_length",
    "autoplay",
];
const UNKNOWN: i64 = -1;

fn written(name: &str) -> String {
    format!("__{}__", name.to_ascii_uppercase())
}

/// What is to be replaced in a DSP's ads, as it is written and percent-encoded, and by what.
pub(crate) fn rewrites(theirs: &str, ours: &str) -> impl Iterator<Item = (String, String)> + use<> {
    [theirs.to_owned(), utf8_percent_encode(theirs, ESCAPED).to_string()].map(|from| (from, written(ours))).into_iter()
}

/// One DSP's macros.
pub struct Dictionary {
    theirs: aho_corasick::AhoCorasick,
    ours: Vec<String>,
}

impl Dictionary {
    /// `None` if there are no rewrites.
    pub(crate) fn new<'r>(rewrites: impl Iterator<Item = (&'r str, &'r str)>) -> Option<Dictionary> {
        let (theirs, ours): (Vec<_>, Vec<_>) = rewrites.map(|(theirs, ours)| (theirs, ours.to_owned())).unzip();
        (!ours.is_empty()).then_some(())?;
        let mut builder = aho_corasick::AhoCorasick::builder();
        let builder = builder.match_kind(aho_corasick::MatchKind::LeftmostLongest);
        Some(Dictionary { theirs: builder.build(theirs).ok()?, ours })
    }

    pub fn rewrite<'t>(&self, text: Cow<'t, str>) -> Cow<'t, str> {
        if self.theirs.is_match(&*text) { self.theirs.replace_all(&text, &self.ours).into() } else { text }
    }
}

/// A landing page is sealed in its click's URL, so the client gives the values as that URL's parameters.
pub fn fill<'t>(url: &'t str, query: &str, now: Second) -> Cow<'t, str> {
    let mut url = Cow::from(url);
    for name in NAMES.iter().take(if url.contains("__") { NAMES.len() } else { 0 }) {
        let given = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse::<f64>().ok());
        let value = given.map(|number| number as i64).unwrap_or(match *name {
            "time" => now.0.into(),
            "time_ms" => i64::from(now.0) * 1000,
            _ => UNKNOWN,
        });
        url = url.replace(&written(name), &value.to_string()).into();
    }
    url
}
