//! What is measured, and the limits on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{EventKind, Labels};
use crate::money::Money;
use crate::names::{digest, folded_digest};
use crate::time::{Day, Moment, Second};

/// Impressions and clicks are counted in billionths too, so that an ad can hold a fraction of a click.
pub(super) const ONE: u64 = 1_000_000_000;

/// A campaign or an advertiser, or in their places a deal or placement and its DSP. It depends on the ID alone, so spend survives every other edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub(crate) u128);

impl Owner {
    pub fn campaign(id: &str) -> Owner {
        Owner(digest(1, id) & !(1 << 127))
    }

    pub fn advertiser(id: &str) -> Owner {
        Owner(folded_digest(2, id) | 1 << 127)
    }

    pub fn dsp(id: &str) -> Owner {
        Owner(digest(3, id) | 1 << 127)
    }

    pub fn deal(dsp: &str, id: &str) -> Owner {
        Owner(digest(digest(4, dsp) as u64, id) & !(1 << 127))
    }

    /// A DSP's open bids in one slot.
    pub fn placement(dsp: &str, slot: &str) -> Owner {
        Owner(digest(digest(5, dsp) as u64, slot) & !(1 << 127))
    }

    pub fn meter(self, measure: Measure, period: Period) -> MeterId {
        MeterId((self.0 >> 64) as u64 & !0b111 | (measure as u64) << 1 | period as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Money,
    Impressions,
    Clicks,
    /// Calls to a DSP.
    Requests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Total,
    Daily,
}

/// From the top: whether its owner is an advertiser, 60 bits of the owner, the measure, and the period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MeterId(u64);

impl MeterId {
    pub fn measure(self) -> Measure {
        [Measure::Money, Measure::Impressions, Measure::Clicks, Measure::Requests][self.0 as usize >> 1 & 0b11]
    }

    pub fn is_daily(self) -> bool {
        self.0 & 1 == Period::Daily as u64
    }

    pub(crate) fn in_total(self) -> MeterId {
        MeterId(self.0 & !1)
    }

    pub(super) fn is_advertisers(self) -> bool {
        self.0 >> 63 == 1
    }

    /// The meter's account on a day. A total has one account for all days.
    pub(super) fn on(self, day: Day) -> AccountId {
        (self, self.is_daily().then_some(day))
    }

    /// What one event adds to the meter.
    pub(super) fn step(self, price: u64) -> u64 {
        if self.measure() == Measure::Money { price } else { ONE }
    }
}

pub(super) type AccountId = (MeterId, Option<Day>);

/// A limit as snapshots and tokens hold it.
pub type PackedLimit = [u8; 33];

/// A budget or a goal, as it applies to one campaign's ads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Limit {
    meter: [u8; 8],
    amount: [u8; 16],
    held: [u8; 8],
    is_met_by_clicks: u8,
}

impl Limit {
    pub(crate) fn of_money(meter: MeterId, amount: Money) -> Limit {
        Limit { meter: meter.0.to_le_bytes(), amount: amount.nanos().to_le_bytes(), held: [0; 8], is_met_by_clicks: 0 }
    }

    pub(crate) fn of_events(meter: MeterId, count: u64) -> Limit {
        Limit::of_money(meter, Money::from_nanos(Charge::amount_of_events(count)))
    }

    /// An ad holds what it is expected to add: a whole impression, and its click rate's share of a click.
    pub(crate) fn for_ads(self, billed: EventKind, price: u64, clicks_per_million: u32) -> Limit {
        let kind = [billed, EventKind::Impression, EventKind::Click][self.meter().measure() as usize];
        let per_million = if kind == EventKind::Click { clicks_per_million } else { 1_000_000 };
        let held = (u128::from(self.meter().step(price)) * u128::from(per_million)).div_ceil(1_000_000) as u64;
        Limit { held: held.to_le_bytes(), is_met_by_clicks: u8::from(kind == EventKind::Click), ..self }
    }

