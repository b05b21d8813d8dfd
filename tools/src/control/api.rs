//! The admin API's paths and bodies, for its server and its client.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use adshard_engine::budget::Pace;
use adshard_engine::catalog::Fault;
use adshard_engine::partition::ShardId;
use adshard_engine::reason::Reason;
use serde::{Deserialize, Serialize};

pub(crate) const PREFIX: &str = "/api/v1";
pub(crate) const SHARDS: &str = "/shards";
pub(crate) const ROUTING: &str = "/routing";
pub(crate) const CATALOG: &str = "/catalog";
pub(crate) const REPORT: &str = "/report";
pub(crate) const EXPLAIN: &str = "/explain";
pub(crate) const DELIVERY: &str = "/delivery";
pub(crate) const KEYS: &str = "/keys";
pub(crate) const ROTATE_KEYS: &str = "/keys/rotate";
pub(crate) const REVOKE_KEY: &str = "/keys/revoke";
pub(crate) const POSTBACK_URL: &str = "/keys/postback";

#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    pub error: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Routing {
    pub shared: SocketAddr,
    /// Each shard's own port.
    pub shards: Vec<SocketAddr>,
    /// By partition.
    pub owners: Vec<ShardId>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Published {
    /// `None` if the catalog was refused.
    pub version: Option<u32>,
    pub faults: Vec<Fault>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PublishQuery {
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CampaignQuery {
    pub campaign: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KeyQuery {
    pub id: u8,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PostbackQuery {
    pub advertiser: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PostbackUrl {
    pub url: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub campaign: String,
    pub pace: Pace,
    pub limit: Option<String>,
    /// As shares of the limit.
    pub delivered: Option<f64>,
    pub due: Option<f64>,
    pub held_back_by: Option<Reason>,
    /// How many logged requests the outcomes are from.
    pub sampled: u32,
    /// As shares of the recent requests for its slots: `served`, or a reason.
    pub outcomes: BTreeMap<String, f64>,
}
