//! Reads one DSP's deals.

use super::super::reader::{Fields, Reader};
use super::super::{Context, campaign, limits, scalar};
use super::{Booking, terms};
use crate::budget::{Limit, Measure, Owner};
use crate::catalog::Tier;
use crate::event::EventKind;
use crate::exchange::{Deal, Dsp, Exchange};
use crate::frequency::Scope;

const KEYS: &[&str] = &[
    "id",
    "type",
    "cpm",
    "slots",
    "seats",
    "targeting",
    "paused",
    "start",
    "end",
    "dayparts",
    "caps",
    "block",
    "allow",
    "goal",
    "pacing",
];
const TYPES: [(&str, Tier); 6] = [
    ("private", Tier::Standard),
    ("preferred", Tier::Preferred),
    ("guaranteed", Tier::Guaranteed),
    ("pa", Tier::Standard),
    ("pd", Tier::Preferred),
    ("pdb", Tier::Guaranteed),
];

/// `bound` are the DSP's slots.
pub(super) fn read(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    context: &Context<'_>,
    (position, dsp): (u32, &Dsp),
    bound: &[u32],
    exchange: &mut Exchange,
) -> Vec<Booking> {
    reader.objects(fields.list("deals"), ("deal", KEYS), |reader, id, fields| {
        let (terms, targeting) = terms(reader, fields, context, &dsp.id, Scope::Deal { dsp: &dsp.id, deal: id });
        let slots = if fields.get("slots").is_some() { campaign::slots(reader, fields, context) } else { bound.into() };
        let limits = limits::read(reader, fields, Owner::deal(&dsp.id, id));
        let faults = [
            (slots.iter().any(|slot| !bound.contains(slot)), "it has a slot that its DSP has not; add it there too"),
            (dsp.click_rate.is_some(), "a deal's price is a CPM; remove the DSP's `billing`"),
            (
                limits.iter().any(|limit| limit.meter().measure() == Measure::Clicks),
                "a deal's goal is in impressions; write it so",
            ),
        ];
        faults
            .into_iter()
            .filter(|fault| fault.0)
            .for_each(|(_, remedy)| reader.faults.error(fields.at, remedy.into()));
        let (tier, price) =
            (reader.required(fields, "type", scalar::choice(&TYPES)), reader.required(fields, "cpm", scalar::price));
        let pacing = limits::pacing(reader, fields, tier?, &limits, terms.schedule.end);
        let for_ads = |limit: &Limit| bytemuck::cast(limit.for_ads(EventKind::Impression, 0, 0));
        let (seats, limits) = (
            reader.sorted(fields, "seats", |seat| scalar::id(seat).map(String::from)),
            limits.iter().map(for_ads).collect(),
        );
        exchange.deals.push(Deal {
            dsp: position,
            id: id.into(),
            terms,
            tier: tier?,
            price: price?,
            seats,
            limits,
            pacing,
        });
        Some(Booking { targeting, slots })
    })
}
