use std::process::ExitCode;

use clap::Parser;

/// Each thread allocates from a heap of its own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Err(error) = adshard::Cli::parse().run() else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    adshard::warn(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
