//! A campaign's creative as the markup that an upstream caller asked for.

use adshard_engine::exchange::filter::domain;
use adshard_engine::json::JsonReader;
use html_escape::{encode_double_quoted_attribute as attribute, encode_text};

use crate::json::{Json, Lenient};
use crate::placed::{Content, Placed};

/// One that a native request asks for.
#[derive(Default)]
pub struct Asset {
    pub id: u32,
    pub is_required: bool,
    kind: &'static str,
    /// Its `type`, or a title's length.
    number: Option<u32>,
}

/// `None` if it is not a native request.
pub fn assets(request: &str) -> Option<Vec<Asset>> {
    let (mut json, mut assets) = (JsonReader::new(request), Vec::<Asset>::new());
    let mut read = |json: &mut JsonReader<'_>| {
        let asset = assets.push_mut(Asset { id: assets.len() as u32, ..Asset::default() });
        json.object(|json, key| match (&*key, ["title", "img", "data"].into_iter().find(|&kind| kind == key)) {
            ("id", _) => json.number().map(|id| asset.id = id.unwrap_or(asset.id)),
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
    json.object(|json, key| if key == "assets" { json.each(&mut read) } else { json.skip() })
        .and_then(|()| json.finish())
        .ok()?;
    (!assets.is_empty()).then_some(assets)
}

pub(super) fn banner(content: &Content, click_url: &str) -> String {
    let Content { title, description, image_url, .. } = content;
    let inner = match image_url.is_empty() {
        true => format!("<strong>{}</strong><br>{}", encode_text(title), encode_text(description)),
        false => format!(
            r#"<img src="{}" alt="{}" style="width:100%;height:100%;object-fit:contain;border:0">"#,
            attribute(image_url),
            attribute(title)
        ),
    };
    format!(r#"<a href="{}" target="_blank" rel="noopener">{inner}</a>"#, attribute(click_url))
}

/// `None` if the request requires an asset that the creative lacks.
pub(super) fn native(content: &Content, ad: &Placed<'_>, request: &str) -> Option<String> {
    let (sponsor, mut out) = (domain(&content.landing_url), Vec::new());
    let value = |asset: &Asset| match (asset.kind, asset.number) {
        ("title", most) => (
            "text",
            content
                .title
                .char_indices()
                .nth(most.unwrap_or(u32::MAX) as usize)
                .map_or(&*content.title, |(end, _)| &content.title[..end]),
        ),
        ("img", _) => ("url", &*content.image_url),
        ("data", Some(1 | 11)) => ("value", &*sponsor),
        ("data", Some(2)) => ("value", &*content.description),
        _ => ("", ""),
    };
    let assets =
        assets(request).filter(|assets| assets.iter().all(|asset| !asset.is_required || !value(asset).1.is_empty()))?;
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
        json.object("link", |json| _ = json.text("url", &ad.click_url));
        json.list("eventtrackers", [&ad.impression_url], |json, url| {
            _ = json.object("", |json| _ = json.number("event", 1).number("method", 1).text("url", url))
        });
    });
    String::from_utf8(out).ok()
}
