//! Reads DSPs and their placements.

use base64_simd::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::super::reader::{Fields, Reader};
use super::super::{Context, campaign, limits, scalar};
use super::{Booking, deals, mapping, terms};
use crate::catalog::document::{Node, Value};
use crate::creative::client_macros;
use crate::exchange::{BreakerSettings, Dsp, Exchange, Placement, PriceDetail, Protocol, Wire};
use crate::frequency::Scope;
use crate::money::Money;
use crate::names::fold;
use crate::sample::Sample;

const KEYS: &[&str] = &[
    "id",
    "endpoint",
    "slots",
    "timeout_ms",
    "cash_ratio",
    "auction",
    "review",
    "approved",
    "currency",
    "billing",
    "click_rate",
    "estimate_cpm",
    "targeting",
    "share",
    "paused",
    "start",
    "end",
    "dayparts",
    "caps",
    "block",
    "allow",
    "qps",
    "daily_requests",
    "daily_impressions",
    "breaker",
    "deals",
    "deals_only",
    "protocol",
    "encoding",
    "gzip",
    "http2",
    "headers",
    "mapping",
    "max_reply_bytes",
    "max_in_flight",
    "connections",
    "price_keys",
    "price_detail",
    "tcf_vendor",
    "sync_url",
    "client_macros",
    "preload_only",
];
const PLACEMENT: [&str; 5] = ["slot", "placement", "floor_cpm", "min_price", "estimate_cpm"];
const MAX_DSPS: usize = 1000;
const MAX_CLIENT_MACROS: usize = 100;
/// Those that we set.
const OUR_HEADERS: [&str; 6] =
    ["host", "content-length", "content-encoding", "transfer-encoding", "connection", "accept-encoding"];

/// Returns the bookings of the DSPs, and then those of their deals.
pub(super) fn read(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    context: &Context<'_>,
    home: &str,
    exchange: &mut Exchange,
) -> Vec<Booking> {
    if let Some(node) = catalog.list("dsps").nth(MAX_DSPS) {
        reader.faults.error(node.at, format!("there may be {MAX_DSPS} DSPs; remove some"));
    }
    let mut of_deals = Vec::new();
    let mut bookings = reader.objects(catalog.list("dsps"), ("DSP", KEYS), |reader, id, fields| {
        let (terms, targeting) = terms(reader, fields, context, id, Scope::Dsp(id));
        let position = exchange.dsps.len() as u32;
        let dsp = dsp(reader, id, fields, terms, context, home);
        if dsp.currency != home && exchange.rates.iter().all(|(code, _)| *code != dsp.currency) {
            reader.faults.error(
                fields.at,
                format!("there is no rate for {0}; under `exchange`, add `rates: {{{0}: …}}`", dsp.currency),
            );
        }
        reader.present(fields, "slots");
        let estimate = reader.optional(fields, "estimate_cpm", scalar::price);
        let placements = Vec::from_iter(
            fields.list("slots").filter_map(|node| placement(reader, node, context, position, estimate)),
        );
        let lacks_price = matches!(dsp.wire.protocol, Protocol::Vast)
            && placements.iter().any(|placement| placement.estimate_cpm.is_none());
        if lacks_price
            || dsp.click_rate.is_some() && placements.iter().any(|placement| placement.estimate_cpm.is_some())
        {
            let remedy = if lacks_price {
                "a VAST tag has no price; add `estimate_cpm`"
            } else {
                "an estimate is a CPM; remove `billing`"
            };
            reader.faults.error(fields.at, remedy.into());
        }
        let mut slots = Vec::from_iter(placements.iter().map(|placement| placement.slot));
        slots.sort_unstable();
        slots.dedup();
        of_deals.extend(deals::read(reader, fields, context, (position, &dsp), &slots, exchange));
        let mut known = hashbrown::HashSet::new();
        exchange
            .placements
            .extend(placements.into_iter().filter(|placement| known.insert((placement.slot, placement.id.clone()))));
        exchange.dsps.push(dsp);
        Some(Booking { targeting, slots })
    });
    bookings.extend(of_deals);
    bookings
}

