use std::process::ExitCode;

use clap::Parser;

/// Each thread allocates from a heap of its own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = adshard::Cli::parse();
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if cli.logs_json() {
        log.json().flatten_event(true).init()
    } else {
        log.init()
    }
    let Err(error) = cli.run() else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    adshard::warn(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
