//! Chooses the ads for a request: resolve its attributes, match, filter, rank and reserve.

mod explain;
mod funnel;
mod page;
mod resolve;

use rand::{Rng, RngExt};
use smallvec::SmallVec;

pub use explain::{Explanation, Outcome, SlotExplanation, Standing, Unexplainable, entries, explain};
pub use funnel::Funnels;
pub use resolve::Warnings;

use crate::budget::{Funds, Limit};
use crate::event::{Cohort, Epoch, EventKind, PackedLabels};
use crate::frequency::{Cap, Record};
use crate::index::{Scratch, Term};
use crate::log::{LoggedAttribute, LoggedSlot};
use crate::reason::Reason;
use crate::request::{AdRequest, SlotRequest, Visitor};
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative, ArchivedRoot, ArchivedSlot, MANY_TIES, groups_of};
use crate::targeting::Fact;
use crate::time::{Moment, Second};
use page::{Filling, Page};

/// A sample costs about as much as matching this many campaigns, so sampling in vain at most doubles the work.
const TIES_PER_SAMPLE: usize = 64;
const MAX_SAMPLES: usize = 256;

/// A request whose attributes a [`Decider`] has just resolved.
pub struct Resolved<'s, 'r> {
    snapshot: &'s Snapshot,
    slots: &'r [SlotRequest<'r>],
    visitor: &'r Visitor<'r>,
    pub cohort: Cohort<'r>,
    pub warnings: Warnings,
}

/// All that a decision depends on besides the request and the catalog.
pub struct Circumstances<'a> {
    /// `None` without a device ID.
    pub user: Option<&'a mut Record>,
    pub funds: &'a mut dyn Funds,
    pub billing: Billing,
    pub now: Moment,
}

/// Whether events can be recorded. While they cannot, only free ads are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    Open,
    Stopped,
}

pub struct Decision<'s> {
    /// In the order of the request's slots, and best first within each.
    pub ads: SmallVec<[Ad<'s>; 2]>,
    /// Each known slot that was asked for.
    pub slots: SmallVec<[SlotOutcome; 4]>,
    /// Until when the ads hold their caps and budgets.
    pub held_until: Second,
    pub warnings: Warnings,
}

pub struct SlotOutcome {
    /// Its position in the request, and in the snapshot.
    pub requested: usize,
    pub slot: u32,
    pub no_fill: Option<Reason>,
}

impl<'s> Decision<'s> {
    #[inline]
    pub fn logged_slots<'a>(&'a self, request: &'a AdRequest<'_>) -> impl Iterator<Item = LoggedSlot<'a>> {
        self.slots.iter().map(|&SlotOutcome { requested, no_fill, .. }| {
            let (wanted, ads) = (&request.slots[requested], self.ads.iter().filter(|ad| ad.requested == requested));
            let ads = ads.map(|ad| PackedLabels(&ad.creative.labels)).collect();
            LoggedSlot { id: &wanted.id, count: wanted.count, no_fill, ads }
        })
    }
}

pub struct Ad<'s> {
    /// The position of its slot in the request.
    pub requested: usize,
    pub place: AdPlace,
    pub slot: &'s ArchivedSlot,
    pub campaign: &'s ArchivedCampaign,
    pub creative: &'s ArchivedCreative,
}

/// An ad as positions in its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdPlace {
    pub slot: u32,
    pub campaign: u32,
    pub creative: u32,
}

impl AdPlace {
    /// Packs them in `buffer`.
    #[inline]
    pub fn labels<'b>(self, root: &ArchivedRoot, cohort: &[u8], buffer: &'b mut Vec<u8>) -> PackedLabels<'b> {
        let creative = &root.campaigns[self.campaign as usize].creatives[self.creative as usize];
        PackedLabels::join(&creative.labels, &root.slots[self.slot as usize].id, cohort, buffer)
    }
}

impl<'s> Ad<'s> {
    pub fn caps(&self) -> impl Iterator<Item = &'s Cap> + use<'s> {
        self.slot.caps().iter().chain(self.campaign.caps()).chain(self.creative.caps())
    }

    pub fn caps_on(&self, kind: EventKind) -> SmallVec<[Cap; 4]> {
        self.caps().filter(|cap| cap.kind() == kind).copied().collect()
    }

    pub fn limits_on(&self, kind: EventKind) -> SmallVec<[Limit; 2]> {
        self.campaign.limits().iter().filter(|limit| limit.kind() == kind).copied().collect()
    }

    /// In billionths.
    pub fn price_of(&self, kind: EventKind) -> u64 {
        if self.campaign.is_billed_by_click == (kind == EventKind::Click) { self.campaign.price.to_native() } else { 0 }
    }
}

/// Memory that one decision after another can use.
#[derive(Default)]
pub struct Decider {
    facts: Vec<Fact>,
    accepted: Vec<usize>,
    terms: Vec<Term>,
    search: Scratch,
    ties: Vec<u32>,
    first_hold: Second,
}

