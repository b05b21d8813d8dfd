//! Reads signing secrets, rate limits and shadows, debug devices and webhooks.

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use super::users;
use crate::inventory::SlotSettings;
use crate::inventory::door::{Door, Entrance, RateLimit, WEBHOOK_EVENTS, Webhook};
use crate::names::digest;

const MAX_WEBHOOKS: usize = 64;

/// `name` is the place's kind and ID.
pub(super) fn read(reader: &mut Reader<'_>, place: Fields<'_>, name: [&str; 2], door: &mut Door) {
    if let Some(node) = place.get("signing_secret") {
        door.signing_secrets = reader.secrets(node, "signing_secret", scalar::secret);
    }
    door.shadow = reader.optional(place, "shadow", scalar::millionths(0)).unwrap_or(door.shadow);
    for (key, is_per_device) in [("rate_limit", false), ("device_rate_limit", true)] {
        door.limits.extend(reader.optional(place, key, rate).map(|(requests, seconds)| RateLimit {
            key: digest(is_per_device.into(), &name.join(" ")) as u64,
            is_per_device,
            requests,
            seconds,
        }));
    }
}

fn rate(text: &str) -> Result<(u32, u32), String> {
    let units = [("s", 1), ("sec", 1), ("second", 1), ("m", 60), ("min", 60), ("minute", 60)];
    let (count, unit) =
        text.split_once('/').or(text.split_once(" per ")).ok_or("write a rate such as `500/s` or `30/min`")?;
    Ok((scalar::number(1..=u32::MAX)(count.trim())?, scalar::choice(&units)(unit.trim())?))
}

pub(super) fn entrance(reader: &mut Reader<'_>, catalog: Fields<'_>, slots: &[SlotSettings]) -> Entrance {
    if let Some(node) = catalog.list("webhooks").nth(MAX_WEBHOOKS) {
        reader.faults.error(node.at, format!("there may be {MAX_WEBHOOKS} webhooks; remove some"));
    }
    let webhooks = reader.objects(
        catalog.list("webhooks"),
        ("webhook", &["id", "url", "secret", "events"]),
        |reader, id, fields| {
            let event = |name: &str| scalar::choice(&WEBHOOK_EVENTS.map(|name| (name, name)))(name).map(String::from);
            Some(Webhook {
                id: id.into(),
                events: reader.sorted(fields, "events", event),
                secrets: reader.required_secrets(fields, "secret", scalar::secret),
                url: reader.required_secret(fields, "url", scalar::endpoint)?,
            })
        },
    );
    let device_key = catalog.get("device_secret");
    Entrance {
        is_guarded: slots.iter().any(|slot| slot.door != Door::default()),
        has_signing: slots.iter().any(|slot| !slot.door.signing_secrets.is_empty()),
        has_shadow: slots.iter().any(|slot| slot.door.shadow > 0),
        device_secrets: device_key
            .map(|node| reader.secrets(node, "device_secret", scalar::secret))
            .unwrap_or_default(),
        debug_devices: reader.sorted(catalog, "debug_devices", users::device),
        webhooks,
    }
}
