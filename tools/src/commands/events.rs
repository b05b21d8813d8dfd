//! `adshard events`

use std::io::{self, BufWriter, Write};

use adshard_engine::log::LogEntry;
use adshard_engine::time::Moment;
use adshard_storage::journal::Journal;
use adshard_storage::log::Log;
use anyhow::Result;

use super::export::Source;
use crate::lines::event::{HEADER, Line};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Beacons, in place of impressions, clicks and conversions
    #[arg(long)]
    beacons: bool,
    /// Attempts to deliver DSPs' billing notices, in their place
    #[arg(long, conflicts_with = "beacons")]
    notices: bool,
    /// Only this DSP
    #[arg(long, value_name = "ID")]
    dsp: Option<String>,
    /// Only this campaign
    #[arg(long, value_name = "ID")]
    campaign: Option<String>,
    /// `json` is one object on each line
    #[arg(long, value_enum, default_value_t = Format::Json)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Csv,
}

pub(super) fn run(args: Args) -> Result<()> {
    let (folder, days) = args.source.open()?;
    let (mut json, mut csv) =
        (BufWriter::new(io::stdout()), csv::WriterBuilder::new().has_headers(false).from_writer(io::stdout()));
    if let Format::Csv = args.format {
        csv.write_record(HEADER.split(','))?;
    }
    let mut print = |at: Moment, line: Line| -> io::Result<()> {
        match args.format {
            _ if !days.contains(&at.day()) || args.campaign.as_ref().is_some_and(|id| *id != line.campaign) => Ok(()),
            _ if args.dsp.as_ref().is_some_and(|id| *id != line.dsp) => Ok(()),
            Format::Json => {
                serde_json::to_writer(&mut json, &line).map_err(io::Error::from).and_then(|()| writeln!(json))
            }
            Format::Csv => csv.serialize(line.for_spreadsheets()).or_else(|error| csv.flush().and(Err(error.into()))),
        }
    };
    if args.beacons {
        for file in Log::of(&folder).files()? {
            for entry in file?.batches().flatten() {
                if let LogEntry::Beacon(beacon) = entry {
                    print(beacon.at, Line::of_beacon(beacon))?;
                }
            }
        }
    } else {
        if Journal::of(&folder).is_trimmed()? {
            output::warn(format_args!(
                "warning: events older than --journal-retention have been deleted, and are only in reports"
            ));
        }
        for segment in Journal::of(&folder).segments()? {
            let (segment, mut entries) = (segment?, Vec::new());
            segment.for_each(|entry, _| entries.push(entry))?;
            entries
                .into_iter()
                .filter_map(if args.notices { Line::of_notice } else { Line::of_entry })
                .try_for_each(|(at, line)| print(at, line))?;
        }
    }
    Ok(json.flush().and(csv.flush())?)
}
