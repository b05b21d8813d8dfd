//! What Prebid's clients ask for in `ext.prebid`: price buckets, and ads in the cache.

use adshard_engine::json::JsonReader;
use adshard_engine::money::Money;
use jiter::Peek;

use crate::json::{Lenient, Parsed};

const CENT: u128 = 10_000_000;
const MAX_RANGES: usize = 64;

pub(super) struct Options {
    /// Each range's end and step, in billionths.
    ranges: Vec<[u128; 2]>,
    decimals: usize,
    pub caches_bids: bool,
    pub caches_vast: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { ranges: named("medium"), decimals: 2, caches_bids: false, caches_vast: false }
    }
}

fn named(granularity: &str) -> Vec<[u128; 2]> {
    let cents: &[[u128; 2]] = match granularity {
        "low" => &[[500, 50]],
        "high" => &[[2000, 1]],
        "auto" => &[[500, 5], [1000, 10], [2000, 50]],
        "dense" => &[[300, 1], [800, 5], [2000, 50]],
        _ => &[[2000, 10]],
    };
    cents.iter().map(|range| range.map(|cents| cents * CENT)).collect()
}

pub(super) fn read(json: &mut JsonReader<'_>, options: &mut Options) -> Parsed {
    json.object(|json, key| match &*key {
        "cache" => json.object(|json, key| {
            (options.caches_bids, options.caches_vast) =
                (options.caches_bids || key == "bids", options.caches_vast || key == "vastxml");
            json.skip()
        }),
        "targeting" => json.member("pricegranularity", |json| granularity(json, options)),
        _ => json.skip(),
    })
}

fn granularity(json: &mut JsonReader<'_>, options: &mut Options) -> Parsed {
    if json.peek()? == Peek::String {
        return json.text().map(|name| options.ranges = named(&name));
    }
    let mut ranges = Vec::new();
    json.object(|json, key| match &*key {
        "precision" => json.number().map(|decimals| options.decimals = decimals.unwrap_or(2).min(6) as usize),
        "ranges" => json.each(|json| {
            let mut range = [0; 2];
            json.object(|json, key| match ["max", "increment"].iter().position(|&name| name == key) {
                Some(at) => json.text().map(|text| range[at] = Money::parse_rounded(&text).map_or(0, Money::nanos)),
                None => json.skip(),
            })?;
            ranges.extend((!range.contains(&0) && ranges.len() < MAX_RANGES).then_some(range));
            Ok(())
        }),
        _ => json.skip(),
    })?;
    ranges.sort_unstable();
    (!ranges.is_empty()).then(|| options.ranges = ranges);
    Ok(())
}

impl Options {
    /// In whole numbers, where 2.13 is never 2.1299….
    pub(super) fn bucket(&self, price: Money) -> String {
        let (mut bucket, price) = (0, price.nanos());
        for &[end, step] in &self.ranges {
            if price < end {
                bucket += (price - bucket) / step * step;
                break;
            }
            bucket = end;
        }
        let (whole, fraction) = (bucket / Money::ONE.nanos(), format!(".{:09}", bucket % Money::ONE.nanos()));
        format!("{whole}{}", &fraction[..self.decimals + self.decimals.min(1)])
    }
}
