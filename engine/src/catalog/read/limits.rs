//! Reads budgets, goals and pacing.

use super::reader::{Fields, Reader};
use super::scalar;
use crate::budget::{Limit, Measure, Owner, Pacing, Period};
use crate::catalog::Tier;
use crate::money::Money;
use crate::time::Second;

const COUNTED: [(&str, Measure); 2] = [("impressions", Measure::Impressions), ("clicks", Measure::Clicks)];

/// The `budget` and `goal` of a campaign or an advertiser.
pub(super) fn read(reader: &mut Reader<'_>, fields: Fields<'_>, owner: Owner) -> Vec<Limit> {
    let mut limits = Vec::new();
    if let Some(budget) = fields.get("budget").and_then(|node| reader.fields(node, &["total", "daily"])) {
        for (key, period) in [("total", Period::Total), ("daily", Period::Daily)] {
            let amount = reader.optional(budget, key, Money::parse);
            limits.extend(amount.map(|amount| Limit::of_money(owner.meter(Measure::Money, period), amount)));
        }
    }
    let total = fields.get("goal").and_then(|node| reader.fields(node, &["impressions", "clicks", "daily"]));
    let daily = total.and_then(|goal| reader.fields(goal.get("daily")?, &["impressions", "clicks"]));
    for (goal, period) in [(total, Period::Total), (daily, Period::Daily)] {
        for (key, measure) in COUNTED {
            let count = goal.and_then(|goal| reader.optional(goal, key, count));
            limits.extend(count.map(|count| Limit::of_events(owner.meter(measure, period), count)));
        }
    }
    limits
}

pub(super) fn pacing(reader: &mut Reader<'_>, fields: Fields<'_>, tier: Tier, limits: &[Limit], end: Second) -> Pacing {
    let choices = [("asap", Pacing::Asap), ("even", Pacing::Even), ("front_loaded", Pacing::FrontLoaded)];
    let by_default = if tier == Tier::Guaranteed && !limits.is_empty() { Pacing::Even } else { Pacing::Asap };
    let pacing = reader.optional(fields, "pacing", scalar::choice(&choices)).unwrap_or(by_default);
    if pacing != Pacing::Asap && !limits.iter().any(|limit| limit.can_be_paced(end)) {
        let message = "there is nothing to pace; add a daily budget or goal, or a total one and an `end`, or write `pacing: asap`";
        reader.faults.error(fields.get("pacing").map_or(fields.at, |node| node.at), message.into());
    }
    pacing
}

pub(super) fn count(text: &str) -> Result<u64, String> {
    let digits = text.strip_suffix(".0").unwrap_or(text).replace('_', "");
    digits.parse().map_err(|_| format!("write a whole number with no separators, not `{text}`"))
}
