//! Products or campaigns that take turns in a slot, by what each user has seen and clicked.

use rkyv::{Archive, Serialize};

use crate::frequency::{Cap, PackedCap, Record};
use crate::time::{Calendar, Second};

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Rotation {
    pub id: String,
    pub steps: Vec<Step>,
    pub is_random: bool,
    pub ending: Ending,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Step {
    pub name: String,
    /// The matcher's group of its campaigns.
    pub group: u32,
    /// What an ad of it counts against: days, clicks or both.
    pub counters: Vec<PackedCap>,
    /// The same for the ad that begins a new round, after what clears the counters of all steps.
    pub restarting: Vec<PackedCap>,
}

#[derive(Clone, Copy, Debug, Archive, Serialize)]
pub(crate) enum Ending {
    Loop,
    Stay,
    Stop,
    FallBack,
}

impl ArchivedStep {
    pub(crate) fn is_over(&self, user: &Record, now: Second, calendar: &Calendar) -> bool {
        Cap::unpack(&self.counters).iter().any(|counter| user.completed(counter, now, calendar) >= counter.limit())
    }
}
