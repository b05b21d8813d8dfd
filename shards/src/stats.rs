//! What a shard says about itself.

use std::net::SocketAddr;

use adshard_engine::partition::ShardId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardStats {
    pub shard: ShardId,
    pub cpu: usize,
    pub partitions: usize,
    #[serde(flatten)]
    pub counters: Counters,
    pub address: SocketAddr,
    pub io: String,
    pub catalog_version: u32,
    /// Users that have a frequency record, and about how much memory those take.
    pub users: usize,
    pub user_bytes: usize,
    pub connections: usize,
    pub connections_refused: u64,
    pub connections_timed_out: u64,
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
    /// Ad requests that this shard decided, and how many of them got an ad.
    pub decisions: u64,
    pub filled: u64,
    pub impressions: u64,
    pub clicks: u64,
    pub repeated_events: u64,
    pub expired_events: u64,
    pub forged_events: u64,
    /// Impressions that came after their holds had lapsed, and went over a cap.
    pub caps_exceeded: u64,
    /// Decisions and events that found no room for a frequency count.
    pub user_state_full: u64,
}
