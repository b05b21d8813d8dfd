//! Works out which step of each rotation a user is at.

use rand::Rng;
use rand::seq::SliceRandom;
use smallvec::SmallVec;

use super::admit::{Cause, Refusal};
use super::page::{Filling, Page};
use crate::budget::{Demand, Shortfall};
use crate::frequency::Cap;
use crate::index::Scratch;
use crate::inventory::ArchivedOrder;
use crate::inventory::rotation::ArchivedEnding;
use crate::reason::Reason;
use crate::snapshot::layout::ArchivedArrangement;

#[derive(Clone, Copy)]
pub(super) struct Turn {
    rotation: u32,
    /// `None` once the user has been through them all.
    step: Option<u8>,
    /// Its ad begins a new round.
    restarts: bool,
}

impl Refusal<'_> {
    /// Whether the same ad may well serve on a later page, so that its step waits for it.
    fn will_pass(self) -> bool {
        match (self.reason, self.cause) {
            (Reason::FrequencyCap, Cause::Cap(cap)) => !cap.is_for_life(),
            (reason, _) => matches!(
                reason,
                Reason::OutsideDaypart
                    | Reason::AlreadyInResponse
                    | Reason::CategoryExclusion
                    | Reason::Duplicate
                    | Reason::Competitor
                    | Reason::JournalFailing
                    | Reason::UserStateFull
                    | Reason::NotCached
                    | Reason::CheckFailed
            ),
        }
    }
}

impl<'s> Page<'s, '_, '_> {
    pub(super) fn find_turns(&mut self, filling: &mut Filling<'s>, scratch: &mut Scratch, rng: &mut impl Rng) {
        let orders = self.in_force.orders(self.root, &filling.seat).filter(|_| !self.is_preload);
        let numbers = orders
            .filter_map(|order| if let ArchivedOrder::Rotation(at) = order { Some(at.to_native()) } else { None });
        for number in SmallVec::<[_; 4]>::from_iter(numbers) {
            let rotation = &self.root.inventory.rotations[number as usize];
            let mut steps = SmallVec::<[u8; 32]>::from_iter(0..rotation.steps.len() as u8);
            if rotation.is_random {
                steps.shuffle(rng);
            }
            let (now, calendar) = (self.now.second, self.snapshot.calendar());
            let is_over = |step: &u8| {
                self.user.as_ref().is_some_and(|user| rotation.steps[usize::from(*step)].is_over(user, now, calendar))
            };
            let (mut over, open): (SmallVec<[_; 32]>, SmallVec<[_; 32]>) = steps.into_iter().partition(is_over);
            let (has_begun, mut goes_on_elsewhere) = (!over.is_empty(), false);
            let turn = |step, restarts| Turn { rotation: number, step: Some(step), restarts };
            if open.into_iter().any(|step| self.take_turn(filling, turn(step, false), scratch, &mut goes_on_elsewhere))
            {
                continue;
            }
            match rotation.ending {
                _ if goes_on_elsewhere => over.clear(),
                ArchivedEnding::Loop => {}
                ArchivedEnding::Stay => over.sort_unstable_by_key(|&step| std::cmp::Reverse(step)),
                ArchivedEnding::Stop | ArchivedEnding::FallBack => over.clear(),
            }
            let restarts = matches!(rotation.ending, ArchivedEnding::Loop);
            if !over.into_iter().any(|step| self.take_turn(filling, turn(step, restarts), scratch, &mut false)) {
                filling.turns.push(Turn { rotation: number, step: None, restarts: false });
                let stops = has_begun && !goes_on_elsewhere && matches!(rotation.ending, ArchivedEnding::Stop);
                filling.closure = filling.closure.or(stops.then(|| Refusal::by(Reason::RotationEnded, &rotation.id)));
            }
        }
    }

    /// Adds the turn, unless its step has nothing for this user here. It may have in another of the rotation's slots.
    fn take_turn(
        &mut self,
        filling: &mut Filling<'s>,
        turn: Turn,
        scratch: &mut Scratch,
        is_elsewhere: &mut bool,
    ) -> bool {
        filling.turns.push(turn);
        let mut matches = self.group_of(turn).map(|group| self.root.matcher.matches(group, self.terms, scratch));
        let has_ad = matches.iter_mut().flatten().any(|entry| {
            let (campaign, is_here) =
                (self.snapshot.campaign(entry), self.root.is_booked(entry, filling.seat.position));
            let outcome = match is_here {
                true => self.admit(filling, entry),
                false => {
                    self.admit_schedule(&campaign.schedule).map_err(Refusal::from).and(self.admit_caps(campaign.caps()))
                }
            };
            let is_spent = |shortfall| matches!(shortfall, Shortfall::Reached(limit) if !limit.meter().is_daily());
            let will_serve = outcome.err().is_none_or(Refusal::will_pass)
                && !self.funds.could_hold(&Demand { plan: None, ..self.demand_of(campaign) }).is_err_and(is_spent);
            *is_elsewhere |= will_serve && !is_here;
            will_serve && is_here
        });
        filling.turns.pop_if(|_| !has_ad);
        has_ad
    }

    /// The matcher's, of the campaigns whose turn it is.
    pub(super) fn group_of(&self, turn: Turn) -> Option<usize> {
        let inventory = &self.root.inventory;
        Some(inventory.group(inventory.rotations[turn.rotation as usize].steps[usize::from(turn.step?)].group))
    }

    /// A campaign that is in several of the seat's rotations needs the turn in one.
    pub(super) fn admit_turn(
        &self,
        filling: &Filling<'s>,
        arrangement: &ArchivedArrangement,
    ) -> Result<(), Refusal<'s>> {
        let is_in = |turn: &&Turn| arrangement.steps.iter().any(|step| step.0 == turn.rotation);
        match filling.turns.iter().find(is_in).filter(|_| turn_of(filling, arrangement).is_none()) {
            Some(turn) => {
                Err(Refusal::by(Reason::OutOfTurn, &self.root.inventory.rotations[turn.rotation as usize].id))
            }
            None => Ok(()),
        }
    }

    pub(super) fn has_turn(&self, filling: &Filling<'s>, entry: u32) -> bool {
        self.snapshot.campaign(entry).arrangement.as_ref().is_some_and(|it| turn_of(filling, it).is_some())
    }

    /// What its events count against in the rotation that it serves for.
    pub(super) fn counters(&self, filling: &Filling<'s>, arrangement: &ArchivedArrangement) -> &'s [Cap] {
        let Some(Turn { rotation, step: Some(step), restarts }) = turn_of(filling, arrangement) else { return &[] };
        let step = &self.root.inventory.rotations[rotation as usize].steps[usize::from(step)];
        Cap::unpack(if restarts { &step.restarting } else { &step.counters })
    }
}

fn turn_of(filling: &Filling<'_>, arrangement: &ArchivedArrangement) -> Option<Turn> {
    let is_at_its_step =
        |turn: &Turn| arrangement.steps.iter().any(|it| it.0 == turn.rotation && Some(it.1) == turn.step);
    filling.turns.iter().copied().find(is_at_its_step)
}
