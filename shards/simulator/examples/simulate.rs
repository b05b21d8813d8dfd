use std::process::ExitCode;

use adshard_simulator::{Syncs, faults, for_seeds};
use clap::Parser;

/// Runs shards through crashes and disk faults, and checks what they counted
#[derive(Parser)]
struct Cli {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many. One alone prints each of its steps
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// Make every sync of a file do nothing, which must fail
    #[arg(long)]
    without_sync: bool,
}

fn main() -> ExitCode {
    let Cli { seed, seeds, without_sync } = Cli::parse();
    let syncs = if without_sync { Syncs::Ignored } else { Syncs::Honoured };
    let runs = for_seeds(seed..seed + seeds, |seed| {
        let faults::Run { steps, outcome } = faults::run(seed, syncs);
        steps.iter().filter(|_| seeds == 1).for_each(|step| println!("{step}"));
        outcome.inspect_err(|error| println!("--seed {seed}: {error:#}"))
    });
    let failed = runs.iter().filter(|outcome| outcome.is_err()).count();
    println!("{failed} of {seeds} seeds failed");
    ExitCode::from(u8::from(failed > 0))
}
