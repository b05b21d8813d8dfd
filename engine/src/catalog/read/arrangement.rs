//! Reads how a campaign sits on a page, and what else few campaigns have.

use super::inventory::checks;
use super::reader::{Fields, Reader};
use super::{Context, campaign, scalar};
use crate::catalog::Tier;
use crate::catalog::document::Value;
use crate::snapshot::layout::{Arrangement, Roadblock};

pub(super) fn read(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    (tier, slots): (Tier, &[u32]),
    context: &Context<'_>,
) -> Arrangement {
    let kinds = [
        ("all", Roadblock::All),
        ("available", Roadblock::Available),
        ("true", Roadblock::All),
        ("false", Roadblock::None),
    ];
    let long = fields.get("companions").filter(|node| matches!(node.value, Value::Map(_)));
    let long = long.and_then(|node| reader.fields(node, &["slots", "required"]));
    let (holder, key) = long.map_or((fields, "companions"), |long| (long, "slots"));
    let arrangement = Arrangement {
        is_fallback: reader.optional(fields, "fallback", scalar::boolean).unwrap_or(false),
        position: reader.optional(fields, "position", scalar::number(1..=100)).map(|position| position as u8),
        roadblock: reader.optional(fields, "roadblock", scalar::choice(&kinds)).unwrap_or_default(),
        companions: reader.sorted(holder, key, |id| match campaign::slot_position(id, context)? {
            slot if slots.contains(&slot) => Err(format!("`{id}` is among its `slots` too; keep it in one place")),
            slot => Ok(slot),
        }),
        needs_companions: long.and_then(|long| reader.optional(long, "required", scalar::boolean)).unwrap_or(false),
        checks: checks::named(reader, fields, context.checks),
        ..Arrangement::default()
    };
    let mut refuse =
        |key, remedy: String| reader.faults.error(fields.get(key).map_or(fields.at, |node| node.at), remedy);
    if arrangement.is_fallback && tier != Tier::House {
        refuse("fallback", "only a house ad is a `fallback`; add `tier: house`, or remove it".into());
    }
    if arrangement.needs_companions && holder.list(key).next().is_none() {
        refuse("companions", "`companions` has no `slots`; add them, or remove it".into());
    }
    if arrangement.roadblock != Roadblock::None && slots.len() < 2 {
        refuse("roadblock", "a `roadblock` takes several slots; add one to `slots`, or remove it".into());
    }
    let is_short =
        |slot: &&crate::catalog::Slot<'_>| arrangement.position.is_some_and(|at| u32::from(at) > slot.max_ads);
    for slot in slots.iter().map(|&slot| &context.slots[slot as usize]).filter(is_short) {
        refuse(
            "position",
            format!("slot `{}` has no such `position`; raise its `max_ads` of {}", slot.id, slot.max_ads),
        );
    }
    arrangement
}
