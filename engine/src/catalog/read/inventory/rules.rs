//! Reads traffic rules.

use std::cmp::Reverse;

use super::super::reader::{Fields, Reader};
use super::super::{Context, campaign, exchange, guard, scalar, schedule};
use super::places::{Places, with_scope};
use super::{Demand, Draft, conflicts, styles};
use crate::catalog::document::Value;
use crate::catalog::fault::Offset;
use crate::inventory::rule::{Rule, Selector};
use crate::inventory::{Directive, Order};
use crate::marks::{self, Facet, Kind, Mark};
use crate::names::fold;
use crate::schedule::Schedule;
use crate::spelling::suggest;
use crate::targeting::{AUDIENCE, AttributeId, Expr};

const KEYS: [&str; 8] = ["id", "block", "allow", "priority", "targeting", "start", "end", "dayparts"];
const SELECTOR: [&str; 6] = ["dsps", "campaigns", "advertisers", "categories", "kinds", "styles"];
const MAX_RULES: usize = 50_000;

pub(super) struct Written<'a> {
    pub at: Offset,
    pub rule: Rule,
    pub priority: i32,
    pub schedule: Schedule,
    pub targeting: Expr,
    pub targeting_text: &'a str,
    pub places: Vec<usize>,
    /// For `allow` and for `block`: a bit for each of [`SELECTOR`] that it has.
    pub keys: [u8; 2],
}

/// By priority. Of equals, those that block come first.
pub(super) fn read(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    context: &Context<'_>,
    places: &Places<'_>,
    demand: &Demand<'_, '_>,
) -> Vec<Draft> {
    if let Some(node) = catalog.list("rules").nth(MAX_RULES) {
        reader.faults.error(node.at, format!("there may be {MAX_RULES} rules; join some"));
    }
    let written = catalog.list("rules").take(MAX_RULES);
    let mut rules = reader.objects(written, ("rule", &with_scope(&KEYS)), |reader, id, fields| {
        let errors_before = reader.faults.errors();
        let [(allow, allowed), (block, blocked)] =
            ["allow", "block"].map(|key| selector(reader, fields, key, context, demand).unwrap_or_default());
        if fields.get("allow").or(fields.get("block")).is_none() {
            reader.faults.error(fields.at, "it does nothing; add `block` or `allow`".into());
        } else if allow.is_all && !block.is_empty() {
            reader.faults.error(fields.at, "`allow: all` leaves nothing to block; remove one of them".into());
        }
        if allow.kinds & block.kinds != 0 || allow.marks.iter().any(|mark| block.marks.binary_search(mark).is_ok()) {
            reader.faults.error(fields.at, "it names the same in `allow` and in `block`; keep it in one".into());
        }
        let (targeting, targeting_text) = campaign::publishers_targeting(reader, fields, context);
        let rule = Written {
            at: fields.at,
            rule: Rule { id: id.into(), allow, block },
            priority: reader.optional(fields, "priority", scalar::priority).unwrap_or(0),
            schedule: schedule::read(reader, fields, context.calendar),
            targeting,
            targeting_text,
            places: places.scope(reader, fields),
            keys: [allowed, blocked],
        };
        (reader.faults.errors() == errors_before).then_some(rule)
    });
    rules.sort_by_key(|written| (Reverse(written.priority), written.rule.block.is_empty()));
    conflicts::remove_idle(&mut rules, context, reader.faults);
    conflicts::find(&rules, context, (places, demand), reader.faults);
    rules.into_iter().flat_map(|rule| drafts(rule, context)).collect()
}

