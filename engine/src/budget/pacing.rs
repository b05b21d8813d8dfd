//! Spreads a limit over its period, following the day's traffic and the campaign's dayparts.
//!
//! A paced meter has a *line*: how much should have been billed by now. Each second the line takes its share of what
//! is left, so an edit or a lull is spread over the rest of the period. Ads are allowed in proportion to how far
//! billing is behind the line. So no forecast of supply, of unseen ads or of clicks is needed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use portable_atomic::AtomicU128;

use super::{Demand, Limit};
use crate::schedule::ArchivedSchedule;
use crate::time::{Calendar, SECONDS_PER_DAY, Second};

const HOURS: usize = 24;
const SECONDS_PER_WEEK: u32 = 7 * SECONDS_PER_DAY;
/// What billing is behind by is served within this time. It must be longer than impressions usually take to come.
const RESPONSE_SECONDS: f64 = 15.0;
/// The line runs no further ahead of billing than this much of its own progress, or than a few events.
const MAX_LAG_SECONDS: f64 = 120.0;
const MIN_LAG_EVENTS: f64 = 5.0;
/// The line ends this early, which leaves time for the last impressions.
const CLOSING_SECONDS: u32 = 60;
/// A front-loaded campaign begins at this multiple of the even rate, and slows as its lead grows.
const FRONT_LOAD: f64 = 1.25;
/// A time that is further back than this means that the clock was set back.
const MAX_SKEW_SECONDS: u32 = 60;
/// A learned hour is never taken to be quieter than this share of the average, or it would get nothing.
const QUIETEST: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize)]
pub enum Pacing {
    Asap,
    Even,
    FrontLoaded,
}

/// How requests spread over the local hours of a day.
#[derive(Debug)]
pub struct TrafficShape([AtomicU32; HOURS]);

/// Flat.
impl Default for TrafficShape {
    fn default() -> TrafficShape {
        TrafficShape(std::array::from_fn(|_| AtomicU32::new(1)))
    }
}

impl TrafficShape {
    /// How many past days are worth learning from.
    pub const DAYS: u16 = 28;

    /// From the requests of whole past days. Each hour takes the mean of the middle half of its shares, so that
    /// odd days change nothing.
    pub fn learn(&self, days: &[[u64; HOURS]]) {
        // A day on which the server ran for a few hours says little about the others.
        let days: Vec<_> =
            days.iter().filter(|day| day.iter().filter(|&&requests| requests > 0).count() >= HOURS / 2).collect();
        for (hour, weight) in self.0.iter().enumerate().filter(|_| !days.is_empty()) {
            let mut shares: Vec<_> = days.iter().map(|day| day[hour] as f64 / day.iter().sum::<u64>() as f64).collect();
            shares.sort_by(f64::total_cmp);
            let middle = &shares[(shares.len() + 1) / 4..shares.len() - (shares.len() + 1) / 4];
            let mean = middle.iter().sum::<f64>() / middle.len() as f64;
            weight.store((mean.max(QUIETEST / HOURS as f64) * 1e9) as u32, Relaxed);
        }
    }

    /// The traffic in a stretch of local time, given in seconds from some midnight.
    fn between(&self, from: u64, to: u64) -> f64 {
        let weights = self.0.each_ref().map(|weight| u64::from(weight.load(Relaxed)));
        let until = |seconds: u64| {
            let (days, hour) = (seconds / u64::from(SECONDS_PER_DAY), (seconds / 3600) as usize % HOURS);
            let hours = u128::from(days) * u128::from(weights.iter().sum::<u64>())
                + u128::from(weights[..hour].iter().sum::<u64>());
            hours * 3600 + u128::from(weights[hour] * (seconds % 3600))
        };
        until(to).saturating_sub(until(from)) as f64
    }
}

