//! The figures that a report can show for a group.

use std::collections::BTreeMap;

use adshard_engine::event::Metric;
use adshard_engine::money::Money;
use adshard_engine::reason::Reason;
use adshard_storage::reports::{Group, Selection};
use serde_json::Value;

pub(super) struct Column {
    pub name: &'static str,
    /// Whether a table shows it unasked.
    pub is_main: bool,
    pub applies: fn(&Selection) -> bool,
    pub value: fn(&Group) -> Value,
}

const fn main(name: &'static str, value: fn(&Group) -> Value) -> Column {
    Column { name, is_main: true, applies: |_| true, value }
}

const fn further(name: &'static str, value: fn(&Group) -> Value) -> Column {
    Column { is_main: false, ..main(name, value) }
}

const fn of_requests(name: &'static str, value: fn(&Group) -> Value) -> Column {
    Column { applies: |selection| !selection.is_of_ads(), ..main(name, value) }
}

const fn of_bids(column: Column) -> Column {
    Column { applies: Selection::is_of_bids, ..column }
}

pub(super) static COLUMNS: [Column; 28] = [
    of_bids(main("bid_requests", |group| number(asking(group)[0]))),
    of_bids(main("bids", |group| count(group, Metric::Bids))),
    of_bids(main("bid_rate", |group| ratio(asking(group)[1], asking(group)[0]))),
    of_bids(main("win_rate", |group| ratio(group.totals.served(), group.totals.get(Metric::Bids)))),
    of_bids(main("timeout_rate", |group| ratio(asking(group)[2], asking(group)[0]))),
    of_requests("requests", |group| number(group.totals.requests())),
    of_requests("fill_rate", |group| ratio(group.totals.get(Metric::Filled), group.totals.requests())),
    main("served", |group| number(group.totals.served())),
    main("impressions", |group| count(group, Metric::Impressions)),
    main("clicks", |group| count(group, Metric::Clicks)),
    main("ctr", |group| ratio(group.totals.get(Metric::Clicks), group.totals.get(Metric::Impressions))),
    main("spend", |group| money(group.totals.get(Metric::Spend))),
    main("ecpm", |group| spend_per(group, 1000, group.totals.get(Metric::Impressions))),
    of_requests("rpm", |group| spend_per(group, 1000, group.totals.requests())),
    // The estimate may be a little more than is possible.
    main("reach", |group| number(group.totals.get(Metric::Impressions).min(group.reach.into()))),
    main("conversions", |group| number(conversions(group))),
    further("cost_per_conversion", |group| spend_per(group, 1, conversions(group))),
    further("click_conversions", |group| count(group, Metric::ClickConversions)),
    further("view_conversions", |group| count(group, Metric::ViewConversions)),
    further("conversion_value", |group| money(group.totals.get(Metric::ConversionValue))),
    further("unbilled_impressions", |group| count(group, Metric::UnbilledImpressions)),
    further("unbilled_clicks", |group| count(group, Metric::UnbilledClicks)),
    further("beacons", |group| {
        by_name(group, |metric| if let Metric::Beacon(name) = metric { Some(name) } else { None })
    }),
    of_requests("no_fill_reasons", |group| {
        by_name(group, |metric| if let Metric::NoFill(name) = metric { Some(name) } else { None })
    }),
    of_bids(further("calls", |group| count(group, Metric::Calls))),
    of_bids(further("no_bid_reasons", |group| {
        by_name(group, |metric| if let Metric::Silent(name) = metric { Some(name) } else { None })
    })),
    of_bids(further("loss_reasons", |group| {
        by_name(group, |metric| if let Metric::Lost(name) = metric { Some(name) } else { None })
    })),
    of_bids(further("billing_notices", |group| {
        by_name(group, |metric| if let Metric::Notices(name) = metric { Some(name) } else { None })
    })),
];

fn number(count: u128) -> Value {
    (count as u64).into()
}

fn count(group: &Group, metric: Metric) -> Value {
    number(group.totals.get(metric))
}

fn money(nanos: u128) -> Value {
    Money::from_nanos(nanos).to_string().into()
}

/// Bid requests, those that got a bid, and those that timed out. For a deal alone, those that offered it.
fn asking(group: &Group) -> [u128; 3] {
    let of_dsp =
        [Metric::Asked, Metric::Answered, Metric::Silent(Reason::Timeout)].map(|metric| group.totals.get(metric));
    if of_dsp[0] > 0 {
        of_dsp
    } else {
        [Metric::Offered, Metric::Taken, Metric::OfferTimedOut].map(|metric| group.totals.get(metric))
    }
}

fn conversions(group: &Group) -> u128 {
    group.totals.get(Metric::ClickConversions) + group.totals.get(Metric::ViewConversions)
}

fn ratio(part: u128, whole: u128) -> Value {
    (whole > 0).then(|| super::rounded(part as f64 / whole as f64)).into()
}

/// For each `unit` of `count`, rounded to six decimals.
fn spend_per(group: &Group, unit: u128, count: u128) -> Value {
    let millionths = (group.totals.get(Metric::Spend) * unit + count * 500).checked_div(count * 1000);
    millionths.map_or(Value::Null, |millionths| money(millionths * 1000))
}

fn by_name<N: Ord + ToString>(group: &Group, name: impl Fn(Metric) -> Option<N>) -> Value {
    let counts: BTreeMap<_, _> =
        group.totals.iter().filter_map(|(metric, count)| Some((name(metric)?, count))).collect();
    counts.into_iter().map(|(name, count)| (name.to_string(), number(count))).collect()
}