fn dsp(
    reader: &mut Reader<'_>,
    id: &str,
    fields: Fields<'_>,
    terms: crate::exchange::Terms,
    context: &Context<'_>,
    home: &str,
) -> Dsp {
    let mut is = |key, [no, yes]: [&str; 2]| {
        reader.optional(fields, key, scalar::choice(&[(no, false), (yes, true)])).unwrap_or(false)
    };
    let (is_second_price, is_reviewed, is_by_click) = (
        is("auction", ["first_price", "second_price"]),
        is("review", ["after", "before"]),
        is("billing", ["cpm", "cpc"]),
    );
    for (key, is_used, needed) in [
        ("approved", is_reviewed, "review: before"),
        ("click_rate", is_by_click, "billing: cpc"),
        ("deals_only", fields.get("deals").is_some(), "deals"),
    ] {
        if let Some(node) = fields.get(key).filter(|_| !is_used) {
            reader.faults.error(node.at, format!("`{key}` needs `{needed}`; add that, or remove it"));
        }
    }
    let owns = |(_, audience): &(u32, &crate::catalog::Import)| audience.owner == Some(fold(id));
    let audiences = Vec::from_iter((0..).zip(context.audiences).filter(owns).map(|(position, _)| position));
    audiences.iter().for_each(|&position| context.used_audiences[position as usize].set(true));
    let positive = |text: &str| {
        limits::count(text)
            .and_then(|count| if count > 0 { Ok(count) } else { Err("write 1 or more, or `paused: true`".into()) })
    };
    let details = [("none", PriceDetail::None), ("range", PriceDetail::Range), ("exact", PriceDetail::Exact)];
    let keys = fields.get("price_keys").and_then(|node| reader.fields(node, &["encryption", "integrity"]));
    Dsp {
        id: id.into(),
        terms,
        wire: wire(reader, fields),
        currency: reader.optional(fields, "currency", scalar::currency).unwrap_or(home.into()),
        cash_ratio: reader.optional(fields, "cash_ratio", scalar::millionths(1)).unwrap_or(1_000_000),
        is_second_price,
        click_rate: is_by_click.then(|| {
            reader.optional(fields, "click_rate", scalar::millionths(1)).unwrap_or(campaign::DEFAULT_CLICKS_PER_MILLION)
        }),
        is_deals_only: reader.optional(fields, "deals_only", scalar::boolean).unwrap_or(false),
        approved: is_reviewed.then(|| reader.sorted(fields, "approved", |id| scalar::id(id).map(String::from))),
        share: reader.optional(fields, "share", scalar::millionths(0)).map_or(Sample::ALL, Sample),
        qps: reader.optional(fields, "qps", scalar::number(1..=100_000_000)),
        daily_requests: reader.optional(fields, "daily_requests", positive),
        daily_impressions: reader.optional(fields, "daily_impressions", positive),
        breaker: breaker(reader, fields),
        price_keys: keys.map(|keys| {
            ["encryption", "integrity"]
                .map(|name| reader.required_secrets(keys, name, key).into_iter().next().unwrap_or_default())
        }),
        price_detail: reader.optional(fields, "price_detail", scalar::choice(&details)).unwrap_or(PriceDetail::None),
        tcf_vendor: reader.optional(fields, "tcf_vendor", scalar::number(1..=65_535)).map(|id| id as u16),
        sync_url: reader.optional(fields, "sync_url", scalar::web_url).map(String::from),
        client_macros: client_macros(reader, fields),
        is_preload_only: reader.optional(fields, "preload_only", scalar::boolean).unwrap_or(false),
        audiences,
    }
}

fn client_macros(reader: &mut Reader<'_>, dsp: Fields<'_>) -> Vec<(String, String)> {
    let members = dsp.get("client_macros").and_then(|node| reader.members(node, "'{{CLICK_X}}': down_x"));
    let (mut all, names) = (Vec::new(), client_macros::NAMES.map(|name| (name, name)));
    for member in members.unwrap_or_default() {
        // A shorter one would be found in ordinary text, and could make that much longer.
        if !(4..=64).contains(&member.key.len()) || all.len() > 2 * MAX_CLIENT_MACROS {
            let remedy = format!("write up to {MAX_CLIENT_MACROS} macros of 4 to 64 bytes, each with its brackets");
            reader.faults.error(member.at, remedy);
        }
        let ours = reader.scalar(&member.node, &member.key, |name| scalar::choice(&names)(name.trim_matches('_')));
        all.extend(ours.into_iter().flat_map(|ours| client_macros::rewrites(&member.key, ours)));
    }
    all
}

fn key(text: &str) -> Result<Vec<u8>, String> {
    let bytes = URL_SAFE_NO_PAD
        .decode_to_vec(text.trim_end_matches('='))
        .or_else(|_| STANDARD_NO_PAD.decode_to_vec(text.trim_end_matches('=')));
    bytes.ok().filter(|bytes| bytes.len() >= 16).ok_or("write at least 16 bytes in base64".into())
}

