//! The part of the admin API that is about changes, access and the running server.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) const OBJECTS: &str = "/objects/{kind}";
pub(crate) const OBJECT: &str = "/objects/{kind}/{*id}";
pub(crate) const SETTINGS: &str = "/settings";
pub(crate) const SETTING: &str = "/settings/{kind}";
pub(crate) const EDITS: &str = "/edits";
pub(crate) const VERSIONS: &str = "/versions";
pub(crate) const VERSION: &str = "/versions/{number}";
pub(crate) const VERSION_TEXT: &str = "/versions/{number}/export";
pub(crate) const ROLLBACK: &str = "/versions/{number}/rollback";
pub(crate) const CHANGES: &str = "/changes";
pub(crate) const CHANGE: &str = "/changes/{number}";
pub(crate) const APPROVE: &str = "/changes/{number}/approve";
pub(crate) const REJECT: &str = "/changes/{number}/reject";
pub(crate) const PROMOTE: &str = "/changes/{number}/promote";
pub(crate) const POLICY: &str = "/policy";
pub(crate) const BLOCKS: &str = "/blocks";
pub(crate) const BLOCK: &str = "/blocks/{kind}/{*name}";
pub(crate) const TOKENS: &str = "/tokens";
pub(crate) const TOKEN: &str = "/tokens/{name}";
pub(crate) const SECRETS: &str = "/secrets";
pub(crate) const SECRET: &str = "/secrets/{name}";
pub(crate) const DEVICE_KEY: &str = "/device-key";
pub(crate) const AUDIT: &str = "/audit";
pub(crate) const STATUS: &str = "/status";
pub(crate) const DRAIN: &str = "/shards/{shard}/drain";
pub(crate) const RESUME: &str = "/shards/{shard}/resume";
pub(crate) const MOVE: &str = "/routing/move";
pub(crate) const REBALANCE: &str = "/routing/rebalance";
pub(crate) const CHECKPOINT: &str = "/checkpoint";
pub(crate) const UPGRADE: &str = "/upgrade";
pub(crate) const INSPECT: &str = "/users/inspect";
pub(crate) const RESET: &str = "/users/reset";
pub(crate) const REQUEST: &str = "/requests/{id}";
pub(crate) const EXPLAIN_REQUEST: &str = "/requests/{id}/explanation";
pub(crate) const CAPTURE: &str = "/capture";
pub(crate) const SHADOW: &str = "/shadow";
pub(crate) const OPENAPI: &str = "/openapi.json";
/// It has no prefix, since Prometheus looks here.
pub(crate) const METRICS: &str = "/metrics";

/// Puts values in the place of a path's parameters.
pub(crate) fn path(template: &str, values: &[&dyn fmt::Display]) -> String {
    let escaped =
        |value: String| percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC).to_string();
    let mut values = values.iter().map(|value| escaped(value.to_string()));
    let parts = template
        .split('/')
        .map(|part| if part.starts_with('{') { values.next().unwrap_or_default() } else { part.into() });
    Vec::from_iter(parts).join("/")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// The next page's `after`, if there may be one.
    pub next: Option<String>,
    /// Over all pages, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct PageQuery {
    /// The `next` of the page before
    #[arg(long, value_name = "NEXT")]
    pub after: Option<String>,
    /// At most 1000 [default: 100]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct SearchQuery {
    /// Only objects that have each of these words in some value, in any letter case
    pub search: Option<String>,
}

#[derive(clap::Args, Clone, Serialize, Deserialize)]
pub(crate) struct ChangeQuery {
    /// Why it is made
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// When it is to go live, such as "2027-01-31 18:00" on the catalog's clock [default: now]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Try it on this many shards first, and roll it back if errors, fill or revenue are worse there
    #[arg(long, value_name = "SHARDS")]
    pub canary: Option<usize>,
    /// How long the canary must pass [default: 10m]
    #[arg(long, value_name = "TIME", requires = "canary")]
    pub canary_for: Option<String>,
    /// How much less fill or revenue it may have [default: 10%]
    #[arg(long, value_name = "SHARE", requires = "canary")]
    pub tolerance: Option<String>,
}

#[derive(clap::Args, Deserialize)]
pub(crate) struct RollbackQuery {
    /// Refuse it unless this version is live
    pub base: Option<u32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CanaryPlan {
    pub shards: usize,
    pub seconds: u32,
    pub tolerance: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub id: u64,
    pub state: ChangeState,
    pub author: String,
    pub note: String,
    pub proposed: String,
    pub at: Option<String>,
    pub risk: Risk,
    /// The first of the objects that it edits.
    pub touches: Vec<String>,
    pub approvals_needed: usize,
    pub approved_by: Vec<String>,
    pub version: Option<u32>,
    /// Why it did not go live.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeState {
    Waiting,
    Scheduled,
    Canary,
    Live,
    Rejected,
    Failed,
    RolledBack,
}

impl ChangeState {
    pub(crate) fn is_open(self) -> bool {
        matches!(self, ChangeState::Waiting | ChangeState::Scheduled)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Risk {
    Low,
    High,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub low: usize,
    pub high: usize,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct PolicyQuery {
    /// Approvals that a change of up to 50 campaigns, advertisers and categories needs
    #[arg(long, value_name = "N")]
    pub low: Option<u8>,
    /// Approvals that any other change needs
    #[arg(long, value_name = "N")]
    pub high: Option<u8>,
}

/// Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// Reads metrics, shards and routing
    Monitor,
    /// Reads reports, the catalog and its history
    Viewer,
    /// Edits campaigns, advertisers and categories, uploads audiences, and blocks ads
    Trafficker,
    /// Edits all of the catalog, approves changes, and exports and erases users
    Manager,
    /// Runs shards, keys, captures and upgrades
    Operator,
    /// Keeps tokens, secrets and the approval policy, and reads the audit log
    Admin,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    Advertiser,
    Publisher,
    Dsp,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct TokenQuery {
    /// What it may do
    #[arg(long, value_enum)]
    pub role: Role,
    /// Limit it to this advertiser's campaigns and reports
    #[arg(long, value_name = "ID")]
    pub advertiser: Option<String>,
    /// Limit it to this publisher's reports
    #[arg(long, value_name = "ID")]
    pub publisher: Option<String>,
    /// Limit it to this DSP's reports
    #[arg(long, value_name = "ID")]
    pub dsp: Option<String>,
    /// How long it works, such as 90d [default: until it is revoked]
    #[arg(long, value_name = "TIME")]
    pub expires: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct SecretQuery {
    /// How long the old value is accepted too, or 0 [default: 1d]
    #[arg(long, value_name = "TIME")]
    pub overlap: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct NoteQuery {
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct MoveQuery {
    /// Numbers or ranges, with commas, such as 7,100-199
    pub partitions: String,
    /// Their new owner
    #[arg(long, value_name = "SHARD")]
    pub to: u16,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct RebalanceQuery {
    /// How long each partition's load is measured, at most 10m [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub measure: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Moved {
    pub partitions: usize,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct CaptureQuery {
    /// At most 10m [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub duration: Option<String>,
    /// Of the requests [default: 100%]
    #[arg(long, value_name = "SHARE")]
    pub share: Option<String>,
    /// Keep device IDs, addresses and positions as they were sent
    #[arg(long)]
    #[serde(default)]
    pub raw: bool,
}
