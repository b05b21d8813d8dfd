//! Groups and filters the stored totals, for the command line and the admin API.

use std::collections::BTreeMap;

use adshard_engine::event::Labels;
use adshard_engine::fold;
use adshard_engine::money::Money;
use adshard_engine::time::{Day, Moment, Second};
use adshard_storage::DataFolder;
use adshard_storage::reports::{Grain, Reports, Span, Totals};
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Dimension {
    Campaign,
    Advertiser,
    Creative,
    Slot,
    Day,
    Hour,
}

const DIMENSIONS: [&str; 6] = ["campaign", "advertiser", "creative", "slot", "day", "hour"];
const MEASURES: [&str; 8] =
    ["served", "impressions", "clicks", "ctr", "spend", "ecpm", "unbilled_impressions", "unbilled_clicks"];

/// Requests belong to slots, so these are given only when nothing narrows a row down to an ad.
const SLOT_MEASURES: [&str; 3] = ["requests", "fill_rate", "rpm"];

#[derive(clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    /// One or more, with commas
    #[arg(long, value_enum, value_delimiter = ',', default_value = "campaign")]
    #[serde(deserialize_with = "with_commas")]
    by: Vec<Dimension>,
    /// The first local day, such as 2027-01-01
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,
    /// The last local day
    #[arg(long, value_name = "DATE")]
    to: Option<Date>,
    /// Only this campaign
    #[arg(long, value_name = "ID")]
    campaign: Option<String>,
    /// Only this advertiser
    #[arg(long, value_name = "ID")]
    advertiser: Option<String>,
    /// Only this slot
    #[arg(long, value_name = "ID")]
    slot: Option<String>,
}

fn with_commas<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Vec<Dimension>, D::Error> {
    String::deserialize(text)?.split(',').map(|name| Dimension::deserialize(name.into_deserializer())).collect()
}

pub(crate) struct Report {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Value>>,
}

impl Report {
    pub(crate) fn to_json(&self) -> Value {
        self.rows.iter().map(|row| Value::from_iter(self.columns.iter().copied().zip(row.iter().cloned()))).collect()
    }
}

impl Query {
    pub(crate) fn run(mut self, folder: &DataFolder) -> anyhow::Result<Report> {
        // A creative's ID means something only within its campaign.
        if self.by.contains(&Dimension::Creative) && !self.by.contains(&Dimension::Campaign) {
            self.by.insert(0, Dimension::Campaign);
        }
        let grain = if self.by.contains(&Dimension::Hour) { Grain::Hour } else { Grain::Day };
        let days = self.from.map_or(Day(0), day)..=self.to.map_or(Day(u16::MAX), day);
        anyhow::ensure!(!days.is_empty(), "`to` is before `from`");
        let is_of_ads = self.campaign.is_some()
            || self.advertiser.is_some()
            || self.by.iter().any(|by| matches!(by, Dimension::Campaign | Dimension::Advertiser | Dimension::Creative));
        // The values of the dimensions, each ending in a line break, which no ID has.
        let (mut groups, mut key, mut named) = (BTreeMap::<String, Totals>::new(), String::new(), SpanNames::default());
        Reports::open(folder)?.for_each(grain, days, |span, labels, totals| {
            if self.includes(labels) && !(is_of_ads && labels.campaign.is_empty()) {
                key.clear();
                self.by.iter().for_each(|&dimension| write_value(&mut key, dimension, labels, span, &mut named));
                match groups.get_mut(&key) {
                    Some(group) => *group += totals,
                    None => drop(groups.insert(key.clone(), totals)),
                }
            }
        })?;
        let extra = if is_of_ads { 0 } else { SLOT_MEASURES.len() };
        let row = |(key, totals): (String, Totals)| {
            key.lines()
                .map(Value::from)
                .chain(measures(totals))
                .chain(slot_measures(totals).into_iter().take(extra))
                .collect()
        };
        let dimensions = self.by.iter().map(|&dimension| DIMENSIONS[dimension as usize]);
        let columns = dimensions.chain(MEASURES).chain(SLOT_MEASURES.into_iter().take(extra)).collect();
        Ok(Report { columns, rows: groups.into_iter().map(row).collect() })
    }

    fn includes(&self, labels: Labels<'_>) -> bool {
        self.campaign.as_ref().is_none_or(|id| id == labels.campaign)
            && self.slot.as_ref().is_none_or(|id| id == labels.slot)
            && self.advertiser.as_ref().is_none_or(|id| fold(id) == fold(labels.advertiser))
    }
}

fn day(date: Date) -> Day {
    Moment::utc(Offset::UTC.to_timestamp(date.into()).map_or(Second::NEVER, Second::from)).day()
}

/// The last span that was named, since rows come in order of time.
#[derive(Default)]
struct SpanNames(Option<Span>, String);

impl SpanNames {
    /// Such as `2027-01-31T18:00:00+01:00`.
    fn name(&mut self, span: Span) -> &str {
        if self.0.replace(span) != Some(span) {
            self.1 = local_time(Moment {
                second: Second(span.local_start.saturating_sub_signed(span.offset_seconds)),
                offset_seconds: span.offset_seconds,
            });
        }
        &self.1
    }
}

pub(crate) fn local_time(at: Moment) -> String {
    at.second
        .timestamp()
        .display_with_offset(Offset::from_seconds(at.offset_seconds).unwrap_or(Offset::UTC))
        .to_string()
}

fn write_value(key: &mut String, dimension: Dimension, labels: Labels<'_>, span: Span, named: &mut SpanNames) {
    match dimension {
        Dimension::Campaign => key.push_str(labels.campaign),
        // Spellings of one advertiser share a budget, so they share a row.
        Dimension::Advertiser => key.push_str(&fold(labels.advertiser)),
        Dimension::Creative => key.push_str(labels.creative),
        Dimension::Slot => key.push_str(labels.slot),
        Dimension::Day => key.push_str(&named.name(span)[.."2027-01-31".len()]),
        Dimension::Hour => key.push_str(named.name(span)),
    }
    key.push('\n');
}

/// In the order of [`MEASURES`].
fn measures(totals: Totals) -> [Value; 8] {
    let Totals { served, impressions, clicks, unbilled_impressions, unbilled_clicks, spend, .. } = totals;
    let (ctr, ecpm, spend) = (ratio(clicks, impressions), per_thousand(spend, impressions), spend.to_string().into());
    [
        served.into(),
        impressions.into(),
        clicks.into(),
        ctr,
        spend,
        ecpm,
        unbilled_impressions.into(),
        unbilled_clicks.into(),
    ]
}

/// In the order of [`SLOT_MEASURES`].
fn slot_measures(Totals { requests, filled, spend, .. }: Totals) -> [Value; 3] {
    [requests.into(), ratio(filled, requests), per_thousand(spend, requests)]
}

/// To six decimals.
fn ratio(part: u64, whole: u64) -> Value {
    (whole > 0).then(|| (part as f64 / whole as f64 * 1e6).round() / 1e6).into()
}

/// To six decimals.
fn per_thousand(spend: Money, count: u64) -> Value {
    spend.nanos().checked_div(count.into()).map(|each| Money::from_nanos(each * 1000).to_string()).into()
}
