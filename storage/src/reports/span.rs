//! The stretches of local time that totals are kept for.

use std::ops::RangeInclusive;

use adshard_engine::time::{Day, Moment, SECONDS_PER_DAY, Second};

/// Its number is its length in seconds on the local clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Grain {
    Hour = 3600,
    Day = SECONDS_PER_DAY,
}

/// A local hour or day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Span {
    /// Seconds since 1970 on the local clock.
    pub local_start: u32,
    /// It tells apart the two hours that have one name when clocks go back. A day has none: it is one day.
    pub offset_seconds: i32,
}

impl Span {
    pub(super) fn hour_of(at: Moment) -> Span {
        Span { local_start: at.local_seconds(), offset_seconds: at.offset_seconds }.within(Grain::Hour)
    }

    pub(super) fn within(self, grain: Grain) -> Span {
        let offset_seconds = if grain == Grain::Day { 0 } else { self.offset_seconds };
        Span { local_start: self.local_start - self.local_start % grain as u32, offset_seconds }
    }

    pub(super) fn start(self) -> Moment {
        let Span { local_start, offset_seconds } = self;
        Moment { second: Second(local_start.saturating_sub_signed(offset_seconds)), offset_seconds }
    }

    pub(super) fn starts_within(days: &RangeInclusive<Day>) -> RangeInclusive<u32> {
        let start = |day: u16| u32::from(day).saturating_mul(SECONDS_PER_DAY);
        start(days.start().0)..=start(days.end().0).saturating_add(SECONDS_PER_DAY - 1)
    }
}
