//! Turns a checked catalog into a snapshot's bytes.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use rkyv::rancor::{Panic, ResultExt};
use rkyv::util::AlignedVec;

use super::ALIGNMENT;
use super::layout::{self, Root, slot_digest};
use crate::auction::{Part, Parts};
use crate::budget::{Owner, PackedLimit};
use crate::catalog::{Campaign, Catalog, Content, Creative, Price, Slot, Tier};
use crate::enrich::{DERIVED, FROM_ADDRESS, Needs};
use crate::event::{COHORT_ATTRIBUTES, EventKind, PackedLabels};
use crate::exchange::Terms;
use crate::frequency::Cap;
use crate::index::Matcher;
use crate::money::Money;
use crate::names::{NameTable, digest, folded_digest};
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
        slots: catalog.slots.iter().map(slot).collect(),
        campaigns: campaigns(&ranked),
        sources: ranked.iter().copied().map(source).collect(),
        matcher: matcher(&catalog, &ranked),
        settings: catalog.settings.clone(),
        exchange: catalog.exchange.clone(),
    };
    drop(catalog);
    // Room that is never written to costs nothing, and growing would copy it all.
    let bytes = AlignedVec::with_capacity(root.campaigns.len() * AMPLE_BYTES_PER_CAMPAIGN);
    Compiled(rkyv::api::high::to_bytes_in::<_, Panic>(&root, bytes).always_ok())
}

/// Lower is better. A share goes before its equals, or they would take half of it.
fn rank(campaign: &Campaign<'_>) -> (Tier, Reverse<Money>, bool) {
    (campaign.tier, Reverse(campaign.price.effective_cpm()), campaign.share.is_none())
}

fn has_caps(catalog: &Catalog<'_>) -> bool {
    let is_capped = |campaign: &Campaign<'_>| {
        !campaign.caps.is_empty() || campaign.creatives.iter().any(|creative| !creative.caps.is_empty())
    };
    catalog.slots.iter().any(|slot| !slot.caps.is_empty())
        || catalog.campaigns.iter().any(is_capped)
        || terms(catalog).any(|terms| !terms.caps.is_empty())
        || catalog.exchange.filters.iter().any(|filter| filter.repeat_seconds.is_some())
}

fn terms<'c>(catalog: &'c Catalog<'_>) -> impl Iterator<Item = &'c Terms> {
    catalog.exchange.dsps.iter().map(|dsp| &dsp.terms).chain(catalog.exchange.deals.iter().map(|deal| &deal.terms))
}

/// In the order of the matcher's entries.
fn expressions<'c>(campaigns: impl Iterator<Item = &'c Campaign<'c>>, catalog: &'c Catalog<'_>) -> Vec<&'c Expr> {
    campaigns
        .map(|campaign| &campaign.targeting)
        .chain(catalog.bookings.iter().map(|booking| &booking.targeting))
        .collect()
}

/// An attribute is derived if it is declared or targeted. With a database, so are the two that reports are divided by.
/// With DSPs, so are those that they are told.
fn needs(catalog: &Catalog<'_>) -> Needs {
    let (schema, mut is_targeted) = (&catalog.schema, vec![false; catalog.schema.attributes().len()]);
    for targeting in expressions(catalog.campaigns.iter(), catalog) {
        targeting.for_each_condition(&mut |condition| is_targeted[condition.attribute.index()] = true);
    }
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
    Needs { derived, agent: derived[FROM_ADDRESS..].contains(&true), screening }
}

fn names(digests: impl ExactSizeIterator<Item = u128>) -> NameTable {
    NameTable::new(digests.enumerate().map(|(position, digest)| (digest, position as u32)))
}

