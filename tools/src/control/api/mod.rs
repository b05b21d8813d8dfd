//! The admin API's paths and bodies, for its server and its client.

mod editors;
mod operations;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use adshard_engine::audience::algebra::Operation;
use adshard_engine::budget::Pace;
use adshard_engine::catalog::{Fault, Severity};
use adshard_engine::partition::ShardId;
use adshard_engine::reason::Reason;
use adshard_storage::audiences::Kind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use editors::*;
pub(crate) use operations::*;

use crate::audiences::status::Status;

pub(crate) const PREFIX: &str = "/api/v1";
pub(crate) const SHARDS: &str = "/shards";
pub(crate) const ROUTING: &str = "/routing";
pub(crate) const CATALOG: &str = "/catalog";
pub(crate) const REPORT: &str = "/report";
pub(crate) const REPORT_CSV: &str = "/report.csv";
pub(crate) const EXPLAIN: &str = "/explain";
pub(crate) const PREVIEW: &str = "/preview";
pub(crate) const DELIVERY: &str = "/delivery";
pub(crate) const KEYS: &str = "/keys";
pub(crate) const ROTATE_KEYS: &str = "/keys/rotate";
pub(crate) const REVOKE_KEY: &str = "/keys/revoke";
pub(crate) const POSTBACK_URL: &str = "/keys/postback";
pub(crate) const AUDIENCES: &str = "/audiences";
pub(crate) const UPLOAD: &str = "/audiences/upload";
pub(crate) const REFRESH: &str = "/audiences/refresh";
pub(crate) const DELETE: &str = "/audiences/delete";
pub(crate) const CLEAR: &str = "/audiences/clear";
pub(crate) const MEMBERS: &str = "/audiences/members";
pub(crate) const DERIVE: &str = "/audiences/derive";
pub(crate) const OVERLAP: &str = "/audiences/overlap";
pub(crate) const NOTES: &str = "/users/notes";
pub(crate) const EXPORT: &str = "/users/export";
pub(crate) const ERASE: &str = "/users/erase";
pub(crate) const LINK: &str = "/users/link";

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

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Published {
    /// `None` if it was refused, or waits.
    pub version: Option<u32>,
    pub faults: Vec<Fault>,
    /// Those of the catalog's that are still loading, have failed, or are not loaded.
    pub audiences: Vec<Status>,
    /// If it waits, or runs as a canary.
    pub change: Option<Change>,
}

impl Published {
    pub(crate) fn first_error(&self) -> Option<String> {
        self.faults.iter().find(|fault| fault.severity == Severity::Error).map(|fault| fault.message.clone())
    }
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct PublishQuery {
    /// The file's path on the server. It tells YAML from JSON, and the catalog's own paths start there
    pub name: Option<String>,
    /// Refuse it unless this version is live
    pub base: Option<u32>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct CampaignQuery {
    /// Only this campaign
    pub campaign: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PreviewQuery {
    /// It must be in the live catalog, and may be a draft
    pub campaign: String,
    /// [default: the one that the request would get, or else a draft]
    #[arg(long, value_name = "ID")]
    pub creative: Option<String>,
    /// A page of yours that has the web tag [default: the server's own page of the campaign's slots]
    #[arg(long, value_name = "URL")]
    pub page: Option<String>,
    /// How long the link works [default: 1d]
    #[arg(long, value_name = "TIME")]
    pub expires: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PreviewLink {
    pub url: String,
    pub token: String,
    pub expires: String,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct KeyQuery {
    pub id: u8,
}

#[derive(clap::Args, Serialize, Deserialize)]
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

#[derive(clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AudienceQuery {
    pub id: Option<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UploadQuery {
    pub id: String,
    /// The column of IDs, by name or number
    pub column: Option<String>,
    /// `raw`, `md5` or `sha256`
    #[arg(value_parser = |text: &str| serde_json::from_value::<Kind>(text.into()))]
    pub kind: Option<Kind>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Members {
    pub id: String,
    #[serde(default)]
    pub add: Vec<String>,
    #[serde(default)]
    pub remove: Vec<String>,
    pub ttl: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Derivation {
    pub id: String,
    pub of: Vec<String>,
    #[serde(flatten)]
    pub recipe: Recipe,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recipe {
    Operation(Operation),
    /// At most this many.
    Lookalikes(usize),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Lists {
    pub of: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Overlap {
    pub sizes: BTreeMap<String, u64>,
    pub in_all: u64,
    pub in_any: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Person {
    pub id: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UserNotes {
    pub id: String,
    #[serde(default)]
    pub tags: Vec<Tag>,
    /// By DSP. Null removes one.
    #[serde(default)]
    pub buyer_ids: BTreeMap<String, Option<String>>,
    pub ttl: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tag {
    pub attribute: String,
    /// A string or a number, as is the weight.
    pub value: Value,
    pub weight: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Erased {
    pub linked_ids: usize,
    /// The lists and profiles that had the user.
    pub sources: Vec<String>,
}
