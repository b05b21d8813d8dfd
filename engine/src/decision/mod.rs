//! Chooses the ads for a request: resolve its attributes, match, filter, rank and reserve.

mod bids;
mod explain;
mod funnel;
mod invite;
mod page;
mod resolve;

use rand::{Rng, RngExt};
use smallvec::SmallVec;

pub use explain::{BidOutcome, Explanation, Outcome, SlotExplanation, Standing, Unexplainable, entries, explain};
pub use funnel::Funnels;
pub use resolve::Warnings;

use crate::auction::{Auction, Context, Rank};
use crate::budget::{Funds, Limit};
use crate::catalog::Tier;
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
use bids::Bids;
use page::{Filling, Page};

/// A sample costs about as much as matching this many campaigns, so sampling in vain at most doubles the work.
const TIES_PER_SAMPLE: usize = 64;
const MAX_SAMPLES: usize = 256;

/// A request whose attributes a [`Decider`] has just resolved.
pub struct Resolved<'s, 'r> {
    snapshot: &'s Snapshot,
    slots: &'r [SlotRequest<'r>],
    visitor: &'r Visitor<'r>,
    context: Option<&'r Context<'r>>,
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
    /// The bids that won, in the same order.
    pub winners: Vec<Winner>,
    /// Each known slot that was asked for.
    pub slots: SmallVec<[SlotOutcome; 4]>,
    /// Until when the ads hold their caps and budgets.
    pub held_until: Second,
    pub warnings: Warnings,
}

pub struct Winner {
    /// Its slot's position in the request, and in the snapshot.
    pub requested: usize,
    pub slot: u32,
    pub candidate: usize,
    /// How many campaigns' ads come before it.
    after: usize,
}

#[derive(Clone, Copy)]
pub enum Served<'d, 's> {
    Campaign(&'d Ad<'s>),
    Bid(&'d Winner),
}

impl Served<'_, '_> {
    pub fn requested(self) -> usize {
        let (Served::Campaign(&Ad { requested, .. }) | Served::Bid(&Winner { requested, .. })) = self;
        requested
    }
}

pub struct SlotOutcome {
    /// Its position in the request, and in the snapshot.
    pub requested: usize,
    pub slot: u32,
    pub no_fill: Option<Reason>,
}

impl<'s> Decision<'s> {
    pub fn count(&self) -> usize {
        self.ads.len() + self.winners.len()
    }

    /// In the order of the response.
    #[inline]
    pub fn served(&self) -> impl Iterator<Item = Served<'_, 's>> {
        let (mut ads, mut winners) = (0, self.winners.iter().peekable());
        std::iter::from_fn(move || match winners.next_if(|winner| winner.after == ads) {
            Some(winner) => Some(Served::Bid(winner)),
            None => self.ads.get(ads).map(Served::Campaign).inspect(|_| ads += 1),
        })
    }