/// When and how one campaign's limits are paced.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// The multiple of the even rate that it begins at.
    speed: f64,
    schedule: &'a ArchivedSchedule,
    calendar: &'a Calendar,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(pacing: &ArchivedPacing, schedule: &'a ArchivedSchedule, calendar: &'a Calendar) -> Plan<'a> {
        let speed = if matches!(pacing, ArchivedPacing::FrontLoaded) { FRONT_LOAD } else { 1.0 };
        Plan { speed, schedule, calendar }
    }

    /// The share of the limit that should have been billed by now, in a period that began at `start`.
    pub(super) fn share_due(&self, shape: &TrafficShape, limit: &Limit, start: Second, now: Second) -> f64 {
        let end = self.end(limit, now);
        let (whole, ahead) = (self.traffic(shape, start, end), self.traffic(shape, now.max(start), end));
        if whole > 0.0 { 1.0 - (ahead / whole).powf(self.speed) } else { 0.0 }
    }

    pub(super) fn paces(&self, limit: &Limit) -> bool {
        limit.can_be_paced(self.schedule.end.get())
    }

    /// Of the limit's period.
    pub(super) fn end(&self, limit: &Limit, now: Second) -> Second {
        let end = if limit.meter().is_daily() { self.calendar.end_of_days(now, 1) } else { Second::NEVER };
        Second(end.min(self.schedule.end.get()).0.saturating_sub(CLOSING_SECONDS))
    }

    /// The traffic that falls in the campaign's dayparts from `from` to `to`.
    fn traffic(&self, shape: &TrafficShape, from: Second, to: Second) -> f64 {
        let start = u64::from(self.calendar.minute_of_week(from)) * 60 + u64::from(from.0 % 60);
        let length = to.0.saturating_sub(from.0);
        let within = |from: u64, to: u64| -> f64 {
            let overlap = |(first, after): (u64, u64)| shape.between(first.max(from), after.min(to));
            // Two weeks, since the stretch may run past Sunday.
            let weeks =
                |(first, after): (u64, u64)| [0, u64::from(SECONDS_PER_WEEK)].map(|week| (first + week, after + week));
            self.schedule.open_seconds().flat_map(weeks).map(overlap).sum()
        };
        let whole_weeks = f64::from(length / SECONDS_PER_WEEK) * within(0, SECONDS_PER_WEEK.into());
        whole_weeks + within(start, start + u64::from(length % SECONDS_PER_WEEK))
    }
}

/// The state of one paced meter.
#[derive(Default)]
pub(super) struct Pacer {
    /// When it was last moved on. Whichever shard first sees a new second does that.
    moved: AtomicU32,
    line: AtomicU128,
    /// What ads may still be expected to add before it is moved on again.
    pub allowance: AtomicU128,
}

impl Pacer {
    pub(super) fn copy(&self) -> Pacer {
        let [line, allowance] = [&self.line, &self.allowance].map(|amount| amount.load(SeqCst).into());
        Pacer { moved: self.moved.load(SeqCst).into(), line, allowance }
    }

    pub(super) fn is_current(&self, now: Second) -> bool {
        self.moved.load(SeqCst) == now.0
    }

    pub(super) fn advance(&self, demand: &Demand<'_>, limit: &Limit, billed: u128, shape: &TrafficShape) {
        let Some(plan) = &demand.plan else { return };
        let (now, end) = (demand.now.second, plan.end(limit, demand.now.second));
        let (step, per_ad) = (limit.meter().step(demand.price) as f64, limit.held() as f64);
        // A shard that is still in the last second must not have it counted again.
        let is_news = |last: u32| (last < now.0 || last - now.0 > MAX_SKEW_SECONDS).then_some(now.0);
        let Ok(last) = self.moved.fetch_update(SeqCst, SeqCst, is_news) else { return };
        // A meter that is new to this server begins level with its billing, and with one ad in hand.
        let since = if last == 0 { Second(now.0 - 1) } else { Second(last) };
        if since >= now {
            return;
        }
        let (limit, billed) = (limit.amount() as f64, billed as f64);
        let line = if last == 0 { billed } else { (self.line.load(SeqCst) as f64).min(limit) };
        let (ahead, passed) = (plan.traffic(shape, now, end), plan.traffic(shape, since, now));
        let line = if ahead > 0.0 {
            let rate = plan.speed * (limit - billed).max(0.0) * plan.traffic(shape, now, now.plus(1)) / ahead;
            let line = limit - (limit - line) * (ahead / (ahead + passed)).powf(plan.speed);
            line.min(billed + (rate * MAX_LAG_SECONDS).max(MIN_LAG_EVENTS * step))
        } else {
            limit
        };
        self.line.store(line as u128, SeqCst);

        let behind = (line - billed).max(0.0);
        let earned = if last == 0 { per_ad } else { behind * f64::from(now.0 - since.0) / RESPONSE_SECONDS };
        let add = |allowance: u128| Some((allowance as f64 + earned).min(behind.max(per_ad)).ceil() as u128);
        let _always = self.allowance.fetch_update(SeqCst, SeqCst, add);
    }
}
