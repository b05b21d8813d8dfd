//! Reads the interaction settings of the catalog and of each place.

use serde_json::{Value, json};

use super::super::exchange::DOWNLOADS;
use super::super::reader::{Fields, Reader};
use super::super::{Context, campaign, scalar};
use super::places::Places;
use super::{Draft, styles};
use crate::inventory::interaction::{Interaction, SETTINGS};
use crate::inventory::{Directive, Order};
use crate::schedule::Schedule;
use crate::time::Second;

/// From the top down, so that a later one overrides.
pub(super) fn read(reader: &mut Reader<'_>, context: &Context<'_>, places: &Places<'_>) -> Vec<Draft> {
    let (mut drafts, known) = (Vec::new(), [&SETTINGS[..], &["downloads", "targeting", "styles"]].concat());
    for (position, place) in places.iter().enumerate() {
        let faults_before = reader.faults.len();
        for node in place.fields.list("interaction") {
            let Some(fields) = reader.fields(node, &known) else { continue };
            let interaction = Interaction {
                styles: reader.sorted(fields, "styles", styles::position(context.styles)),
                values: SETTINGS
                    .map(|key| value(reader, fields, key).map(|value| value.to_string()).unwrap_or_default()),
                downloads: reader.optional(fields, "downloads", scalar::choice(&DOWNLOADS)),
            };
            let (directive, schedule) =
                (Directive::new(Order::Interaction(interaction)), Schedule::new(Second(0), Second::NEVER));
            let (targeting, _) = campaign::publishers_targeting(reader, fields, context);
            drafts.push(Draft { directive, schedule, targeting, places: vec![position] });
        }
        if !place.id.is_empty() {
            reader.faults.attribute(faults_before, place.kind, place.id);
        }
    }
    drafts
}

fn value(reader: &mut Reader<'_>, fields: Fields<'_>, key: &str) -> Option<Value> {
    fields.get(key)?;
    let mut one_of = |names: &[&'static str]| {
        reader.optional(fields, key, scalar::choice(&Vec::from_iter(names.iter().map(|&name| (name, name)))))
    };
    Some(match key {
        "close_position" => one_of(&["top_right", "top_left", "bottom_right", "bottom_left"])?.into(),
        "click_area" => one_of(&["ad", "button"])?.into(),
        "label" => reader.optional(fields, key, scalar::id)?.into(),
        "close_after" | "countdown" => reader.optional(fields, key, scalar::seconds_or_zero)?.into(),
        "shake" => match reader.section(fields, key, &["acceleration", "angle", "duration"]) {
            Some(shake) => json!({
                "acceleration": reader.optional(shake, "acceleration", scalar::number(1..=100)).unwrap_or(15),
                "angle": reader.optional(shake, "angle", scalar::number(1..=180)).unwrap_or(35),
                "seconds": reader.optional(shake, "duration", scalar::seconds).unwrap_or(3),
            }),
            // Null takes back what was set above.
            None => Value::Null,
        },
        _ => reader.optional(fields, key, scalar::boolean)?.into(),
    })
}
