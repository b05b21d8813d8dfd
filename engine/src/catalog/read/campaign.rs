//! Reads campaigns.

use std::ops::Range;

use hashbrown::HashSet;

use super::reader::{Fields, Reader};
use super::{Context, Group, Groups, arrangement, caps, creative, guard, limits, scalar, schedule};
use crate::budget::Owner;
use crate::catalog::document::{Node, Value};
use crate::catalog::fault::Offset;
use crate::catalog::{Campaign, Price, Tier};
use crate::event::EventKind;
use crate::frequency::{Cap, Scope};
use crate::names::fold;
use crate::snapshot::layout::Arrangement;
use crate::spelling::suggest;
use crate::targeting::{self, Expr};

const KEYS: [&str; 28] = [
    "id",
    "advertiser",
    "slots",
    "price",
    "creatives",
    "targeting",
    "caps",
    "tier",
    "category",
    "exclusive",
    "paused",
    "start",
    "end",
    "dayparts",
    "budget",
    "goal",
    "pacing",
    "share",
    "block",
    "allow",
    "product",
    "draft",
    "groups",
    "fallback",
    "position",
    "roadblock",
    "companions",
    "checks",
];
const TIERS: [(&str, Tier); 5] = [
    ("sponsorship", Tier::Sponsorship),
    ("guaranteed", Tier::Guaranteed),
    ("preferred", Tier::Preferred),
    ("standard", Tier::Standard),
    ("house", Tier::House),
];
pub(super) const DEFAULT_CLICKS_PER_MILLION: u32 = 10_000;
/// Finding each fault's place in an expression reads the expression again.
const MAX_PLACED_FAULTS: usize = 100;

pub(super) fn read_all<'a>(reader: &mut Reader<'_>, catalog: Fields<'a>, context: &Context<'_>) -> Vec<Campaign<'a>> {
    reader.objects(catalog.list("campaigns"), ("campaign", &KEYS), |reader, id, fields| {
        let errors_before = reader.faults.errors();
        campaign(reader, id, fields, context).filter(|_| reader.faults.errors() == errors_before)
    })
}

/// Every value that campaigns give for `key`, folded.
pub(super) fn values_of(catalog: Fields<'_>, key: &str) -> HashSet<String> {
    let value = |campaign: &Node<'_>| {
        let Value::Map(members) = &campaign.value else { return None };
        let Value::Text(text) = &members.iter().find(|member| member.key == key)?.node.value else { return None };
        Some(fold(text))
    };
    catalog.list("campaigns").filter_map(value).collect()
}

fn campaign<'a>(
    reader: &mut Reader<'_>,
    id: &'a str,
    fields: Fields<'a>,
    context: &Context<'_>,
) -> Option<Campaign<'a>> {
    let advertiser = reader.required(fields, "advertiser", scalar::id);
    let category = reader.optional(fields, "category", scalar::id);
    let exclusive = reader.optional(fields, "exclusive", scalar::boolean).unwrap_or(false);
    if exclusive && fields.get("category").is_none() {
        reader.faults.error(fields.at, "`exclusive` keeps out other ads of its category; add `category`".into());
    }
    let mut caps = caps::read(reader, fields, Scope::Campaign(id));
    let mut limits = limits::read(reader, fields, Owner::campaign(id));
    let tier = reader.optional(fields, "tier", scalar::choice(&TIERS)).unwrap_or(Tier::Standard);
    let schedule = schedule::read(reader, fields, context.calendar);
    let pacing = limits::pacing(reader, fields, tier, &limits, schedule.end);
    let share = reader.optional(fields, "share", scalar::millionths(1));
    if let Some(node) = fields.get("share").filter(|_| tier != Tier::Sponsorship) {
        reader.faults.error(node.at, "only a sponsorship has a `share`; add `tier: sponsorship`, or remove it".into());
    }
    for group in [group(&context.advertisers, advertiser), group(&context.categories, category)].into_iter().flatten() {
        caps.extend(&group.caps);
        limits.extend(&group.limits);
    }
    let conversions = group(&context.advertisers, advertiser).and_then(|advertiser| advertiser.conversions.as_ref());
    let price = price(reader, fields);
    let (targeting, targeting_text) = targeting(reader, fields, context).unwrap_or((Expr::ALWAYS, ""));
    let slots = slots(reader, fields, context);
    let mut arrangement = arrangement::read(reader, fields, (tier, &slots), context);
    let booked = &[&slots[..], &arrangement.companions].concat();
    let owner = creative::Owner { id, advertiser: advertiser.unwrap_or_default(), slots: booked, conversions };
    let creatives;
    (creatives, arrangement.groups) = creative::read_all(reader, fields, &owner, context);
    let is_draft = reader.optional(fields, "draft", scalar::boolean).unwrap_or(false);
    Some(Campaign {
        product: reader.optional(fields, "product", scalar::id),
        arrangement: (arrangement != Arrangement::default()).then(|| arrangement.into()),
        is_draft,
        at: fields.at,
        id,
        category,
        exclusive,
        paused: reader.optional(fields, "paused", scalar::boolean).unwrap_or(false) || is_draft,
        slots,
        tier,
        guard: guard::read(reader, fields, context, Some(advertiser.unwrap_or_default()), &targeting),
        targeting,
        targeting_text,
        schedule,
        pacing,
        share,
        caps: Cap::strictest(caps),
        window_seconds: conversions.map_or([0; 2], |conversions| conversions.window_seconds),
        creatives,
        limits,
        advertiser: advertiser?,
        price: price?,
    })
}

