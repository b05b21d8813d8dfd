//! Reads the formats that a slot offers to bidders.

use serde_json::json;

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::catalog::document::Value;
use crate::exchange::{NativeSupply, Supply, VideoSupply};

pub(crate) const MAX_VIDEO_SECONDS: u32 = 3600;

pub(in super::super) fn read(reader: &mut Reader<'_>, slot: Fields<'_>) -> Supply {
    let sizes = slot.list("sizes").filter_map(|node| reader.scalar(node, "sizes", size)).collect();
    let native = section(reader, slot, "native", &["image", "title_length"]).map(|fields| {
        let (size, length) = (
            fields.and_then(|fields| reader.optional(fields, "image", size)),
            fields.and_then(|fields| reader.optional(fields, "title_length", scalar::number(1..=1000))),
        );
        let image =
            size.map_or(json!({ "type": 3 }), |[width, height]| json!({ "type": 3, "wmin": width, "hmin": height }));
        let assets = json!([
            { "id": 1, "required": 1, "title": { "len": length.unwrap_or(90) } },
            { "id": 2, "required": 1, "img": image },
            { "id": 3, "data": { "type": 2 } },
            { "id": 4, "data": { "type": 1 } },
        ]);
        NativeSupply {
            request: json!({ "ver": "1.2", "assets": assets, "eventtrackers": [{ "event": 1, "methods": [1] }] })
                .to_string(),
        }
    });
    let video = section(reader, slot, "video", &["size", "mimes", "min_duration", "max_duration"]).map(|fields| {
        let mut seconds = |key| fields.and_then(|fields| reader.optional(fields, key, scalar::seconds));
        let seconds = [seconds("min_duration").unwrap_or(0), seconds("max_duration").unwrap_or(MAX_VIDEO_SECONDS)];
        if let Some(fields) = fields.filter(|_| seconds[0] > seconds[1]) {
            reader.faults.error(fields.at, "`max_duration` is below `min_duration`; correct one of them".into());
        }
        let mimes = fields.map(|fields| reader.sorted(fields, "mimes", mime)).filter(|mimes| !mimes.is_empty());
        VideoSupply {
            size: fields.and_then(|fields| reader.optional(fields, "size", size)),
            mimes: mimes.unwrap_or(vec!["video/mp4".into()]),
            seconds,
        }
    });
    Supply { sizes, native, video, placements: [0; 2], has_floor: slot.get("floor_cpm").is_some() }
}

/// It may be written as `true`, which has no fields.
fn section<'a>(reader: &mut Reader<'_>, slot: Fields<'a>, key: &str, known: &[&str]) -> Option<Option<Fields<'a>>> {
    match slot.get(key)? {
        node if matches!(node.value, Value::Text(_)) => reader.scalar(node, key, scalar::boolean)?.then_some(None),
        node => Some(reader.fields(node, known)),
    }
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
