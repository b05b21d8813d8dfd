//! Turns the tree into a [`Catalog`]: the top level here, and each part in a file of its own.

mod actions;
mod arrangement;
mod audiences;
mod campaign;
mod caps;
mod conversions;
mod creative;
mod exchange;
mod guard;
mod inventory;
mod limits;
mod reader;
mod scalar;
mod schedule;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::document::{Node, Value};
use super::fault::{Faults, Offset};
use super::{CapsWithoutId, Catalog, Import, Settings, Slot, Surroundings};
use crate::audience::weight;
use crate::budget::{Limit, Owner};
use crate::frequency::{Cap, Scope};
use crate::inventory::Inventory;
use crate::inventory::checks::Check;
use crate::inventory::experiment::Experiment;
use crate::inventory::style::Style;
use crate::names::fold;
use crate::sample::Sample;
use crate::spelling::suggest;
use crate::targeting::{AUDIENCE, Attribute, Expr, Kind, Schema};
use crate::time::{Calendar, Second};
use conversions::Conversions;
pub use exchange::Booking;
use reader::{Fields, Reader};
pub use scalar::{id, millionths, seconds};
pub use schedule::moment;

pub const KEYS: [&str; 38] = [
    "slots",
    "campaigns",
    "attributes",
    "timezone",
    "currency",
    "advertisers",
    "categories",
    "hold",
    "token_lifetime",
    "caps_without_id",
    "sample",
    "audiences",
    "profiles",
    "min_tag_weight",
    "geo",
    "privacy",
    "block",
    "allow",
    "dsps",
    "exchange",
    "floor_cpm",
    "floors",
    "filters",
    "publishers",
    "apps",
    "scenes",
    "styles",
    "interaction",
    "rules",
    "page_rules",
    "rotations",
    "feedback",
    "experiments",
    "checks",
    "test_devices",
    "debug_devices",
    "device_secret",
    "webhooks",
];
const ADVERTISER: (&str, &[&str]) = ("advertiser", &["id", "caps", "budget", "goal", "conversions", "domains"]);
const CATEGORY: (&str, &[&str]) = ("category", &["id", "caps"]);
const DEFAULT_HOLD_SECONDS: u32 = 10 * 60;
const DEFAULT_TOKEN_SECONDS: u32 = 48 * 3600;
const DEFAULT_NO_FILL_SAMPLE: Sample = Sample(50_000);

/// What a campaign is read against.
struct Context<'c> {
    now: Second,
    calendar: &'c Calendar,
    schema: &'c Schema,
    slots: &'c [Slot<'c>],
    slot_positions: HashMap<&'c str, u32>,
    audiences: &'c [Import],
    used_audiences: Vec<Cell<bool>>,
    advertisers: Groups,
    categories: Groups,
    styles: &'c [Style],
    experiments: &'c [Experiment],
    checks: &'c [Check],
    /// Those of creative groups, as they are read.
    conditions: RefCell<Vec<Expr>>,
}

impl Context<'_> {
    /// Each domain that an advertiser has declared, with that advertiser. Sorted.
    fn domains(&self, reader: &mut Reader<'_>) -> Vec<(String, String)> {
        let mut all = BTreeMap::new();
        for (id, group) in &self.advertisers {
            for domain in &group.domains {
                if let Some(other) = all.insert(domain.clone(), id.clone()) {
                    reader.faults.error(group.at, format!("`{domain}` is a domain of `{other}` too; keep it for one"));
                }
            }
        }
        all.into_iter().collect()
    }
}

/// What advertisers or categories declare for all their campaigns, by folded ID.
type Groups = BTreeMap<String, Group>;

#[derive(Default)]
struct Group {
    at: Offset,
    domains: Vec<String>,
    caps: Vec<Cap>,
    limits: Vec<Limit>,
    conversions: Option<Conversions>,
}

