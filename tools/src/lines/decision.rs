//! A logged decision.

use adshard_engine::decision::BidOutcome;
use adshard_engine::event::AdId;
use adshard_engine::log::LoggedDecision;
use adshard_storage::DataFolder;
use adshard_storage::log::Log;
use serde_json::{Map, Value, json};

use crate::report::local_time;

/// It is an ad request too, so `replay`, `match` and `explain` read it.
pub(crate) fn line(decision: &LoggedDecision<'_>) -> Value {
    let mut attributes = Map::new();
    for (name, values) in &decision.attributes {
        if let Value::Array(all) = attributes.entry(*name).or_insert(json!([])) {
            all.extend(values.iter().map(|value| Value::from(&**value)));
        }
    }
    // A request cannot set this.
    let audiences = attributes.shift_remove("audience").unwrap_or(json!([]));
    let others = Map::from_iter(
        decision
            .identities
            .iter()
            .map(|identity| identity.user)
            .filter(|user| Some(user.key) != decision.user)
            .zip(1..)
            .map(|(user, nth)| (nth.to_string(), user.key.to_string().into())),
    );
    let mut serials = decision.first_ad.serial..;
    let slots = decision.slots.iter().map(|slot| {
        let mut winners = slot.winning_bids().peekable();
        let ads = slot.ads.iter().zip(&mut serials).map(|(labels, serial)| {
            let (ad, labels) = (AdId { serial, ..decision.first_ad }, labels.unpack());
            match winners.next_if(|_| labels.campaign.is_empty()) {
                Some(bid) => json!({ "ad": ad.to_string(), "dsp": bid.dsp, "creative": bid.creative }),
                None => json!({ "ad": ad.to_string(), "campaign": labels.campaign, "creative": labels.creative }),
            }
        });
        let bids = Vec::from_iter(slot.bids.iter().map(BidOutcome::from));
        json!({ "id": slot.id, "count": slot.count, "ads": Value::from_iter(ads), "no_fill": slot.no_fill, "bids": bids })
    });
    json!({
        "time": local_time(decision.at),
        "request_id": format!("{:032x}", u128::from_be_bytes(decision.request_id)),
        "catalog_version": decision.catalog_version,
        "partition": decision.first_ad.partition.number(),
        "sample": decision.sample.share(),
        "device": { "id": decision.user.map(|user| user.to_string()), "ids": others },
        "privacy": decision.is_refused.then(|| json!({ "personalised": false })),
        "audiences": audiences,
        "attributes": attributes,
        "slots": Value::from_iter(slots),
    })
}

/// Looks through the log from its end.
pub(crate) fn find<T>(
    folder: &DataFolder,
    request_id: u128,
    then: impl FnOnce(&LoggedDecision<'_>) -> T,
) -> anyhow::Result<Option<T>> {
    for file in Log::of(folder).files()?.rev() {
        if let Some(logged) = file?.decisions().find(|logged| logged.request_id == request_id.to_be_bytes()) {
            return Ok(Some(then(&logged)));
        }
    }
    Ok(None)
}

pub(crate) const NOT_FOUND: &str =
    "the log has no such request; it may be too old, or have had no ad and not been in the sample";
