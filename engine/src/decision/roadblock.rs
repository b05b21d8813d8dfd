//! Gives one campaign several slots of a page at once, or none.

use rand::Rng;

use super::admit::Refusal;
use super::page::{Filling, Page};
use super::seat::Seat;
use crate::budget::{Demand, Shortfall};
use crate::index::Scratch;
use crate::inventory::ArchivedOrder;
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
        let mut filling = self.open(seat);
        let has_rotation =
            self.in_force.orders(self.root, &seat).any(|order| matches!(order, ArchivedOrder::Rotation(_)));
        let is_free = self.has_room(&filling) && !has_rotation && !self.is_owed_to_higher_tier(&filling, entry);
        filling.joining = Some(entry);
        (is_free && self.admit(&filling, entry).is_ok()).then_some(())?;
        self.funds.hold(demand).ok().map(|()| self.place(&mut filling, entry, rng))
    }

    fn is_owed_to_higher_tier(&mut self, filling: &Filling<'s>, entry: u32) -> bool {
        let (root, [running, _]) = (self.root, groups_of(filling.seat.position as usize));
        let (tier, terms) = (root.campaigns[entry as usize].tier.get(), self.terms);
        let end = root.campaigns.partition_point(|campaign| campaign.tier.get() < tier) as u32;
        end > 0
            && SCRATCH.with_borrow_mut(|scratch| {
                let mut matches = root.matcher.matches(running, terms, scratch);
                let higher = std::iter::from_fn(|| matches.next_below(end));
                let mut able = higher.filter(|&other| self.admit(filling, other).is_ok() && self.has_budget(other));
                able.nth(filling.vacancies - 1).is_some()
            })
    }

    /// It holds nothing, and takes nothing from the pace.
    pub(super) fn has_budget(&mut self, entry: u32) -> bool {
        let demand = Demand { plan: None, ..self.demand_of(&self.root.campaigns[entry as usize]) };
        self.funds.hold(&demand).inspect(|()| self.funds.take_back(&demand)).is_ok()
    }
}
