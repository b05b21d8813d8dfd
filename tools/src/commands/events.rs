//! `adshard events`

use std::io::{self, BufWriter, Write};

use adshard_engine::device::UserKey;
use adshard_engine::event::{AdId, Conversion, Entry, Event, PackedLabels};
use adshard_engine::log::{LogEntry, LoggedBeacon};
use adshard_engine::money::Money;
use adshard_engine::time::Moment;
use adshard_storage::journal::Journal;
use adshard_storage::log::Log;
use anyhow::Result;
use serde::Serialize;

use super::export::Source;
use crate::output::{self, as_text, displayed};
use crate::report::local_time;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Beacons, in place of impressions, clicks and conversions
    #[arg(long)]
    beacons: bool,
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

const HEADER: &str =
    "time,kind,ad,campaign,advertiser,creative,slot,os,country,region,user,price,billed,attributed_to,id,value,sample";

/// In the order of [`HEADER`]. What does not apply to a kind of event is null.
#[derive(Serialize)]
struct Line {
    time: String,
    kind: String,
    #[serde(serialize_with = "displayed")]
    ad: AdId,
    campaign: String,
    advertiser: String,
    creative: String,
    slot: String,
    os: String,
    country: String,
    region: String,
    user: Option<String>,
    price: Option<String>,
    billed: Option<bool>,
    attributed_to: Option<&'static str>,
    id: Option<String>,
    value: Option<String>,
    sample: Option<f64>,
}

impl Line {
    fn new(at: Moment, kind: impl ToString, ad: AdId, labels: PackedLabels<'_>, user: Option<UserKey>) -> Line {
        let labels = labels.unpack();
        Line {
            time: local_time(at),
            kind: kind.to_string(),
            ad,
            campaign: labels.campaign.into(),
            advertiser: labels.advertiser.into(),
            creative: labels.creative.into(),
            slot: labels.slot.into(),
            os: labels.os.into(),
            country: labels.country.into(),
            region: labels.region.into(),
            user: user.map(|user| user.to_string()),
            price: None,
            billed: None,
            attributed_to: None,
            id: None,
            value: None,
            sample: None,
        }
    }

    fn of_entry(entry: Entry<'_>) -> Option<(Moment, Line)> {
        let money = |nanos| Some(Money::from_nanos(nanos).to_string());
        match entry {
            Entry::Event(Event { ad, kind, at, labels, price, is_billed, user, .. }) => {
                let line = Line::new(at, kind.name(), ad, labels, user);
                Some((at, Line { price: money(price.into()), billed: Some(is_billed), ..line }))
            }
            Entry::Conversion(Conversion { ad, user, after, at, labels, id, value }) => {
                let (line, attributed_to) = (Line::new(at, "conversion", ad, labels, user), Some(after.as_touch()));
                Some((at, Line { attributed_to, id: Some(id.into()), value: money(value), ..line }))
            }
            Entry::Tally { .. } | Entry::UserHolds { .. } | Entry::BudgetHold(_) => None,
        }
    }

    fn for_spreadsheets(mut self) -> Line {
        let Line { campaign, advertiser, creative, slot, os, country, region, id, .. } = &mut self;
        for text in [campaign, advertiser, creative, slot, os, country, region].into_iter().chain(id) {
            *text = as_text(std::mem::take(text));
        }
        self
    }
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
            Format::Json => {
                serde_json::to_writer(&mut json, &line).map_err(io::Error::from).and_then(|()| writeln!(json))
            }
            Format::Csv => csv.serialize(line.for_spreadsheets()).or_else(|error| csv.flush().and(Err(error.into()))),
        }
    };
    if args.beacons {
        for file in Log::of(&folder).files()? {
            for entry in file?.batches().flatten() {
                if let LogEntry::Beacon(LoggedBeacon { at, beacon, ad, user, sample, labels }) = entry {
                    print(at, Line { sample: Some(sample.share()), ..Line::new(at, beacon, ad, labels, user) })?;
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
            entries.into_iter().filter_map(Line::of_entry).try_for_each(|(at, line)| print(at, line))?;
        }
    }
    Ok(json.flush().and(csv.flush())?)
}
