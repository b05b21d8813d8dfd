//! `adshard serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use adshard_engine::frequency::MAX_USER_BYTES;
use adshard_engine::sample::Sample;
use adshard_net::runtime::Driver;
use adshard_net::server::{Limits, Proxies, Tls};
use adshard_shards::Options;
use adshard_storage::log::LogLimits;
use adshard_storage::{DataFolder, ServerAddresses};
use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use crate::admin_client::DEFAULT_DATA;
use crate::control::restart::{self, Program};
use crate::control::{self, Settings};
use crate::topology::{Placement, PlacementArgs};
use crate::{input, output, raise_open_files};

/// Descriptors that are kept from clients: for files and the admin port, and for each shard's loop.
const RESERVED_DESCRIPTORS: (usize, usize) = (384, 16);

#[derive(clap::Parser)]
pub(super) struct Args {
    /// Imported if it has changed since it was last imported. Without it, the newest stored version is served, or an
    /// empty catalog
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Where the journal, reports, catalog versions and keys are kept
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    ports: Ports,
    #[command(flatten)]
    placement: PlacementArgs,
    /// Also serve TLS and HTTP/2 here
    #[arg(long, value_name = "ADDRESS", value_parser = input::address, requires_all = ["tls_cert", "tls_key", "public_url"])]
    tls_listen: Option<SocketAddr>,
    /// The certificate and its chain, in PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_listen")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_listen")]
    tls_key: Option<PathBuf>,
    /// What impression and click URLs begin with [default: the shared port]
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// The proxies whose X-Forwarded-For is believed: addresses or ranges, with commas [default: none]
    #[arg(long, value_name = "RANGES", value_delimiter = ',', value_parser = input::network)]
    trusted_proxies: Vec<ipnet::IpNet>,
    /// `auto` takes io_uring where the kernel allows it
    #[arg(long, value_enum, default_value_t = Io::Auto)]
    io: Io,
    /// Memory for frequency counts, for each shard. Conversions, live tags, billing notices and the cache may each
    /// take as much again
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = user_memory)]
    user_memory: usize,
    /// How long the journal is kept after it is in the reports and the checkpoint
    #[arg(long, value_name = "TIME", default_value = "72h", value_parser = input::duration)]
    journal_retention: Duration,
    /// How long decisions and beacons are kept
    #[arg(long, value_name = "TIME", default_value = "72h", value_parser = input::duration)]
    log_retention: Duration,
    /// The most that they may take. The oldest go first
    #[arg(long, value_name = "SIZE", default_value = "20GiB", value_parser = input::size)]
    log_size: u64,
    /// Open connections, for each shard [default: 16384, or what the limit on open files allows]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_connections: Option<usize>,
    /// How long a connection may stay silent, or leave its replies unread
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = input::duration)]
    idle_timeout: Duration,
    /// How long a request may take from its first byte
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = input::duration)]
    request_timeout: Duration,
    /// When requests wait longer than this for a shard, it refuses the least valuable ones
    #[arg(long, value_name = "TIME", default_value = "20ms", value_parser = input::duration)]
    max_queue_delay: Duration,
    /// When a shard does not answer for this long, the server starts again from its journal
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = input::duration)]
    stall_timeout: Duration,
    /// An OpenTelemetry collector's HTTP address, such as http://127.0.0.1:4318
    #[arg(long, value_name = "URL", value_parser = public_url)]
    otlp_endpoint: Option<String>,
    /// The share of ad requests that are traced
    #[arg(long, value_name = "SHARE", default_value = "0.1%", value_parser = input::share, requires = "otlp_endpoint")]
    trace_share: f64,
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
    #[arg(skip)]
    home_page: Option<&'static str>,
}

#[derive(clap::Args)]
pub(super) struct Ports {
    /// The shared port. Shard i also listens on this port + 1 + i. Port 0 picks free ones
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = input::address)]
    pub listen: SocketAddr,
    /// The admin port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9080", value_parser = input::address)]
    pub admin: SocketAddr,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Io {
    Auto,
    Epoll,
}

/// The URL goes into JSON as it is, so it may hold nothing that would need escaping.
fn public_url(text: &str) -> Result<String, &'static str> {
    let has_host = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\?#<>".contains(&byte));
    if is_plain && text.parse().is_ok_and(has_host) {
        return Ok(text.trim_end_matches('/').into());
    }
    Err("write a URL with no query, such as https://ads.example.com")
}

