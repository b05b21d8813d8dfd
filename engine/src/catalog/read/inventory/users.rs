//! Reads what holds for single users: test devices, and how long they hide what they dislike.

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use super::Demand;
use crate::catalog::document::Value;
use crate::device::DeviceId;
use crate::inventory::Inventory;
use crate::marks::Facet;
use crate::screen::device_digest;
use crate::time::SECONDS_PER_DAY;

const USUAL_HIDDEN_SECONDS: u32 = 180 * SECONDS_PER_DAY;

pub(super) fn device(text: &str) -> Result<u128, String> {
    DeviceId::linkable(scalar::id(text)?).map(|id| device_digest(&id)).ok_or("this ID names no one; remove it".into())
}

pub(super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>, demand: &Demand<'_, '_>, inventory: &mut Inventory) {
    let keys = Facet::HIDEABLE.map(|(key, _)| key);
    inventory.feedback_seconds = reader
        .section(catalog, "feedback", &keys)
        .map(|fields| keys.map(|key| reader.optional(fields, key, scalar::seconds).unwrap_or(USUAL_HIDDEN_SECONDS)));

    for node in catalog.list("test_devices") {
        let read = match node.value {
            Value::Map(_) => reader.fields(node, &["id", "preview"]).and_then(|fields| {
                let previews =
                    reader.sorted(fields, "preview", |id| demand.expect_campaign(id).map(|()| id.to_owned()));
                Some((reader.required(fields, "id", device)?, previews))
            }),
            _ => reader.scalar(node, "test_devices", device).map(|digest| (digest, Vec::new())),
        };
        inventory.test_devices.extend(read);
    }
    inventory.test_devices.sort_unstable();
    inventory
        .test_devices
        .dedup_by(|later, first| (later.0 == first.0).then(|| first.1.append(&mut later.1)).is_some());
}
