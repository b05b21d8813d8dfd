//! When a campaign may serve: its flight, and its dayparts within each week.

use std::ops::Range;

use crate::reason::Reason;
use crate::time::{Calendar, MINUTES_PER_WEEK, Moment, Second};

#[derive(Clone, Debug, PartialEq, Eq, Hash, rkyv::Archive, rkyv::Serialize)]
pub struct Schedule {
    pub start: Second,
    /// The first second at which it no longer serves.
    pub end: Second,
    /// Minutes of the week, sorted and apart from each other. Empty if it serves at all hours.
    dayparts: Vec<Range<u16>>,
}

impl Schedule {
    pub(crate) fn new(start: Second, end: Second) -> Schedule {
        Schedule { start, end, dayparts: Vec::new() }
    }

    /// One that begins late on Sunday runs on into Monday.
    pub(crate) fn add_daypart(&mut self, first_minute_of_week: u16, minutes: u16) {
        self.dayparts.extend(within_week(first_minute_of_week, minutes));
        self.dayparts.sort_unstable_by_key(|part| part.start);
        self.dayparts.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = earlier.end.max(if touches { later.end } else { 0 });
            touches
        });
    }

    /// Whether some moment may be in both.
    pub(crate) fn overlaps(&self, other: &Schedule) -> bool {
        let meets = |part: &Range<u16>| other.dayparts.iter().any(|it| it.start < part.end && part.start < it.end);
        self.start < other.end
            && other.start < self.end
            && (self.dayparts.is_empty() || other.dayparts.is_empty() || self.dayparts.iter().any(meets))
    }

    /// Whether every moment of the other is surely in it.
    pub(crate) fn covers(&self, other: &Schedule) -> bool {
        self.start <= other.start
            && other.end <= self.end
            && (self.dayparts.is_empty() || self.dayparts == other.dayparts)
    }

    /// Whether a daypart falls in what is left of the flight.
    pub(crate) fn has_daypart_after(&self, now: Second, calendar: &Calendar) -> bool {
        let first = self.start.max(now);
        let minutes = self.end.0.saturating_sub(first.0).div_ceil(60).min(MINUTES_PER_WEEK.into());
        let meets = |left: Range<u16>| self.dayparts.iter().any(|part| part.start < left.end && left.start < part.end);
        self.dayparts.is_empty() || within_week(calendar.minute_of_week(first), minutes as u16).any(meets)
    }
}

/// The stretch in one piece, or in two if it runs past the end of the week.
fn within_week(first: u16, minutes: u16) -> impl Iterator<Item = Range<u16>> {
    let end = first + minutes;
    [first..end.min(MINUTES_PER_WEEK), 0..end.saturating_sub(MINUTES_PER_WEEK)]
        .into_iter()
        .filter(|part| !part.is_empty())
}

impl ArchivedSchedule {
    #[inline]
    pub(crate) fn admit(&self, now: Moment) -> Result<(), Reason> {
        match now.second {
            second if second < self.start.get() => Err(Reason::NotStarted),
            second if second >= self.end.get() => Err(Reason::Ended),
            _ if self.dayparts.is_empty() || self.is_open(now) => Ok(()),
            _ => Err(Reason::OutsideDaypart),
        }
    }

    /// Which part it is in is hard to predict, so all are looked at.
    #[inline]
    pub(crate) fn is_open(&self, now: Moment) -> bool {
        let (minute, parts) = (now.minute_of_week(), self.dayparts.iter());
        parts.fold(self.dayparts.is_empty(), |is_in, part| is_in | (part.start <= minute) & (part.end > minute))
            & (self.start.get()..self.end.get()).contains(&now.second)
    }

    pub(crate) fn has_dayparts(&self) -> bool {
        !self.dayparts.is_empty()
    }

    /// When in the week it serves: the first second of each stretch, and the one after its last.
    pub(crate) fn open_seconds(&self) -> impl Iterator<Item = (u64, u64)> {
        let parts = self.dayparts.iter().map(|part| (part.start.to_native(), part.end.to_native()));
        let always = self.dayparts.is_empty().then_some((0, MINUTES_PER_WEEK));
        parts.chain(always).map(|(first, after)| (u64::from(first) * 60, u64::from(after) * 60))
    }
}
