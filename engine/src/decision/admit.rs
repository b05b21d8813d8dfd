//! Every rule on whether a matching campaign may join the page, but those on its creatives.

use super::Billing;
use super::page::{Filling, Page};
use super::seat::Seat;
use crate::auction::OUR_SEAT;
use crate::catalog::ArchivedCapsWithoutId;
use crate::exchange::ArchivedTerms;
use crate::exchange::filter::Blocks;
use crate::frequency::Cap;
use crate::inventory::ArchivedSlotSettings;
use crate::inventory::rule::Sieve;
use crate::reason::Reason;
use crate::schedule::ArchivedSchedule;
use crate::snapshot::layout::{ArchivedArrangement, ArchivedCampaign};

#[derive(Clone, Copy)]
pub(super) struct Refusal<'s> {
    pub reason: Reason,
    pub cause: Cause<'s>,
}

#[derive(Clone, Copy)]
pub(super) enum Cause<'s> {
    None,
    Cap(&'s Cap),
    /// The ID of what refused it, or a few words.
    Named(&'s str),
}

impl From<Reason> for Refusal<'_> {
    fn from(reason: Reason) -> Self {
        Refusal { reason, cause: Cause::None }
    }
}

impl<'s> Refusal<'s> {
    pub(super) fn by(reason: Reason, name: &'s str) -> Refusal<'s> {
        Refusal { reason, cause: Cause::Named(name) }
    }

    /// In words, for those that are the same for campaigns and bids.
    pub(super) fn detail(self) -> String {
        let name = if let Cause::Named(name) = self.cause { name } else { "" };
        match self.reason {
            Reason::TrafficRule => format!("rule `{name}` blocks it"),
            Reason::Duplicate => format!("by page rule `{name}`, an ad like it is on the page"),
            Reason::Competitor => format!("by page rule `{name}`, a competitor's ad is on the page"),
            Reason::CategoryExclusion => "an ad of its category is in the response, and one is exclusive".into(),
            Reason::Hidden => "the user has hidden it, its advertiser or its category".into(),
            Reason::EmergencyBlock => "it is under an emergency block; see `adshard block list`".into(),
            Reason::NotCached => "the client has not preloaded it".into(),
            Reason::RotationEnded => format!("the user has been through rotation `{name}`, which has `ending: stop`"),
            Reason::OutOfTurn => format!("rotation `{name}` is not at its step for this user"),
            Reason::IncompleteRoadblock => format!("it needs slot `{name}` too, and cannot have it"),
            Reason::Ineligible => format!("check `{name}` turned it down"),
            Reason::CheckFailed => format!("check `{name}` gave no answer for it"),
            _ => name.into(),
        }
    }
}

impl<'s> Page<'s, '_, '_> {
    /// What keeps every ad out of a seat, whatever is on the page.
    pub(super) fn closure(&self, seat: &Seat<'s>, settings: &ArchivedSlotSettings) -> Option<Refusal<'s>> {
        if settings.paused {
            return Some(Refusal::by(Reason::Paused, "the slot is paused, or a place above it"));
        }
        if self.request.visitor.shadowed.contains(&seat.requested) {
            return Some(Refusal::by(Reason::Shadow, "the slot is in `shadow` for this device"));
        }
        self.in_force.rules(self.root, seat, Sieve::SWEEPING).next()?;
        let mut blocking = self.in_force.rules(self.root, seat, Sieve::ANY).take_while(|rule| !rule.block.is_empty());
        let sweeping = blocking.find(|rule| rule.block.is_all && rule.allow.is_empty());
        sweeping.map(|rule| Refusal::by(Reason::TrafficRule, &rule.id))
    }

    #[inline]
    pub(super) fn admit_slot(&self, filling: &Filling<'s>) -> Result<(), Refusal<'s>> {
        self.screened?;
        filling.closure.map_or(Ok(()), Err)?;
        self.admit_caps(filling.seat.slot.caps())
    }

    pub(super) fn admit(&self, filling: &Filling<'s>, entry: u32) -> Result<(), Refusal<'s>> {
        let campaign = self.snapshot.campaign(entry);
        if campaign.paused || self.snapshot.is_replaced(entry) {
            return Err(if campaign.is_draft { Reason::Draft } else { Reason::Paused }.into());
        }
        self.admit_flight(&filling.seat, &campaign.schedule)?;
        if campaign.tier.get().is_subject_to_floors()
            && campaign.effective_cpm.get() < filling.seat.slot.floor_cpm.get()
        {
            return Err(Reason::BelowFloor.into());
        }
        campaign.guard.as_ref().map_or(Ok(()), |guard| guard.admit(&self.request.visitor))?;
        if campaign.price > 0 {
            self.admit_billing()?;
        }
        campaign.arrangement.as_ref().map_or(Ok(()), |it| self.admit_arrangement(filling, entry, it))?;
        if self.ads.iter().any(|ad| {
            ad.place.campaign == entry
                && (ad.requested == filling.seat.requested || !may_repeat(filling, entry, campaign))
        }) {
            return Err(Reason::AlreadyInResponse.into());
        }
        if campaign.exclusive || self.company.has_exclusive {
            self.admit_category(entry, campaign)?;
        }
        self.admit_caps(campaign.caps())?;
        if let Some(context) = self.request.context.as_deref() {
            if !context.admits_seat([OUR_SEAT; 2]) {
                return Err(Reason::BlockedSeat.into());
            }
            if (context, None).covers_category(&self.snapshot.source(entry).category) {
                return Err(Reason::BlockedCategory.into());
            }
        }
        self.admit_creatives(filling, entry)
    }

    fn admit_arrangement(
        &self,
        filling: &Filling<'s>,
        entry: u32,
        arrangement: &ArchivedArrangement,
    ) -> Result<(), Refusal<'s>> {
        if !self.is_preload {
            self.admit_turn(filling, arrangement)?;
            if arrangement.is_fallback && self.count_in(&filling.seat) > 0 {
                return Err(Refusal::by(Reason::NotNeeded, "it is a fallback, and the slot has an ad"));
            }
            self.admit_position(&filling.seat, arrangement)?;
        }
        arrangement.checks.iter().map(|at| at.to_native() as usize).try_for_each(|at| {
            let check = &self.root.inventory.checks[at];
            self.verdicts.admit((at, check), entry).map_err(|reason| Refusal::by(reason, &check.id))
        })
    }

    fn admit_position(&self, seat: &Seat<'s>, arrangement: &ArchivedArrangement) -> Result<(), Refusal<'s>> {
        let Some(&position) = arrangement.position.as_ref() else { return Ok(()) };
        match self.ads.iter().any(|ad| ad.requested == seat.requested && ad.fixed_position() == Some(position)) {
            _ if u32::from(position) > seat.count => {
                Err(Refusal::by(Reason::PositionTaken, "fewer ads were asked for than its `position`"))
            }
            true => Err(Refusal::by(Reason::PositionTaken, "a better campaign has the same `position`")),
            false => Ok(()),
        }
    }

    /// One that is preloaded need only begin before the client drops it.
    #[inline]
    fn admit_flight(&self, seat: &Seat<'s>, schedule: &ArchivedSchedule) -> Result<(), Reason> {
        let outcome = self.admit_schedule(schedule);
        let is_in_time = |seconds: u32| schedule.start.get() < self.now.second.plus(seconds);
        match outcome {
            Err(Reason::NotStarted | Reason::OutsideDaypart)
                if self.is_preload && seat.slot.preload().is_some_and(|it| is_in_time(it.lifetime_seconds.into())) =>
            {
                Ok(())
            }
            _ => outcome,
        }
    }

    #[inline]
    pub(super) fn admit_schedule(&self, schedule: &ArchivedSchedule) -> Result<(), Reason> {
        schedule.admit(self.now)
    }

    pub(super) fn admit_billing(&self) -> Result<(), Reason> {
        if self.billing == Billing::Open { Ok(()) } else { Err(Reason::JournalFailing) }
    }

    /// Of a DSP or a deal.
    pub(super) fn admit_terms(&self, terms: &'s ArchivedTerms) -> Result<(), Reason> {
        if terms.paused {
            return Err(Reason::Paused);
        }
        self.admit_schedule(&terms.schedule)?;
        terms.guard.as_ref().map_or(Ok(()), |guard| guard.admit(&self.request.visitor))?;
        self.admit_caps(Cap::unpack(&terms.caps)).map_err(|refusal| refusal.reason)
    }

    /// Most lists are empty, and cost no call.
    #[inline(always)]
    pub(super) fn admit_caps(&self, caps: &'s [Cap]) -> Result<(), Refusal<'s>> {
        caps.first().map_or(Ok(()), |first| self.admit_counts(first, caps))
    }

    fn admit_counts(&self, first: &'s Cap, caps: &'s [Cap]) -> Result<(), Refusal<'s>> {
        let (reason, cap) = match (&self.user, &self.root.settings.caps_without_id) {
            (None, ArchivedCapsWithoutId::Serve) => return Ok(()),
            (None, _) if self.is_preload && self.request.device_id().is_some() => return Ok(()),
            (None, ArchivedCapsWithoutId::Skip) => (Reason::NoDeviceId, first),
            (Some(user), _) => match caps.iter().find(|cap| user.used(cap) >= cap.limit()) {
                Some(reached) => (Reason::FrequencyCap, reached),
                None if user.has_room() => return Ok(()),
                None => (Reason::UserStateFull, first),
            },
        };
        Err(Refusal { reason, cause: Cause::Cap(cap) })
    }
}

/// Whether it may be in several slots of one page.
pub(super) fn may_repeat(filling: &Filling<'_>, entry: u32, campaign: &ArchivedCampaign) -> bool {
    filling.joining == Some(entry) || campaign.arrangement.as_ref().is_some_and(|arrangement| arrangement.is_fallback)
}
