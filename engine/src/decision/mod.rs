//! Chooses the ads for a request: resolve its attributes, match, filter, rank and reserve.

mod explain;
mod page;
mod resolve;

use rand::{Rng, RngExt};
use smallvec::SmallVec;

pub use explain::{Explanation, Outcome, SlotExplanation, Unexplainable, explain};
pub use resolve::Warnings;

use crate::event::EventKind;
use crate::frequency::{Cap, Record};
use crate::index::{Scratch, Term};
use crate::request::{AdRequest, SlotRequest};
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative, ArchivedSlot};
use crate::targeting::Fact;
use crate::time::Second;
use page::Page;

/// A request whose attributes a [`Decider`] has just resolved.
pub struct Resolved<'s, 'r> {
    snapshot: &'s Snapshot,
    slots: &'r [SlotRequest<'r>],
    pub warnings: Warnings,
}

pub struct Decision<'s> {
    /// In the order of the request's slots, and best first within each.
    pub ads: SmallVec<[Ad<'s>; 2]>,
    /// Until when the ads hold their caps.
    pub held_until: Second,
    pub warnings: Warnings,
}

pub struct Ad<'s> {
    /// The position of its slot in the request.
    pub requested: usize,
    /// The campaign's position in the snapshot.
    pub entry: u32,
    pub slot: &'s ArchivedSlot,
    pub campaign: &'s ArchivedCampaign,
    pub creative: &'s ArchivedCreative,
}

impl<'s> Ad<'s> {
    pub fn caps(&self) -> impl Iterator<Item = &'s Cap> + use<'s> {
        self.slot.caps().iter().chain(self.campaign.caps()).chain(self.creative.caps())
    }

    pub fn caps_on(&self, kind: EventKind) -> SmallVec<[Cap; 4]> {
        self.caps().filter(|cap| cap.kind() == kind).copied().collect()
    }
}

/// Memory that one decision after another can use.
#[derive(Default)]
pub struct Decider {
    facts: Vec<Fact>,
    terms: Vec<Term>,
    search: Scratch,
    ties: Vec<u32>,
}

impl Decider {
    /// Fills the request's slots in order, and reserves the ads' caps in `user`, which is `None` without a device ID.
    pub fn decide<'s>(
        &mut self,
        Resolved { snapshot, slots, mut warnings }: Resolved<'s, '_>,
        user: Option<&mut Record>,
        now: Second,
        rng: &mut impl Rng,
    ) -> Decision<'s> {
        let mut page = Page::new(snapshot, user, now);
        for (requested, wanted) in slots.iter().enumerate() {
            if let Some(slot) = resolve::slot(page.root, wanted, &mut warnings) {
                self.fill(&mut page, slot, requested, wanted, rng);
            }
        }
        Decision { held_until: page.held_until(), ads: page.ads, warnings }
    }

    /// The campaigns booked on a requested slot whose targeting is true, as positions in the snapshot.
    pub fn matching(&mut self, snapshot: &Snapshot, request: &AdRequest<'_>) -> (Vec<u32>, Warnings) {
        let (root, mut warnings) = (snapshot.root(), self.resolve(snapshot, request).warnings);
        let mut entries = Vec::new();
        for slot in request.slots.iter().filter_map(|wanted| resolve::slot(root, wanted, &mut warnings)) {
            root.matcher.matches(slot, &self.terms, &mut self.search).for_each(|entry| entries.push(entry));
        }
        entries.sort();
        entries.dedup();
        (entries, warnings)
    }

    /// Works out the request's facts and terms.
    pub fn resolve<'s, 'r>(&mut self, snapshot: &'s Snapshot, request: &'r AdRequest<'_>) -> Resolved<'s, 'r> {
        let warnings = resolve::facts(snapshot.root(), request, &mut self.facts);
        snapshot.root().matcher.terms(&self.facts, &mut self.terms);
        Resolved { snapshot, slots: &request.slots, warnings }
    }

    /// The terms of the request that was resolved last.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    fn fill(
        &mut self,
        page: &mut Page<'_, '_>,
        slot: usize,
        requested: usize,
        wanted: &SlotRequest<'_>,
        rng: &mut impl Rng,
    ) {
        let root = page.root;
        let mut matches = root.matcher.matches(slot, &self.terms, &mut self.search);
        let slot = &root.slots[slot];
        let mut vacancies = page.vacancies(slot, wanted.count);
        self.ties.clear();
        while vacancies > 0 && page.admit_slot(slot).is_ok() {
            if self.ties.is_empty() {
                let Some(best) = matches.next() else { return };
                self.ties.push(best);
                let end = root.campaigns[best as usize].end_of_ties.to_native();
                if end > best + 1 {
                    self.ties.extend(std::iter::from_fn(|| matches.next_below(end)));
                }
            }
            let drawn = if self.ties.len() == 1 { 0 } else { rng.random_range(0..self.ties.len()) };
            let entry = self.ties.swap_remove(drawn);
            if page.admit(slot, entry).is_ok() {
                page.place(slot, requested, entry, rng);
                vacancies -= 1;
            }
        }
    }
}
