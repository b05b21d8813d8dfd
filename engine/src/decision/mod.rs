//! Chooses the ads for a request: resolve its attributes, match, filter, rank and reserve.

mod admit;
mod bids;
mod company;
mod creatives;
mod explain;
mod fill;
mod funnel;
mod invite;
mod order;
mod outcome;
mod page;
mod questions;
mod rerun;
mod resolve;
mod roadblock;
mod seat;
mod suit;
mod turns;

use std::sync::Arc;

use rand::Rng;
use smallvec::SmallVec;

pub(crate) use bids::traits as traits_of_bid;
pub use explain::{
    BidOutcome, Explanation, Focus, Outcome, SlotExplanation, Standing, Unexplainable, entries, explain,
};
pub use funnel::Funnels;
pub use outcome::{Ad, AdPlace, Decision, Served, SlotOutcome, Winner};
pub use rerun::Rerun;
pub use resolve::Warnings;
pub use seat::Seat;

use crate::auction::Auction;
use crate::blocks::Blocks;
use crate::budget::Funds;
use crate::event::{Cohort, Epoch};
use crate::frequency::Record;
use crate::index::Term;
use crate::log::LoggedAttribute;
use crate::request::AdRequest;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::groups_of;
use crate::targeting::Fact;
use crate::time::{Moment, Second};
use fill::Filler;
use page::Page;

/// A request whose attributes a [`Decider`] has just resolved.
pub struct Resolved<'s, 'r, 'a> {
    snapshot: &'s Snapshot,
    request: &'r AdRequest<'a>,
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

/// What a page borrows from its decider.
#[derive(Default)]
struct Reading {
    terms: Vec<Term>,
    edited_terms: Vec<Term>,
    blocks: Option<Arc<Blocks>>,
}

/// Memory that one decision after another can use.
#[derive(Default)]
pub struct Decider {
    facts: Vec<Fact>,
    accepted: Vec<usize>,
    reading: Reading,
    filler: Filler,
    first_hold: Second,
}

impl Decider {
    /// An event ends any hold that lapses in the same second as its own. If a crash lost its own, that must not be a
    /// later server's. So holds run from the second that the epoch is named after, which no earlier one reached.
    pub fn for_epoch(epoch: Epoch) -> Decider {
        Decider { first_hold: Second(epoch.0), ..Decider::default() }
    }

    pub fn block(&mut self, blocks: Option<Arc<Blocks>>) {
        self.reading.blocks = blocks;
    }

    pub fn blocks(&self) -> Option<Arc<Blocks>> {
        self.reading.blocks.clone()
    }

    /// Fills the request's slots by priority, and reserves the ads' caps and budgets.
    pub fn decide<'s>(
        &mut self,
        Resolved { snapshot, request, mut warnings, .. }: Resolved<'s, '_, '_>,
        circumstances: Circumstances<'_>,
        mut auction: Option<&mut Auction<'_>>,
        rng: &mut impl Rng,
    ) -> Decision<'s> {
        let mut page = Page::new(snapshot, (request, &self.reading), circumstances);
        page.first_hold = self.first_hold;
        page.survey(&mut self.filler.search, &mut warnings);
        if let Some(auction) = &auction {
            page.hear(auction);
        }
        let mut slots = SmallVec::<[_; 2]>::new();
        for at in 0..page.seats.len() {
            let seat = page.seats[at];
            let no_fill = self.filler.fill(&mut page, seat, auction.as_deref_mut(), rng, |_, _| ());
            slots.push(SlotOutcome { seat, no_fill });
        }
        if page.is_rearranged {
            page.arrange();
            slots.sort_unstable_by_key(|slot| slot.seat.requested);
        }
        let held_until = if page.is_preload { Second(0) } else { page.held_until() };
        Decision { held_until, ads: page.ads, winners: page.winners, in_force: page.in_force, slots, warnings }
    }

    /// The campaigns booked on a requested slot whose targeting is true, as positions in the snapshot.
    pub fn matching(&mut self, snapshot: &Snapshot, request: &AdRequest<'_>) -> (Vec<u32>, Warnings) {
        let (root, mut warnings) = (snapshot.root(), self.resolve(snapshot, request).warnings);
        let mut entries = Vec::new();
        for slot in request.slots.iter().filter_map(|wanted| resolve::slot(root, wanted, &mut warnings)) {
            for group in groups_of(slot) {
                root.matcher.matches(group, &self.reading.terms, &mut self.filler.search).append_to(&mut entries);
            }
        }
        entries.sort();
        entries.dedup();
        (entries, warnings)
    }

    /// Works out the request's facts and terms.
    pub fn resolve<'s, 'r, 'a>(&mut self, snapshot: &'s Snapshot, request: &'r AdRequest<'a>) -> Resolved<'s, 'r, 'a> {
        let (cohort, warnings) = resolve::facts(snapshot.root(), request, &mut self.facts, &mut self.accepted);
        snapshot.root().matcher.terms(&self.facts, &mut self.reading.terms);
        if let Some(overlay) = snapshot.overlay() {
            overlay.edited.root().matcher.terms(&self.facts, &mut self.reading.edited_terms);
        }
        Resolved { snapshot, request, cohort, warnings }
    }

    /// The terms of the request that was resolved last.
    pub fn terms(&self) -> &[Term] {
        &self.reading.terms
    }

    /// Those attributes of the request that was resolved last that gave a fact.
    #[inline]
    pub fn logged_attributes<'a>(&self, request: &'a AdRequest<'_>) -> impl Iterator<Item = LoggedAttribute<'a>> {
        let accepted = self.accepted.iter().map(|&position| &request.attributes[position]);
        accepted.map(|given| (&*given.name, request.values_of(given).into()))
    }
}
