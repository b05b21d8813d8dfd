//! Filters totals, and adds them up by the dimensions that a report asks for.

use std::ops::RangeInclusive;

use adshard_engine::event::{Labels, PackedLabels};
use adshard_engine::fold;
use adshard_engine::time::{Day, Moment};
use hashbrown::HashMap;
use serde::Deserialize;

use super::Detail;
use super::span::{Grain, Span};
use super::totals::Totals;
use crate::error::{Result, StorageError};

pub const MAX_GROUPS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Campaign,
    Advertiser,
    Creative,
    Style,
    Publisher,
    App,
    Scene,
    Slot,
    Dsp,
    Placement,
    Deal,
    Os,
    Country,
    Region,
    Day,
    Hour,
}

/// Its name.
impl std::fmt::Display for Dimension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// Stored labels come in two parts, which are numbered and grouped apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Ad,
    Cohort,
}

impl Dimension {
    fn part(self) -> Option<Part> {
        match self {
            Dimension::Campaign | Dimension::Advertiser | Dimension::Creative | Dimension::Style => Some(Part::Ad),
            Dimension::Publisher | Dimension::App | Dimension::Scene | Dimension::Slot => Some(Part::Ad),
            Dimension::Dsp | Dimension::Placement | Dimension::Deal => Some(Part::Ad),
            Dimension::Os | Dimension::Country | Dimension::Region => Some(Part::Cohort),
            Dimension::Day | Dimension::Hour => None,
        }
    }

    /// Spellings of one advertiser share a budget, so they share a row.
    fn spell(self, value: &str) -> String {
        if self == Dimension::Advertiser || self.part() == Some(Part::Cohort) { fold(value) } else { value.into() }
    }

    fn of(self, labels: Labels<'_>) -> String {
        self.spell(match self {
            Dimension::Campaign => labels.campaign,
            Dimension::Advertiser => labels.advertiser,
            Dimension::Creative => labels.creative,
            Dimension::Style => labels.style,
            Dimension::Publisher => labels.publisher,
            Dimension::App => labels.app,
            Dimension::Scene => labels.scene,
            Dimension::Slot => labels.slot,
            Dimension::Dsp => labels.dsp,
            Dimension::Placement => labels.placement,
            Dimension::Deal => labels.deal,
            Dimension::Os => labels.os,
            Dimension::Country => labels.country,
            Dimension::Region => labels.region,
            Dimension::Day | Dimension::Hour => "",
        })
    }
}

pub struct Selection {
    pub by: Vec<Dimension>,
    /// Each must have its value.
    pub only: Vec<(Dimension, String)>,
    pub days: RangeInclusive<Day>,
}

impl Selection {
    /// Of all time.
    pub fn by(by: &[Dimension]) -> Selection {
        Selection { by: by.into(), only: Vec::new(), days: Day(0)..=Day(u16::MAX) }
    }

    fn dimensions(&self) -> impl Iterator<Item = Dimension> {
        self.by.iter().copied().chain(self.only.iter().map(|&(dimension, _)| dimension))
    }

    /// Requests belong to slots, so a selection that narrows down to ads has none.
    pub fn is_of_ads(&self) -> bool {
        self.sides() != [false; 2]
    }

    fn has_any(&self, of: &[Dimension]) -> bool {
        self.dimensions().any(|dimension| of.contains(&dimension))
    }

    /// Whether it has rows for campaigns' ads, and for DSPs'. One that is not [of ads](Self::is_of_ads) has all.
    fn sides(&self) -> [bool; 2] {
        let named = [
            [Dimension::Campaign, Dimension::Advertiser, Dimension::Creative],
            [Dimension::Dsp, Dimension::Placement, Dimension::Deal],
        ]
        .map(|side| self.has_any(&side));
        if named == [false; 2] { [self.has_any(&[Dimension::Style]); 2] } else { named }
    }

    /// Calls and bids belong to DSPs, and have no cohort and no style.
    pub fn is_of_bids(&self) -> bool {
        self.sides()[1]
            && !self
                .dimensions()
                .any(|dimension| dimension.part() == Some(Part::Cohort) || dimension == Dimension::Style)
    }

