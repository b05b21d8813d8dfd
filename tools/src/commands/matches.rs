//! `adshard match`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use adshard_engine::decision::Decider;
use adshard_engine::enrich::Enricher;
use adshard_net::ads;
use anyhow::ensure;

use crate::audiences::offline::Offline;
use crate::input;
use crate::output::{self, counted};

#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(long, value_name = "FILE")]
    catalog: PathBuf,
    /// One JSON ad request on each line, or - for standard input
    requests: PathBuf,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let (offline, mut enricher) = (Offline::load(&args.catalog)?, Enricher::default());
    let snapshot = &offline.snapshot;
    let (root, file) = (snapshot.root(), args.requests.display());
    let (mut decider, mut out, mut unreadable) = (Decider::default(), BufWriter::new(io::stdout().lock()), 0);
    // Sorted and quoted once, so that each line only sorts numbers.
    let mut by_id: Vec<_> = root.campaigns.iter().map(|campaign| campaign.id.as_str()).zip(0..).collect();
    by_id.sort_unstable();
    let quoted: Vec<_> = by_id.iter().map(|&(id, _)| serde_json::Value::from(id).to_string()).collect();
    let mut places = vec![0_u32; by_id.len()];
    by_id.iter().zip(0..).for_each(|(&(_, entry), place): (&(_, usize), _)| places[entry] = place);

    input::for_each_request(&args.requests, |line, body| {
        let mut request = match ads::read_request(body) {
            Ok(request) => request,
            Err(error) => {
                unreadable += 1;
                output::warn(format_args!("{file}:{line}: error: {error}"));
                // It still gets a line, so that the answers after it stay beside their requests.
                return Ok(writeln!(out, "{}", serde_json::json!({ "error": error.to_string() }))?);
            }
        };
        offline.enrich(&mut enricher, &mut request);
        let (mut found, warnings) = decider.matching(snapshot, &request);
        warnings
            .0
            .iter()
            .for_each(|warning| output::warn(format_args!("{file}:{line}: warning: {}", warning.escape_debug())));
        found.iter_mut().for_each(|entry| *entry = places[*entry as usize]);
        found.sort_unstable();
        let ids: Vec<_> = found.iter().map(|&place| quoted[place as usize].as_str()).collect();
        Ok(writeln!(out, "{{\"campaigns\": [{}]}}", ids.join(", "))?)
    })?;
    out.flush()?;
    ensure!(unreadable == 0, "{} of {file} could not be read", counted(unreadable, "line"));
    Ok(())
}
