//! `adshard events`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use adshard_engine::event::{Entry, Event};
use adshard_engine::money::Money;
use adshard_storage::DataFolder;
use adshard_storage::journal::Journal;

use crate::admin_client::DEFAULT_DATA;
use crate::report::local_time;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The data folder. Its server may be running, stopped or crashed
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let (journal, mut out) = (Journal::of(&DataFolder::at(args.data)), BufWriter::new(io::stdout().lock()));
    for id in journal.list()? {
        let (segment, mut events) = (journal.read(id)?, Vec::new());
        segment.for_each(|entry, _| events.extend(if let Entry::Event(event) = entry { Some(event) } else { None }))?;
        events.iter().try_for_each(|event| writeln!(out, "{}", line(event)))?;
    }
    Ok(out.flush()?)
}

fn line(&Event { ad, kind, at, labels, price, is_billed, .. }: &Event<'_>) -> serde_json::Value {
    let labels = labels.unpack();
    serde_json::json!({
        "time": local_time(at),
        "kind": kind.name(),
        "ad": format!("{}-{}-{}", ad.partition.number(), ad.epoch.0, ad.serial),
        "campaign": labels.campaign,
        "advertiser": labels.advertiser,
        "creative": labels.creative,
        "slot": labels.slot,
        "price": Money::from_nanos(price.into()).to_string(),
        "billed": is_billed,
    })
}
