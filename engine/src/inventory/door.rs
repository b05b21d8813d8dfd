//! What a request must pass before it is decided, and whom the server tells of what happens.

use rkyv::{Archive, Serialize};

/// A slot's.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize)]
pub struct Door {
    /// A request must be signed with one of them, if there are any.
    pub signing_secrets: Vec<String>,
    /// Its own, and those of the places above it.
    pub limits: Vec<RateLimit>,
    /// The devices for which it is only compared with another server, in millionths.
    pub shadow: u32,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize)]
pub struct RateLimit {
    /// Names the place and the kind of limit, in every catalog version.
    pub key: u64,
    pub is_per_device: bool,
    pub requests: u32,
    pub seconds: u32,
}

/// The catalog's.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Entrance {
    /// Whether any slot has anything at its door, a signing secret, and a shadow.
    pub is_guarded: bool,
    pub has_signing: bool,
    pub has_shadow: bool,
    /// What the keys that open sealed devices are made from, newest first.
    pub device_secrets: Vec<String>,
    /// The digests of their IDs. Sorted.
    pub(crate) debug_devices: Vec<u128>,
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    /// Newest first.
    pub secrets: Vec<String>,
    /// Some of [`WEBHOOK_EVENTS`], or none for all.
    pub events: Vec<String>,
}

pub const WEBHOOK_EVENTS: [&str; 6] =
    ["under_delivery", "budget_spent", "import_failed", "approval_waiting", "change_failed", "shard_failed"];