impl Decider {
    /// An event ends any hold that lapses in the same second as its own. If a crash lost its own, that must not be a
    /// later server's. So holds run from the second that the epoch is named after, which no earlier one reached.
    pub fn for_epoch(epoch: Epoch) -> Decider {
        Decider { first_hold: Second(epoch.0), ..Decider::default() }
    }

    /// Fills the request's slots in order, and reserves the ads' caps and budgets.
    pub fn decide<'s>(
        &mut self,
        Resolved { snapshot, slots, visitor, mut warnings, .. }: Resolved<'s, '_>,
        circumstances: Circumstances<'_>,
        rng: &mut impl Rng,
    ) -> Decision<'s> {
        let mut page = Page::new(snapshot, visitor, circumstances);
        page.first_hold = self.first_hold;
        let mut outcomes = SmallVec::new();
        for (requested, wanted) in slots.iter().enumerate() {
            if let Some(slot) = resolve::slot(page.root, wanted, &mut warnings) {
                let no_fill = self.fill(&mut page, slot, requested, wanted, rng);
                outcomes.push(SlotOutcome { requested, slot: slot as u32, no_fill });
            }
        }
        Decision { held_until: page.held_until(), ads: page.ads, slots: outcomes, warnings }
    }

    /// The campaigns booked on a requested slot whose targeting is true, as positions in the snapshot.
    pub fn matching(&mut self, snapshot: &Snapshot, request: &AdRequest<'_>) -> (Vec<u32>, Warnings) {
        let (root, mut warnings) = (snapshot.root(), self.resolve(snapshot, request).warnings);
        let mut entries = Vec::new();
        for slot in request.slots.iter().filter_map(|wanted| resolve::slot(root, wanted, &mut warnings)) {
            for group in groups_of(slot) {
                root.matcher.matches(group, &self.terms, &mut self.search).append_to(&mut entries);
            }
        }
        entries.sort();
        entries.dedup();
        (entries, warnings)
    }

    /// Works out the request's facts and terms.
    pub fn resolve<'s, 'r>(&mut self, snapshot: &'s Snapshot, request: &'r AdRequest<'_>) -> Resolved<'s, 'r> {
        let (cohort, warnings) = resolve::facts(snapshot.root(), request, &mut self.facts, &mut self.accepted);
        snapshot.root().matcher.terms(&self.facts, &mut self.terms);
        Resolved { snapshot, slots: &request.slots, visitor: &request.visitor, cohort, warnings }
    }

    /// The terms of the request that was resolved last.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Those attributes of the request that was resolved last that gave a fact.
    #[inline]
    pub fn logged_attributes<'a>(&self, request: &'a AdRequest<'_>) -> impl Iterator<Item = LoggedAttribute<'a>> {
        let accepted = self.accepted.iter().map(|&position| &request.attributes[position]);
        accepted.map(|given| (&*given.name, request.values_of(given).into()))
    }

    /// Returns why the slot got no ad, if it got none.
    fn fill(
        &mut self,
        page: &mut Page<'_, '_>,
        slot: usize,
        requested: usize,
        wanted: &SlotRequest<'_>,
        rng: &mut impl Rng,
    ) -> Option<Reason> {
        let mut filling = page.open(slot, requested, wanted.count);
        self.offer_matches(page, slot, &mut filling, rng);
        page.close(&filling)
    }

    #[inline]
    fn offer_matches<'s>(
        &mut self,
        page: &mut Page<'s, '_>,
        slot: usize,
        filling: &mut Filling<'s>,
        rng: &mut impl Rng,
    ) {
        let (root, [running, _]) = (page.root, groups_of(slot));
        let mut matches = root.matcher.matches(running, &self.terms, &mut self.search);
        while let Some(best) = page.has_room(filling).then(|| matches.next()).flatten() {
            let end = root.campaigns[best as usize].end_of_ties.to_native();
            if end == best + 1 {
                page.offer(filling, best, rng);
                continue;
            }
            // A sample that matches and can serve is as fair a draw as one from the list of all that do.
            let booked = if (end - best) as usize >= MANY_TIES { matches.entries_in(best..end) } else { &[] };
            for _ in 0..(booked.len() / TIES_PER_SAMPLE).min(MAX_SAMPLES) {
                let entry = booked[rng.random_range(0..booked.len())].to_native();
                if matches.confirm(entry) {
                    page.offer(filling, entry, rng);
                }
                if !page.has_room(filling) {
                    return;
                }
            }
            self.ties.clear();
            self.ties.extend(std::iter::successors(Some(best), |_| matches.next_below(end)));
            while !self.ties.is_empty() && page.has_room(filling) {
                page.offer(filling, self.ties.swap_remove(rng.random_range(0..self.ties.len())), rng);
            }
        }
    }
}
