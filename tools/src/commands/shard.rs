//! `adshard shard`

use adshard_shards::ShardStats;

use crate::admin_client::ServerArgs;
use crate::control::api;
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show each shard's CPU, partitions and counts
    List {
        #[command(flatten)]
        server: ServerArgs,
        /// JSON has more counts than the table
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

type Column = (&'static str, fn(&ShardStats) -> String);

const COLUMNS: [Column; 13] = [
    ("shard", |stats| stats.shard.0.to_string()),
    ("cpu", |stats| stats.cpu.to_string()),
    ("port", |stats| stats.address.port().to_string()),
    ("io", |stats| stats.io.clone()),
    ("catalog", |stats| stats.catalog_version.to_string()),
    ("partitions", |stats| stats.partitions.to_string()),
    ("requests", |stats| stats.counters.requests.to_string()),
    ("forwarded", |stats| stats.counters.forwarded.to_string()),
    ("shed", |stats| stats.counters.shed.to_string()),
    ("filled", |stats| stats.counters.filled.to_string()),
    ("impressions", |stats| stats.counters.impressions.to_string()),
    ("clicks", |stats| stats.counters.clicks.to_string()),
    ("users", |stats| stats.users.to_string()),
];

pub(super) fn run(Command::List { server, format }: Command) -> anyhow::Result<()> {
    let shards: Vec<ShardStats> = server.client()?.get(api::SHARDS, &())?;
    format.print(&shards, |shards| {
        output::table(&COLUMNS.map(|(name, _)| name), shards.iter().map(|stats| COLUMNS.map(|(_, cell)| cell(stats))))
    })
}
