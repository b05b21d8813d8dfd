//! `adshard shard`

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use adshard_shards::ShardStats;
use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::admin_client::{AdminClient, ServerArgs};
use crate::control::api::{self, MoveQuery, Moved, Person, RebalanceQuery};
use crate::input;
use crate::output::{self, Format, counted};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each shard's CPU, partitions and main counts
    List {
        /// JSON has more counts than the table
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Show all of one shard's counts
    Stats { shard: usize },
    /// Show each shard's load as it changes
    Top {
        #[arg(long, value_name = "TIME", default_value = "1s", value_parser = input::duration)]
        every: Duration,
        /// [default: until Ctrl-C]
        #[arg(long, value_name = "N")]
        times: Option<usize>,
    },
    /// Give all of a shard's partitions to the others
    Drain { shard: u16 },
    /// Give a drained shard its share of the partitions
    Resume { shard: u16 },
    /// Give partitions to a shard
    Move(MoveQuery),
    /// Move partitions until the shards have about the same load
    Rebalance(RebalanceQuery),
    /// Write a checkpoint now
    Checkpoint,
    /// Print a device's shard, partition, frequency counts and tags
    User {
        device: String,
        /// First forget its frequency counts and its place in rotations
        #[arg(long)]
        reset: bool,
    },
}

type Column = (&'static str, fn(&ShardStats) -> String);

const COLUMNS: [Column; 14] = [
    ("shard", |stats| stats.shard.0.to_string()),
    ("cpu", |stats| stats.cpu.to_string()),
    ("node", |stats| stats.node.to_string()),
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

pub(super) fn run(Args { command, server }: Args) -> Result<()> {
    let client = server.client()?;
    let shards = || client.get::<Vec<ShardStats>>(api::SHARDS, &());
    let moved = |Moved { partitions }| format!("{} moved", counted(partitions, "partition"));
    output::print(&match command {
        Command::List { format } => {
            let table = |shards: &Vec<_>| {
                output::table(
                    &COLUMNS.map(|(name, _)| name),
                    shards.iter().map(|stats| COLUMNS.map(|(_, cell)| cell(stats))),
                )
            };
            return format.print(&shards()?, table);
        }
        Command::Stats { shard } => {
            output::fields(&json!(shards()?.get(shard).with_context(|| format!("there is no shard {shard}"))?))
        }
        Command::Top { every, times } => return top(&client, every, times.unwrap_or(usize::MAX)),
        Command::Drain { shard } => moved(client.post(&api::path(api::DRAIN, &[&shard]), &(), "")?),
        Command::Resume { shard } => moved(client.post(&api::path(api::RESUME, &[&shard]), &(), "")?),
        Command::Move(query) => moved(client.post(api::MOVE, &query, "")?),
        Command::Rebalance(query) => moved(client.post(api::REBALANCE, &query, "")?),
        Command::Checkpoint => {
            client.post::<Value>(api::CHECKPOINT, &(), "").map(|_| "the checkpoint is written".into())?
        }
        Command::User { device, reset } => format!(
            "{:#}",
            client.post_json::<Value>(if reset { api::RESET } else { api::INSPECT }, &Person { id: device })?
        ),
    })
}

fn top(client: &AdminClient, every: Duration, times: usize) -> Result<()> {
    let look = || client.get::<Vec<ShardStats>>(api::SHARDS, &()).map(|shards| (Instant::now(), shards));
    let header = [
        "shard",
        "cpu",
        "busy",
        "queue",
        "requests/s",
        "decisions/s",
        "fill",
        "impressions/s",
        "forwarded/s",
        "refused/s",
        "connections",
        "partitions",
    ];
    let mut before = look()?;
    for _ in 0..times {
        std::thread::sleep(every);
        let now = look()?;
        let seconds = (now.0 - before.0).as_secs_f64();
        let row = |(old, new): (&ShardStats, &ShardStats)| {
            let more = |count: fn(&adshard_shards::Counters) -> u64| {
                count(&new.counters).saturating_sub(count(&old.counters)) as f64
            };
            let (rate, percent) = (
                |count| format!("{:.0}", more(count) / seconds),
                |share: f64| format!("{:.0}%", share.max(0.0) * 100.0),
            );
            [
                new.shard.0.to_string(),
                new.cpu.to_string(),
                percent((new.cpu_seconds - old.cpu_seconds) / seconds),
                format!("{:.1} ms", new.queue_delay_seconds * 1e3),
                rate(|it| it.requests),
                rate(|it| it.decisions),
                percent(more(|it| it.filled) / more(|it| it.decisions)),
                rate(|it| it.impressions),
                rate(|it| it.forwarded),
                rate(|it| it.shed + it.overloaded + it.rate_limited),
                new.connections.to_string(),
                new.partitions.to_string(),
            ]
        };
        let clear = if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
        output::print(&format!("{clear}{}", output::table(&header, before.1.iter().zip(&now.1).map(row))))?;
        before = now;
    }
    Ok(())
}