    pub fn meter(&self) -> MeterId {
        MeterId(u64::from_le_bytes(self.meter))
    }

    pub fn amount(&self) -> u128 {
        u128::from_le_bytes(self.amount)
    }

    /// What reports call its measure.
    pub fn column(&self) -> &'static str {
        ["spend", "impressions", "clicks", "calls"][self.meter().measure() as usize]
    }

    pub(super) fn held(&self) -> u64 {
        u64::from_le_bytes(self.held)
    }

    /// The kind of event that adds to its meter, and ends its hold.
    pub fn kind(&self) -> EventKind {
        if self.is_met_by_clicks == 0 { EventKind::Impression } else { EventKind::Click }
    }

    /// Whether a campaign's pacing can spread it: it must be the campaign's own, and have an end.
    pub(crate) fn can_be_paced(&self, end_of_flight: Second) -> bool {
        !self.meter().is_advertisers() && (self.meter().is_daily() || end_of_flight != Second::NEVER)
    }

    /// Whether not even one event fits.
    pub(crate) fn is_below(&self, price: u64) -> bool {
        self.amount() < self.meter().step(price).into()
    }

    /// What all ads together may hold, when `billed` is spent. One whole event must still fit after the last of them.
    pub(super) fn room_for_holds(&self, billed: u128, price: u64) -> u128 {
        (self.amount() + u128::from(self.held())).saturating_sub(billed + u128::from(self.meter().step(price)))
    }
}

/// Such as "campaign's daily budget of 50.00".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = if self.meter().is_advertisers() { "advertiser" } else { "campaign" };
        let period = if self.meter().is_daily() { "daily" } else { "total" };
        let count = self.amount() / u128::from(ONE);
        match self.meter().measure() {
            Measure::Money => write!(f, "{owner}'s {period} budget of {}", Money::from_nanos(self.amount())),
            Measure::Impressions => write!(f, "{owner}'s {period} goal of {count} impressions"),
            Measure::Clicks | Measure::Requests => write!(f, "{owner}'s {period} goal of {count} clicks"),
        }
    }
}

/// What billing one event adds to the meters. They all run, limited or not, so a budget added later knows the past.
#[derive(PartialEq, Eq, Hash)]
pub struct Charge {
    owners: [Owner; 2],
    counted: Measure,
    price: u64,
    pub(super) day: Day,
}

impl Charge {
    pub fn new(labels: Labels<'_>, kind: EventKind, price: u64, now: Moment) -> Charge {
        let owners = match labels {
            Labels { dsp: "", campaign, advertiser, .. } => [Owner::campaign(campaign), Owner::advertiser(advertiser)],
            Labels { dsp, deal: "", slot, .. } => [Owner::placement(dsp, slot), Owner::dsp(dsp)],
            Labels { dsp, deal, .. } => [Owner::deal(dsp, deal), Owner::dsp(dsp)],
        };
        Charge {
            owners,
            counted: if kind == EventKind::Click { Measure::Clicks } else { Measure::Impressions },
            price,
            day: now.day(),
        }
    }

    pub fn of_request(dsp: Owner, now: Moment) -> Charge {
        Charge { owners: [dsp; 2], counted: Measure::Requests, price: 0, day: now.day() }
    }

    pub(crate) fn amount_of_events(count: u64) -> u128 {
        u128::from(count) * u128::from(ONE)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = (Owner, MeterId, u64)> {
        let meters = move |owner: Owner| {
            [Measure::Money, self.counted]
                .map(|measure| [Period::Total, Period::Daily].map(|period| (owner, owner.meter(measure, period))))
        };
        // A call adds only to the last, which is its DSP's count for the day.
        let parts = self.owners.into_iter().flat_map(meters).flatten().skip(if self.counted == Measure::Requests {
            7
        } else {
            0
        });
        parts.map(|(owner, meter)| (owner, meter, meter.step(self.price))).filter(|&(.., amount)| amount > 0)
    }
}
