//! What is added up, and over which stretches of local time.

use std::ops::{AddAssign, RangeInclusive};

use adshard_engine::event::{Entry, Event, EventKind, Labels};
use adshard_engine::money::{Money, NANOS_PER_UNIT};
use adshard_engine::time::{Day, Moment, SECONDS_PER_DAY};
use hashbrown::HashMap;

use crate::error::Result;
use crate::journal::Segment;

pub(super) const COLUMNS: usize = 9;

/// Its number is its length in seconds on the local clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Grain {
    Hour = 3600,
    Day = SECONDS_PER_DAY,
}

/// A local hour or day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub grain: Grain,
    /// Seconds since 1970 on the local clock.
    pub local_start: u32,
    /// It tells apart the two hours that have one name when clocks go back. A day has none: it is one day.
    pub offset_seconds: i32,
}

impl Span {
    fn hour_of(at: Moment) -> Span {
        Span { grain: Grain::Hour, local_start: at.local_seconds(), offset_seconds: at.offset_seconds }
            .within(Grain::Hour)
    }

    pub(super) fn within(self, grain: Grain) -> Span {
        let offset_seconds = if grain == Grain::Day { 0 } else { self.offset_seconds };
        Span { grain, local_start: self.local_start - self.local_start % grain as u32, offset_seconds }
    }

    pub(super) fn starts_within(days: RangeInclusive<Day>) -> RangeInclusive<u32> {
        let start = |day: u16| u32::from(day).saturating_mul(SECONDS_PER_DAY);
        start(days.start().0)..=start(days.end().0).saturating_add(SECONDS_PER_DAY - 1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Of a slot. They are under labels that name nothing else.
    pub requests: u64,
    pub filled: u64,
    pub served: u64,
    /// Billed or not.
    pub impressions: u64,
    pub clicks: u64,
    pub unbilled_impressions: u64,
    pub unbilled_clicks: u64,
    pub spend: Money,
}

impl Totals {
    fn of_event(event: &Event<'_>) -> Totals {
        let unbilled = u64::from(!event.is_billed);
        let spend = Totals {
            spend: Money::from_nanos(if event.is_billed { event.price.into() } else { 0 }),
            ..Totals::default()
        };
        match event.kind {
            EventKind::Impression => Totals { impressions: 1, unbilled_impressions: unbilled, ..spend },
            EventKind::Click => Totals { clicks: 1, unbilled_clicks: unbilled, ..spend },
        }
    }

    pub(super) fn to_columns(self) -> [i64; COLUMNS] {
        let (units, nanos) =
            ((self.spend.nanos() / NANOS_PER_UNIT) as u64, (self.spend.nanos() % NANOS_PER_UNIT) as u64);
        [
            self.requests,
            self.filled,
            self.served,
            self.impressions,
            self.clicks,
            self.unbilled_impressions,
            self.unbilled_clicks,
            units,
            nanos,
        ]
        .map(u64::cast_signed)
    }

    pub(super) fn from_columns(columns: [i64; COLUMNS]) -> Totals {
        let [requests, filled, served, impressions, clicks, unbilled_impressions, unbilled_clicks, units, nanos] =
            columns.map(i64::cast_unsigned);
        let spend = Money::from_nanos(u128::from(units) * NANOS_PER_UNIT + u128::from(nanos));
        Totals { requests, filled, served, impressions, clicks, unbilled_impressions, unbilled_clicks, spend }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Totals) {
        self.requests += other.requests;
        self.filled += other.filled;
        self.served += other.served;
        self.impressions += other.impressions;
        self.clicks += other.clicks;
        self.unbilled_impressions += other.unbilled_impressions;
        self.unbilled_clicks += other.unbilled_clicks;
        self.spend = Money::from_nanos(self.spend.nanos() + other.spend.nanos());
    }
}

pub(super) fn by_hour(segment: &Segment) -> Result<Vec<(Span, Labels<'_>, Totals)>> {
    let (mut ads, mut slots) = (HashMap::<_, Totals>::new(), HashMap::<_, Totals>::new());
    segment.for_each(|entry, _| match entry {
        Entry::Served { at, labels, count } => ads.entry((Span::hour_of(at), labels)).or_default().served += count,
        Entry::Event(event) => {
            *ads.entry((Span::hour_of(event.at), event.labels)).or_default() += Totals::of_event(&event)
        }
        Entry::Requests { at, slot, requests, filled } => {
            *slots.entry((Span::hour_of(at), slot)).or_default() += Totals { requests, filled, ..Totals::default() };
        }
        Entry::UserHolds { .. } | Entry::BudgetHold(_) => {}
    })?;
    let of_slot = |slot| Labels { campaign: "", advertiser: "", creative: "", slot };
    let slots = slots.into_iter().map(|((hour, slot), totals)| (hour, of_slot(slot), totals));
    Ok(ads.into_iter().map(|((hour, labels), totals)| (hour, labels.unpack(), totals)).chain(slots).collect())
}
