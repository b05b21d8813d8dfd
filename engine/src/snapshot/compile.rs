//! Turns a checked catalog into a snapshot's bytes.

use hashbrown::HashSet;
use rkyv::rancor::{Panic, ResultExt};
use rkyv::util::AlignedVec;

use super::ALIGNMENT;
use super::campaigns::{self, rank};
use super::layout::{self, Root, slot_digest};
use crate::budget::{Owner, PackedLimit};
use crate::catalog::{Campaign, Catalog, Slot};
use crate::enrich::{DERIVED, FROM_ADDRESS, Needs};
use crate::event::COHORT_ATTRIBUTES;
use crate::exchange::Terms;
use crate::frequency::Cap;
use crate::index::Matcher;
use crate::inventory::{Inventory, SlotSettings};
use crate::names::{NameTable, digest};
use crate::targeting::{AUDIENCE, AttributeId, Expr, Schema};

const AMPLE_BYTES_PER_CAMPAIGN: usize = 2048;

/// The bytes of a snapshot.
#[derive(Debug)]
pub struct Compiled(AlignedVec<ALIGNMENT>);

impl AsRef<[u8]> for Compiled {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn compile(catalog: Catalog<'_>) -> Compiled {
    let mut ranked: Vec<_> = catalog.campaigns.iter().collect();
    ranked.sort_by_cached_key(|campaign| rank(campaign));
    let attributes = catalog.schema.attributes();
    let (owners, owner_limits) = owners(&catalog);
    let first_directive = (ranked.len() + catalog.bookings.len()) as u32;
    let inventory = Inventory {
        first_directive,
        first_condition: first_directive + catalog.wiring.directives.len() as u32,
        first_group: (catalog.slots.len() * if catalog.exchange.dsps.is_empty() { 2 } else { 3 }) as u32,
        ..catalog.inventory.clone()
    };
    let root = Root {
        owners,
        owner_limits,
        key_versions: NameTable::new(catalog.key_versions.iter().map(|&(owner, version)| (owner.0, version))),
        timezone: catalog.calendar.name().into(),
        has_caps: has_caps(&catalog),
        attribute_names: names(attributes.iter().map(|attribute| Schema::digest(&attribute.name))),
        attributes: attributes.to_vec(),
        cohort_attributes: COHORT_ATTRIBUTES.map(|name| catalog.schema.find(name).expect("it is built in").0),
        audience_attribute: catalog.schema.find(AUDIENCE).expect("it is built in").0,
        needs: needs(&catalog),
        audiences: catalog.audiences.clone(),
        audience_names: names(catalog.audiences.iter().map(|audience| digest(0, &audience.id))),
        profiles: catalog.profiles.clone(),
        guard: catalog.guard.clone(),
        slot_names: names(catalog.slots.iter().map(|slot| slot_digest(slot.id))),
        slots: catalog.slots.iter().zip(&catalog.wiring.slots).map(slot).collect(),
        campaigns: campaigns::lay_out(&ranked),
        campaign_names: names(ranked.iter().map(|campaign| digest(0, campaign.id))),
        sources: ranked.iter().copied().map(campaigns::source).collect(),
        matcher: matcher(&catalog, &ranked, &inventory),
        inventory,
        settings: catalog.settings.clone(),
        exchange: catalog.exchange.clone(),
    };
    drop(catalog);
    // Room that is never written to costs nothing, and growing would copy it all.
    let bytes = AlignedVec::with_capacity(root.campaigns.len() * AMPLE_BYTES_PER_CAMPAIGN);
    Compiled(rkyv::api::high::to_bytes_in::<_, Panic>(&root, bytes).always_ok())
}

fn has_caps(catalog: &Catalog<'_>) -> bool {
    let is_capped = |campaign: &Campaign<'_>| {
        !campaign.caps.is_empty() || campaign.creatives.iter().any(|creative| !creative.caps.is_empty())
    };
    catalog.slots.iter().any(|slot| !slot.caps.is_empty())
        || catalog.campaigns.iter().any(is_capped)
        || terms(catalog).any(|terms| !terms.caps.is_empty())
        || catalog.exchange.filters.iter().any(|filter| filter.repeat_seconds.is_some())
        || !catalog.inventory.rotations.is_empty()
}

fn terms<'c>(catalog: &'c Catalog<'_>) -> impl Iterator<Item = &'c Terms> {
    catalog.exchange.dsps.iter().map(|dsp| &dsp.terms).chain(catalog.exchange.deals.iter().map(|deal| &deal.terms))
}

/// In the order of the matcher's entries.
fn expressions<'c>(campaigns: impl Iterator<Item = &'c Campaign<'c>>, catalog: &'c Catalog<'_>) -> Vec<&'c Expr> {
    campaigns
        .map(|campaign| &campaign.targeting)
        .chain(catalog.bookings.iter().map(|booking| &booking.targeting))
        .chain(&catalog.wiring.directives)
        .chain(&catalog.wiring.conditions)
        .collect()
}