fn user_memory(text: &str) -> Result<usize, String> {
    let bytes = input::size(text)?.try_into().ok().filter(|&bytes| bytes <= MAX_USER_BYTES);
    bytes.ok_or(format!("the most is {}GiB", MAX_USER_BYTES >> 30))
}

pub(super) fn run(args: Args) -> Result<()> {
    args.serve(Some(Program::own()?), |_| Ok(()))
}

impl Args {
    /// Every other setting has its default.
    pub(super) fn new(catalog: PathBuf, data: PathBuf, ports: Ports, shards: usize, home_page: &'static str) -> Args {
        let defaults = clap::Parser::parse_from(["serve", "--shards", &shards.to_string()]);
        Args { catalog: Some(catalog), data, ports, home_page: Some(home_page), ..defaults }
    }

    pub(super) fn serve(
        self,
        program: Option<Program>,
        serving: impl FnOnce(ServerAddresses) -> Result<()> + Send,
    ) -> Result<()> {
        let inherited = restart::Ports::inherited(self.tls_listen.is_some())?;
        let Placement { mut seats, spare, cpus } = self.placement.place()?;
        // Each shard has its ports, whatever has become of the CPUs since.
        let shards = inherited.as_ref().map_or(seats.len(), |ports| ports.shards.len());
        seats = seats.into_iter().cycle().take(shards).collect();
        if shards + spare.len() > cpus.len() {
            tracing::warn!(
                "{shards} shards share {} CPUs, so they will delay each other; lower --shards",
                cpus.len() - spare.len()
            );
        }
        let (listen, admin) = (self.ports.listen, self.ports.admin);
        let last = usize::from(listen.port()) + shards;
        if listen.port() > 0
            && listen.ip() == admin.ip()
            && (listen.port().into()..=last).contains(&usize::from(admin.port()))
        {
            anyhow::bail!("the shards listen on ports {} to {last}; give --admin another", listen.port());
        }
        let (connections, sockets) = socket_limits(self.max_connections, shards);
        let secure = self.tls_listen.zip(self.tls_cert.zip(self.tls_key).map(<[PathBuf; 2]>::from));
        let options = Options {
            seats,
            tls: secure
                .as_ref()
                .map(|(_, [cert, key])| Tls::new([cert, key]))
                .transpose()
                .map_err(anyhow::Error::msg)?,
            max_queue_delay: self.max_queue_delay,
            traced: self.otlp_endpoint.as_ref().map(|_| Sample::of_millionths((self.trace_share * 1e6) as u32)),
            public_url: self.public_url,
            driver: match self.io {
                Io::Auto => Driver::TunedRing,
                Io::Epoll => Driver::Epoll,
            },
            limits: Limits { connections, sockets, idle: self.idle_timeout, request: self.request_timeout },
            proxies: Proxies(self.trusted_proxies.into()),
            user_bytes: self.user_memory,
            home_page: self.home_page,
        };
        let settings = Settings {
            listen,
            admin,
            secure,
            shards: options,
            control_cpus: if spare.is_empty() { cpus } else { spare },
            journal_retention: self.journal_retention,
            log: LogLimits { bytes: self.log_size, retention: self.log_retention },
            stall_timeout: self.stall_timeout,
            otlp_endpoint: self.otlp_endpoint,
            program,
        };
        let folder = DataFolder::at(self.data);
        if restart::is_rehearsal() {
            return control::rehearse(&folder).and_then(|()| output::print(restart::READY));
        }
        control::serve(self.catalog.as_deref(), &folder, (settings, inherited), serving)
    }
}

/// Each shard's connections from clients, and all its sockets, within the limit on open files.
fn socket_limits(wanted: Option<usize>, shards: usize) -> (usize, usize) {
    let files = raise_open_files();
    let (for_process, for_shard) = RESERVED_DESCRIPTORS;
    let possible = (files.saturating_sub(for_process) / shards).saturating_sub(for_shard).max(1);
    if wanted.is_some_and(|wanted| wanted > possible) {
        tracing::warn!("{files} open files allow {possible} connections for each shard; raise `ulimit -Hn`");
    }
    (wanted.unwrap_or(16_384).min(possible), possible)
}
