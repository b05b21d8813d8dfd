//! A campaign's creative as the markup that an upstream caller asked for.

use adshard_engine::auction::Part;
use adshard_engine::creative::Content;
use adshard_engine::exchange::filter::domain;
use adshard_engine::json::JsonReader;
use html_escape::{encode_double_quoted_attribute as attribute, encode_text};

use crate::json::{Json, Lenient};
use crate::placed::{Creative, Placed};

/// Further ones are passed over.
const MAX_ASSETS: usize = 512;

/// One that a native request asks for.
#[derive(Default)]
pub struct Asset {
    pub id: Option<u32>,
    pub is_required: bool,
    kind: &'static str,
    /// Its `type`, or a title's length.
    number: Option<u32>,
}

impl Asset {
    pub(super) fn part(&self) -> Part {
        match (self.kind, self.number) {
            ("title", _) => Part::Title,
            ("img", _) => Part::Image,
            ("data", Some(1 | 11)) => Part::Sponsor,
            ("data", Some(2)) => Part::Description,
            _ => Part::Other,
        }
    }
}

/// `None` if it is not a native request.
pub fn assets(request: &str) -> Option<Vec<Asset>> {
    let (mut json, mut assets) = (JsonReader::new(request), Vec::<Asset>::new());
    let mut read = |json: &mut JsonReader<'_>| {
        if assets.len() == MAX_ASSETS {
            return json.skip();
        }
        let asset = assets.push_mut(Asset::default());
        json.object(|json, key| match (&*key, ["title", "img", "data"].into_iter().find(|&kind| kind == key)) {
            ("id", _) => json.number().map(|id| asset.id = id),
            ("required", _) => json.is_set().map(|is_set| asset.is_required = is_set),
            (_, Some(kind)) => {
                asset.kind = kind;
                json.object(|json, key| {
                    if key == if kind == "title" { "len" } else { "type" } {
                        json.number().map(|number| asset.number = number)
                    } else {
                        json.skip()
                    }
                })
            }
            _ => json.skip(),
        })
    };
    json.member("assets", |json| json.each(&mut read)).and_then(|()| json.finish()).ok()?;
    (!assets.is_empty()).then_some(assets)
}

pub(super) fn banner(creative: &Creative, click_url: &str) -> String {
    let Content { title, description, image_url, rich, .. } = &creative.content;
    let pixel =
        |url| format!(r#"<img src="{}" alt="" width="1" height="1" style="position:absolute">"#, attribute(url));
    let pixels = String::from_iter(creative.trackers("impression").map(pixel));
    if let Some(rich) = rich.as_ref().filter(|rich| !rich.markup.is_empty()) {
        return pixels + &rich.markup;
    }
    let inner = match image_url.is_empty() {
        true => format!("<strong>{}</strong><br>{}", encode_text(title), encode_text(description)),
        false => format!(
            r#"<img src="{}" alt="{}" style="width:100%;height:100%;object-fit:contain;border:0">"#,
            attribute(image_url),
            attribute(title)
        ),
    };
    let pings = Vec::from_iter(creative.trackers("click")).join(" ");
    let ping = if pings.is_empty() { String::new() } else { format!(r#" ping="{}""#, attribute(&pings)) };
    format!(r#"{pixels}<a href="{}"{ping} target="_blank" rel="noopener">{inner}</a>"#, attribute(click_url))
}

pub(super) fn native(creative: &Creative, ad: &Placed<'_>, request: &str) -> String {
    let content = &creative.content;
    let (sponsor, mut out, assets) = (domain(&content.landing_url), Vec::new(), assets(request).unwrap_or_default());
    let title = |most: u32| {
        content.title.char_indices().nth(most as usize).map_or(&*content.title, |(end, _)| &content.title[..end])
    };
    let value = |asset: &Asset| match asset.part() {
        Part::Title => ("text", title(asset.number.unwrap_or(u32::MAX))),
        Part::Image => ("url", &*content.image_url),
        Part::Sponsor => ("value", &*sponsor),
        Part::Description => ("value", &*content.description),
        Part::Other => ("", ""),
    };
    Json(&mut out).object("", |json| {
        json.text("ver", "1.2").list(
            "assets",
            assets.iter().filter(|asset| !value(asset).1.is_empty()),
            |json, asset| {
                json.object("", |json| {
                    _ = json
                        .number("id", asset.id)
                        .object(asset.kind, |json| _ = json.text(value(asset).0, value(asset).1))
                });
            },
        );
        json.object("link", |json| {
            _ = json.text("url", &ad.click_url).texts("clicktrackers", creative.trackers("click"))
        });
        let impressions = [&*ad.impression_url].into_iter().chain(creative.trackers("impression")).map(|url| (1, url));
        json.list(
            "eventtrackers",
            impressions.chain(creative.trackers("viewable").map(|url| (2, url))),
            |json, (event, url)| {
                _ = json.object("", |json| _ = json.number("event", event).number("method", 1).text("url", url))
            },
        );
    });
    String::from_utf8(out).unwrap_or_default()
}

/// A bid's native markup, with our URL among its click trackers.
pub(super) fn tracked(markup: &str, click_url: &str) -> Option<String> {
    let mut native: serde_json::Value = serde_json::from_str(markup).ok()?;
    let trackers =
        native.get_mut("link")?.as_object_mut()?.entry("clicktrackers").or_insert_with(|| serde_json::json!([]));
    trackers.as_array_mut()?.push(click_url.into());
    Some(native.to_string())
}
