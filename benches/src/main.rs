//! adshard's benchmarks. Each figure is the median of interleaved rounds, beside a peer measured in the same run.

mod peers;
mod process;
mod results;
mod rows;
mod server;
mod workload;
mod wrk;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use results::Results;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    /// [default: all]
    rows: Vec<Row>,
    /// For the row `auction`: a folder with a built `prebid-server` and its `static` folder
    #[arg(long, value_name = "DIR")]
    prebid_server: Option<PathBuf>,
    /// For the row `baseline`: another build of `adshard` to compare with
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(Clone, Copy, clap::Args)]
struct Settings {
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each round of load lasts
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Leave out catalogs that are larger
    #[arg(long, default_value_t = 1_000_000)]
    max_campaigns: usize,
    /// How long the row `soak` lasts
    #[arg(long, default_value_t = 21)]
    soak_minutes: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    Decisions,
    SharedPort,
    Latency,
    Auction,
    AuctionVariants,
    Faults,
    Pages,
    Rules,
    PageVariants,
    Baseline,
    Scaling,
    Matching,
    Growth,
    Frequency,
    Events,
    Pacing,
    Restart,
    Checkpoint,
    Reports,
    Import,
    LargeImport,
    ManyLists,
    Floor,
    Overload,
    Idle,
    Edits,
    Door,
    Soak,
    Console,
}

/// Parts of a benchmark that need a process of their own.
#[derive(clap::Subcommand)]
enum Child {
    #[command(hide = true)]
    ConstantServer { kind: peers::floor::Kind, port: u16 },
    #[command(hide = true)]
    FillUsers { users: u32 },
    #[command(hide = true)]
    FillSeen,
}

fn main() -> Result<()> {
    let Cli { rows, prebid_server, baseline, settings, child } = Cli::parse();
    match child {
        Some(Child::ConstantServer { kind, port }) => return peers::floor::serve(kind, port),
        Some(Child::FillUsers { users }) => return rows::frequency::fill_users(users),
        Some(Child::FillSeen) => return rows::events::fill_seen(),
        None => {}
    }
    let mut results = Results::default();
    for row in if rows.is_empty() { Row::value_variants() } else { &rows } {
        let run = match row {
            Row::Decisions => rows::serving::decisions,
            Row::SharedPort => rows::serving::shared_port,
            Row::Latency => rows::latency::run,
            Row::Auction => {
                rows::auction::cost(settings, prebid_server.as_deref(), &mut results)?;
                continue;
            }
            Row::AuctionVariants => rows::auction::variants,
            Row::Faults => rows::auction::faults,
            Row::Pages => rows::pages::pages,
            Row::Rules => rows::pages::rules,
            Row::PageVariants => rows::pages::variants,
            Row::Baseline => {
                rows::pages::baseline(settings, baseline.as_deref(), &mut results)?;
                continue;
            }
            Row::Scaling => rows::serving::scaling,
            Row::Matching => rows::matching::run,
            Row::Growth => rows::growth::run,
            Row::Frequency => rows::frequency::run,
            Row::Events => rows::events::run,
            Row::Pacing => rows::pacing::run,
            Row::Restart => rows::restart::run,
            Row::Checkpoint => rows::restart::checkpoint,
            Row::Reports => rows::reports::run,
            Row::Import => rows::audiences::import,
            Row::LargeImport => rows::audiences::large_import,
            Row::ManyLists => rows::audiences::many_lists,
            Row::Overload => rows::operating::overload,
            Row::Idle => rows::operating::idle,
            Row::Edits => rows::operating::edits,
            Row::Door => rows::operating::door,
            Row::Soak => rows::operating::soak,
            Row::Console => rows::console::run,
            Row::Floor => rows::serving::floor,
        };
        run(settings, &mut results)?;
    }
    println!("{}", results.table());
    anyhow::ensure!(results.missed == 0, "{} targets were missed", results.missed);
    Ok(())
}
