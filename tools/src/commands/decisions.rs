//! `adshard decisions`

use std::io::{self, BufWriter, Write};

use adshard_engine::event::AdId;
use adshard_engine::log::LoggedDecision;
use adshard_storage::log::Log;
use serde_json::{Map, Value, json};

use super::export::Source;
use crate::input;
use crate::report::local_time;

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

/// It is an ad request too, so `replay`, `match` and `explain` read it.
fn line(decision: &LoggedDecision<'_>) -> Value {
    let mut attributes = Map::new();
    for (name, values) in &decision.attributes {
        if let Value::Array(all) = attributes.entry(*name).or_insert(json!([])) {
            all.extend(values.iter().map(|value| Value::from(&**value)));
        }
    }
    let mut serials = decision.first_ad.serial..;
    let slots = decision.slots.iter().map(|slot| {
        let ads = slot.ads.iter().zip(&mut serials).map(|(labels, serial)| {
            let (ad, labels) = (AdId { serial, ..decision.first_ad }, labels.unpack());
            json!({ "ad": ad.to_string(), "campaign": labels.campaign, "creative": labels.creative })
        });
        json!({ "id": slot.id, "count": slot.count, "ads": Value::from_iter(ads), "no_fill": slot.no_fill })
    });
    json!({
        "time": local_time(decision.at),
        "request_id": format!("{:032x}", u128::from_be_bytes(decision.request_id)),
        "catalog_version": decision.catalog_version,
        "partition": decision.first_ad.partition.number(),
        "sample": decision.sample.share(),
        "device": { "id": decision.user.map(|user| user.to_string()) },
        "attributes": attributes,
        "slots": Value::from_iter(slots),
    })
}
