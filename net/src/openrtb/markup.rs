//! Works out a bid's format from its markup, and takes from that what filters and responses need.

use std::borrow::Cow;

use adshard_engine::auction::{Bid, Content, Format, Refusal};
use adshard_engine::json::JsonReader;
use adshard_engine::reason::Reason;
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::json::{Lenient, Parsed};

/// Further ones stay in the markup alone.
const MAX_TRACKERS: usize = 64;

#[derive(Debug, Default)]
pub struct VastSummary {
    pub version: String,
    pub inlines: usize,
    pub wrappers: usize,
    pub impressions: usize,
    /// Of each linear ad, in whole seconds, rounded up.
    pub durations: Vec<u32>,
    pub content: Content<'static>,
}

impl VastSummary {
    pub(crate) fn has_ad(&self) -> bool {
        self.wrappers > 0 || !self.content.mimes.is_empty()
    }
}

pub(super) fn inspect(bid: &mut Bid<'_>) {
    if bid.markup.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("%3C")) {
        bid.markup = percent_encoding::percent_decode_str(&bid.markup).decode_utf8_lossy().into_owned().into();
    }
    let start = bid.markup.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let is_vast = start.starts_with("<VAST")
        || ["<?xml", "<!--"].iter().any(|opening| start.starts_with(opening)) && start.contains("<VAST");
    let shown = if is_vast {
        Format::Video
    } else if start.starts_with('{') {
        Format::Native
    } else {
        Format::Banner
    };
    // With no markup, the slot shows what its win notice will give.
    let format = bid.format.or((!start.is_empty()).then_some(shown));
    let content = match format.unwrap_or_default() {
        _ if start.is_empty() => Ok(None),
        Format::Banner => Ok(None),
        Format::Native => native(start).map(Some),
        Format::Video | Format::Audio => summarise_vast(start).and_then(|vast| {
            bid.seconds = bid.seconds.max(vast.durations.iter().copied().max().unwrap_or(0));
            if vast.has_ad() { Ok(Some(vast.content)) } else { Err("its VAST has nothing to play".into()) }
        }),
    };
    let is_audio = |content: &Content<'_>| {
        !content.mimes.is_empty() && content.mimes.iter().all(|mime| mime.starts_with("audio/"))
    };
    bid.format = if bid.format.is_none() && matches!(&content, Ok(Some(content)) if is_audio(content)) {
        Some(Format::Audio)
    } else {
        format
    };
    match content {
        Ok(Some(mut content)) => {
            content.assets.extend(bid.content.assets.drain(..).map(|text| text.into_owned().into()));
            content.texts.extend(bid.content.texts.drain(..).map(|text| text.into_owned().into()));
            bid.content = content;
        }
        Ok(None) => {}
        Err(cause) => bid.fault = bid.fault.take().or(Some(Refusal::new(Reason::NoMarkup, cause))),
    }
}

fn track(content: &mut Content<'_>, event: &'static str, url: &str) {
    let is_web = ["http://", "https://"].iter().any(|scheme| url.trim().starts_with(scheme));
    content.trackers.extend((is_web && content.trackers.len() < MAX_TRACKERS).then(|| (event, url.trim().into())));
}

