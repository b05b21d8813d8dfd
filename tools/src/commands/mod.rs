//! The command line. Each command has a file, with its arguments and what it does.

mod access;
mod audience;
mod block;
mod change;
mod check;
mod compare;
mod console;
mod decisions;
mod delivery;
mod demo;
mod events;
mod explain;
mod export;
mod import;
mod keys;
mod listing;
mod machine;
mod matches;
mod mock_dsp;
mod preview;
mod publish;
mod replay;
mod report;
mod serve;
mod shard;
mod traffic;
mod user;
mod version;

use crate::admin_client::ServerArgs;
use crate::control::api::CaptureQuery;
use crate::output::Format;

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
    Serve(Box<serve::Args>),
    /// Print a link that opens the web console signed in
    Console(ServerArgs),
    /// Put a catalog live on the running server
    Publish(publish::Args),
    /// Add or change campaigns from a spreadsheet
    Import(import::Args),
    /// List, show, export and roll back the catalog's versions
    Version(version::Args),
    /// Approve, reject and follow changes that wait or run as a canary
    Change(change::Args),
    /// Stop a campaign, creative, advertiser or domain at once
    Block(block::Args),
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
    /// Send a file of requests to a server, and report latency and fill rate, or compare two catalogs on logged ones
    Replay(replay::Args),
    /// Print a past request's decision, and for a debug device its full trace
    Request {
        /// The response's `request_id`
        #[arg(value_parser = crate::input::request_id)]
        id: u128,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Print the ad requests that come meanwhile, for `replay`
    Capture {
        #[command(flatten)]
        query: CaptureQuery,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Compare the decisions of slots in shadow with the other server's
    Shadow {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Run a DSP to test against. A query changes its options for one endpoint, as in /?price=3&latency=20ms
    MockDsp(mock_dsp::Args),
    /// Watch the shards, and move partitions between them
    Shard(shard::Args),
    /// Check this machine, and say how to mend what would hold a server back
    Doctor(machine::Doctor),
    /// Print an HAProxy configuration that sends each request to its owner
    Haproxy(machine::Haproxy),
    /// Have the running server hand over to the program that is now on disk
    Upgrade(ServerArgs),
    /// Issue and revoke tokens for the admin API
    Token {
        #[command(subcommand)]
        command: access::Token,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Set and rotate the secrets that the catalog refers to
    Secret {
        #[command(subcommand)]
        command: access::Secret,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Show who did what, newest first
    Audit {
        #[command(flatten)]
        listing: listing::Listing,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Rotate the keys that seal URLs, and issue postback URLs
    #[command(subcommand)]
    Keys(keys::Command),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        crate::output::begin_log(
            matches!(&self.command, Command::Serve(args) if args.log_format == serve::LogFormat::Json),
        );
        match self.command {
            Command::Demo(args) => demo::run(args),
            Command::Check(args) => check::run(args),
            Command::Serve(args) => serve::run(*args),
            Command::Console(server) => console::run(&server),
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
            Command::Shard(args) => shard::run(args),
            Command::Import(args) => import::run(args),
            Command::Version(args) => version::run(args),
            Command::Change(args) => change::run(args),
            Command::Block(args) => block::run(args),
            Command::Request { id, server } => traffic::request(id, &server),
            Command::Capture { query, server } => traffic::capture(&query, &server),
            Command::Shadow { format, server } => traffic::shadow(format, &server),
            Command::Doctor(args) => machine::doctor(args),
            Command::Haproxy(args) => machine::haproxy(args),
            Command::Upgrade(server) => machine::upgrade(&server),
            Command::Token { command, server } => access::token(command, &server),
            Command::Secret { command, server } => access::secret(command, &server),
            Command::Audit { listing, server } => access::audit(&listing, &server),
            Command::Keys(command) => keys::run(command),
        }
    }
}
