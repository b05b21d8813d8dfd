//! What a shard says about itself.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use adshard_engine::event::{Event, EventKind};
use adshard_engine::frequency::Confirmation;
use adshard_engine::partition::ShardId;
use serde::{Deserialize, Serialize};

use crate::state::Totals;
use crate::timing::Histogram;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardStats {
    pub shard: ShardId,
    pub cpu: usize,
    pub node: usize,
    pub partitions: usize,
    #[serde(flatten)]
    pub counters: Counters,
    pub cpu_seconds: f64,
    /// How long a request has lately had to wait for the shard, and the share of ad requests that it refuses for that.
    pub queue_delay_seconds: f64,
    pub shed_share: f32,
    pub address: SocketAddr,
    pub io: String,
    pub catalog_version: u32,
    pub journal_failing: bool,
    /// Users that have a frequency record, and about how much memory those take.
    pub users: usize,
    pub user_bytes: usize,
    /// The memory of touches and conversions that are remembered.
    pub attribution_bytes: usize,
    /// That of tags, single memberships and buyer IDs.
    pub note_bytes: usize,
    /// Billing notices that are still to be delivered.
    pub owed_notices: usize,
    /// Decisions and beacons that could not be logged.
    pub lost_log_entries: u64,
    /// By the ID of each outside check.
    #[serde(default)]
    pub checks: BTreeMap<String, CheckCounts>,
    pub connections: usize,
    pub connections_refused: u64,
    pub connections_timed_out: u64,
}

pub struct ShardMetrics {
    pub stats: ShardStats,
    pub totals: Totals,
    /// By [`STAGES`](crate::STAGES).
    pub stages: [Histogram; 5],
    pub dsps: Vec<DspHealth>,
}

/// What live charts are drawn from. Unlike [`ShardMetrics`], it does not grow with the number of slots.
pub struct Pulse {
    pub stats: ShardStats,
    /// In billionths.
    pub spend: u128,
    /// Of whole ad requests.
    pub times: Histogram,
    pub dsps: Vec<DspHealth>,
}

pub struct DspHealth {
    pub id: String,
    pub times: Histogram,
    pub in_flight: usize,
    pub is_cut_off: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CheckCounts {
    pub calls: u64,
    /// Those of them that gave no answer in time, or none that could be read.
    pub failures: u64,
    /// Questions that needed no call.
    pub cached: u64,
}

/// Totals since the server started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// Ad and event requests that arrived on this shard's connections.
    pub requests: u64,
    /// Those of them that were passed to another shard.
    pub forwarded: u64,
    /// Those that were refused because the other shard's mailbox was full.
    pub shed: u64,
    /// Ad requests that this shard refused: for its queue, for a rate limit, and for their signatures.
    pub overloaded: u64,
    pub rate_limited: u64,
    pub badly_signed: u64,
    /// Requests that failed here by a fault of the server's own.
    pub errors: u64,
    /// Ad requests that this shard decided, and how many of them got an ad.
    pub decisions: u64,
    pub filled: u64,
    /// What their ads would earn if all were shown, and the sum of the squares of that.
    pub worth: f64,
    pub worth_squared: f64,
    /// Those with several IDs, and with consent to link them.
    pub linkable: u64,
    pub impressions: u64,
    pub clicks: u64,
    /// Those of them that were beyond a budget or goal.
    pub unbilled_events: u64,
    pub conversions: u64,
    pub unattributed_conversions: u64,
    /// Those that were kept, and those that were dropped under load.
    pub beacons: u64,
    pub dropped_beacons: u64,
    /// Events that came while the journal could not be written.
    pub refused_events: u64,
    pub repeated_events: u64,
    pub expired_events: u64,
    pub forged_events: u64,
    /// Impressions that came after their holds had lapsed, and went over a cap.
    pub caps_exceeded: u64,
    /// Decisions and events that found no room for a frequency count, a touch or a conversion.
    pub user_state_full: u64,
    /// Win and loss notices that were sent, and those that failed or were dropped.
    pub notices: u64,
    pub lost_notices: u64,
}

impl Counters {
    /// `confirmation` is `None` if there was no room to count the event against its caps.
    pub(crate) fn count(&mut self, event: &Event<'_>, confirmation: Option<Confirmation>) {
        match event.kind {
            EventKind::Impression => self.impressions += 1,
            EventKind::Click => self.clicks += 1,
        }
        self.unbilled_events += u64::from(!event.is_billed);
        self.caps_exceeded += u64::from(confirmation == Some(Confirmation::ExceededCap));
        self.user_state_full += u64::from(confirmation.is_none());
    }
}
