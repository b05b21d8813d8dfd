//! Writes VAST. A campaign's video is inline. A bid's own VAST stays as it came, behind a wrapper with our events.

use std::fmt::Write;

use adshard_engine::event::Beacon;
use quick_xml::escape::escape;

use crate::event_url;
use crate::placed::{Placed, Source};

/// Keeps a text in the cache, and returns its URL there.
pub type Store<'s> = &'s mut dyn FnMut(&str) -> String;

/// Newest first, each with OpenRTB's numbers for it inline and as a wrapper.
const VERSIONS: [(&str, [u32; 2]); 5] =
    [("4.2", [13, 14]), ("4.1", [11, 12]), ("4.0", [7, 8]), ("3.0", [3, 6]), ("2.0", [2, 5])];

const TRACKED: [(&str, Beacon); 7] = [
    ("start", Beacon::VideoStart),
    ("firstQuartile", Beacon::FirstQuartile),
    ("midpoint", Beacon::Midpoint),
    ("thirdQuartile", Beacon::ThirdQuartile),
    ("complete", Beacon::VideoComplete),
    ("skip", Beacon::Skip),
    ("closeLinear", Beacon::Close),
];

/// XML has no way to write most control characters.
fn text(raw: &str) -> String {
    escape(raw.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")).into()
}

/// Several ads are a pod. Warnings are comments. It is the newest version among `protocols`, or else 4.2.
pub fn document<'p>(
    ads: impl IntoIterator<Item = &'p Placed<'p>, IntoIter: ExactSizeIterator>,
    protocols: &[u32],
    warnings: &[String],
    store: Store<'_>,
) -> String {
    let ads = ads.into_iter();
    let known = VERSIONS.iter().find(|(_, codes)| codes.iter().any(|code| protocols.contains(code)));
    let (version, is_pod) = (known.unwrap_or(&VERSIONS[0]).0, ads.len() > 1);
    let space = if version >= "4" { r#" xmlns="http://www.iab.com/VAST""# } else { "" };
    let mut xml = format!(r#"<?xml version="1.0" encoding="UTF-8"?><VAST version="{version}"{space}>"#);
    for ((id, body), number) in ads.filter_map(|ad| Some((text(ad.creative()), body(ad, version, store)?))).zip(1..) {
        let sequence = if is_pod { format!(r#" sequence="{number}""#) } else { String::new() };
        write!(xml, r#"<Ad id="{id}"{sequence}>{body}</Ad>"#).expect("memory takes every write");
    }
    xml.extend(warnings.iter().map(|warning| format!("<!-- {} -->", text(warning).replace('-', "&#45;"))));
    xml + "</VAST>"
}

fn body(ad: &Placed<'_>, version: &str, store: Store<'_>) -> Option<String> {
    let others = |event: &str| {
        if let Source::Campaign(creative) = &ad.source { Vec::from_iter(creative.trackers(event)) } else { Vec::new() }
    };
    let elements = |name: &str, attributes: &str, urls: Vec<&str>| {
        String::from_iter(urls.into_iter().map(|url| format!("<{name}{attributes}>{}</{name}>", text(url))))
    };
    let event = |(name, beacon): (&str, Beacon)| {
        let own = event_url::of_beacon(&ad.impression_url, beacon);
        elements("Tracking", &format!(r#" event="{name}""#), [vec![&*own], others(&beacon.to_string())].concat())
    };
    let events = format!("<TrackingEvents>{}</TrackingEvents>", TRACKED.map(event).concat());
    let impressions = elements("Impression", "", [vec![&*ad.impression_url], others("impression")].concat());
    let (start, click) = (format!("<AdSystem>adshard</AdSystem>{impressions}"), text(&ad.click_url));
    let clicks = elements("ClickTracking", "", others("click"));
    Some(match &ad.source {
        Source::Campaign(creative) => {
            let video = creative.content.video.as_ref()?;
            let (seconds, serving) = (video.seconds, xxhash_rust::xxh3::xxh3_128(ad.impression_url.as_bytes()));
            let serving =
                if version >= "4.1" { format!("<AdServingId>{serving:032x}</AdServingId>") } else { String::new() };
            let universal =
                if version >= "4" { r#"<UniversalAdId idRegistry="unknown">unknown</UniversalAdId>"# } else { "" };
            format!(
                "<InLine>{start}{serving}<AdTitle>{}</AdTitle><Creatives><Creative><Linear>{events}\
                 <Duration>{:02}:{:02}:{:02}</Duration><MediaFiles>\
                 <MediaFile delivery=\"progressive\" type=\"{}\" width=\"{}\" height=\"{}\">{}</MediaFile></MediaFiles>\
                 <VideoClicks><ClickThrough>{click}</ClickThrough>{clicks}</VideoClicks></Linear>\
                 {universal}</Creative></Creatives></InLine>",
                text(&creative.content.title),
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60,
                text(&video.mime),
                video.width,
                video.height,
                text(&video.url),
            )
        }
        Source::Bid { markup, win_url, .. } => format!(
            "<Wrapper>{start}<Creatives><Creative><Linear>{events}<VideoClicks><ClickTracking>{click}</ClickTracking></VideoClicks>\
             </Linear></Creative></Creatives><VASTAdTagURI>{}</VASTAdTagURI></Wrapper>",
            text(&if markup.is_empty() { win_url.to_string() } else { store(markup) }),
        ),
    })
}