/// An attribute is derived if it is declared or targeted. With a database, so are the two that reports are divided by.
/// With DSPs, so are those that they are told.
fn needs(catalog: &Catalog<'_>) -> Needs {
    let (schema, mut is_targeted) = (&catalog.schema, vec![false; catalog.schema.attributes().len()]);
    for targeting in expressions(catalog.campaigns.iter(), catalog) {
        targeting.for_each_condition(&mut |condition| is_targeted[condition.attribute.index()] = true);
    }
    let told = catalog.inventory.checks.iter().flat_map(|check| &check.attributes).map(String::as_str);
    let variants = catalog.campaigns.iter().flat_map(|campaign| &campaign.creatives).flat_map(|it| &it.variant);
    let in_macros = variants.flat_map(|variant| &variant.holes).filter_map(|hole| hole.attribute());
    told.chain(in_macros).filter_map(|name| schema.find(name)).for_each(|id| is_targeted[id.index()] = true);
    let derived = DERIVED.map(|name| {
        let is_wanted = |id: AttributeId| {
            schema.is_declared(id)
                || is_targeted[id.0 as usize]
                || matches!(name, "country" | "region")
                || !catalog.exchange.dsps.is_empty() && name != "crawler"
        };
        schema.find(name).is_some_and(|id| is_wanted(id) && schema.is_as_built_in(id))
    });
    let mut guards = catalog
        .campaigns
        .iter()
        .map(|campaign| &campaign.guard)
        .chain(terms(catalog).map(|terms| &terms.guard))
        .chain([&catalog.guard])
        .flatten();
    let screening = guards.any(|guard| !guard.block.is_empty() || !guard.allow.is_empty());
    let Inventory { experiments, test_devices, feedback_seconds, entrance, .. } = &catalog.inventory;
    let personal = !experiments.is_empty()
        || !test_devices.is_empty()
        || feedback_seconds.is_some()
        || !entrance.debug_devices.is_empty();
    Needs { derived, agent: derived[FROM_ADDRESS..].contains(&true), screening, personal }
}

fn names(digests: impl ExactSizeIterator<Item = u128>) -> NameTable {
    NameTable::new(digests.enumerate().map(|(position, digest)| (digest, position as u32)))
}

fn matcher(catalog: &Catalog<'_>, ranked: &[&Campaign<'_>], inventory: &Inventory) -> Matcher {
    let (mut groups, first_group) = (vec![Vec::new(); inventory.first_group as usize], inventory.first_group as usize);
    let entries = |numbers: &Vec<u32>| numbers.iter().map(|number| inventory.first_directive + number).collect();
    groups.extend(catalog.wiring.groups.iter().map(entries));
    for (campaign, entry) in ranked.iter().zip(0..) {
        let is_off = campaign.paused || campaign.schedule.end <= catalog.checked_at || !campaign.has_creative();
        for slot in campaign.slots.iter().map(|&slot| slot as usize) {
            let [running, idle] = layout::groups_of(slot);
            groups[if is_off || campaign.is_below_floor_of(&catalog.slots[slot]) { idle } else { running }].push(entry);
        }
        for arrangement in campaign.arrangement.iter().filter(|_| !is_off) {
            let steps = arrangement
                .steps
                .iter()
                .map(|&(at, step)| inventory.rotations[at as usize].steps[usize::from(step)].group);
            steps
                .chain(arrangement.checks.iter().copied())
                .for_each(|group| groups[first_group + group as usize].push(entry));
        }
    }
    let mut is_sampled = Vec::new();
    ranked
        .chunk_by(|a, b| rank(a) == rank(b))
        .for_each(|ties| is_sampled.extend(ties.iter().map(|_| ties.len() >= layout::MANY_TIES)));
    for (booking, entry) in
        catalog.bookings.iter().zip(ranked.len() as u32..).filter(|_| !catalog.exchange.dsps.is_empty())
    {
        booking.slots.iter().for_each(|&slot| groups[catalog.slots.len() * 2 + slot as usize].push(entry));
    }
    Matcher::build(
        &catalog.schema,
        &expressions(ranked.iter().copied(), catalog),
        &groups,
        ranked.len() as u32,
        |entry| is_sampled.get(entry) == Some(&true) || entry >= inventory.first_condition as usize,
    )
}

fn slot((slot, settings): (&Slot<'_>, &Option<Box<SlotSettings>>)) -> layout::Slot {
    let &Slot { id, ref label, max_ads, floor_cpm, .. } = slot;
    layout::Slot {
        id: id.into(),
        label: label.clone(),
        settings: settings.clone(),
        max_ads,
        floor_cpm,
        caps: Cap::pack(&slot.caps),
    }
}

fn owners(catalog: &Catalog<'_>) -> (NameTable, Vec<Vec<PackedLimit>>) {
    let declared = catalog.advertisers.iter().map(|(owner, limits)| (*owner, limits.as_slice()));
    let campaigns = catalog.campaigns.iter().map(|campaign| (Owner::campaign(campaign.id), campaign.limits.as_slice()));
    let named = catalog.campaigns.iter().map(|campaign| (Owner::advertiser(campaign.advertiser), [].as_slice()));
    let Catalog { exchange, .. } = catalog;
    let deals = exchange
        .deals
        .iter()
        .map(|deal| (Owner::deal(&exchange.dsps[deal.dsp as usize].id, &deal.id), bytemuck::cast_slice(&deal.limits)));
    let (mut known, mut positions, mut lists) = (HashSet::new(), Vec::new(), vec![Vec::new()]);
    for (owner, limits) in declared.chain(campaigns).chain(named).chain(deals).filter(|(owner, _)| known.insert(*owner))
    {
        positions.push((owner.0, if limits.is_empty() { 0 } else { lists.len() as u32 }));
        lists.extend((!limits.is_empty()).then(|| bytemuck::cast_slice(limits).to_vec()));
    }
    (NameTable::new(positions.into_iter()), lists)
}
