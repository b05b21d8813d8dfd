//! A bid, whatever wire format it came in.

use std::borrow::Cow;

use super::macros::expand;
use super::{Imp, Refusal};
use crate::exchange::filter::urls_in;
use crate::inventory::style::Style;
use crate::money::Money;
use crate::preload::Shelved;
use crate::snapshot::layout::ArchivedCreative;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Banner,
    Video,
    Audio,
    Native,
}

impl Format {
    /// In the order of OpenRTB's `mtype`, which counts from 1.
    pub const ALL: [(Format, &str); 4] =
        [(Format::Banner, "banner"), (Format::Video, "video"), (Format::Audio, "audio"), (Format::Native, "native")];

    /// What a campaign's creative can be given to an upstream caller as, best first.
    pub(crate) fn possible(creative: &ArchivedCreative, imp: &Imp<'_>) -> impl Iterator<Item = Format> {
        let formats = [Format::Video, Format::Banner, Format::Native]
            .into_iter()
            .skip(usize::from(creative.shape.seconds == 0 || !imp.plays(&creative.video_mime)));
        let has_parts = imp.required_parts.0 & !creative.shape.parts == 0
            && creative.shape.formats & 1 << Format::Native as u8 != 0;
        formats.filter(move |&format| imp.takes(format) && (format != Format::Native || has_parts))
    }

    /// What it is given as, in its style if it has one.
    pub fn of_creative(creative: &ArchivedCreative, imp: &Imp<'_>, style: Option<&Style>) -> Option<Format> {
        Format::possible(creative, imp).find(|&format| style.is_none_or(|style| style.format() == format))
    }

    pub fn name(self) -> &'static str {
        Format::ALL[self as usize].1
    }
}

/// As written. What is absent is empty.
#[derive(Debug, Default)]
pub struct Bid<'a> {
    pub imp: Cow<'a, str>,
    pub price: Option<Money>,
    pub currency: Cow<'a, str>,
    pub seat: Cow<'a, str>,
    /// The response's `bidid`, or else the bid's own `id`.
    pub id: Cow<'a, str>,
    pub ad_id: Cow<'a, str>,
    pub creative: Cow<'a, str>,
    pub deal: Cow<'a, str>,
    /// If it is not stated, the markup shows it.
    pub format: Option<Format>,
    pub markup: Cow<'a, str>,
    pub size: [u16; 2],
    pub seconds: u32,
    /// How long its bidder will wait for the impression.
    pub patience_seconds: Option<u32>,
    pub advertisers: Vec<Cow<'a, str>>,
    pub categories: Vec<Cow<'a, str>>,
    pub attributes: Vec<u32>,
    pub bundle: Cow<'a, str>,
    pub discloses_app: bool,
    pub win_url: Cow<'a, str>,
    pub billing_url: Cow<'a, str>,
    pub loss_url: Cow<'a, str>,
    /// Members of its `ext` that a client needs, as JSON.
    pub passed_on: super::Members<'a>,
    pub content: Content<'a>,
    pub extras: Option<Box<Extras>>,
    /// What was wrong with it as it was read.
    pub fault: Option<Refusal>,
}

/// What its markup says.
#[derive(Debug, Default)]
pub struct Content<'a> {
    pub title: Cow<'a, str>,
    pub description: Cow<'a, str>,
    pub image_url: Cow<'a, str>,
    pub landing_url: Cow<'a, str>,
    /// Any more that a user would read.
    pub texts: Vec<Cow<'a, str>>,
    /// The URLs of its images and videos, and their digests if it gives them.
    pub assets: Vec<Cow<'a, str>>,
    /// The types of its videos.
    pub mimes: Vec<String>,
    /// The IDs of its native assets.
    pub asset_ids: Vec<u32>,
    /// Of its main image, or of its largest video.
    pub size: [u16; 2],
    /// Where a click goes if its landing URL, which then leads into an app, cannot be opened.
    pub fallback_url: Cow<'a, str>,
    /// For its impression, its being viewable and its click.
    pub trackers: Vec<(&'static str, String)>,
}

/// What few bids have in their `ext`.
#[derive(Debug, Default)]
pub struct Extras {
    pub style: String,
    pub deep_link: String,
    pub download_url: String,
    /// Its ID and its path.
    pub mini_program: [String; 2],
    pub app: std::collections::BTreeMap<String, String>,
    /// This one is not from a bidder.
    pub shelved: Option<Shelved>,
}

impl Bid<'_> {
    /// Its landing page, its images and videos, and every URL that is written out in a banner.
    pub(crate) fn links(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let banner = if self.format == Some(Format::Banner) { &*self.markup } else { "" };
        let Content { landing_url, fallback_url, assets, .. } = &self.content;
        [landing_url, fallback_url]
            .into_iter()
            .chain(assets)
            .map(|url| Cow::from(&**url))
            .chain(urls_in(banner).map(html_escape::decode_html_entities))
            .chain(self.extras.iter().flat_map(|it| [&it.deep_link, &it.download_url]).map(|url| Cow::from(&**url)))
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let Content { title, description, texts, .. } = &self.content;
        let shown = (self.format == Some(Format::Banner)).then(|| shown_text(&self.markup).into());
        [title, description].into_iter().chain(texts).map(|text| Cow::from(&**text)).chain(shown).map(without_macros)
    }
}

fn without_macros(text: Cow<'_, str>) -> Cow<'_, str> {
    if let Cow::Owned(plain) = expand(&text, |_| Some(String::new())) { plain.into() } else { text }
}

/// The text of HTML with its `alt` and `title` attributes, and without its scripts and styles.
fn shown_text(html: &str) -> String {
    let (lower, mut text, mut at) = (html.to_ascii_lowercase(), String::new(), 0);
    let is_tag =
        |&start: &usize| lower[start + 1..].starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c));
    while let Some(start) = lower[at..].match_indices('<').map(|(start, _)| at + start).find(is_tag) {
        text += &html[at..start];
        let closer = [("<script", "</script"), ("<style", "</style")]
            .into_iter()
            .find(|(opener, _)| lower[start..].starts_with(opener));
        let last =
            closer.map_or(Some(0), |(_, closer)| lower[start..].find(closer)).map_or(html.len(), |last| start + last);
        at = lower[last..].find('>').map_or(html.len(), |end| last + end + 1);
        for (place, name) in ["alt=", "title="].into_iter().filter_map(|name| Some((lower[last..at].find(name)?, name)))
        {
            text.extend(
                html[last + place + name.len()..at].split(['"', '\'']).nth(1).map(|value| format!(" {value} ")),
            );
        }
        text.push(' ');
    }
    html_escape::decode_html_entities(&(text + &html[at..])).into()
}
