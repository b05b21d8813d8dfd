//! Reads the inherited settings that few slots have.

use serde_json::json;

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use super::styles;
use crate::inventory::style::Style;
use crate::inventory::{MAX_STYLES_IN_SLOT, Offline, Preload, Reward, SlotSettings};
use crate::time::SECONDS_PER_DAY;

/// Between two priorities there is room to put slots that show companions after their equals.
pub(super) const PRECEDENCE_STEP: i32 = 8;
const MAX_NETWORKS: usize = 16;
/// The signed callback travels in a URL of the ad's.
const MAX_CALLBACK_BYTES: usize = 1024;

pub(super) fn read(reader: &mut Reader<'_>, place: Fields<'_>, declared: &[Style], settings: &mut SlotSettings) {
    // What is paused above stays so.
    settings.paused |= reader.optional(place, "paused", scalar::boolean).unwrap_or(false);
    if let Some(priority) = reader.optional(place, "priority", scalar::priority) {
        settings.precedence = priority * PRECEDENCE_STEP;
    }
    if let Some(node) = place.get("styles") {
        let named = place.list("styles").filter_map(|node| reader.scalar(node, "styles", styles::position(declared)));
        settings.styles = named.collect();
        if settings.styles.len() > MAX_STYLES_IN_SLOT {
            reader.faults.error(node.at, format!("a slot may have {MAX_STYLES_IN_SLOT} styles; remove some"));
        }
    }
    if place.get("preload").is_some() {
        let section = reader.section(place, "preload", &["ads", "lifetime", "offline"]);
        settings.preload = section.map(|fields| preload(reader, fields));
    }
    if place.get("reward").is_some() {
        let section = reader.section(place, "reward", &["url", "secret", "item", "amount", "after"]);
        settings.reward = section.and_then(|fields| reward(reader, fields));
    }
    settings.is_dressed = !settings.styles.is_empty() || settings.preload.is_some() || settings.reward.is_some();
    if place.get("client_fallback").is_some() {
        let section = reader.section(place, "client_fallback", &["timeout_ms", "retry", "longest_retry", "waterfall"]);
        settings.client_fallback = section.map(|fields| client_fallback(reader, fields)).unwrap_or_default();
    }
}

fn preload(reader: &mut Reader<'_>, fields: Fields<'_>) -> Preload {
    let offline = [("uncapped", Offline::Uncapped), ("all", Offline::All), ("none", Offline::None)];
    Preload {
        ads: reader.optional(fields, "ads", scalar::number(1..=20)).unwrap_or(5),
        lifetime_seconds: reader.optional(fields, "lifetime", scalar::seconds).unwrap_or(SECONDS_PER_DAY),
        offline: reader.optional(fields, "offline", scalar::choice(&offline)).unwrap_or(Offline::Uncapped),
    }
}

fn reward(reader: &mut Reader<'_>, fields: Fields<'_>) -> Option<Reward> {
    let callback = |text| match scalar::endpoint(text)? {
        url if url.len() > MAX_CALLBACK_BYTES => Err(format!("shorten it to {MAX_CALLBACK_BYTES} bytes")),
        url => Ok(url),
    };
    let (url, secret) =
        (reader.required(fields, "url", callback), reader.required_secrets(fields, "secret", scalar::secret));
    Some(Reward {
        item: reader.optional(fields, "item", scalar::id).unwrap_or("reward").into(),
        amount: reader.optional(fields, "amount", scalar::number(1..=u32::MAX)).unwrap_or(1),
        after_seconds: reader.optional(fields, "after", scalar::seconds_or_zero),
        url: url?,
        secret: secret.into_iter().next()?,
    })
}

fn client_fallback(reader: &mut Reader<'_>, fields: Fields<'_>) -> String {
    if let Some(node) = fields.list("waterfall").nth(MAX_NETWORKS) {
        reader.faults.error(node.at, format!("a waterfall may have {MAX_NETWORKS} networks; remove some"));
    }
    let network = |node| {
        let fields = reader.fields(node, &["network", "placement"])?;
        let [network, placement] = ["network", "placement"].map(|key| reader.required(fields, key, scalar::id));
        Some(json!({ "network": network?, "placement": placement? }))
    };
    let waterfall = Vec::from_iter(fields.list("waterfall").filter_map(network));
    let first = reader.optional(fields, "retry", scalar::seconds).unwrap_or(1);
    let longest = reader.optional(fields, "longest_retry", scalar::seconds).unwrap_or(first.max(300));
    if longest < first {
        reader.faults.error(fields.at, "`longest_retry` is below `retry`; correct one of them".into());
    }
    let timeout = reader.optional(fields, "timeout_ms", scalar::number(1..=60_000)).unwrap_or(500);
    json!({ "timeout_ms": timeout, "retry": first, "longest_retry": longest, "waterfall": waterfall }).to_string()
}
