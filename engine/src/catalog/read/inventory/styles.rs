//! Reads styles.

use super::super::exchange::supply;
use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::auction::{Format, Part, Parts};
use crate::exchange::Supply;
use crate::inventory::style::Style;
use crate::spelling::suggest;
use crate::targeting::{AttributeId, Kind};

const KEYS: &[&str] = &[
    "id",
    "format",
    "size",
    "min_size",
    "ratio",
    "tolerance",
    "requires",
    "title_length",
    "description_length",
    "min_duration",
    "max_duration",
    "min_sdk",
];
const MAX_STYLES: usize = 10_000;
const USUAL_TOLERANCE: u32 = 50_000;

pub(in super::super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>) -> Vec<Style> {
    if let Some(node) = catalog.list("styles").nth(MAX_STYLES) {
        reader.faults.error(node.at, format!("there may be {MAX_STYLES} styles; remove some"));
    }
    reader.objects(catalog.list("styles").take(MAX_STYLES), ("style", KEYS), |reader, id, fields| {
        let formats = Format::ALL.map(|(format, name)| (name, format));
        let format = reader.required(fields, "format", scalar::choice(&formats)).unwrap_or_default();
        let is_timed = matches!(format, Format::Video | Format::Audio);
        for (keys, is_used, needed) in [
            (&["min_duration", "max_duration"][..], is_timed, "a video or audio style"),
            (&["size", "min_size", "ratio"], format != Format::Audio, "a style with a picture"),
            (&["tolerance"], fields.get("ratio").is_some(), "a style with a `ratio`"),
        ] {
            for (key, node) in keys.iter().filter(|_| !is_used).filter_map(|key| Some((key, fields.get(key)?))) {
                reader.faults.error(node.at, format!("`{key}` is for {needed}; remove it"));
            }
        }
        let parts = [("title", Part::Title), ("image", Part::Image), ("description", Part::Description)];
        let required =
            fields.list("requires").filter_map(|node| reader.scalar(node, "requires", scalar::choice(&parts)));
        let has_picture =
            format == Format::Native && ["size", "min_size", "ratio"].iter().any(|key| fields.get(key).is_some());
        let parts = Parts::from_iter(required.chain(has_picture.then_some(Part::Image))).0;
        let version =
            |text| Kind::Version.read(AttributeId(0), text).ok_or(format!("write {}", Kind::Version.example()));
        Some(Style {
            id: id.into(),
            format: format as u8,
            parts,
            size: reader.optional(fields, "size", supply::size),
            min_size: reader.optional(fields, "min_size", supply::size).unwrap_or_default(),
            ratio: reader.optional(fields, "ratio", scalar::ratio),
            tolerance: f64::from(
                reader.optional(fields, "tolerance", scalar::millionths(0)).unwrap_or(USUAL_TOLERANCE),
            ) / 1e6,
            lengths: ["title_length", "description_length"]
                .map(|key| reader.optional(fields, key, scalar::number(1..=10_000)).unwrap_or(u32::MAX)),
            seconds: supply::durations(reader, fields),
            min_sdk: reader.optional(fields, "min_sdk", version).map_or(0, |version| version.0),
        })
    })
}

pub(super) fn position(styles: &[Style]) -> impl Fn(&str) -> Result<u16, String> {
    move |id| {
        let ids = || styles.iter().map(|style| style.id.as_str());
        let unknown =
            || format!("unknown style `{id}`; {}", suggest(id, ids(), "declare it under the catalog's `styles`"));
        ids().position(|known| known == id).map(|at| at as u16).ok_or_else(unknown)
    }
}

/// Offers to bidders what the styles take, in each format that the slot says nothing of itself.
pub(super) fn offer(styles: &[&Style], supply: &mut Supply) {
    let of = |format| styles.iter().filter(move |style| style.format() == format);
    let least = |style: &&Style| style.size.unwrap_or(style.min_size);
    if supply.sizes.is_empty() {
        supply.sizes.extend(of(Format::Banner).map(least).filter(|size| !size.contains(&0)));
    }
    if let (None, Some(length)) = (&supply.native, of(Format::Native).map(|style| style.lengths[0]).max()) {
        let image = of(Format::Native).map(least).reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])]);
        let needs_image = of(Format::Native).all(|style| style.parts & Parts::from_iter([Part::Image]).0 != 0);
        let length = Some(length).filter(|&length| length < u32::MAX);
        supply.native = Some(supply::native(image.filter(|size| !size.contains(&0)), needs_image, length));
    }
    let seconds = of(Format::Video).map(|style| style.seconds).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    if let (None, Some(seconds)) = (&supply.video, seconds) {
        supply.video = Some(supply::video(of(Format::Video).find_map(|style| style.size), Vec::new(), seconds));
    }
}
