//! Reads the exchange's own settings and its floors. Each other part has a file of its own.

mod deals;
mod dsps;
mod filters;
mod mapping;
pub(super) mod supply;

use super::reader::{Fields, Reader};
use super::{Context, campaign, caps, guard, scalar, schedule};
use crate::catalog::document::{Node, Value};
use crate::exchange::filter::Downloads;
use crate::exchange::{Exchange, FloorRule, OtherSellers, Terms};
use crate::frequency::{Cap, Scope};
use crate::money::Money;
use crate::spelling::suggest;
use crate::targeting::Expr;

const KEYS: [&str; 8] = ["domain", "seller_id", "site", "app", "rates", "increment", "origins", "ads_txt"];
const FLOOR: (&str, &[&str]) = ("floor", &["id", "cpm", "slots", "dsps", "targeting", "start", "end", "dayparts"]);
pub(super) const DOWNLOADS: [(&str, Downloads); 3] =
    [("allow", Downloads::Allow), ("disclosed", Downloads::Disclosed), ("refuse", Downloads::Refuse)];
const MAX_RATE: u128 = 1_000_000 * Money::ONE.nanos();

/// The targeting of a DSP, a deal or a floor, and the slots that it is for.
#[derive(Debug)]
pub struct Booking {
    pub targeting: Expr,
    pub slots: Vec<u32>,
}

/// The bookings are in the order of the matcher's entries.
pub(super) fn read(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    context: &Context<'_>,
    currency: &str,
) -> (Exchange, Vec<Booking>) {
    let mut exchange = Exchange { increment: Money::from_nanos(10_000_000), ..Exchange::default() };
    if let Some(fields) = catalog.get("exchange").and_then(|node| reader.fields(node, &KEYS)) {
        settings(reader, fields, &mut exchange);
    }
    let mut bookings = dsps::read(reader, catalog, context, currency, &mut exchange);
    let floors = reader.objects(catalog.list("floors"), FLOOR, |reader, id, fields| {
        let (dsps, schedule) =
            (dsp_positions(reader, fields, &exchange), schedule::read(reader, fields, context.calendar));
        let (targeting, _) = campaign::publishers_targeting(reader, fields, context);
        let narrowings = [&["dsps"][..], &["slots"], &["targeting"], &["start", "end", "dayparts"]];
        let specificity = narrowings
            .iter()
            .fold(0, |bits, keys| bits << 1 | u8::from(keys.iter().any(|key| fields.get(key).is_some())));
        let booking = Booking { targeting, slots: slots_or_all(reader, fields, context) };
        Some((
            FloorRule {
                id: id.into(),
                cpm: reader.required(fields, "cpm", Money::parse)?,
                schedule,
                dsps,
                specificity,
            },
            booking,
        ))
    });
    for (floor, booking) in floors {
        exchange.floors.push(floor);
        bookings.push(booking);
    }
    filters::read(reader, catalog, context, &mut exchange);
    exchange.placements.sort_by_key(|placement| (placement.slot, placement.dsp));
    exchange.slots = context.slots.iter().map(|slot| slot.supply.clone()).collect();
    for (supply, slot) in exchange.slots.iter_mut().zip(0..) {
        supply.placements = [slot, slot + 1]
            .map(|bound| exchange.placements.partition_point(|placement| placement.slot < bound) as u32);
    }
    for key in ["floors", "filters"].into_iter().filter(|_| catalog.list("dsps").next().is_none()) {
        catalog
            .list(key)
            .take(1)
            .for_each(|node| reader.faults.warning(node.at, format!("`{key}` are for bids, and there are no `dsps`")));
    }
    (exchange, bookings)
}

