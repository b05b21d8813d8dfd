//! `adshard demo`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use adshard_net::ports;
use adshard_shards::allowed_cpus;
use adshard_storage::{DataFolder, ServerAddresses};
use anyhow::Result;
use indicatif::ProgressBar;
use rand::seq::IndexedRandom;

use super::serve::{self, Ports};
use crate::replay::{self, Length, Plan};
use crate::{mock_dsp, output};

const CATALOG: &str = include_str!("demo.yaml");
const PAGE: &str = include_str!("demo.html");
const USUAL_MOCK: &str = "127.0.0.1:8090";
const MAX_SHARDS: usize = 4;
const VISITORS: usize = 2000;
const REQUESTS_PER_SECOND: f64 = 20.0;
const EXAMPLE: &str = r#"{"device":{"id":"me"},"attributes":{"os":"iOS","age":31,"interest":["running"]},"slots":[{"id":"home_feed","count":2}]}"#;
const AUCTION: &str = r#"{"slots":[{"id":"article_banner"}]}"#;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    ports: Ports,
}

pub(super) fn run(args: Args) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("adshard-demo-").tempdir()?;
    let (folder, visits) = (folder.path(), (0..VISITORS).map(visit).collect::<Vec<_>>());
    let bidders = ports::bind_exclusive((Ipv4Addr::LOCALHOST, 0).into())?;
    std::fs::write(folder.join("catalog.yaml"), CATALOG.replace(USUAL_MOCK, &bidders.local_addr()?.to_string()))?;
    std::thread::spawn(|| mock_dsp::serve(bidders, clap::Parser::parse_from(["mock-dsp"]), usize::MAX));
    for (list, every) in [("subscribers", 3), ("buyers", 5)] {
        let members = (0..VISITORS).step_by(every).map(|visitor| format!("visitor-{visitor}\n"));
        std::fs::write(folder.join(format!("{list}.txt")), String::from_iter(members))?;
    }
    std::fs::write(folder.join("requests.jsonl"), visits.join("\n") + "\n")?;
    let shards = allowed_cpus().len().clamp(1, MAX_SHARDS);
    serve::Args::new(folder.join("catalog.yaml"), folder.into(), args.ports, shards, PAGE).serve(None, |addresses| {
        let plan = traffic(addresses.listen, visits);
        std::thread::spawn(move || replay::run(&plan, &ProgressBar::hidden(), &false.into()));
        output::print(&tour(addresses, folder)?)
    })
}

fn visit(visitor: usize) -> String {
    let pick = |choices: &[&'static str]| choices.choose(&mut rand::rng()).copied();
    let attributes = serde_json::json!({
        "os": pick(&["ios", "android", "windows"]),
        "country": pick(&["at", "de", "us"]),
        "interest": [pick(&["running", "travel", "cooking", "music"])],
        "age": rand::random_range(14..70),
        "app_version": pick(&["8.4", "9.2", "9.10"]),
    });
    let slots = [serde_json::json!({ "id": pick(&["home_feed", "article_banner"]), "count": 2 })];
    serde_json::json!({ "device": { "id": format!("visitor-{visitor}") }, "attributes": attributes, "slots": slots })
        .to_string()
}

fn traffic(server: SocketAddr, visits: Vec<String>) -> Plan {
    Plan {
        targets: vec![server],
        requests: visits.into_iter().map(|body| (0, body.into())).collect(),
        length: Length::Time(Duration::from_hours(24)),
        rate: Some(REQUESTS_PER_SECOND),
        impressions: 0.7,
        clicks: 0.02,
        connections: 8,
        threads: 1,
        timeout: Duration::from_secs(5),
    }
}

fn tour(ServerAddresses { listen, admin, .. }: ServerAddresses, folder: &Path) -> Result<String> {
    let console = super::console::link(admin, &DataFolder::at(folder).admin_token()?);
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let (adshard, data) = (quoted(&std::env::current_exe()?)?, quoted(folder)?);
    Ok(format!(
        "
adshard is serving an example catalog, with {REQUESTS_PER_SECOND} requests a second of made-up traffic
and three mock DSPs.

Open the console, signed in:
  {console}

Open a sample page with the web tag:
  http://{listen}/

Try these in another terminal.

Ask for two ads. winter_sale is capped at 3 a day, so the fourth answer differs:
  curl http://{listen}/v1/ads -d '{EXAMPLE}'

Hold an auction between campaigns and DSPs, and see every bid:
  {adshard} explain --data {data} '{AUCTION}'

See why each campaign does or does not serve:
  {adshard} explain --data {data} '{EXAMPLE}'

Get a link that shows a draft in place:
  {adshard} preview spring_sale --page http://{listen}/ --data {data}

See the money:
  {adshard} report --data {data} --by campaign
  {adshard} report --data {data} --by dsp

See which campaigns are on pace, and what holds them back:
  {adshard} delivery --data {data}

Watch the shards:
  {adshard} shard list --data {data}

Edit the catalog, and put it live:
  {adshard} publish {data}/catalog.yaml --data {data}

Load it:
  {adshard} replay {data}/requests.jsonl --data {data} --route --duration 5s

Ctrl-C stops the demo and deletes {data}."
    ))
}
