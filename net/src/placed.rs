//! An ad that has won, with its URLs, as the writers of each wire format take it.

use std::borrow::Cow;

use adshard_engine::auction::{Bid, Format};
use adshard_engine::creative::{Content, Trackers};
use adshard_engine::inventory::style::Style;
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
    pub content: Content<'static>,
    #[serde(default)]
    trackers: Trackers,
}

impl Creative {
    pub fn of_rendered(rendered: &str) -> Creative {
        serde_json::from_str(&format!("{rendered}}}")).expect("a snapshot's creatives are JSON")
    }

    pub(crate) fn trackers(&self, event: &str) -> impl Iterator<Item = &str> {
        self.trackers.get(event).into_iter().flatten().map(String::as_str)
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

    /// A bid's ad in the ads API, without its own two URLs and its closing brace. `fill` fills a URL's macros.
    pub fn write(&self, style: Option<&Style>, mut fill: impl FnMut(&str) -> String, out: &mut Vec<u8>) {
        let Source::Bid { dsp, bid, landing_url, .. } = &self.source else { return };
        let (json, content) = (&mut Json(out), &bid.content);
        json.0.push(b'{');
        json.text("dsp", dsp).text("creative", &bid.creative).text("deal", &bid.deal).object("content", |json| {
            json.text("format", self.format.name());
            // The client has the rest of one that it preloaded.
            if bid.shelved().is_some() {
                return;
            }
            let texts = [&*content.title, &content.description];
            let [title, description] = style.map_or(texts.map(Cow::from), |style| style.shorten(texts));
            let [width, height] = if self.format == Format::Native { content.size } else { bid.size };
            json.text("markup", &self.markup_of_bid());
            json.positive("width", width).positive("height", height).positive("seconds", bid.seconds);
            json.text("title", &title).text("description", &description).text("image_url", &content.image_url);
            json.text("landing_url", landing_url).text("bundle", &bid.bundle).members(&bid.passed_on);
            json.list("actions", bid.actions(&mut fill), |json, action| {
                serde_json::to_writer(&mut *json.key("").0, &action).expect("strings always serialise");
            });
        });
        json.section("trackers", |json| {
            for event in ["impression", "viewable", "click"] {
                json.texts(event, content.trackers.iter().filter(|(of, _)| *of == event).map(|(_, url)| fill(url)));
            }
        });
    }
}
