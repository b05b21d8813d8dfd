//! The admin API's paths and bodies, for its server and its client.

use std::net::SocketAddr;

use adshard_engine::catalog::Fault;
use adshard_engine::partition::ShardId;
use serde::{Deserialize, Serialize};

pub(crate) const PREFIX: &str = "/api/v1";
pub(crate) const SHARDS: &str = "/shards";
pub(crate) const ROUTING: &str = "/routing";
pub(crate) const CATALOG: &str = "/catalog";
pub(crate) const REPORT: &str = "/report";
pub(crate) const EXPLAIN: &str = "/explain";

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
