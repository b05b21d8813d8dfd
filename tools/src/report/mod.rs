//! What can be asked of the reports, for the command line and the admin API alike.

mod columns;

use std::ops::RangeInclusive;

use adshard_engine::catalog;
use adshard_engine::time::{Calendar, Day, Moment, SECONDS_PER_DAY, Second};
use adshard_storage::DataFolder;
use adshard_storage::reports::{self, Dimension, Group, Reports, Selection};
use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::Offset;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::control::api::Scope;
use crate::output::Rows;
use columns::{COLUMNS, Column};

#[derive(clap::Args, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Query {
    /// Any of campaign, advertiser, creative, style, publisher, app, scene, slot, dsp, placement, deal, os, country,
    /// region, day and hour, with commas, or total [default: campaign]
    #[arg(long, value_name = "NAMES", value_parser = |text: &str| dimensions(text).map(|_| text.to_owned()))]
    by: Option<String>,
    /// With commas [default: all, or in a table the main ones]
    #[arg(long, value_name = "NAMES")]
    columns: Option<String>,
    /// The column to sort by, greatest first [default: by what the rows are of]
    #[arg(long, value_name = "NAME")]
    sort: Option<String>,
    /// Only the first rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The first local day, such as 2027-01-01
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last local day
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Only this campaign
    #[arg(long, value_name = "ID")]
    campaign: Option<String>,
    /// Only this advertiser
    #[arg(long, value_name = "ID")]
    advertiser: Option<String>,
    /// Only creatives with this ID
    #[arg(long, value_name = "ID")]
    creative: Option<String>,
    /// Only this style
    #[arg(long, value_name = "ID")]
    style: Option<String>,
    /// Only this publisher
    #[arg(long, value_name = "ID")]
    publisher: Option<String>,
    /// Only this app
    #[arg(long, value_name = "ID")]
    app: Option<String>,
    /// Only this scene
    #[arg(long, value_name = "ID")]
    scene: Option<String>,
    /// Only this slot
    #[arg(long, value_name = "ID")]
    slot: Option<String>,
    /// Only this DSP
    #[arg(long, value_name = "ID")]
    dsp: Option<String>,
    /// Only placements with this ID
    #[arg(long, value_name = "ID")]
    placement: Option<String>,
    /// Only deals with this ID
    #[arg(long, value_name = "ID")]
    deal: Option<String>,
    /// Only requests with this `os`
    #[arg(long, value_name = "VALUE")]
    os: Option<String>,
    /// Only requests with this `country`
    #[arg(long, value_name = "VALUE")]
    country: Option<String>,
    /// Only requests with this `region`
    #[arg(long, value_name = "VALUE")]
    region: Option<String>,
}

/// A query that has been checked.
pub(crate) struct Report {
    selection: Selection,
    columns: Vec<&'static Column>,
    sort: Option<&'static Column>,
    limit: usize,
}

fn names(text: &str) -> impl Iterator<Item = String> {
    text.split(',').map(|name| name.trim().to_lowercase())
}

fn dimensions(text: &str) -> Result<Vec<Dimension>, serde::de::value::Error> {
    let mut by = Vec::new();
    for name in names(text).filter(|name| name != "total") {
        let dimension = Dimension::deserialize(name.into_deserializer())?;
        by.extend((!by.contains(&dimension)).then_some(dimension));
    }
    // These IDs mean something only within their owners.
    for (inner, owner) in [
        (Dimension::Creative, Dimension::Campaign),
        (Dimension::Placement, Dimension::Dsp),
        (Dimension::Deal, Dimension::Dsp),
    ] {
        if let Some(at) = by.iter().position(|&by| by == inner).filter(|_| !by.contains(&owner)) {
            by.insert(at, owner);
        }
    }
    Ok(by)
}

/// Dates are written as in a catalog.
pub(crate) fn days(from: Option<&str>, to: Option<&str>) -> Result<RangeInclusive<Day>> {
    let day = |name: &str, text: &str| {
        let (begins, ends) = catalog::moment(text, &Calendar::UTC).map_err(|cause| anyhow!("`{name}`: {cause}"))?;
        ensure!(begins.plus(SECONDS_PER_DAY) == ends, "`{name}` takes a whole day, such as 2027-01-31");
        Ok(Moment::utc(begins).day())
    };
    let days =
        from.map_or(Ok(Day(0)), |text| day("from", text))?..=to.map_or(Ok(Day(u16::MAX)), |text| day("to", text))?;
    ensure!(!days.is_empty(), "`to` is before `from`");
    Ok(days)
}

