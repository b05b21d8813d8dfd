//! When a campaign may serve: its flight, and its dayparts within each week.

use crate::reason::Reason;
use crate::time::{Calendar, MINUTES_PER_WEEK, Second};

#[derive(Clone, Debug, rkyv::Archive, rkyv::Serialize)]
pub struct Schedule {
    pub start: Second,
    /// The first second at which it no longer serves.
    pub end: Second,
    /// Empty if it serves at all hours.
    dayparts: Vec<Daypart>,
}

#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Serialize)]
struct Daypart {
    first_minute_of_week: u16,
    minutes: u16,
}

/// A daypart that begins late on Sunday runs on into Monday.
fn covers(first_minute_of_week: u16, minutes: u16, minute_of_week: u16) -> bool {
    (minute_of_week + MINUTES_PER_WEEK - first_minute_of_week) % MINUTES_PER_WEEK < minutes
}

impl Schedule {
    pub(crate) fn new(start: Second, end: Second) -> Schedule {
        Schedule { start, end, dayparts: Vec::new() }
    }

    pub(crate) fn add_daypart(&mut self, first_minute_of_week: u16, minutes: u16) {
        self.dayparts.push(Daypart { first_minute_of_week, minutes });
    }

    /// Whether a daypart falls in what is left of the flight.
    pub(crate) fn has_daypart_after(&self, now: Second, calendar: &Calendar) -> bool {
        let first = self.start.max(now);
        let minutes_left = self.end.0.saturating_sub(first.0).div_ceil(60);
        if self.dayparts.is_empty() || minutes_left >= MINUTES_PER_WEEK.into() {
            return true;
        }
        let (first, minutes_left) = (calendar.minute_of_week(first), minutes_left as u16);
        self.dayparts.iter().any(|part| {
            covers(part.first_minute_of_week, part.minutes, first)
                || covers(first, minutes_left, part.first_minute_of_week)
        })
    }
}

impl ArchivedSchedule {
    #[inline]
    pub(crate) fn admit(&self, now: Second, minute_of_week: impl Fn() -> u16) -> Result<(), Reason> {
        let is_on =
            |part: &ArchivedDaypart| covers(part.first_minute_of_week.into(), part.minutes.into(), minute_of_week());
        if now < self.start.get() {
            Err(Reason::NotStarted)
        } else if now >= self.end.get() {
            Err(Reason::Ended)
        } else if self.dayparts.is_empty() || self.dayparts.iter().any(is_on) {
            Ok(())
        } else {
            Err(Reason::OutsideDaypart)
        }
    }
}
