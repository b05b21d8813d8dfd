//! `adshard decisions`

use std::io::{self, BufWriter, Write};

use adshard_storage::log::Log;

use super::export::Source;
use crate::input;
use crate::lines::decision::line;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Only the decision whose response had this `request_id`
    #[arg(long, value_name = "ID", value_parser = input::request_id)]
    request_id: Option<u128>,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let ((folder, days), mut out) = (args.source.open()?, BufWriter::new(io::stdout().lock()));
    for file in Log::of(&folder).files()? {
        for decision in file?.decisions() {
            if days.contains(&decision.at.day())
                && args.request_id.is_none_or(|id| id.to_be_bytes() == decision.request_id)
            {
                serde_json::to_writer(&mut out, &line(&decision)).map_err(io::Error::from)?;
                writeln!(out)?;
            }
        }
    }
    Ok(out.flush()?)
}
