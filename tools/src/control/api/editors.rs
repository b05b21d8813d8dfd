//! The part of the admin API that is for editors and dashboards, such as the console.

use serde::{Deserialize, Serialize};

pub(crate) const CAMPAIGNS: &str = "/campaigns";
pub(crate) const PACING: &str = "/pacing/{*id}";
pub(crate) const TARGETING: &str = "/targeting";
pub(crate) const ASSETS: &str = "/assets";
pub(crate) const ASSET: &str = "/assets/{name}";
pub(crate) const TRIAL: &str = "/trial/{*dsp}";
pub(crate) const MAPPING: &str = "/mapping";
pub(crate) const LIVE: &str = "/live";

/// Where a campaign is in its life.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stand {
    Draft,
    Scheduled,
    Running,
    Paused,
    Blocked,
    Complete,
    Ended,
    /// Only to ask for: those that have an `attention`.
    Attention,
}

#[derive(clap::Args, Deserialize)]
pub(crate) struct StandQuery {
    /// `draft`, `scheduled`, `running`, `paused`, `blocked`, `complete` or `ended`, or `attention` for those that need it
    pub state: Option<Stand>,
    /// Only this advertiser's
    pub advertiser: Option<String>,
    /// Only those that are booked on this slot
    pub slot: Option<String>,
}

#[derive(clap::Args, Deserialize)]
pub(crate) struct ExplainQuery {
    /// If the catalog has more campaigns than this, only so many of the best that match
    pub most: Option<usize>,
}

#[derive(clap::Args, Deserialize)]
pub(crate) struct HistoryQuery {
    /// Only versions that edit this, such as campaigns/winter_sale
    pub object: Option<String>,
}

#[derive(clap::Args, Deserialize)]
pub(crate) struct LiveQuery {
    /// At most 60 [default: 5]
    pub minutes: Option<usize>,
}
