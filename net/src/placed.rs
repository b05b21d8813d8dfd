//! An ad that has won, with its URLs, as the writers of each wire format take it.

use std::borrow::Cow;

use adshard_engine::auction::{Bid, Format};
use adshard_engine::catalog::Video;
use adshard_engine::money::Money;
use html_escape::encode_double_quoted_attribute as attribute;
use serde::Deserialize;

use crate::json::Json;
use crate::vast;

pub struct Placed<'a> {
    /// Its slot's position in the request.
    pub requested: usize,
    pub format: Format,
    /// Its effective CPM as it was settled.
    pub worth: Money,
    pub impression_url: String,
    pub click_url: String,
    pub source: Source<'a>,
}

pub enum Source<'a> {
    Campaign(Creative),
    /// With the bid's macros filled in its markup and URLs.
    Bid {
        dsp: &'a str,
        bid: &'a Bid<'a>,
        markup: Cow<'a, str>,
        win_url: Cow<'a, str>,
        landing_url: Cow<'a, str>,
    },
}

#[derive(Deserialize)]
pub struct Creative {
    pub campaign: String,
    pub creative: String,
    pub content: Content,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Content {
    pub title: String,
    pub description: String,
    pub image_url: String,
    pub landing_url: String,
    pub video: Option<Video>,
}

impl Creative {
    pub fn of_rendered(rendered: &str) -> Creative {
        serde_json::from_str(&format!("{rendered}}}")).expect("a snapshot's creatives are JSON")
    }
}

impl Placed<'_> {
    pub(crate) fn creative(&self) -> &str {
        match &self.source {
            Source::Campaign(creative) => &creative.creative,
            Source::Bid { bid, .. } => &bid.creative,
        }
    }

    /// A bid's own markup, or else what fetches that from its win notice.
    pub(crate) fn markup_of_bid(&self) -> Cow<'_, str> {
        match (&self.source, self.format) {
            (Source::Campaign(_), _) => "".into(),
            (Source::Bid { markup, .. }, _) if !markup.is_empty() => (&**markup).into(),
            (Source::Bid { .. }, Format::Video | Format::Audio) => {
                vast::document([self], &[], &[], &mut |_| String::new()).into()
            }
            (Source::Bid { bid, win_url, .. }, _) => {
                let [width, height] =
                    bid.size.map(|pixels| if pixels == 0 { "100%".into() } else { pixels.to_string() });
                format!(
                    r#"<iframe src="{}" width="{width}" height="{height}" frameborder="0" scrolling="no"></iframe>"#,
                    attribute(win_url)
                )
                .into()
            }
        }
    }

    /// A bid's ad in the ads API.
    pub fn write(&self, out: &mut Vec<u8>) {
        let Source::Bid { dsp, bid, landing_url, .. } = &self.source else { return };
        let json = &mut Json(out);
        json.key("").0.push(b'{');
        json.text("dsp", dsp).text("creative", &bid.creative).text("deal", &bid.deal).object("content", |json| {
            json.text("format", self.format.name()).text("markup", &self.markup_of_bid());
            json.positive("width", bid.size[0]).positive("height", bid.size[1]).positive("seconds", bid.seconds);
            json.text("title", &bid.content.title)
                .text("description", &bid.content.description)
                .text("image_url", &bid.content.image_url);
            json.text("landing_url", landing_url).text("bundle", &bid.bundle).members(&bid.passed_on);
        });
        json.text("impression_url", &self.impression_url).text("click_url", &self.click_url).0.push(b'}');
    }
}

/// A bid's landing page as a `Location` header can have it.
pub fn redirect(landing_url: &str) -> Cow<'_, str> {
    percent_encoding::utf8_percent_encode(landing_url.trim(), const { &percent_encoding::CONTROLS.add(b' ') }).into()
}
