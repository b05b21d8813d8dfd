//! The response as it fills.

use rand::{Rng, RngExt};
use smallvec::SmallVec;

use super::admit::Refusal;
use super::company::Company;
use super::seat::{InForce, Seat};
use super::turns::Turn;
use super::{Ad, AdPlace, Billing, Circumstances, Reading, Winner};
use crate::auction::{Auction, Imp};
use crate::blocks::Blocks;
use crate::budget::{ArchivedPacing, Demand, Funds, Limit, Plan, Shortfall};
use crate::catalog::Tier;
use crate::exchange::ArchivedDeal;
use crate::frequency::{Cap, Record};
use crate::index::Term;
use crate::inventory::checks::Verdicts;
use crate::reason::Reason;
use crate::request::AdRequest;
use crate::schedule::ArchivedSchedule;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedRoot};
use crate::time::{Moment, Second};

/// No response has more ads than this, whatever its slots allow.
const MAX_ADS: usize = 256;
/// So that setting the clock back does not prolong holds by much.
const MAX_HOLD_DELAY_SECONDS: u32 = 60;

pub(super) struct Page<'s, 'u, 'r> {
    pub snapshot: &'s Snapshot,
    pub root: &'s ArchivedRoot,
    pub request: &'u AdRequest<'r>,
    pub terms: &'u [Term],
    /// The same for the snapshot's overlay.
    pub edited_terms: &'u [Term],
    pub blocks: Option<&'u Blocks>,
    /// In the order that they are filled in.
    pub seats: SmallVec<[Seat<'s>; 2]>,
    pub in_force: InForce,
    pub ads: SmallVec<[Ad<'s>; 2]>,
    pub winners: Vec<Winner>,
    pub company: Company,
    /// Whether the ads are in another order than the response's.
    pub is_rearranged: bool,
    /// Ads for later are chosen with no regard for caps and pace, and hold nothing.
    pub is_preload: bool,
    pub verdicts: Verdicts,
    /// The requested slot and the tier of each bid that competes. Only a roadblock looks ahead at them.
    pub bid_tiers: Vec<(usize, Tier)>,
    /// The draws of [`Filling::share_draw`] that a roadblock has looked ahead at, by requested slot.
    pub share_draws: Vec<(usize, i64)>,
    pub user: Option<&'u mut Record>,
    /// See [`Decider::for_epoch`](super::Decider::for_epoch).
    pub first_hold: Second,
    /// What the catalog's own block and allow lists say.
    pub screened: Result<(), Reason>,
    pub funds: &'u mut dyn Funds,
    pub billing: Billing,
    pub now: Moment,
}

/// The slot that is being filled.
pub(super) struct Filling<'s> {
    pub seat: Seat<'s>,
    pub vacancies: usize,
    /// Of a pod.
    pub seconds_left: u32,
    /// What keeps every ad out of it.
    pub closure: Option<Refusal<'s>>,
    /// Where the user is in each of its rotations.
    pub turns: Vec<Turn>,
    /// A roadblock that has another slot of the page, and is being given this one too.
    pub joining: Option<u32>,
    /// One draw in millionths, which sponsorships' shares take up in turn. So they do not thin each other out.
    pub share_draw: Option<i64>,
    /// Sampling may offer a sponsorship twice, and it must take its share of the draw once.
    pub shares_taken: SmallVec<[u32; 4]>,
    /// Campaigns that every rule admitted and that did not serve all the same, for `explain`.
    pub passed_over: Vec<(u32, Refusal<'s>)>,
    /// Why the best campaign that was offered did not serve.
    pub refusal: Option<Reason>,
}

pub(super) fn draw_share(rng: &mut impl Rng) -> i64 {
    rng.random_range(0..1_000_000)
}

/// A creative by its position, and the style that it is shown in.
pub(super) type Choice = (u32, Option<u16>);

impl<'s, 'u, 'r> Page<'s, 'u, 'r> {
    /// Call [`Page::survey`] next.
    #[inline]
    pub(super) fn new<'c: 'u>(
        snapshot: &'s Snapshot,
        (request, Reading { terms, edited_terms, blocks }): (&'u AdRequest<'r>, &'u Reading),
        Circumstances { user, funds, billing, now }: Circumstances<'c>,
    ) -> Page<'s, 'u, 'r> {
        let (root, is_preload) = (snapshot.root(), request.wishes().is_preload);
        Page {
            snapshot,
            root,
            request,
            terms,
            edited_terms,
            blocks: blocks.as_deref(),
            seats: SmallVec::new(),
            in_force: InForce::default(),
            ads: SmallVec::new(),
            winners: Vec::new(),
            company: Company::default(),
            is_rearranged: false,
            is_preload,
            verdicts: Verdicts::Unasked,
            bid_tiers: Vec::new(),
            share_draws: Vec::new(),
            user: user.filter(|_| !is_preload),
            screened: root.guard.as_ref().map_or(Ok(()), |guard| guard.admit(&request.visitor)),
            first_hold: Second(0),
            funds,
            billing,
            now,
        }
    }

    /// Takes in what the outside checks and the DSPs have answered.
    pub(super) fn hear(&mut self, auction: &Auction<'_>) {
        self.verdicts = auction.verdicts.clone();
        if self.seats.len() > 1 {
            let bids = auction.candidates.iter().filter(|candidate| candidate.competes());
            self.bid_tiers.extend(bids.map(|bid| (auction.invitations[bid.invitation].requested, bid.rank.0)));
        }
    }

    pub(super) fn held_until(&self) -> Second {
        // One more, because `now` may be the very end of its second.
        let from = self.first_hold.clamp(self.now.second, self.now.second.plus(MAX_HOLD_DELAY_SECONDS));
        from.plus(self.root.settings.hold_seconds.to_native() + 1)
    }

    /// The slot and the position in the request of each ad so far.
    fn places(&self) -> impl Iterator<Item = (u32, usize)> {
        let ads = self.ads.iter().map(|ad| (ad.place.slot, ad.requested));
        ads.chain(self.winners.iter().map(|winner| (winner.slot, winner.requested)))
    }

    pub(super) fn count_in(&self, seat: &Seat<'_>) -> usize {
        self.places().filter(|&(_, requested)| requested == seat.requested).count()
    }

    /// How many ads the seat may still take. Naming a slot twice does not double its limit.
    #[inline]
    pub(super) fn vacancies(&self, seat: &Seat<'_>) -> usize {
        // An upstream caller's imps are places of their own, even under one slot's name.
        let (here, is_upstream) = (self.count_in(seat), self.imp(0).is_some());
        let placed = if is_upstream { here } else { self.places().filter(|&(slot, _)| slot == seat.position).count() };
        let most = if self.is_preload { seat.count } else { seat.slot.max_ads.to_native() };
        let of_seat = (most as usize).saturating_sub(placed).min((seat.count as usize).saturating_sub(here));
        of_seat.min(MAX_ADS - self.ads.len() - self.winners.len())
    }

    #[inline]
    pub(super) fn imp(&self, requested: usize) -> Option<&'u Imp<'u>> {
        self.request.imp(requested)
    }

    /// It has no turns yet.
    #[inline]
    pub(super) fn open(&self, seat: Seat<'s>) -> Filling<'s> {
        Filling {
            seat,
            vacancies: self.vacancies(&seat),
            seconds_left: self.imp(seat.requested).and_then(|imp| imp.pod_seconds).unwrap_or(u32::MAX),
            closure: seat.settings().and_then(|settings| self.closure(&seat, settings)),
            turns: Vec::new(),
            joining: None,
            share_draw: self.share_draws.iter().find(|draw| draw.0 == seat.requested).map(|draw| draw.1),
            shares_taken: SmallVec::new(),
            passed_over: Vec::new(),
            refusal: None,
        }
    }

    #[inline]
    pub(super) fn has_room(&self, filling: &Filling<'s>) -> bool {
        filling.vacancies > 0 && self.admit_slot(filling).is_ok()
    }

    /// Places a matching campaign, if every rule allows it.
    #[inline]
    pub(super) fn offer(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) {
        let outcome = self.admit(filling, entry).map_err(|refusal| refusal.reason).and_then(|()| {
            self.take_share(filling, entry, rng)?;
            let arrangement = self.snapshot.campaign(entry).arrangement.as_ref();
            if arrangement.is_some_and(|it| it.takes_several() && !self.is_preload) {
                return self.place_roadblock(filling, entry, rng);
            }
            self.fund(entry).map(|()| self.place(filling, entry, rng)).map_err(Shortfall::reason)
        });
        filling.refusal = filling.refusal.or(outcome.err());
    }

    /// Why the slot got no ad, if it got none.
    #[inline]
    pub(super) fn close(&self, filling: &Filling<'s>) -> Option<Reason> {
        if self.ads.last().is_some_and(|ad| ad.requested == filling.seat.requested) || self.count_in(&filling.seat) > 0
        {
            return None;
        }
        let of_slot = self.admit_slot(filling).err().map(|refusal| refusal.reason);
        of_slot.or(filling.refusal).or(Some(if filling.vacancies == 0 { Reason::NoRoom } else { Reason::NoMatch }))
    }

    pub(super) fn take_share(&self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) -> Result<(), Reason> {
        let share = self.snapshot.campaign(entry).share.as_ref();
        let Some(share) = share.filter(|_| !self.is_preload) else { return Ok(()) };
        if filling.shares_taken.contains(&entry) {
            return Err(Reason::OutsideShare);
        }
        filling.shares_taken.push(entry);
        let (share, left) = (i64::from(share.to_native()), filling.share_draw.get_or_insert_with(|| draw_share(rng)));
        *left -= share;
        let is_inside = *left < 0;
        // The draw goes round again for the slot's next place.
        *left = left.rem_euclid(1_000_000);
        filling.passed_over.extend((!is_inside).then_some((entry, Reason::OutsideShare.into())));
        is_inside.then_some(()).ok_or(Reason::OutsideShare)
    }

    /// Holds an admitted campaign's budgets. This comes last, because other shards see it at once.
    pub(super) fn fund(&mut self, entry: u32) -> Result<(), Shortfall<'s>> {
        let campaign = self.snapshot.campaign(entry);
        if campaign.limits().is_empty() {
            return Ok(());
        }
        self.funds.hold(&self.demand_of(campaign))
    }

    pub(super) fn could_fund(&mut self, entry: u32) -> Result<(), Shortfall<'s>> {
        self.funds.could_hold(&self.demand_of(self.snapshot.campaign(entry)))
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
        let is_paced = !matches!(pacing, ArchivedPacing::Asap) && !self.is_preload;
        let plan = is_paced.then(|| Plan::new(pacing, schedule, self.snapshot.calendar()));
        Demand { limits, price, plan, now: self.now, held_until: self.held_until() }
    }

    /// Adds a campaign that was just admitted and funded, and reserves its caps.
    #[inline]
    pub(super) fn place(&mut self, filling: &mut Filling<'s>, entry: u32, rng: &mut impl Rng) {
        let choice @ (position, _) = self.draw_creative(filling, entry, rng);
        let campaign = self.snapshot.campaign(entry);
        self.push(filling, entry, choice);
        self.reserve(
            filling.seat.slot.caps().iter().chain(campaign.caps()).chain(campaign.creatives[position as usize].caps()),
        );
    }

    #[inline]
    pub(super) fn reserve<'c>(&mut self, caps: impl Iterator<Item = &'c Cap>) {
        let held_until = self.held_until();
        if let Some(user) = &mut self.user {
            caps.for_each(|cap| user.reserve(cap, held_until));
        }
    }

    /// The next ad's place in the order of filling.
    pub(super) fn next_order(&self) -> u16 {
        (self.ads.len() + self.winners.len()) as u16
    }

    #[inline]
    pub(super) fn push(&mut self, filling: &mut Filling<'s>, entry: u32, (position, style): Choice) {
        let (Seat { slot, requested, .. }, campaign) = (filling.seat, self.snapshot.campaign(entry));
        let Some(creative) = campaign.creatives.get(position as usize) else { return };
        let place = AdPlace { slot: filling.seat.position, campaign: entry, creative: position, style };
        let mut ad = Ad { requested, order: self.next_order(), place, slot, campaign, creative, counters: &[] };
        if let Some(arrangement) = campaign.arrangement.as_ref() {
            ad.counters = self.counters(filling, arrangement);
            self.is_rearranged |= arrangement.position.is_some() || arrangement.takes_several();
        }
        if filling.seat.is_choosy {
            self.company.add(self.root, &filling.seat, &campaign.traits(creative), Some(entry));
        }
        self.company.has_exclusive |= campaign.exclusive;
        filling.vacancies = filling.vacancies.saturating_sub(1);
        if filling.seconds_left < u32::MAX {
            filling.seconds_left = filling.seconds_left.saturating_sub(creative.shape.seconds.to_native());
        }
        self.ads.push(ad);
    }
}
