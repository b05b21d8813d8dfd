//! The command line. Each command has a file, with its arguments and what it does.

mod audience;
mod check;
mod decisions;
mod delivery;
mod demo;
mod events;
mod explain;
mod export;
mod keys;
mod matches;
mod mock_dsp;
mod preview;
mod publish;
mod replay;
mod report;
mod serve;
mod shard;
mod user;

#[derive(clap::Parser)]
#[command(name = "adshard", version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve a built-in example with a little traffic, and print what to try next
    Demo(demo::Args),
    /// Report every fault in a catalog
    Check(check::Args),
    /// Serve ads
    Serve(serve::Args),
    /// Put a catalog live on the running server
    Publish(publish::Args),
    /// Print a link that shows a campaign in place, and counts nothing
    Preview(preview::Args),
    /// Import, change and combine lists of devices, and profiles
    Audience(audience::Args),
    /// Tag, export or erase one user, and link IDs
    User(user::Args),
    /// Report requests, impressions, clicks, conversions, reach and spend
    Report(Box<report::Args>),
    /// Show whether each campaign is on pace, and what holds it back
    Delivery(delivery::Args),
    /// Export the impressions, clicks, conversions or beacons that are still kept
    Events(events::Args),
    /// Export the decision log, as JSON lines
    Decisions(decisions::Args),
    /// Say why each campaign and DSP does or does not serve for one request
    Explain(explain::Args),
    /// List the campaigns whose slots and targeting match each request in a file
    Match(matches::Args),
    /// Send a file of requests to a server, and report latency and fill rate
    Replay(replay::Args),
    /// Run a DSP to test against. A query changes its options for one endpoint, as in /?price=3&latency=20ms
    MockDsp(mock_dsp::Args),
    /// Look at the running server's shards
    #[command(subcommand)]
    Shard(shard::Command),
    /// Rotate the keys that seal URLs, and issue postback URLs
    #[command(subcommand)]
    Keys(keys::Command),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Demo(args) => demo::run(args),
            Command::Check(args) => check::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Publish(args) => publish::run(args),
            Command::Preview(args) => preview::run(args),
            Command::Audience(args) => audience::run(args),
            Command::User(args) => user::run(args),
            Command::Report(args) => report::run(*args),
            Command::Delivery(args) => delivery::run(args),
            Command::Decisions(args) => decisions::run(args),
            Command::Events(args) => events::run(args),
            Command::Explain(args) => explain::run(args),
            Command::Match(args) => matches::run(args),
            Command::Replay(args) => replay::run(args),
            Command::MockDsp(args) => mock_dsp::run(args),
            Command::Shard(command) => shard::run(command),
            Command::Keys(command) => keys::run(command),
        }
    }
}
