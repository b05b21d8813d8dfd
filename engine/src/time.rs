//! Instants, and the catalog's local calendar.

use std::time::SystemTime;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

pub const MINUTES_PER_DAY: u16 = 24 * 60;
pub const MINUTES_PER_WEEK: u16 = 7 * MINUTES_PER_DAY;
pub const SECONDS_PER_DAY: u32 = 24 * 3600;

/// A second since 1970 in UTC. It reaches to 2106.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    rkyv::Archive,
    rkyv::Serialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Second(pub u32);

impl Second {
    pub const NEVER: Second = Second(u32::MAX);

    pub fn plus(self, seconds: u32) -> Second {
        Second(self.0.saturating_add(seconds))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0.into()).expect("every u32 is within jiff's range")
    }
}

impl ArchivedSecond {
    pub fn get(&self) -> Second {
        Second(self.0.to_native())
    }
}

impl From<Timestamp> for Second {
    fn from(timestamp: Timestamp) -> Second {
        Second(timestamp.as_second().clamp(0, u32::MAX.into()) as u32)
    }
}

impl From<SystemTime> for Second {
    fn from(time: SystemTime) -> Second {
        let seconds = time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs());
        Second(seconds.try_into().unwrap_or(u32::MAX))
    }
}

/// A local date, as days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Day(pub u16);

/// An instant, with the offset that the catalog's clock had then. So its local day never changes afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Moment {
    pub second: Second,
    pub offset_seconds: i32,
}

impl Moment {
    pub fn utc(second: Second) -> Moment {
        Moment { second, offset_seconds: 0 }
    }

    /// Seconds since 1970 on the local clock.
    pub fn local_seconds(self) -> u32 {
        self.second.0.saturating_add_signed(self.offset_seconds)
    }

    pub fn day(self) -> Day {
        Day((self.local_seconds() / SECONDS_PER_DAY) as u16)
    }

    /// From Monday. 1970 began on a Thursday.
    #[inline]
    pub fn minute_of_week(self) -> u16 {
        ((self.local_seconds() / 60 + 3 * u32::from(MINUTES_PER_DAY)) % u32::from(MINUTES_PER_WEEK)) as u16
    }
}

/// Local hours, days and weeks in one time zone. Weeks begin on Monday.
#[derive(Clone, Debug)]
pub struct Calendar(TimeZone);

impl Calendar {
    pub const UTC: Calendar = Calendar(TimeZone::UTC);

    /// The calendar of an IANA time zone.
    pub fn named(name: &str) -> Option<Calendar> {
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Calendar)
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    pub fn moment(&self, second: Second) -> Moment {
        Moment { second, offset_seconds: self.0.to_offset(second.timestamp()).seconds() }
    }

    pub fn local(&self, at: Second) -> DateTime {
        self.0.to_datetime(at.timestamp())
    }

    /// When clocks show `local`: the first time if they show it twice, and just as much after the jump if never.
    pub fn instant(&self, local: DateTime) -> Second {
        self.0.to_timestamp(local).map_or(Second::NEVER, Second::from)
    }

    pub fn minute_of_week(&self, at: Second) -> u16 {
        self.moment(at).minute_of_week()
    }

    pub fn end_of_hour(&self, at: Second) -> Second {
        let local = self.local(at);
        at.plus(3600 - (local.minute() as u32 * 60 + local.second() as u32))
    }

    /// The end of the `days` local days that begin with the day of `at`.
    pub fn end_of_days(&self, at: Second, days: u32) -> Second {
        self.start_of(self.local(at).date().saturating_add(i64::from(days).days()))
    }

    pub fn end_of_week(&self, at: Second) -> Second {
        self.end_of_days(at, 7 - self.local(at).weekday().to_monday_zero_offset() as u32)
    }

    pub fn end_of_month(&self, at: Second) -> Second {
        self.start_of(self.local(at).date().first_of_month().saturating_add(1.month()))
    }

    pub fn start_of(&self, day: Date) -> Second {
        self.instant(day.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Second {
        text.parse::<Timestamp>().unwrap().into()
    }

    #[test]
    fn periods_end_on_the_local_clock() {
        let vienna = Calendar::named("Europe/Vienna").unwrap();
        // 31 October 2027 has 25 hours there.
        assert_eq!(vienna.end_of_days(at("2027-10-30T22:00:00Z"), 1), at("2027-10-31T23:00:00Z"));
        assert_eq!(vienna.end_of_week(at("2027-01-06T12:00:00Z")), at("2027-01-10T23:00:00Z"));
        assert_eq!(vienna.end_of_month(at("2027-01-31T23:00:00Z")), at("2027-02-28T23:00:00Z"));
        let kolkata = Calendar::named("Asia/Kolkata").unwrap();
        assert_eq!(kolkata.end_of_hour(at("2027-01-06T12:10:05Z")), at("2027-01-06T12:30:00Z"));
    }
}