/// Not knowing who is on a list must not lift a block, so a rule that names lists has a second form for that time.
fn drafts(written: Written<'_>, context: &Context<'_>) -> impl Iterator<Item = Draft> + use<> {
    let Written { rule, schedule, targeting, places, .. } = written;
    let lists = Vec::from_iter(guard::lists_in(&targeting, context).into_iter().map(|(list, _)| list));
    let is_doubled = !lists.is_empty() && !rule.block.is_empty();
    let directive = Directive { lists, ..Directive::new(Order::Rule(rule)) };
    let cautious = context.schema.find(AUDIENCE).filter(|_| is_doubled).map(|audience| Draft {
        directive: Directive { is_for_unknown: true, ..directive.clone() },
        schedule: schedule.clone(),
        targeting: at_worst(&targeting, audience, true),
        places: places.clone(),
    });
    [Draft { directive, schedule, targeting, places }].into_iter().chain(cautious)
}

/// With each condition on the attribute coming out as makes the whole `wanted`.
fn at_worst(expr: &Expr, attribute: AttributeId, wanted: bool) -> Expr {
    let each = |parts: &[Expr]| parts.iter().map(|part| at_worst(part, attribute, wanted)).collect();
    match expr {
        Expr::All(parts) => Expr::All(each(parts)),
        Expr::Any(parts) => Expr::Any(each(parts)),
        Expr::Not(inner) => Expr::Not(at_worst(inner, attribute, !wanted).into()),
        Expr::Is(condition) if condition.attribute != attribute => expr.clone(),
        Expr::Is(_) if wanted => Expr::ALWAYS,
        Expr::Is(_) => Expr::Any(Vec::new()),
    }
}

fn selector(
    reader: &mut Reader<'_>,
    rule: Fields<'_>,
    key: &str,
    context: &Context<'_>,
    demand: &Demand<'_, '_>,
) -> Option<(Selector, u8)> {
    let node = rule.get(key)?;
    if matches!(node.value, Value::Text(_)) {
        let is_all = reader.scalar(node, key, scalar::choice(&[("all", true), ("everything", true)]))?;
        return Some((Selector { is_all, picks_bids: true, ..Selector::default() }, 0));
    }
    let (fields, errors_before) = (reader.fields(node, &SELECTOR)?, reader.faults.errors());
    let dsp = |id: &str| match exchange::dsp_position(id, demand.exchange) {
        Err(_) if id.eq_ignore_ascii_case("all") => Ok(marks::any_dsp()),
        position => position.map(|_| Facet::Dsp.mark(id)),
    };
    let named: [Vec<Mark>; 4] = [
        reader.sorted(fields, "dsps", dsp),
        reader.sorted(fields, "campaigns", |id| demand.expect_campaign(id).map(|()| Facet::Ad.mark(id))),
        reader.sorted(fields, "advertisers", |name| demand.advertiser(name)),
        reader.sorted(fields, "categories", |name| scalar::id(name).map(|name| Facet::Category.mark(name))),
    ];
    for node in fields.list("categories") {
        let Value::Text(name) = &node.value else { continue };
        // Any other may be one that bids have.
        let remedy = suggest(name, demand.categories.iter().map(String::as_str), "");
        if !remedy.is_empty()
            && !demand.categories.contains(&fold(name))
            && !name.contains(|c: char| c.is_ascii_digit())
        {
            reader.faults.warning(node.at, format!("no campaign has the category `{name}`; {remedy}"));
        }
    }
    let kinds = reader.sorted(fields, "kinds", |name| scalar::choice(&Kind::NAMES)(name).map(Kind::bit)).iter().sum();
    let styles = reader.sorted(fields, "styles", styles::position(context.styles));
    let picks_bids = kinds & !Kind::House.bit() != 0 || named[2].len() + named[3].len() + styles.len() > 0;
    let mut selector = Selector { is_all: false, kinds, picks_bids, marks: named.concat(), styles };
    selector.marks.sort_unstable();
    if selector.is_empty() && reader.faults.errors() == errors_before {
        reader.faults.error(node.at, format!("`{key}` names nothing; fill it in, or write `{key}: all`"));
    }
    let keys = (0..).zip(SELECTOR).filter(|(_, key)| fields.list(key).next().is_some()).map(|(at, _)| 1 << at);
    Some((selector, keys.sum()))
}
