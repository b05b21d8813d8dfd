//! The response as it fills, and every rule on whether a matching campaign may join it.

use std::cell::OnceCell;

use rand::{Rng, RngExt};
use smallvec::SmallVec;

use super::{Ad, AdPlace, Billing, Circumstances, Winner};
use crate::auction::{Context, Format, Imp, OUR_SEAT};
use crate::budget::{ArchivedPacing, Demand, Funds, Limit, Plan, Shortfall};
use crate::catalog::ArchivedCapsWithoutId;
use crate::exchange::filter::{Blocks, domain, domain_and_parents};
use crate::exchange::{ArchivedDeal, ArchivedTerms};
use crate::frequency::{Cap, Record};
use crate::reason::Reason;
use crate::request::Visitor;
use crate::schedule::ArchivedSchedule;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative, ArchivedRoot, ArchivedSlot};
use crate::time::{Calendar, Moment, Second};

/// No response has more ads than this, whatever its slots allow.
const MAX_ADS: usize = 256;
/// So that setting the clock back does not prolong holds by much.
const MAX_HOLD_DELAY_SECONDS: u32 = 60;

pub(super) struct Page<'s, 'u> {
    pub root: &'s ArchivedRoot,
    pub ads: SmallVec<[Ad<'s>; 2]>,
    pub winners: Vec<Winner>,
    /// Sponsorships that could have filled the slot in hand, and whose share the request was not in.
    pub outside_share: SmallVec<[u32; 2]>,
    pub user: Option<&'u mut Record>,
    /// See [`Decider::for_epoch`](super::Decider::for_epoch).
    pub first_hold: Second,
    visitor: &'u Visitor<'u>,
    context: Option<&'u Context<'u>>,
    /// What the catalog's own block and allow lists say.
    screened: Result<(), Reason>,
    calendar: &'s Calendar,
    funds: &'u mut dyn Funds,
    billing: Billing,
    now: Moment,
    minute_of_week: OnceCell<u16>,
}

/// The slot that is being filled.
pub(super) struct Filling<'s> {
    pub slot: &'s ArchivedSlot,
    pub position: u32,
    pub requested: usize,
    pub vacancies: usize,
    /// Of a pod.
    pub seconds_left: u32,
    /// One draw in millionths, which sponsorships' shares take up in turn. So they do not thin each other out.
    share_draw: Option<i64>,
    /// Sampling may offer a sponsorship twice, and it must take its share of the draw once.
    shares_taken: SmallVec<[u32; 4]>,
    /// Why the best campaign that was offered did not serve.
    pub refusal: Option<Reason>,
}

#[derive(Clone, Copy)]
pub(super) struct Refusal<'s> {
    pub reason: Reason,
    pub cap: Option<&'s Cap>,
}

impl From<Reason> for Refusal<'_> {
    fn from(reason: Reason) -> Self {
        Refusal { reason, cap: None }
    }
}

impl<'s, 'u> Page<'s, 'u> {
    pub(super) fn new<'c: 'u>(
        snapshot: &'s Snapshot,
        visitor: &'u Visitor<'u>,
        context: Option<&'u Context<'u>>,
        circumstances: Circumstances<'c>,
    ) -> Page<'s, 'u> {
        let (root, calendar) = (snapshot.root(), snapshot.calendar());
        let Circumstances { user, funds, billing, now } = circumstances;
        Page {
            root,
            ads: SmallVec::new(),
            outside_share: SmallVec::new(),
            user,
            visitor,
            context,
            winners: Vec::new(),
            screened: root.guard.as_ref().map_or(Ok(()), |guard| guard.admit(visitor)),
            first_hold: Second(0),
            calendar,
            funds,
            billing,
            now,
            minute_of_week: OnceCell::new(),
        }
    }

    pub(super) fn held_until(&self) -> Second {
        // One more, because `now` may be the very end of its second.
        let from = self.first_hold.clamp(self.now.second, self.now.second.plus(MAX_HOLD_DELAY_SECONDS));
        from.plus(self.root.settings.hold_seconds.to_native() + 1)
    }