fn matcher(catalog: &Catalog<'_>, ranked: &[&Campaign<'_>]) -> Matcher {
    let mut groups = vec![Vec::new(); catalog.slots.len() * 2];
    for (campaign, entry) in ranked.iter().zip(0..) {
        let is_off = campaign.paused || campaign.schedule.end <= catalog.checked_at || !campaign.has_creative();
        for slot in campaign.slots.iter().map(|&slot| slot as usize) {
            let [running, idle] = layout::groups_of(slot);
            groups[if is_off || campaign.is_below_floor_of(&catalog.slots[slot]) { idle } else { running }].push(entry);
        }
    }
    let mut is_sampled = Vec::new();
    ranked
        .chunk_by(|a, b| rank(a) == rank(b))
        .for_each(|ties| is_sampled.extend(ties.iter().map(|_| ties.len() >= layout::MANY_TIES)));
    groups.resize(catalog.slots.len() * if catalog.exchange.dsps.is_empty() { 2 } else { 3 }, Vec::new());
    for (booking, entry) in
        catalog.bookings.iter().zip(ranked.len() as u32..).filter(|_| !catalog.exchange.dsps.is_empty())
    {
        booking.slots.iter().for_each(|&slot| groups[catalog.slots.len() * 2 + slot as usize].push(entry));
    }
    Matcher::build(&catalog.schema, &expressions(ranked.iter().copied(), catalog), &groups, |entry| {
        is_sampled.get(entry) == Some(&true)
    })
}

fn slot(slot: &Slot<'_>) -> layout::Slot {
    layout::Slot { id: slot.id.into(), max_ads: slot.max_ads, floor_cpm: slot.floor_cpm, caps: Cap::pack(&slot.caps) }
}

fn campaigns(ranked: &[&Campaign<'_>]) -> Vec<layout::Campaign> {
    let mut categories = HashMap::new();
    let mut number = |category: &str| {
        let next = categories.len() as u32;
        *categories.entry(folded_digest(0, category)).or_insert(next)
    };
    let mut compiled = Vec::with_capacity(ranked.len());
    for ties in ranked.chunk_by(|a, b| rank(a) == rank(b)) {
        let end_of_ties = (compiled.len() + ties.len()) as u32;
        compiled.extend(ties.iter().map(|campaign| layout::Campaign {
            effective_cpm: campaign.price.effective_cpm(),
            schedule: campaign.schedule.clone(),
            end_of_ties,
            category: campaign.category.map(&mut number),
            exclusive: campaign.exclusive,
            paused: campaign.paused,
            tier: campaign.tier,
            guard: campaign.guard.clone(),
            caps: Cap::pack(&campaign.caps),
            limits: limits(campaign),
            price: campaign.price.each,
            pacing: campaign.pacing,
            share: campaign.share,
            is_billed_by_click: campaign.price.billed == EventKind::Click,
            window_seconds: campaign.window_seconds,
            id: campaign.id.into(),
            creatives: campaign.creatives.iter().filter(|c| c.weight > 0).map(|c| creative(campaign, c)).collect(),
        }));
    }
    compiled
}

fn limits(campaign: &Campaign<'_>) -> Vec<PackedLimit> {
    let Price { billed, each, clicks_per_million } = campaign.price;
    campaign.limits.iter().map(|limit| bytemuck::cast(limit.for_ads(billed, each, clicks_per_million))).collect()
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

fn source(campaign: &Campaign<'_>) -> layout::CampaignSource {
    layout::CampaignSource {
        category: campaign.category.unwrap_or_default().into(),
        targeting: campaign.targeting_text.into(),
        slots: campaign.slots.clone(),
    }
}

fn creative(&Campaign { id: campaign, advertiser, .. }: &Campaign<'_>, creative: &Creative<'_>) -> layout::Creative {
    #[derive(serde::Serialize)]
    struct Rendered<'a> {
        campaign: &'a str,
        creative: &'a str,
        content: &'a Content<'a>,
    }
    let rendered = Rendered { campaign, creative: creative.id, content: &creative.content };
    let mut rendered = serde_json::to_string(&rendered).expect("strings always serialise");
    rendered.pop();
    let Content { title, image_url, description, .. } = creative.content;
    let parts = [(Part::Title, title), (Part::Image, image_url), (Part::Description, description)];
    layout::Creative {
        parts: Parts::from_iter(parts.into_iter().filter_map(|(part, text)| text.map(|_| part)).chain([Part::Sponsor]))
            .0,
        weight: creative.weight,
        video_seconds: creative.content.video.as_ref().map_or(0, |video| video.seconds),
        video_mime: creative.content.video.as_ref().map(|video| video.mime.clone()).unwrap_or_default(),
        rendered,
        labels: PackedLabels::of_creative(campaign, advertiser, creative.id),
        redirect: creative.redirect.to_string(),
        caps: Cap::pack(&creative.caps),
        id: creative.id.into(),
    }
}
