//! Reads flight dates and dayparts.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};

use super::reader::{Fields, Reader};
use super::scalar;
use crate::catalog::document::Node;
use crate::schedule::Schedule;
use crate::time::{Calendar, MINUTES_PER_DAY, Second};

const DATE_SPELLINGS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const YEARS: std::ops::RangeInclusive<i16> = 1970..=9999;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EVERY_DAY: u8 = 0b111_1111;

pub(super) fn read(reader: &mut Reader<'_>, campaign: Fields<'_>, calendar: &Calendar) -> Schedule {
    let start = reader.optional(campaign, "start", |text| moment(text, calendar));
    let end = reader.optional(campaign, "end", |text| moment(text, calendar));
    let mut schedule =
        Schedule::new(start.map_or(Second(0), |(first, _)| first), end.map_or(Second::NEVER, |(_, after)| after));
    if let Some(node) = campaign.get("start").filter(|_| schedule.start == Second::NEVER) {
        reader.faults.error(node.at, "`start` is after the year 2105; correct it".into());
    } else if let Some(node) = campaign.get("end").filter(|_| schedule.end <= schedule.start) {
        reader.faults.error(node.at, "`end` is not after `start`; correct one of them".into());
    }
    for node in campaign.list("dayparts") {
        daypart(reader, node, &mut schedule);
    }
    schedule
}

/// When what is written begins and ends: a whole local day for a bare date, and one instant otherwise.
pub fn moment(text: &str, calendar: &Calendar) -> Result<(Second, Second), String> {
    let dates = |text: &str| {
        let read = DATE_SPELLINGS.iter().filter_map(|spelling| Date::strptime(spelling, text).ok());
        let mut dates: Vec<_> = read.filter(|date| YEARS.contains(&date.year())).collect();
        dates.dedup();
        dates
    };
    let timed = text.rsplit_once([' ', 'T', 't']).and_then(|(date, time)| Some((date, clock(time)?)));
    let instant = match (dates(timed.map_or(text, |(date, _)| date)).as_slice(), timed) {
        (&[day], None) => return Ok((calendar.start_of(day), calendar.start_of(day.tomorrow().unwrap_or(day)))),
        (&[day], Some((_, time))) => calendar.instant(DateTime::from_parts(day, time)),
        ([first, second, ..], _) => return Err(format!("`{text}` could be {first} or {second}; write one of those")),
        ([], _) => Second::from(
            text.parse::<Timestamp>()
                .map_err(|_| format!("`{text}` is not a date; write one such as `2027-01-31` or `2027-01-31 18:00`"))?,
        ),
    };
    Ok((instant, instant))
}

fn clock(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S", "%H:%M:%S%.f"].iter().find_map(|spelling| Time::strptime(spelling, text).ok())
}

fn daypart(reader: &mut Reader<'_>, node: &Node<'_>, schedule: &mut Schedule) -> Option<()> {
    let fields = reader.fields(node, &["days", "from", "to"])?;
    let listed = fields.list("days").filter_map(|node| reader.scalar(node, "days", days)).reduce(|a, b| a | b);
    if let Some(node) = fields.get("days").filter(|_| fields.list("days").next().is_none()) {
        reader.faults.error(node.at, "`days` is empty; name a day, or leave it out for every day".into());
    }
    let from = fields.get("from").map_or(Some(0), |node| reader.scalar(node, "from", minute));
    let to = fields.get("to").map_or(Some(MINUTES_PER_DAY), |node| reader.scalar(node, "to", minute));
    let (from, to) = (from?, to?);
    if from == to || from == MINUTES_PER_DAY {
        return reader
            .error(fields.at, "this daypart is empty; write `from: 00:00` and `to: 24:00` for a whole day".into());
    }
    let minutes = if to > from { to - from } else { to + MINUTES_PER_DAY - from };
    for day in (0..7).filter(|day| listed.unwrap_or(EVERY_DAY) & 1 << day != 0) {
        schedule.add_daypart(day * MINUTES_PER_DAY + from, minutes);
    }
    Some(())
}

/// A bit for each day named, from Monday: `sat`, `mon-fri`, `fri-mon`, `weekend`, or several with commas.
fn days(text: &str) -> Result<u8, String> {
    let day = |name: &str| {
        let name = name.trim().to_ascii_lowercase();
        let position = DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(&name));
        position.ok_or_else(|| format!("unknown day `{name}`; write `mon` to `sun`, or a range such as `mon-fri`"))
    };
    text.split(',').try_fold(0, |days, part| {
        let (first, last) = match part.trim().to_ascii_lowercase().as_str() {
            "weekdays" => (0, 4),
            "weekend" | "weekends" => (5, 6),
            range => {
                let (first, last) = range.split_once(['-', '–']).unwrap_or((range, range));
                (day(first)?, day(last)?)
            }
        };
        Ok((0..=(last + 7 - first) % 7).fold(days, |days, step| days | 1 << ((first + step) % 7)))
    })
}

fn minute(text: &str) -> Result<u16, String> {
    if let Ok(hour) = scalar::number(0..=24)(text.trim_end_matches(":00")) {
        return Ok(hour as u16 * 60);
    }
    let time = clock(text).filter(|time| time.second() == 0);
    let time = time.ok_or_else(|| format!("write a time from `00:00` to `24:00`, not `{text}`"))?;
    Ok(time.hour() as u16 * 60 + time.minute() as u16)
}