/// Faulty campaigns are left out, so the result is whole only if no error was noted.
pub(super) fn catalog<'a>(
    source: &str,
    root: &'a Node<'a>,
    now: Second,
    Surroundings { probe, secret }: Surroundings<'_>,
    faults: &mut Faults,
) -> Option<Catalog<'a>> {
    let reader = &mut Reader { source, probe, secret, faults };
    if matches!(root.value, Value::Null) {
        return reader.error(root.at, "the catalog is empty; add `slots` and `campaigns`".into());
    }
    let fields = reader.fields(root, &KEYS)?;
    reader.present(fields, "slots");
    let calendar = reader.optional(fields, "timezone", calendar).unwrap_or(Calendar::UTC);
    let settings = settings(reader, fields);
    let [mut audiences, profiles] = audiences::read(reader, fields);
    let schema = schema(reader, fields).with_audiences(audiences.iter().map(|audience| audience.id.as_str()));
    let (styles, checks) = (inventory::styles::read(reader, fields), inventory::checks::read(reader, fields, &schema));
    let experiments = inventory::experiments::read(reader, fields);
    let (slots, places) = inventory::places::read(reader, fields, &styles);
    let context = Context {
        now,
        styles: &styles,
        experiments: &experiments,
        checks: &checks,
        conditions: RefCell::default(),
        calendar: &calendar,
        schema: &schema,
        slots: &slots,
        slot_positions: slots.iter().map(|slot| slot.id).zip(0..).collect(),
        audiences: &audiences,
        used_audiences: vec![Cell::new(false); audiences.len()],
        advertisers: groups(reader, fields, "advertisers", ADVERTISER, |id| Scope::Advertiser(id)),
        categories: groups(reader, fields, "categories", CATEGORY, |id| Scope::Category(id)),
    };
    let mut campaigns = campaign::read_all(reader, fields, &context);
    let key_version =
        |(id, group): (&String, &Group)| Some((Owner::advertiser(id), group.conversions.as_ref()?.key_version));
    let key_versions = context.advertisers.iter().filter_map(key_version).collect();
    let (exchange, bookings) = exchange::read(reader, fields, &context, &settings.currency);
    let guard = guard::read(reader, fields, &context, None, &Expr::ALWAYS);
    let mut inventory = Inventory {
        styles: styles.clone(),
        checks: checks.clone(),
        experiments: experiments.clone(),
        ..Inventory::default()
    };
    let wiring = inventory::complete(reader, fields, &context, (&mut campaigns, &exchange), places, &mut inventory);
    let Context { advertisers, used_audiences, .. } = { context };
    audiences.iter_mut().zip(used_audiences).for_each(|(audience, is_used)| audience.is_used = is_used.get());
    let advertisers = advertisers.into_iter().map(|(id, group)| (Owner::advertiser(&id), group.limits)).collect();
    Some(Catalog {
        checked_at: now,
        calendar,
        settings,
        schema,
        advertisers,
        key_versions,
        audiences,
        profiles,
        guard,
        slots,
        campaigns,
        exchange,
        bookings,
        inventory,
        wiring,
    })
}

fn calendar(name: &str) -> Result<Calendar, String> {
    Calendar::named(name).ok_or_else(|| {
        let known: Vec<_> = jiff::tz::db().available().collect();
        let remedy = suggest(name, known.iter().map(|name| name.as_str()), "use a name such as `Europe/Vienna`");
        format!("unknown time zone `{name}`; {remedy}")
    })
}

