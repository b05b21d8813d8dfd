//! Whether a campaign is on pace: what it has delivered, against what its schedule calls for by now.

use serde::{Deserialize, Serialize};

use super::meter::{Measure, Owner, Period};
use super::{Demand, Funds, Ledger, Limit, Plan, Trial};
use crate::money::Money;
use crate::reason::Reason;
use crate::snapshot::layout::ArchivedCampaign;
use crate::time::{Calendar, Day, Second};

/// A campaign is on pace within this share of what is due, or within a few events.
const TOLERANCE: f64 = 0.05;
const TOLERATED_EVENTS: f64 = 5.0;
const LINE_STEPS: u64 = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    Paused,
    NotStarted,
    /// Without having reached a limit.
    Ended,
    /// A budget or goal is reached. A daily one begins again tomorrow.
    Complete,
    Ahead,
    OnPace,
    Behind,
    /// None of its own budgets and goals has an end to be on pace for.
    Unpaced,
}

pub struct Progress<'s> {
    pub pace: Pace,
    /// One that is reached, or else the paced one that it is furthest ahead on, or else the one that is most used.
    pub limit: Option<Gauge<'s>>,
    /// Whether ads whose events are awaited hold all that is left of a limit.
    is_held: bool,
    is_draft: bool,
}

/// Amounts are shares of the limit.
#[derive(Clone, Copy)]
pub struct Gauge<'s> {
    pub limit: &'s Limit,
    pub delivered: f64,
    /// By now. `None` if the limit has no end.
    pub due: Option<f64>,
    pace: Pace,
}

/// The shares of a limit that are due over its period.
pub struct Line<'s> {
    pub limit: &'s Limit,
    pub due_now: f64,
    pub points: Vec<(Second, f64)>,
}

impl Progress<'_> {
    /// What keeps it from serving at all.
    pub fn stop(&self) -> Option<Reason> {
        match self.pace {
            Pace::Paused if self.is_draft => Some(Reason::Draft),
            Pace::Paused => Some(Reason::Paused),
            Pace::NotStarted => Some(Reason::NotStarted),
            Pace::Ended => Some(Reason::Ended),
            Pace::Complete => Some(Reason::BudgetReached),
            Pace::Ahead | Pace::OnPace | Pace::Behind | Pace::Unpaced => self.is_held.then_some(Reason::BudgetReached),
        }
    }
}

impl Ledger {
    pub fn progress<'s>(&self, campaign: &'s ArchivedCampaign, calendar: &Calendar, now: Second) -> Progress<'s> {
        let lead = |gauge: &Gauge<'_>| {
            (gauge.pace == Pace::Complete, gauge.due.is_some(), gauge.delivered - gauge.due.unwrap_or(0.0))
        };
        let gauges = campaign.limits().iter().map(|limit| self.gauge(campaign, limit, calendar, now));
        let limit = gauges.max_by(|a, b| lead(a).partial_cmp(&lead(b)).unwrap_or(std::cmp::Ordering::Equal));
        let pace = match limit.map_or(Pace::Unpaced, |gauge| gauge.pace) {
            Pace::Complete => Pace::Complete,
            _ if now >= campaign.schedule.end.get() => Pace::Ended,
            _ if campaign.paused => Pace::Paused,
            _ if now < campaign.schedule.start.get() => Pace::NotStarted,
            pace => pace,
        };
        let (price, at) = (campaign.price.to_native(), calendar.moment(now));
        let demand = Demand { limits: campaign.limits(), price, plan: None, now: at, held_until: now };
        Progress { pace, limit, is_draft: campaign.is_draft, is_held: Trial::of(self).could_hold(&demand).is_err() }
    }

    /// What it has been billed for in all: impressions, clicks and money. Shards' leases of this second are in it.
    pub fn totals(&self, campaign: &ArchivedCampaign) -> (u64, u64, Money) {
        let meter = |measure| Owner::campaign(&campaign.id).meter(measure, Period::Total);
        let spend = Money::from_nanos(self.read((meter(Measure::Money), None)).0);
        (self.count(meter(Measure::Impressions)), self.count(meter(Measure::Clicks)), spend)
    }

    pub fn has_shown(&self, campaign: &ArchivedCampaign, day: Day) -> bool {
        self.read(Owner::campaign(&campaign.id).meter(Measure::Impressions, Period::Daily).on(day)).0 > 0
    }

    /// One for each limit that has an end to be on pace for. A daily one's is of today.
    pub fn lines<'s>(&self, campaign: &'s ArchivedCampaign, calendar: &Calendar, now: Second) -> Vec<Line<'s>> {
        let plan = Plan::new(&campaign.pacing, &campaign.schedule, calendar);
        let line = |limit: &'s Limit| {
            let start = self.start_of(campaign, limit, calendar, now);
            let length = u64::from(plan.end(limit, now).0.checked_sub(start.0)?);
            let times = (0..=LINE_STEPS).map(|step| start.plus((length * step / LINE_STEPS) as u32));
            let due = |at| plan.share_due(&self.shape, limit, start, at);
            Some(Line { limit, due_now: due(now), points: times.map(|at| (at, due(at))).collect() })
        };
        campaign.limits().iter().filter(|limit| plan.paces(limit)).filter_map(line).collect()
    }

    /// Of the limit's period.
    fn start_of(&self, campaign: &ArchivedCampaign, limit: &Limit, calendar: &Calendar, now: Second) -> Second {
        // A flight that has no start began with its first impression. Until that comes, a day of it is overdue.
        let impressions = Owner::campaign(&campaign.id).meter(Measure::Impressions, Period::Total);
        let (start, today) = (campaign.schedule.start.get(), calendar.end_of_days(now, 0));
        let start = match self.read(impressions.on(calendar.moment(now).day())).1 {
            // So did one that was booked on the day that it starts.
            Some(first) if start == Second(0) || calendar.end_of_days(first, 0) == start => first,
            _ if start == Second(0) => today,
            _ => start,
        };
        if limit.meter().is_daily() { start.max(today) } else { start }
    }

    fn gauge<'s>(&self, campaign: &ArchivedCampaign, limit: &'s Limit, calendar: &Calendar, now: Second) -> Gauge<'s> {
        let day = calendar.moment(now).day();
        let (billed, step) = (self.read(limit.meter().on(day)).0, limit.meter().step(campaign.price.to_native()));
        let plan = Plan::new(&campaign.pacing, &campaign.schedule, calendar);
        let due = plan
            .paces(limit)
            .then(|| plan.share_due(&self.shape, limit, self.start_of(campaign, limit, calendar, now), now));
        let whole = limit.amount().max(1) as f64;
        let (delivered, events) = (billed as f64 / whole, TOLERATED_EVENTS * step as f64 / whole);
        let pace = match due {
            _ if billed + u128::from(step) > limit.amount() => Pace::Complete,
            None => Pace::Unpaced,
            Some(due) if (delivered - due).abs() <= (due * TOLERANCE).max(events) => Pace::OnPace,
            Some(due) if delivered < due => Pace::Behind,
            Some(_) => Pace::Ahead,
        };
        Gauge { limit, delivered, due, pace }
    }
}