    pub(super) fn detail(&self) -> Detail {
        match [Part::Ad, Part::Cohort].map(|part| self.dimensions().any(|dimension| dimension.part() == Some(part))) {
            [_, false] => Detail::Ads,
            [false, true] => Detail::Cohorts,
            [true, true] => Detail::Both,
        }
    }

    pub(super) fn grain(&self) -> Grain {
        if self.by.contains(&Dimension::Hour) { Grain::Hour } else { Grain::Day }
    }
}

/// A group's value in one dimension. They sort as a report should.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Label(String),
    Day(Day),
    /// When it begins.
    Hour(Moment),
}

pub struct Group {
    /// In the order of [`Selection::by`].
    pub values: Vec<Value>,
    pub totals: Totals,
    pub reach: u64,
}

/// A span, and the numbers that [`Groups::number`] gave an ad and a cohort.
type GroupKey = (Span, u32, u32);

pub(super) struct Groups<'q> {
    selection: &'q Selection,
    has_time: bool,
    /// A part's values in the dimensions that it has.
    numbers: HashMap<Vec<String>, u32>,
    places: HashMap<GroupKey, usize>,
    totals: Vec<Totals>,
    /// Rows of one group often come together.
    last: Option<(GroupKey, usize)>,
}

impl<'q> Groups<'q> {
    pub(super) fn new(selection: &'q Selection) -> Groups<'q> {
        let has_time = selection.by.iter().any(|dimension| dimension.part().is_none());
        Groups { selection, has_time, numbers: HashMap::new(), places: HashMap::new(), totals: Vec::new(), last: None }
    }

    /// The same number for labels that fall in the same groups, or `None` for those that are filtered out.
    pub(super) fn number(&mut self, part: Part, labels: PackedLabels<'_>) -> Option<u32> {
        let (Selection { by, only, .. }, labels) = (self.selection, labels.unpack());
        let mut filters = only.iter().filter(|(dimension, _)| dimension.part() == Some(part));
        let is_on_a_side = || {
            self.selection
                .sides()
                .into_iter()
                .zip([labels.campaign, labels.dsp])
                .any(|(is_wanted, id)| is_wanted && !id.is_empty())
        };
        if filters.any(|(dimension, value)| dimension.of(labels) != dimension.spell(value))
            || part == Part::Ad && self.selection.is_of_ads() && !is_on_a_side()
        {
            return None;
        }
        let values = by.iter().filter(|dimension| dimension.part() == Some(part)).map(|dimension| dimension.of(labels));
        let next = self.numbers.len() as u32;
        Some(*self.numbers.entry(values.collect()).or_insert(next))
    }

    #[inline]
    pub(super) fn totals(&mut self, span: Span, ad: u32, cohort: u32) -> Result<&mut Totals> {
        let key = (if self.has_time { span } else { Span::default() }, ad, cohort);
        let place = match self.last {
            Some((last, place)) if last == key => place,
            _ => *self.places.entry(key).or_insert(self.totals.len()),
        };
        self.last = Some((key, place));
        if place == self.totals.len() {
            if place == MAX_GROUPS {
                return Err(StorageError::ReportTooLarge);
            }
            self.totals.push(Totals::default());
        }
        Ok(&mut self.totals[place])
    }

    pub(super) fn finish(mut self) -> Vec<Group> {
        let mut parts = vec![Vec::new(); self.numbers.len()];
        self.numbers.into_iter().for_each(|(values, number)| parts[number as usize] = values);
        let group = |((span, ad, cohort), place): (GroupKey, usize)| {
            let mut labels = [ad, cohort].map(|number| parts[number as usize].iter());
            let value = |dimension: &Dimension| match dimension.part() {
                Some(part) => Value::Label(labels[part as usize].next().cloned().unwrap_or_default()),
                None if *dimension == Dimension::Day => Value::Day(span.start().day()),
                None => Value::Hour(span.start()),
            };
            let mut totals = std::mem::take(&mut self.totals[place]);
            let reach = std::mem::take(&mut totals.reach).count();
            Group { values: self.selection.by.iter().map(value).collect(), totals, reach }
        };
        let mut groups: Vec<_> = self.places.into_iter().map(group).collect();
        groups.retain(|group| {
            self.selection.is_of_bids() || !group.totals.iter().all(|(metric, _)| metric.is_of_bidding())
        });
        groups.sort_unstable_by(|a, b| a.values.cmp(&b.values));
        groups
    }
}
