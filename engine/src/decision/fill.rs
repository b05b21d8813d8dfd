//! Fills one seat: previews, then the turns of its rotations, then its campaigns and bids by rank.

use std::collections::VecDeque;

use rand::{Rng, RngExt};
use smallvec::SmallVec;

use super::bids::Bids;
use super::invite;
use super::page::{Filling, Page};
use super::seat::Seat;
use crate::auction::{Auction, Rank};
use crate::budget::{Funds, Trial};
use crate::catalog::Tier;
use crate::index::Scratch;
use crate::reason::Reason;
use crate::snapshot::layout::{MANY_TIES, groups_of};

/// A sample costs about as much as matching this many campaigns, so sampling in vain at most doubles the work.
const TIES_PER_SAMPLE: usize = 64;
const MAX_SAMPLES: usize = 256;

/// Memory that one seat after another is filled with.
#[derive(Default)]
pub(super) struct Filler {
    pub search: Scratch,
    ties: Vec<u32>,
    /// The matches in the snapshot's overlay that are still to be offered.
    edited: VecDeque<u32>,
}

impl Filler {
    /// `watch` sees the seat before any ad is offered, and afterwards. Returns why it got no ad, if it got none.
    #[inline]
    pub(super) fn fill<'s, 'u, 'r>(
        &mut self,
        page: &mut Page<'s, 'u, 'r>,
        seat: Seat<'s>,
        auction: Option<&mut Auction<'_>>,
        rng: &mut impl Rng,
        mut watch: impl FnMut(&mut Page<'s, 'u, 'r>, &Filling<'s>),
    ) -> Option<Reason> {
        let Some(auction) = auction else {
            let filling = self.offer_all(page, seat, None, rng, &mut watch);
            watch(page, &filling);
            return page.close(&filling);
        };
        let (mut rng, mut bids) = (invite::slot_rng(auction.seed, seat.requested), Bids::of(auction, page, &seat));
        let filling = self.offer_all(page, seat, Some(&mut bids), &mut rng, &mut watch);
        let campaigns = SmallVec::<[_; 4]>::from_iter(page.ranks_in(&seat));
        let runner_up = bids.has_winner().then(|| self.runner_up(page, &filling, bids.auction)).flatten();
        let no_fill = page.close(&filling);
        bids.settle(page, &campaigns, runner_up, no_fill);
        watch(page, &filling);
        no_fill
    }

    /// The rank of the best standard campaign that could have had the slot too, for a second price.
    fn runner_up<'s>(&mut self, page: &Page<'s, '_, '_>, filling: &Filling<'s>, auction: &Auction<'_>) -> Option<Rank> {
        let (root, mut funds, [running, _]) =
            (page.root, Trial::of(auction.ledger), groups_of(filling.seat.position as usize));
        let matches = root.matcher.matches(running, page.terms, &mut self.search);
        let mut standard = (matches.map(|entry| (entry, &root.campaigns[entry as usize])))
            .skip_while(|(_, campaign)| campaign.tier.get() < Tier::Standard)
            .take_while(|(_, campaign)| campaign.tier.get() == Tier::Standard);
        // A pod's winners have used up its time, which the runner-up would have had.
        let anew = Filling { turns: filling.turns.clone(), ..page.open(filling.seat) };
        let found = standard.find(|&(entry, campaign)| {
            page.admit(&anew, entry).is_ok() && funds.could_hold(&page.demand_of(campaign)).is_ok()
        });
        found.map(|(_, campaign)| campaign.rank())
    }

    #[inline]
    fn offer_all<'s, 'u, 'r>(
        &mut self,
        page: &mut Page<'s, 'u, 'r>,
        seat: Seat<'s>,
        mut bids: Option<&mut Bids<'_, '_>>,
        rng: &mut impl Rng,
        watch: &mut impl FnMut(&mut Page<'s, 'u, 'r>, &Filling<'s>),
    ) -> Filling<'s> {
        let mut filling = page.open(seat);
        if seat.is_choosy && !page.root.inventory.rotations.is_empty() {
            page.find_turns(&mut filling, &mut self.search, rng);
        }
        watch(page, &filling);
        if !page.request.visitor.previews.is_empty() {
            page.place_previews(&mut filling);
        }
        for turn in 0..filling.turns.len() {
            if let Some(group) = page.group_of(filling.turns[turn]) {
                self.offer_matches(page, (group, true), &mut filling, None, rng);
            }
        }
        let [running, _] = groups_of(seat.position as usize);
        if let Some(overlay) = page.snapshot.overlay() {
            let matches = overlay.edited.root().matcher.matches(running, page.edited_terms, &mut self.search);
            self.edited.clear();
            self.edited.extend(matches.map(|entry| entry + page.root.campaigns.len() as u32));
        }
        self.offer_matches(page, (running, false), &mut filling, bids.as_deref_mut(), rng);
        if !self.edited.is_empty() {
            offer_edited(&mut self.edited, None, page, &mut filling, bids.as_deref_mut(), rng);
        }
        bids.into_iter().for_each(|bids| bids.offer_before(None, page, &mut filling));
        filling
    }

    /// A step's group also has campaigns that are not booked on the slot.
    #[inline]
    fn offer_matches<'s>(
        &mut self,
        page: &mut Page<'s, '_, '_>,
        (group, is_of_step): (usize, bool),
        filling: &mut Filling<'s>,
        mut bids: Option<&mut Bids<'_, '_>>,
        rng: &mut impl Rng,
    ) {
        let (root, slot) = (page.root, filling.seat.position);
        let offer = |page: &mut Page<'s, '_, '_>, filling: &mut Filling<'s>, entry, rng: &mut _| {
            // Those whose turn it is were offered with their step.
            if if is_of_step {
                root.is_booked(entry, slot)
            } else {
                filling.turns.is_empty() || !page.has_turn(filling, entry)
            } {
                page.offer(filling, entry, rng);
            }
        };
        let mut matches = root.matcher.matches(group, page.terms, &mut self.search);
        while let Some(best) = page.has_room(filling).then(|| matches.next()).flatten() {
            if !self.edited.is_empty() {
                offer_edited(
                    &mut self.edited,
                    Some(root.campaigns[best as usize].rank()),
                    page,
                    filling,
                    bids.as_deref_mut(),
                    rng,
                );
                if !page.has_room(filling) {
                    return;
                }
            }
            if let Some(bids) = &mut bids {
                bids.offer_before(Some(root.campaigns[best as usize].rank()), page, filling);
                if !page.has_room(filling) {
                    return;
                }
            }
            let end = root.campaigns[best as usize].end_of_ties.to_native();
            if end == best + 1 {
                offer(page, filling, best, rng);
                continue;
            }
            // A sample that matches and can serve is as fair a draw as one from the list of all that do.
            let booked = if (end - best) as usize >= MANY_TIES { matches.entries_in(best..end) } else { &[] };
            for _ in 0..(booked.len() / TIES_PER_SAMPLE).min(MAX_SAMPLES) {
                let entry = booked[rng.random_range(0..booked.len())].to_native();
                if matches.confirm(entry) {
                    offer(page, filling, entry, rng);
                }
                if !page.has_room(filling) {
                    return;
                }
            }
            self.ties.clear();
            self.ties.extend(std::iter::successors(Some(best), |_| matches.next_below(end)));
            while !self.ties.is_empty() && page.has_room(filling) {
                offer(page, filling, self.ties.swap_remove(rng.random_range(0..self.ties.len())), rng);
            }
        }
    }
}

/// Takes those that go before a campaign of this rank, or with none all that are left.
#[cold]
fn offer_edited<'s>(
    edited: &mut VecDeque<u32>,
    rank: Option<Rank>,
    page: &mut Page<'s, '_, '_>,
    filling: &mut Filling<'s>,
    mut bids: Option<&mut Bids<'_, '_>>,
    rng: &mut impl Rng,
) {
    let (snapshot, wins_ties) = (page.snapshot, rng.random::<bool>());
    let rank_of = |entry: u32| snapshot.campaign(entry).rank();
    while let Some(entry) =
        edited.pop_front_if(|it| rank.is_none_or(|rank| (rank_of(*it), !wins_ties) <= (rank, false)))
    {
        bids.iter_mut().for_each(|bids| bids.offer_before(Some(rank_of(entry)), page, filling));
        page.has_room(filling).then(|| page.offer(filling, entry, rng));
    }
}

impl Page<'_, '_, '_> {
    /// Those of the seat's campaigns.
    pub(super) fn ranks_in(&self, seat: &Seat<'_>) -> impl Iterator<Item = Rank> {
        self.ads.iter().filter(|ad| ad.requested == seat.requested).map(|ad| ad.campaign.rank())
    }
}