fn settings(reader: &mut Reader<'_>, fields: Fields<'_>) -> Settings {
    let without_id = scalar::choice(&[("skip", CapsWithoutId::Skip), ("serve", CapsWithoutId::Serve)]);
    let samples = fields.get("sample").and_then(|node| reader.fields(node, &["no_fills", "beacons"]));
    let mut sample = |key| reader.optional(samples?, key, scalar::millionths(0)).map(Sample);
    Settings {
        no_fill_sample: sample("no_fills").unwrap_or(DEFAULT_NO_FILL_SAMPLE),
        beacon_sample: sample("beacons").unwrap_or(Sample::ALL),
        geo: audiences::geo(reader, fields),
        privacy: audiences::policy(reader, fields),
        min_tag_weight: reader
            .optional(fields, "min_tag_weight", |text| weight(text).ok_or("write a number from 0 to 1".into()))
            .unwrap_or(0),
        currency: reader.optional(fields, "currency", scalar::currency).unwrap_or_else(|| "USD".into()),
        hold_seconds: reader.optional(fields, "hold", scalar::seconds).unwrap_or(DEFAULT_HOLD_SECONDS),
        token_seconds: reader.optional(fields, "token_lifetime", scalar::seconds).unwrap_or(DEFAULT_TOKEN_SECONDS),
        caps_without_id: reader.optional(fields, "caps_without_id", without_id).unwrap_or(CapsWithoutId::Skip),
    }
}

fn schema(reader: &mut Reader<'_>, fields: Fields<'_>) -> Schema {
    let members = fields.get("attributes").and_then(|node| reader.members(node, "age: integer"));
    let (mut names, mut untyped) = (HashSet::new(), Vec::new());
    let attributes = members.unwrap_or_default().iter().map(|member| {
        let name = member.key.to_lowercase();
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-:".contains(c));
        let fault = match name.as_str() {
            AUDIENCE => Some("is built in; remove it here"),
            "and" | "or" | "not" | "in" | "has" => Some("is a word of the targeting language; rename it"),
            _ if !is_word => Some("cannot be named in targeting; use letters, digits, `_`, `-`, `.` and `:`"),
            _ if !names.insert(name.clone()) => Some("is declared twice; keep one"),
            _ => None,
        };
        if let Some(fault) = fault {
            reader.faults.error(member.at, format!("attribute `{}` {fault}", member.key));
        }
        let kind = match member.node.value {
            Value::Null => {
                reader.error(member.at, format!("`{name}` has no type; add `string`, `integer` or `version`"))
            }
            _ => reader.scalar(&member.node, &member.key, scalar::choice(&Kind::NAMES)),
        };
        untyped.extend(kind.is_none().then(|| name.clone()));
        Attribute { name, kind: kind.unwrap_or(Kind::String) }
    });
    let mut schema = Schema::new(attributes);
    untyped.iter().for_each(|name| schema.leave_unchecked(name));
    schema
}

/// Reads `advertisers` or `categories`. One that no campaign names is probably misspelt, so that is warned of.
fn groups(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    key: &str,
    (kind, known): (&str, &[&str]),
    scope: impl Fn(&str) -> Scope<'_>,
) -> Groups {
    let (mut named, mut spellings) = (None, HashMap::new());
    let mut groups = Groups::new();
    reader.objects(catalog.list(key), (kind, known), |reader, written, fields| {
        let id = fold(written);
        if spellings.insert(id.clone(), written).is_some_and(|earlier| earlier != written) {
            reader
                .faults
                .error(fields.at, format!("duplicate ID, as letter case is ignored; give each {kind} its own"));
        }
        let named: &HashSet<String> = named.get_or_insert_with(|| campaign::values_of(catalog, kind));
        if !named.contains(&id) && fields.get("domains").is_none() {
            let remedy = suggest(&id, named.iter().map(String::as_str), "name it in a campaign, or remove it");
            reader.faults.warning(fields.at, format!("no campaign has this {kind}; {remedy}"));
        }
        let group = Group {
            at: fields.at,
            domains: reader.sorted(fields, "domains", scalar::host),
            caps: caps::read(reader, fields, scope(&id)),
            limits: limits::read(reader, fields, Owner::advertiser(&id)),
            conversions: conversions::read(reader, fields),
        };
        groups.insert(id, group);
        Some(())
    });
    groups
}