    /// A winning bid is among its slot's ads with no labels.
    #[inline]
    pub fn logged_slots<'a>(
        &'a self,
        root: &'a ArchivedRoot,
        request: &'a AdRequest<'_>,
        auction: Option<&'a Auction<'_>>,
    ) -> impl Iterator<Item = LoggedSlot<'a>> {
        self.slots.iter().map(move |&SlotOutcome { requested, no_fill, .. }| {
            let (wanted, ads) = (&request.slots[requested], self.served().filter(|ad| ad.requested() == requested));
            let ads = ads
                .map(|ad| PackedLabels(if let Served::Campaign(ad) = ad { &ad.creative.labels } else { &[] }))
                .collect();
            let bids = auction.map_or_else(Vec::new, |auction| auction.outcomes(root, requested));
            LoggedSlot { id: &wanted.id, count: wanted.count, no_fill, ads, bids }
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
        Resolved { snapshot, slots, visitor, context, mut warnings, .. }: Resolved<'s, '_>,
        circumstances: Circumstances<'_>,
        mut auction: Option<&mut Auction<'_>>,
        rng: &mut impl Rng,
    ) -> Decision<'s> {
        let mut page = Page::new(snapshot, visitor, context, circumstances);
        page.first_hold = self.first_hold;
        let mut outcomes = SmallVec::new();
        for (requested, wanted) in slots.iter().enumerate() {
            if let Some(slot) = resolve::slot(page.root, wanted, &mut warnings) {
                let no_fill = self.fill_either(&mut page, slot, requested, wanted, auction.as_deref_mut(), rng);
                outcomes.push(SlotOutcome { requested, slot: slot as u32, no_fill });
            }
        }
        Decision { held_until: page.held_until(), ads: page.ads, winners: page.winners, slots: outcomes, warnings }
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
        Resolved {
            snapshot,
            slots: &request.slots,
            visitor: &request.visitor,
            context: request.context.as_deref(),
            cohort,
            warnings,
        }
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
    #[inline]
    fn fill_either(
        &mut self,
        page: &mut Page<'_, '_>,
        slot: usize,
        requested: usize,
        wanted: &SlotRequest<'_>,
        auction: Option<&mut Auction<'_>>,
        rng: &mut impl Rng,
    ) -> Option<Reason> {
        let Some(auction) = auction else { return self.fill(page, slot, requested, wanted, None, rng) };
        let (mut rng, mut bids, placed) =
            (invite::slot_rng(auction.seed, requested), Bids::of(auction, requested), page.ads.len());
        let no_fill = self.fill(page, slot, requested, wanted, Some(&mut bids), &mut rng);
        let campaigns: SmallVec<[_; 4]> = page.ads[placed..].iter().map(|ad| ad.campaign.rank()).collect();
        let runner_up = bids.has_winner().then(|| self.runner_up(page, slot, requested, bids.auction)).flatten();
        bids.settle(page, &campaigns, runner_up, no_fill);
        no_fill
    }

    /// The rank of the best standard campaign that could have had the slot too, for a second price.
    fn runner_up(
        &mut self,
        page: &mut Page<'_, '_>,
        slot: usize,
        requested: usize,
        auction: &Auction<'_>,
    ) -> Option<Rank> {
        let (root, filling, mut ledger) = (page.root, page.open(slot, requested, 0), auction.ledger);
        let matches = root
            .matcher
            .matches(groups_of(slot)[0], &self.terms, &mut self.search)
            .map(|entry| (entry, &root.campaigns[entry as usize]));
        let mut standard = matches
            .skip_while(|(_, campaign)| campaign.tier.get() < Tier::Standard)
            .take_while(|(_, campaign)| campaign.tier.get() == Tier::Standard);
        let found = standard.find(|&(entry, campaign)| {
            page.admit(filling.slot, entry).is_ok()
                && page.admit_upstream(&filling, entry).is_ok()
                && ledger.hold(&page.demand_of(campaign)).is_ok()
        });
        found.map(|(_, campaign)| campaign.rank())
    }

    #[inline]
    fn fill(
        &mut self,
        page: &mut Page<'_, '_>,
        slot: usize,
        requested: usize,
        wanted: &SlotRequest<'_>,
        mut bids: Option<&mut Bids<'_, '_>>,
        rng: &mut impl Rng,
    ) -> Option<Reason> {
        let mut filling = page.open(slot, requested, wanted.count);
        self.offer_matches(page, slot, &mut filling, bids.as_deref_mut(), rng);
        bids.into_iter().for_each(|bids| bids.offer_before(None, page, &mut filling));
        page.close(&filling)
    }

    #[inline]
    fn offer_matches<'s>(
        &mut self,
        page: &mut Page<'s, '_>,
        slot: usize,
        filling: &mut Filling<'s>,
        mut bids: Option<&mut Bids<'_, '_>>,
        rng: &mut impl Rng,
    ) {
        let (root, [running, _]) = (page.root, groups_of(slot));
        let mut matches = root.matcher.matches(running, &self.terms, &mut self.search);
        while let Some(best) = page.has_room(filling).then(|| matches.next()).flatten() {
            if let Some(bids) = &mut bids {
                bids.offer_before(Some(root.campaigns[best as usize].rank()), page, filling);
                if !page.has_room(filling) {
                    return;
                }
            }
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