fn wire(reader: &mut Reader<'_>, fields: Fields<'_>) -> Wire {
    let protocols =
        [("openrtb-2.6", Protocol::OpenRtb26), ("openrtb-2.5", Protocol::OpenRtb25), ("vast", Protocol::Vast)];
    let protocol = reader.optional(fields, "protocol", scalar::choice(&protocols)).unwrap_or(Protocol::OpenRtb26);
    for key in ["encoding", "gzip", "mapping", "deals"].into_iter().filter(|_| matches!(protocol, Protocol::Vast)) {
        fields
            .get(key)
            .into_iter()
            .for_each(|node| reader.faults.error(node.at, format!("`{key}` is for OpenRTB; remove it")));
    }
    let mut headers = Vec::new();
    for member in
        fields.get("headers").and_then(|node| reader.members(node, "authorization: Bearer …")).unwrap_or_default()
    {
        let name = member.key.to_ascii_lowercase();
        if name.is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            || OUR_HEADERS.contains(&&*name)
        {
            reader.faults.error(member.at, format!("`{name}` is not a header that can be set; remove it"));
        }
        let plain = |text: &str| {
            Some(text.to_owned())
                .filter(|_| text.bytes().all(|byte| (b' '..=b'~').contains(&byte)))
                .ok_or("write ASCII on one line".into())
        };
        headers.extend(reader.secrets(&member.node, &member.key, plain).into_iter().next().map(|value| (name, value)));
    }
    let mut number = |key, range, usual| reader.optional(fields, key, scalar::number(range)).unwrap_or(usual);
    let (timeout_ms, max_reply_bytes) =
        (number("timeout_ms", 1..=5000, 150), number("max_reply_bytes", 1024..=4 << 20, 256 << 10));
    let (max_in_flight, connections) = (number("max_in_flight", 1..=65_536, 4096), number("connections", 0..=4096, 4));
    Wire {
        endpoint: reader.required_secret(fields, "endpoint", scalar::endpoint).unwrap_or_default(),
        protocol,
        is_protobuf: reader
            .optional(fields, "encoding", scalar::choice(&[("json", false), ("protobuf", true)]))
            .unwrap_or(false),
        is_gzip: reader.optional(fields, "gzip", scalar::boolean).unwrap_or(false),
        is_http2: reader.optional(fields, "http2", scalar::boolean).unwrap_or(false),
        headers,
        mapping: mapping::read(reader, fields),
        timeout_ms,
        max_reply_bytes,
        max_in_flight,
        connections,
    }
}

fn breaker(reader: &mut Reader<'_>, dsp: Fields<'_>) -> BreakerSettings {
    let usual = BreakerSettings { min_requests: 100, error_rate: 500_000, window_seconds: 10, open_seconds: 30 };
    let Some(fields) =
        dsp.get("breaker").and_then(|node| reader.fields(node, &["min_requests", "error_rate", "window", "open"]))
    else {
        return usual;
    };
    BreakerSettings {
        min_requests: reader
            .optional(fields, "min_requests", scalar::number(1..=u32::MAX))
            .unwrap_or(usual.min_requests),
        error_rate: reader.optional(fields, "error_rate", scalar::millionths(1)).unwrap_or(usual.error_rate),
        window_seconds: reader.optional(fields, "window", scalar::seconds).unwrap_or(usual.window_seconds),
        open_seconds: reader.optional(fields, "open", scalar::seconds).unwrap_or(usual.open_seconds),
    }
}

/// A slot's ID alone, or with what the DSP has for it.
fn placement(
    reader: &mut Reader<'_>,
    node: &Node<'_>,
    context: &Context<'_>,
    dsp: u32,
    estimate_cpm: Option<Money>,
) -> Option<Placement> {
    let fields = if matches!(node.value, Value::Map(_)) { reader.fields(node, &PLACEMENT) } else { None };
    let position = |id| campaign::slot_position(id, context);
    let slot = match fields {
        Some(fields) => reader.required(fields, "slot", position),
        None => reader.scalar(node, "slots", position),
    }?;
    let mut amount = |key| reader.optional(fields?, key, scalar::price);
    let (floor_cpm, min_price, estimate_cpm) =
        (amount("floor_cpm"), amount("min_price").unwrap_or_default(), amount("estimate_cpm").or(estimate_cpm));
    let id = fields
        .and_then(|fields| reader.optional(fields, "placement", scalar::id))
        .unwrap_or(context.slots[slot as usize].id);
    Some(Placement { slot, dsp, id: id.into(), floor_cpm, min_price, estimate_cpm, filters: Vec::new() })
}