    /// How many of the `wanted` ads the slot may still take. Naming a slot twice does not double its limit.
    pub(super) fn vacancies(&self, slot: &ArchivedSlot, wanted: u32) -> usize {
        let won =
            self.winners.iter().filter(|winner| std::ptr::eq(&self.root.slots[winner.slot as usize], slot)).count();
        // An upstream caller's imps are places of their own, even under one slot's name.
        let placed = if self.imp(0).is_some() {
            0
        } else {
            won + self.ads.iter().filter(|ad| std::ptr::eq(ad.slot, slot)).count()
        };
        (slot.max_ads.to_native() as usize - placed)
            .min(wanted as usize)
            .min(MAX_ADS - self.ads.len() - self.winners.len())
    }

    #[inline]
    pub(super) fn imp(&self, requested: usize) -> Option<&'u Imp<'u>> {
        self.context?.imps.get(requested)
    }

    pub(super) fn open(&mut self, position: usize, requested: usize, wanted: u32) -> Filling<'s> {
        self.outside_share.clear();
        let slot = &self.root.slots[position];
        Filling {
            slot,
            position: position as u32,
            requested,
            vacancies: self.vacancies(slot, wanted),
            seconds_left: self.imp(requested).and_then(|imp| imp.pod_seconds).unwrap_or(u32::MAX),
            share_draw: None,
            shares_taken: SmallVec::new(),
            refusal: None,
        }
    }

    #[inline]
    pub(super) fn has_room(&self, filling: &Filling<'s>) -> bool {
        filling.vacancies > 0 && self.admit_slot(filling.slot).is_ok()
    }

    /// Places a matching campaign, if every rule allows it.
    #[inline]
    pub(super) fn offer(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) {
        match self.qualify(filling, entry, rng) {
            Ok(()) => {
                self.place(filling, entry, rng);
                filling.vacancies -= 1;
            }
            Err(reason) => drop(filling.refusal.get_or_insert(reason)),
        }
    }

    #[inline]
    fn qualify(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) -> Result<(), Reason> {
        self.admit(filling.slot, entry).map_err(|refusal| refusal.reason)?;
        if self.context.is_some() {
            self.admit_upstream(filling, entry)?;
        }
        if !self.is_in_share(filling, entry, rng) {
            return Err(Reason::OutsideShare);
        }
        self.fund(entry).map_err(Shortfall::reason)
    }

    /// What the caller demands of a campaign's ad.
    pub(super) fn admit_upstream(&self, filling: &Filling<'s>, entry: u32) -> Result<(), Reason> {
        let campaign = &self.root.campaigns[entry as usize];
        if self.context.is_some_and(|context| !context.admits_seat([OUR_SEAT; 2])) {
            return Err(Reason::BlockedSeat);
        }
        if self
            .context
            .is_some_and(|context| (context, None).covers_category(&self.root.sources[entry as usize].category))
        {
            return Err(Reason::BlockedCategory);
        }
        let uncapped = campaign.creatives.iter().filter(|creative| self.admit_caps(creative.caps()).is_ok());
        uncapped
            .map(|creative| self.admit_creative(filling, campaign, creative))
            .reduce(Result::or)
            .unwrap_or(Err(Reason::NoCreative))
    }

    fn admit_creative(
        &self,
        filling: &Filling<'s>,
        campaign: &ArchivedCampaign,
        creative: &ArchivedCreative,
    ) -> Result<(), Reason> {
        let Some((context, imp)) = self.context.zip(self.imp(filling.requested)) else { return Ok(()) };
        if !context.blocked_advertisers.is_empty()
            && domain_and_parents(&domain(&creative.redirect)).any(|domain| (context, None).has_advertiser(domain))
        {
            return Err(Reason::BlockedAdvertiser);
        }
        match (Format::of_creative(creative, imp), creative.video_seconds.to_native()) {
            _ if imp.is_closed => Err(Reason::NoRoom),
            (None, _) => Err(Reason::WrongFormat),
            (Some(format), seconds)
                if campaign.effective_cpm.get() < imp.floor_for(if format == Format::Video { seconds } else { 0 }) =>
            {
                Err(Reason::BelowFloor)
            }
            (Some(Format::Video), seconds) if !imp.takes_length(seconds) || seconds > filling.seconds_left => {
                Err(Reason::WrongSize)
            }
            _ => Ok(()),
        }
    }

    /// Why the slot got no ad, if it got none.
    #[inline]
    pub(super) fn close(&self, filling: &Filling<'s>) -> Option<Reason> {
        if self.ads.last().is_some_and(|ad| ad.requested == filling.requested)
            || self.winners.last().is_some_and(|winner| winner.requested == filling.requested)
        {
            return None;
        }
        let of_slot = self.admit_slot(filling.slot).err().map(|refusal| refusal.reason);
        of_slot.or(filling.refusal).or(Some(if filling.vacancies == 0 { Reason::NoRoom } else { Reason::NoMatch }))
    }

    fn is_in_share(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) -> bool {
        let Some(share) = self.root.campaigns[entry as usize].share.as_ref() else { return true };
        if filling.shares_taken.contains(&entry) {
            return false;
        }
        filling.shares_taken.push(entry);
        let (share, left) =
            (i64::from(share.to_native()), filling.share_draw.get_or_insert_with(|| rng.random_range(0..1_000_000)));
        *left -= share;
        let is_inside = *left < 0;
        // The draw goes round again for the slot's next place.
        *left = left.rem_euclid(1_000_000);
        self.outside_share.extend((!is_inside).then_some(entry));
        is_inside
    }

    pub(super) fn admit_slot(&self, slot: &'s ArchivedSlot) -> Result<(), Refusal<'s>> {
        self.screened?;
        self.admit_caps(slot.caps())
    }

    pub(super) fn admit(&self, slot: &ArchivedSlot, entry: u32) -> Result<(), Refusal<'s>> {
        let campaign = &self.root.campaigns[entry as usize];
        if campaign.paused {
            return Err(Reason::Paused.into());
        }
        self.admit_schedule(&campaign.schedule)?;
        if campaign.tier.get().is_subject_to_floors() && campaign.effective_cpm.get() < slot.floor_cpm.get() {
            return Err(Reason::BelowFloor.into());
        }
        campaign.guard.as_ref().map_or(Ok(()), |guard| guard.admit(self.visitor))?;
        if self.billing == Billing::Stopped && campaign.price > 0 {
            return Err(Reason::JournalFailing.into());
        }
        if self.ads.iter().any(|ad| ad.place.campaign == entry) {
            return Err(Reason::AlreadyInResponse.into());
        }
        if self.ads.iter().any(|ad| exclude_each_other(ad.campaign, campaign)) {
            return Err(Reason::CategoryExclusion.into());
        }
        self.admit_caps(campaign.caps())?;
        let mut refusal = Reason::NoCreative.into();
        for creative in campaign.creatives.iter() {
            let Err(capped) = self.admit_caps(creative.caps()) else { return Ok(()) };
            refusal = capped;
        }
        Err(refusal)
    }

    #[inline]
    pub(super) fn admit_schedule(&self, schedule: &ArchivedSchedule) -> Result<(), Reason> {
        schedule.admit(self.now.second, || {
            *self.minute_of_week.get_or_init(|| self.calendar.minute_of_week(self.now.second))
        })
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
        terms.guard.as_ref().map_or(Ok(()), |guard| guard.admit(self.visitor))?;
        self.admit_caps(Cap::unpack(&terms.caps)).map_err(|refusal| refusal.reason)
    }

    #[inline]
    fn admit_caps(&self, caps: &'s [Cap]) -> Result<(), Refusal<'s>> {
        let Some(first) = caps.first() else { return Ok(()) };
        let (reason, cap) = match (&self.user, &self.root.settings.caps_without_id) {
            (None, ArchivedCapsWithoutId::Serve) => return Ok(()),
            (None, ArchivedCapsWithoutId::Skip) => (Reason::NoDeviceId, first),
            (Some(user), _) => match caps.iter().find(|cap| user.used(cap) >= cap.limit()) {
                Some(reached) => (Reason::FrequencyCap, reached),
                None if user.has_room() => return Ok(()),
                None => (Reason::UserStateFull, first),
            },
        };
        Err(Refusal { reason, cap: Some(cap) })
    }

    /// Holds an admitted campaign's budgets. This comes last, because other shards see it at once.
    pub(super) fn fund(&mut self, entry: u32) -> Result<(), Shortfall<'s>> {
        let campaign = &self.root.campaigns[entry as usize];
        if campaign.limits().is_empty() {
            return Ok(());
        }
        self.hold(&self.demand_of(campaign))
    }

    #[inline]
    pub(super) fn hold(&mut self, demand: &Demand<'s>) -> Result<(), Shortfall<'s>> {
        self.funds.hold(demand)
    }

    #[inline]
    pub(super) fn demand_of(&self, campaign: &'s ArchivedCampaign) -> Demand<'s> {
        self.demand(campaign.limits(), campaign.price.to_native(), &campaign.pacing, &campaign.schedule)
    }

    pub(super) fn demand_of_deal(&self, deal: &'s ArchivedDeal) -> Demand<'s> {
        self.demand(deal.limits(), 0, &deal.pacing, &deal.terms.schedule)
    }

    #[inline]
    fn demand(
        &self,
        limits: &'s [Limit],
        price: u64,
        pacing: &ArchivedPacing,
        schedule: &'s ArchivedSchedule,
    ) -> Demand<'s> {
        let plan = (!matches!(pacing, ArchivedPacing::Asap)).then(|| Plan::new(pacing, schedule, self.calendar));
        Demand { limits, price, plan, now: self.now, held_until: self.held_until() }
    }

    /// Adds a campaign that was just admitted and funded, and reserves its caps.
    fn place(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) {
        let campaign = &self.root.campaigns[entry as usize];
        let position = self.draw_creative(filling, campaign, rng);
        let creative = &campaign.creatives[position];
        self.push(filling.position, filling.requested, entry, position as u32);
        filling.seconds_left = filling.seconds_left.saturating_sub(creative.video_seconds.to_native());
        self.reserve(filling.slot.caps().iter().chain(campaign.caps()).chain(creative.caps()));
    }

    #[inline]
    pub(super) fn reserve<'c>(&mut self, caps: impl Iterator<Item = &'c Cap>) {
        let held_until = self.held_until();
        if let Some(user) = &mut self.user {
            caps.for_each(|cap| user.reserve(cap, held_until));
        }
    }

    #[inline]
    pub(super) fn push(&mut self, slot: u32, requested: usize, entry: u32, creative: u32) {
        let (place, campaign) = (AdPlace { slot, campaign: entry, creative }, &self.root.campaigns[entry as usize]);
        let (slot, creative) = (&self.root.slots[slot as usize], campaign.creatives.get(creative as usize));
        self.ads.extend(creative.map(|creative| Ad { requested, place, slot, campaign, creative }));
    }

    /// By weight, among those that are not capped.
    fn draw_creative(&self, filling: &Filling<'s>, campaign: &'s ArchivedCampaign, rng: &mut impl Rng) -> usize {
        if campaign.creatives.len() == 1 {
            return 0;
        }
        let weight = |creative: &'s ArchivedCreative| {
            let is_admitted =
                self.admit_caps(creative.caps()).is_ok() && self.admit_creative(filling, campaign, creative).is_ok();
            if is_admitted { creative.weight.to_native() } else { 0 }
        };
        let (drawn, mut reached) = (rng.random_range(0..campaign.creatives.iter().map(weight).sum::<u32>()), 0);
        let position = campaign.creatives.iter().position(|creative| {
            reached += weight(creative);
            drawn < reached
        });
        position.expect("the draw is below the sum of the weights")
    }
}

fn exclude_each_other(a: &ArchivedCampaign, b: &ArchivedCampaign) -> bool {
    (a.exclusive || b.exclusive) && a.category == b.category
}
