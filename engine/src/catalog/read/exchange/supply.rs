//! Reads the formats that a slot offers to bidders.

use serde_json::json;

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::exchange::{NativeSupply, Supply, VideoSupply};

pub(crate) const MAX_VIDEO_SECONDS: u32 = 3600;

/// Replaces those that the place gives.
pub(in super::super) fn read(reader: &mut Reader<'_>, place: Fields<'_>, supply: &mut Supply) {
    supply.has_floor |= place.get("floor_cpm").is_some();
    if place.get("sizes").is_some() {
        supply.sizes = place.list("sizes").filter_map(|node| reader.scalar(node, "sizes", size)).collect();
    }
    if place.get("native").is_some() {
        supply.native = reader.section(place, "native", &["image", "title_length"]).map(|fields| {
            let length = reader.optional(fields, "title_length", scalar::number(1..=1000));
            native(reader.optional(fields, "image", size), true, length)
        });
    }
    if place.get("video").is_some() {
        supply.video =
            reader.section(place, "video", &["size", "mimes", "min_duration", "max_duration"]).map(|fields| {
                video(
                    reader.optional(fields, "size", size),
                    reader.sorted(fields, "mimes", mime),
                    durations(reader, fields),
                )
            });
    }
}

pub(in super::super) fn native(least: Option<[u16; 2]>, needs_image: bool, title_length: Option<u32>) -> NativeSupply {
    let image =
        least.map_or(json!({ "type": 3 }), |[width, height]| json!({ "type": 3, "wmin": width, "hmin": height }));
    let assets = json!([
        { "id": 1, "required": 1, "title": { "len": title_length.unwrap_or(90) } },
        { "id": 2, "required": u8::from(needs_image), "img": image },
        { "id": 3, "data": { "type": 2 } },
        { "id": 4, "data": { "type": 1 } },
    ]);
    let request = json!({ "ver": "1.2", "assets": assets, "eventtrackers": [{ "event": 1, "methods": [1] }] });
    NativeSupply { request: request.to_string(), needs_image }
}

pub(in super::super) fn video(size: Option<[u16; 2]>, mimes: Vec<String>, seconds: [u32; 2]) -> VideoSupply {
    VideoSupply { size, mimes: if mimes.is_empty() { vec!["video/mp4".into()] } else { mimes }, seconds }
}

/// The shortest and the longest, in seconds.
pub(in super::super) fn durations(reader: &mut Reader<'_>, fields: Fields<'_>) -> [u32; 2] {
    let mut seconds = |key| reader.optional(fields, key, scalar::seconds);
    let seconds = [seconds("min_duration").unwrap_or(0), seconds("max_duration").unwrap_or(MAX_VIDEO_SECONDS)];
    if seconds[0] > seconds[1] {
        reader.faults.error(fields.at, "`max_duration` is below `min_duration`; correct one of them".into());
    }
    seconds
}

pub(in super::super) fn size(text: &str) -> Result<[u16; 2], String> {
    let length = |side: &str| side.trim().parse::<u16>().ok().filter(|&pixels| pixels > 0);
    let size = text.split_once(['x', 'X', '×']).and_then(|(width, height)| Some([length(width)?, length(height)?]));
    size.ok_or_else(|| format!("write a size such as `300x250`, not `{text}`"))
}

pub(in super::super) fn mime(text: &str) -> Result<String, String> {
    Some(scalar::id(text)?.to_owned())
        .filter(|_| text.contains('/'))
        .ok_or_else(|| format!("write a type such as `video/mp4`, not `{text}`"))
}