fn settings(reader: &mut Reader<'_>, fields: Fields<'_>, exchange: &mut Exchange) {
    if fields.get("domain").or(fields.get("seller_id")).is_some() {
        exchange.node = reader
            .required(fields, "domain", scalar::host)
            .zip(reader.required(fields, "seller_id", scalar::id).map(String::from));
    }
    if fields.get("site").or(fields.get("app")).is_some() {
        let key = reader.one_of(fields, &["site", "app"]);
        let node =
            key.and_then(|key| fields.get(key)).filter(|node| reader.members(node, "domain: news.example").is_some());
        exchange.property = key.map(String::from).zip(node.map(|node| json(node, "").to_string()));
    }
    exchange.increment = reader.optional(fields, "increment", Money::parse).unwrap_or(exchange.increment);
    let rate = |text: &str| {
        Some(Money::parse(text)?)
            .filter(|rate| (1..=MAX_RATE).contains(&rate.nanos()))
            .ok_or("write a rate above 0, and up to a million".into())
    };
    for member in fields.get("rates").and_then(|node| reader.members(node, "EUR: 1.08")).unwrap_or_default() {
        let code = scalar::currency(&member.key).map_err(|remedy| reader.faults.error(member.at, remedy)).ok();
        exchange.rates.extend(code.zip(reader.scalar(&member.node, &member.key, rate)));
    }
    let origin = |text: &str| scalar::web_url(text).map(|url| url.trim_end_matches('/').to_ascii_lowercase());
    exchange.origins = reader.sorted(fields, "origins", origin);
    let Some(fields) = fields.get("ads_txt").and_then(|node| reader.fields(node, &["sites", "apps", "others"])) else {
        return;
    };
    let others = [("allow", OtherSellers::Allow), ("refuse", OtherSellers::Refuse), ("crawl", OtherSellers::Crawl)];
    exchange.other_sellers = reader.optional(fields, "others", scalar::choice(&others)).unwrap_or_default();
    for (key, file, known) in
        [("sites", "ads.txt", &["domain", "url"][..]), ("apps", "app-ads.txt", &["bundle", "domain", "url"])]
    {
        for node in fields.list(key) {
            let Some(property) = reader.fields(node, known) else { continue };
            let domain = reader.required(property, "domain", scalar::host).unwrap_or_default();
            let url = reader
                .optional(property, "url", scalar::web_url)
                .map_or_else(|| format!("https://{domain}/{file}"), String::from);
            let name = if key == "apps" {
                reader.required(property, "bundle", scalar::id).map(str::to_lowercase)
            } else {
                Some(domain)
            };
            exchange.sellers.extend(name.map(|name| (name, url)));
        }
    }
    exchange.sellers.sort_unstable();
}

/// Of OpenRTB's site or app, where only a few members are numbers.
fn json(node: &Node<'_>, key: &str) -> serde_json::Value {
    match &node.value {
        Value::Null => serde_json::Value::Null,
        Value::Text(text) if matches!(key, "mobile" | "paid" | "privacypolicy" | "cattax") => {
            text.parse::<u32>().map_or_else(|_| text[..].into(), Into::into)
        }
        Value::Text(text) => text[..].into(),
        Value::List(items) => items.iter().map(|item| json(item, key)).collect(),
        Value::Map(members) => {
            members.iter().map(|member| (member.key.to_string(), json(&member.node, &member.key))).collect()
        }
    }
}

fn slots_or_all(reader: &mut Reader<'_>, fields: Fields<'_>, context: &Context<'_>) -> Vec<u32> {
    if fields.get("slots").is_some() {
        campaign::slots(reader, fields, context)
    } else {
        (0..context.slots.len() as u32).collect()
    }
}

/// Empty if it is for all.
fn dsp_positions(reader: &mut Reader<'_>, fields: Fields<'_>, exchange: &Exchange) -> Vec<u32> {
    reader.sorted(fields, "dsps", |id| dsp_position(id, exchange))
}

pub(super) fn dsp_position(id: &str, exchange: &Exchange) -> Result<u32, String> {
    let ids = || exchange.dsps.iter().map(|dsp| dsp.id.as_str());
    let unknown = || format!("unknown DSP `{id}`; {}", suggest(id, ids(), "declare it under `dsps`"));
    ids().position(|known| known == id).map(|at| at as u32).ok_or_else(unknown)
}

/// Of a DSP, or of one of its deals.
fn terms(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    context: &Context<'_>,
    dsp: &str,
    scope: Scope<'_>,
) -> (Terms, Expr) {
    let (targeting, text) = campaign::targeting(reader, fields, context).unwrap_or((Expr::ALWAYS, ""));
    let terms = Terms {
        paused: reader.optional(fields, "paused", scalar::boolean).unwrap_or(false),
        schedule: schedule::read(reader, fields, context.calendar),
        guard: guard::read(reader, fields, context, Some(dsp), &targeting),
        caps: Cap::pack(&caps::read(reader, fields, scope)),
        targeting: text.into(),
    };
    (terms, targeting)
}
