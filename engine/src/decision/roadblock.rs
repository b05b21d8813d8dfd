//! Gives one campaign several slots of a page at once, or none.

use rand::Rng;

use super::admit::Refusal;
use super::page::{Filling, Page, draw_share};
use super::seat::Seat;
use crate::budget::{Demand, Shortfall};
use crate::index::Scratch;
use crate::reason::Reason;
use crate::snapshot::layout::{ArchivedRoadblock, groups_of};

thread_local! {
    /// For a search in the middle of another. Most threads never need one.
    static SCRATCH: std::cell::RefCell<Scratch> = Default::default();
}

impl<'s> Page<'s, '_, '_> {
    /// Places an admitted campaign in this seat and in its others, which are those that are still to be filled.
    #[cold]
    pub(super) fn place_roadblock(
        &mut self,
        filling: &mut Filling<'s>,
        entry: u32,
        rng: &mut impl Rng,
    ) -> Result<(), Reason> {
        let campaign = &self.root.campaigns[entry as usize];
        let before = (
            self.ads.len(),
            self.company.clone(),
            self.user.as_deref().cloned(),
            filling.vacancies,
            filling.seconds_left,
        );
        self.fund(entry).map_err(Shortfall::reason)?;
        self.place(filling, entry, rng);
        // Only the first is paced, since the pace lets ads through one at a time.
        let demand = Demand { plan: None, ..self.demand_of(campaign) };
        let Err(slot) = self.join_all(&filling.seat, entry, &demand, rng) else { return Ok(()) };

        let (placed, record);
        (placed, self.company, record, filling.vacancies, filling.seconds_left) = before;
        self.ads.drain(placed..).for_each(|_| self.funds.take_back(&demand));
        self.user.iter_mut().zip(record).for_each(|(user, record)| **user = record);
        filling.passed_over.push((entry, Refusal::by(Reason::IncompleteRoadblock, &self.root.slots[slot as usize].id)));
        Err(Reason::IncompleteRoadblock)
    }

    /// The error is a slot that it needs and cannot have. Those come first, so that no other uses up a cap.
    fn join_all(&mut self, first: &Seat<'s>, entry: u32, demand: &Demand<'s>, rng: &mut impl Rng) -> Result<(), u32> {
        let Some(arrangement) = self.root.campaigns[entry as usize].arrangement.as_ref() else { return Ok(()) };
        let own = self.root.sources[entry as usize]
            .slots
            .iter()
            .filter(|_| !matches!(arrangement.roadblock, ArchivedRoadblock::None));
        let own = own.map(|slot| (slot, matches!(arrangement.roadblock, ArchivedRoadblock::All)));
        let all = own.chain(arrangement.companions.iter().map(|slot| (slot, arrangement.needs_companions)));
        let all =
            all.map(|(slot, is_needed)| (slot.to_native(), is_needed)).filter(|&(slot, _)| slot != first.position);
        for (slot, is_needed) in all.clone().filter(|it| it.1).chain(all.filter(|it| !it.1)) {
            let mut later = self.seats.iter().skip_while(|seat| seat.requested != first.requested);
            let seat = later.find(|seat| seat.position == slot).copied();
            if seat.and_then(|seat| self.join(seat, entry, demand, rng)).is_none() && is_needed {
                return Err(slot);
            }
        }
        Ok(())
    }

    fn join(&mut self, seat: Seat<'s>, entry: u32, demand: &Demand<'s>, rng: &mut impl Rng) -> Option<()> {
        if self.share_draws.iter().all(|draw| draw.0 != seat.requested) {
            self.share_draws.push((seat.requested, draw_share(rng)));
        }
        let mut filling = self.open(seat);
        let owed = SCRATCH.with_borrow_mut(|scratch| {
            self.find_turns(&mut filling, scratch, rng);
            self.places_owed(&mut filling, entry, scratch, rng)
        });
        filling.joining = Some(entry);
        (self.has_room(&filling) && owed < filling.vacancies && self.admit(&filling, entry).is_ok()).then_some(())?;
        self.funds.hold(demand).ok().map(|()| self.place(&mut filling, entry, rng))
    }

    /// How many of the seat's places would go to other steps of its rotations, and to higher tiers.
    fn places_owed(
        &mut self,
        filling: &mut Filling<'s>,
        entry: u32,
        scratch: &mut Scratch,
        rng: &mut impl Rng,
    ) -> usize {
        if self.has_turn(filling, entry) {
            return 0;
        }
        let (root, terms, Seat { position, requested, .. }) = (self.root, self.terms, filling.seat);
        let tier = root.campaigns[entry as usize].tier.get();
        let end_of_higher = root.campaigns.partition_point(|campaign| campaign.tier.get() < tier) as u32;
        let steps = Vec::from_iter(filling.turns.iter().filter_map(|&turn| Some((self.group_of(turn)?, u32::MAX))));
        let mut owed = self.bid_tiers.iter().filter(|bid| bid.0 == requested && bid.1 < tier).count();
        for (group, end) in steps.into_iter().chain([(groups_of(position as usize)[0], end_of_higher)]) {
            let mut matches = root.matcher.matches(group, terms, scratch);
            while let Some(other) = matches.next_below(end).filter(|_| owed < filling.vacancies) {
                owed += usize::from(
                    root.is_booked(other, position)
                        && self.admit(filling, other).is_ok()
                        && self.take_share(filling, other, rng).is_ok()
                        && self.could_fund(other).is_ok(),
                );
            }
        }
        owed
    }
}
