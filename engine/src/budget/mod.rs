//! Budgets and goals.
//!
//! Each campaign and advertiser has *meters* of money, impressions and clicks, in total and for each day. A budget or
//! goal is a limit on one meter. The [`Ledger`] has every meter's balance and is shared by all shards. Each shard
//! spends through a [`Wallet`], which leases from the ledger, so that shards seldom touch the same memory.

mod ledger;
mod meter;
mod pacing;
mod progress;
mod retired;
mod wallet;

pub use ledger::{Balance, Hold, Ledger, Trial};
pub use meter::{Charge, Limit, Measure, MeterId, Owner, PackedLimit, Period};
pub use pacing::{ArchivedPacing, Pacing, Plan, TrafficShape};
pub use progress::{Gauge, Line, Pace, Progress};
pub use retired::RetiredLimits;
pub use wallet::Wallet;

use crate::reason::Reason;
use crate::time::{Moment, Second};

/// What one ad asks of its budgets and goals.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub limits: &'a [Limit],
    /// What the ad's billed event costs, in billionths.
    pub price: u64,
    /// `None` if it serves as fast as it can.
    pub plan: Option<Plan<'a>>,
    pub now: Moment,
    pub held_until: Second,
}

/// Why an ad cannot be funded.
#[derive(Clone, Copy, Debug)]
pub enum Shortfall<'a> {
    Reached(&'a Limit),
    AheadOfPace(&'a Limit),
}

impl Shortfall<'_> {
    pub(crate) fn reason(self) -> Reason {
        match self {
            Shortfall::Reached(_) => Reason::BudgetReached,
            Shortfall::AheadOfPace(_) => Reason::AheadOfPace,
        }
    }
}

/// What a decision reserves budget from.
pub trait Funds {
    /// Holds the ad's share of every limit, or else of none.
    fn hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>>;

    /// Whether it would. This takes nothing from the pace.
    fn could_hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>>;

    /// Takes back what it has just held.
    fn take_back(&mut self, demand: &Demand<'_>);
}