fn group<'g>(groups: &'g Groups, id: Option<&str>) -> Option<&'g Group> {
    groups.get(&fold(id.filter(|_| !groups.is_empty())?))
}

pub(super) fn slot_position(id: &str, context: &Context<'_>) -> Result<u32, String> {
    context.slot_positions.get(id).copied().ok_or_else(|| {
        let remedy = suggest(id, context.slots.iter().map(|slot| slot.id), "declare it under the catalog's `slots`");
        format!("unknown slot `{id}`; {remedy}")
    })
}

pub(super) fn slots(reader: &mut Reader<'_>, fields: Fields<'_>, context: &Context<'_>) -> Vec<u32> {
    reader.present(fields, "slots");
    reader.sorted(fields, "slots", |id| slot_position(id, context))
}

fn price(reader: &mut Reader<'_>, campaign: Fields<'_>) -> Option<Price> {
    let node = reader.present(campaign, "price")?;
    let fields = reader.fields(node, &["cpm", "cpc", "click_rate"])?;
    let clicks_per_million = reader.optional(fields, "click_rate", scalar::millionths(1));
    let key = reader.one_of(fields, &["cpm", "cpc"])?;
    let amount = reader.required(fields, key, scalar::price)?.nanos();
    if key == "cpm" && clicks_per_million.is_some() {
        return reader.error(fields.at, "`click_rate` ranks a `cpc` price only; remove it".into());
    }
    // Six decimals divide by a thousand exactly.
    let (billed, each) = if key == "cpm" { (EventKind::Impression, amount / 1000) } else { (EventKind::Click, amount) };
    Some(Price {
        billed,
        each: each as u64,
        clicks_per_million: clicks_per_million.unwrap_or(DEFAULT_CLICKS_PER_MILLION),
    })
}

pub(super) fn targeting<'a>(
    reader: &mut Reader<'_>,
    fields: Fields<'a>,
    context: &Context<'_>,
) -> Option<(Expr, &'a str)> {
    let node = fields.get("targeting")?;
    let text = reader.scalar(node, "targeting", Ok)?;
    let faults = match targeting::parse(text, context.schema) {
        Ok(expr) => return Some((expr, text)),
        Err(faults) => faults,
    };
    for (number, fault) in faults.into_iter().enumerate() {
        let place = (number < MAX_PLACED_FAULTS).then(|| place_in_source(reader.source, node.at, text, fault.span));
        reader.faults.error(place.flatten().unwrap_or(node.at), fault.message);
    }
    None
}

/// That of a rule of the publisher's, which may use only lists that belong to no one.
pub(super) fn publishers_targeting<'a>(
    reader: &mut Reader<'_>,
    fields: Fields<'a>,
    context: &Context<'_>,
) -> (Expr, &'a str) {
    let read = targeting(reader, fields, context).unwrap_or((Expr::ALWAYS, ""));
    guard::use_lists_of(reader, fields, context, None, &read.0);
    read
}

/// Quotes and folded lines shift a scalar's text against its source, so the words at fault are looked for again.
fn place_in_source(source: &str, scalar: Offset, text: &str, span: Range<usize>) -> Option<Offset> {
    let words = Some(&text[span.clone()]).filter(|words| !words.is_empty())?;
    let earlier = text[..span.start].matches(words).count();
    let end = source.floor_char_boundary(scalar as usize + text.len() * 8 + 1024);
    let (offset, _) = source.get(scalar as usize..end)?.match_indices(words).nth(earlier)?;
    Some(scalar + offset as Offset)
}