impl Query {
    /// The filter that a token's scope fixes.
    pub(crate) fn filter_of(&mut self, scope: Scope) -> &mut Option<String> {
        match scope {
            Scope::Advertiser => &mut self.advertiser,
            Scope::Publisher => &mut self.publisher,
            Scope::Dsp => &mut self.dsp,
        }
    }

    pub(crate) fn check(&self) -> Result<Report> {
        let filters = [
            (Dimension::Campaign, &self.campaign),
            (Dimension::Advertiser, &self.advertiser),
            (Dimension::Creative, &self.creative),
            (Dimension::Style, &self.style),
            (Dimension::Publisher, &self.publisher),
            (Dimension::App, &self.app),
            (Dimension::Scene, &self.scene),
            (Dimension::Slot, &self.slot),
            (Dimension::Dsp, &self.dsp),
            (Dimension::Placement, &self.placement),
            (Dimension::Deal, &self.deal),
            (Dimension::Os, &self.os),
            (Dimension::Country, &self.country),
            (Dimension::Region, &self.region),
        ];
        let selection = Selection {
            by: dimensions(self.by.as_deref().unwrap_or("campaign")).context("`by`")?,
            only: filters.into_iter().filter_map(|(dimension, value)| Some((dimension, value.clone()?))).collect(),
            days: days(self.from.as_deref(), self.to.as_deref())?,
        };
        let possible: Vec<_> = COLUMNS.iter().filter(|column| (column.applies)(&selection)).collect();
        let find = |name: String| {
            possible.iter().copied().find(|column| column.name == name).with_context(|| {
                let names: Vec<_> = possible.iter().map(|column| column.name).collect();
                format!("this report has no column `{name}`; it has {}", names.join(", "))
            })
        };
        let columns = self.columns.as_deref().map(|text| names(text).map(find).collect()).transpose()?;
        let sort = self.sort.as_deref().map(|name| find(name.trim().to_lowercase())).transpose()?;
        Ok(Report { selection, columns: columns.unwrap_or(possible), sort, limit: self.limit.unwrap_or(usize::MAX) })
    }

    /// Unless it names its columns.
    pub(crate) fn keep_main_columns(&mut self) -> Result<()> {
        let main: Vec<_> =
            self.check()?.columns.iter().filter(|column| column.is_main).map(|column| column.name).collect();
        self.columns.get_or_insert(main.join(","));
        Ok(())
    }
}

impl Report {
    pub(crate) fn header(&self) -> Vec<String> {
        let columns = self.columns.iter().map(|column| column.name.into());
        self.selection.by.iter().map(Dimension::to_string).chain(columns).collect()
    }

    pub(crate) fn run(&self, folder: &DataFolder) -> Result<Rows> {
        let row = |mut group: Group| {
            let values = std::mem::take(&mut group.values).into_iter().map(|value| match value {
                reports::Value::Label(text) => text,
                reports::Value::Day(Day(day)) => {
                    Second(u32::from(day) * SECONDS_PER_DAY).timestamp().strftime("%F").to_string()
                }
                reports::Value::Hour(start) => local_time(start),
            });
            values.map(Value::from).chain(self.columns.iter().map(|column| (column.value)(&group))).collect()
        };
        let mut groups = Reports::open(folder)?.groups(&self.selection)?;
        if let Some(column) = self.sort {
            // No figure is negative, so its bits sort as it does. Money is a string.
            let figure = |value: Value| value.as_f64().or_else(|| value.as_str()?.parse().ok()).map(f64::to_bits);
            groups.sort_by_cached_key(|group| std::cmp::Reverse(figure((column.value)(group))));
        }
        Ok(Rows { header: self.header(), rows: groups.into_iter().take(self.limit).map(row).collect() })
    }
}

/// Such as `2027-01-31T18:00:00+01:00`.
pub(crate) fn local_time(at: Moment) -> String {
    let offset = Offset::from_seconds(at.offset_seconds).unwrap_or(Offset::UTC);
    at.second.timestamp().display_with_offset(offset).to_string()
}

/// To six decimals.
pub(crate) fn rounded(share: f64) -> f64 {
    (share * 1e6).round() / 1e6
}