fn native(markup: &str) -> Result<Content<'static>, String> {
    let (mut json, mut content) = (JsonReader::new(markup), Content::default());
    let owned = |json: &mut JsonReader<'_>, wanted: &str| {
        let mut found = String::new();
        json.member(wanted, |json| json.text().map(|text| found = text.trim().into()))?;
        Parsed::Ok(Cow::from(found))
    };
    let read = json.object(|json, key| match &*key {
        "link" => json.object(|json, key| match &*key {
            "url" => json.text().map(|url| content.landing_url = url.trim().to_owned().into()),
            "fallback" => json.text().map(|url| content.fallback_url = url.trim().to_owned().into()),
            "clicktrackers" => json.each(|json| json.text().map(|url| track(&mut content, "click", &url))),
            _ => json.skip(),
        }),
        "imptrackers" => json.each(|json| json.text().map(|url| track(&mut content, "impression", &url))),
        "eventtrackers" => json.each(|json| {
            let (mut event, mut method, mut url) = (None, None, Cow::from(""));
            json.object(|json, key| match &*key {
                "event" => json.number().map(|number| event = number),
                "method" => json.number().map(|number| method = number),
                "url" => json.text().map(|text| url = text),
                _ => json.skip(),
            })?;
            // Method 2 is a script. Events 3 and 4 ask for more than our `viewable` means.
            let name = [(1, "impression"), (2, "viewable")].into_iter().find(|&(code, _)| event == Some(code));
            name.filter(|_| method != Some(2)).into_iter().for_each(|(_, name)| track(&mut content, name, &url));
            Ok(())
        }),
        "assets" => json.each(|json| {
            let (mut id, mut text, mut image) = (None, Cow::from(""), Cow::from(""));
            let mut size = [0; 2];
            json.object(|json, key| match &*key {
                "id" => json.number().map(|number| id = number),
                "title" => owned(json, "text").map(|title| content.title = title),
                "img" => json.object(|json, key| match &*key {
                    "url" => json.text().map(|url| image = url.trim().to_owned().into()),
                    "w" | "h" => json.pixels().map(|pixels| size[usize::from(key == "h")] = pixels),
                    _ => json.skip(),
                }),
                "data" => owned(json, "value").map(|value| text = value),
                _ => json.skip(),
            })?;
            // 2 and 3 are those that a slot asks for as its image and its description.
            (!image.is_empty() && (content.image_url.is_empty() || id == Some(2)))
                .then(|| (content.image_url, content.size) = (image.clone(), size));
            (!text.is_empty() && id == Some(3)).then(|| content.description.clone_from(&text));
            content.asset_ids.push(id.unwrap_or(0));
            content.assets.extend((!image.is_empty()).then_some(image));
            content.texts.extend((!text.is_empty()).then_some(text));
            Ok(())
        }),
        _ => json.skip(),
    });
    read.and_then(|()| json.finish()).map_err(|error| format!("its native markup is not JSON: {error}"))?;
    if content.asset_ids.is_empty() || content.landing_url.is_empty() {
        Err("its native markup lacks assets or a link".into())
    } else {
        Ok(content)
    }
}

pub fn summarise_vast(xml: &str) -> Result<VastSummary, String> {
    let (mut reader, mut vast, mut text) = (Reader::from_str(xml), VastSummary::default(), String::new());
    let mut depth = 0;
    loop {
        match reader.read_event().map_err(|error| format!("its VAST is not XML: {error}"))? {
            ref event @ (Event::Start(ref element) | Event::Empty(ref element)) => {
                let attribute =
                    |name| element.try_get_attribute(name).ok().flatten().map(|found| found.value.to_string());
                match element.local_name().as_ref() {
                    "VAST" => vast.version = attribute("version").unwrap_or_default(),
                    _ if depth == 0 => return Err("it is not VAST".into()),
                    "InLine" => vast.inlines += 1,
                    "Wrapper" => vast.wrappers += 1,
                    "Impression" => vast.impressions += 1,
                    "MediaFile" => {
                        let size =
                            ["width", "height"].map(|side| attribute(side).and_then(|it| it.parse().ok()).unwrap_or(0));
                        vast.content.size = vast.content.size.max(size);
                        vast.content.mimes.push(attribute("type").unwrap_or_default());
                    }
                    _ => {}
                }
                depth += usize::from(matches!(event, Event::Start(_)));
                text.clear();
            }
            Event::Text(part) => text += &part,
            Event::CData(part) => text += &part,
            Event::GeneralRef(name) => {
                text += &quick_xml::escape::unescape(&format!("&{};", &*name)).unwrap_or_default()
            }
            Event::End(element) => {
                depth -= 1;
                let (content, text) = (&mut vast.content, Cow::from(std::mem::take(&mut text).trim().to_owned()));
                match element.local_name().as_ref() {
                    "AdTitle" if content.title.is_empty() => content.title = text,
                    "ClickThrough" if content.landing_url.is_empty() => content.landing_url = text,
                    "AdTitle" | "Description" | "Advertiser" => content.texts.push(text),
                    "MediaFile" => content.assets.push(text),
                    "Duration" => {
                        let seconds =
                            text.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?));
                        vast.durations.extend(seconds.map(|seconds| seconds.ceil() as u32));
                    }
                    _ => {}
                }
            }
            Event::Eof if depth > 0 => return Err("its VAST is cut short".into()),
            Event::Eof => return Ok(vast),
            _ => {}
        }
    }
}
