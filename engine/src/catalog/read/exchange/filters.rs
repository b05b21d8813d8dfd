//! Reads the filters for bids, and notes with each placement which of them apply.

use super::super::reader::{Fields, Reader};
use super::super::{Context, scalar};
use super::{DOWNLOADS, dsp_positions, slots_or_all};
use crate::exchange::filter::Filter;
use crate::exchange::{Exchange, words};

const KEYS: &[&str] = &[
    "id",
    "slots",
    "dsps",
    "categories",
    "advertisers",
    "apps",
    "attributes",
    "creatives",
    "assets",
    "words",
    "downloads",
    "repeat",
    "max_per_dsp",
    "max_per_advertiser",
];
/// Each may add a cap to an ad, whose URLs carry them all.
const MAX_REPEATS: usize = 8;

pub(super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>, context: &Context<'_>, exchange: &mut Exchange) {
    let (mut positions, mut repeats) = (0.., hashbrown::HashSet::new());
    exchange.filters = reader.objects(catalog.list("filters"), ("filter", KEYS), |reader, id, fields| {
        let (slots, dsps, position) =
            (slots_or_all(reader, fields, context), dsp_positions(reader, fields, exchange), positions.next()?);
        for placement in &mut exchange.placements {
            let applies =
                slots.binary_search(&placement.slot).is_ok() && (dsps.is_empty() || dsps.contains(&placement.dsp));
            placement.filters.extend(applies.then_some(position));
        }
        let repeat_seconds = reader.optional(fields, "repeat", scalar::seconds);
        if repeat_seconds.is_some_and(|seconds| repeats.insert(seconds)) && repeats.len() > MAX_REPEATS {
            reader
                .faults
                .error(fields.at, format!("filters may have {MAX_REPEATS} different `repeat` times; use one of those"));
        }
        let text = |text: &str| scalar::id(text).map(String::from);
        let word = |text: &str| {
            Some(words::normalise(scalar::id(text)?).0)
                .filter(|word| !word.is_empty())
                .ok_or("a word needs a letter or a digit".into())
        };
        let asset = |text: &str| {
            if text.contains('/') {
                scalar::text(text).map(String::from)
            } else {
                scalar::id(text).map(str::to_ascii_lowercase)
            }
        };
        Some(Filter {
            id: id.into(),
            creatives: reader.sorted(fields, "creatives", text),
            assets: reader.sorted(fields, "assets", asset),
            categories: reader.sorted(fields, "categories", |text| scalar::id(text).map(str::to_ascii_uppercase)),
            advertisers: reader.sorted(fields, "advertisers", scalar::host),
            apps: reader.sorted(fields, "apps", text),
            attributes: reader.sorted(fields, "attributes", |text| scalar::number(1..=100_000)(text)),
            downloads: reader.optional(fields, "downloads", scalar::choice(&DOWNLOADS)).unwrap_or_default(),
            words: reader.sorted(fields, "words", word),
            repeat_seconds,
            max_per_dsp: reader.optional(fields, "max_per_dsp", scalar::number(1..=100)),
            max_per_advertiser: reader.optional(fields, "max_per_advertiser", scalar::number(1..=100)),
        })
    });
}
