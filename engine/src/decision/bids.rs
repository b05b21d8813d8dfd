//! Bids in a slot that is being filled: placing them among the campaigns, and working out what they pay.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::page::{Filling, Page};
use super::seat::Seat;
use super::suit::Suitor;
use super::{Winner, admit};
use crate::auction::judge::fingerprint;
use crate::auction::{Auction, Candidate, Format, Rank, Refusal};
use crate::budget::Shortfall;
use crate::catalog::Tier;
use crate::exchange::filter::domain;
use crate::marks::{Facet, NO_MARK, Traits};
use crate::money::Money;
use crate::reason::Reason;

/// A pod must leave room for a video that does not say how long it is.
const ASSUMED_SECONDS: u32 = 30;

pub(super) struct Bids<'b, 'a> {
    pub auction: &'b mut Auction<'a>,
    /// The slot's candidates, best first, and how many of them have been offered.
    order: SmallVec<[usize; 8]>,
    offered: usize,
}

impl From<admit::Refusal<'_>> for Refusal {
    fn from(refusal: admit::Refusal<'_>) -> Refusal {
        Refusal { reason: refusal.reason, detail: refusal.detail() }
    }
}

impl Candidate<'_> {
    /// Until it is offered, one that has passed the filters stands as outranked.
    pub(super) fn competes(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::Outranked)
    }
}

pub(crate) fn traits<'c>(candidate: &'c Candidate<'_>) -> Traits<'c> {
    let marks = if candidate.marks.is_empty() { &[NO_MARK; 2][..] } else { &candidate.marks };
    Traits {
        marks,
        has_aliases: true,
        title: Facet::Title.mark(&candidate.bid.content.title),
        kinds: candidate.bid.kinds(),
    }
}

impl<'b, 'a> Bids<'b, 'a> {
    /// Those that do not suit the seat are out at once, so that they set no price.
    pub(super) fn of<'s>(auction: &'b mut Auction<'a>, page: &Page<'s, '_, '_>, seat: &Seat<'s>) -> Bids<'b, 'a> {
        let Auction { invitations, candidates, .. } = &mut *auction;
        let competes = |candidate: &Candidate<'_>| {
            invitations[candidate.invitation].requested == seat.requested && candidate.competes()
        };
        for (candidate, blocks) in candidates.iter_mut().filter(|it| competes(it)).zip(page.blocks.into_iter().cycle())
        {
            let dsp = &page.root.exchange.dsps[invitations[candidate.invitation].dsp];
            if blocks.cover_bid(&dsp.id, &candidate.bid, &page.root.inventory) {
                candidate.refusal = Some(admit::Refusal::from(Reason::EmergencyBlock).into());
            }
        }
        for candidate in candidates.iter_mut().filter(|candidate| seat.is_choosy && competes(candidate)) {
            let (bid, dsp) = (&candidate.bid, &page.root.exchange.dsps[invitations[candidate.invitation].dsp]);
            let style = bid.extras.as_ref().map_or("", |extras| &extras.style);
            let suitor = Suitor { traits: traits(candidate), discloses_app: bid.discloses_app, style };
            let cache_key = || bid.shelved().map_or_else(|| bid.cache_key(&dsp.id), |it| it.cache_key.clone());
            match page.suit(seat, &suitor, || bid.shape(), cache_key) {
                Ok(style) => candidate.style = style,
                Err(refusal) => candidate.refusal = Some(refusal.into()),
            }
        }
        let mut order: SmallVec<[_; 8]> = (0..candidates.len()).filter(|&at| competes(&candidates[at])).collect();
        order.sort_unstable_by_key(|&at| (candidates[at].rank, candidates[at].draw));
        Bids { auction, order, offered: 0 }
    }

    /// Offers those that go before a campaign of this rank, or with none all that are left.
    pub(super) fn offer_before<'s>(
        &mut self,
        rank: Option<Rank>,
        page: &mut Page<'s, '_, '_>,
        filling: &mut Filling<'s>,
    ) {
        while let Some(&at) = self.order.get(self.offered).filter(|_| page.has_room(filling)) {
            let candidate = &self.auction.candidates[at];
            if rank.is_some_and(|rank| (candidate.rank, candidate.draw) > (rank, u32::MAX / 2)) {
                return;
            }
            self.offered += 1;
            self.auction.candidates[at].refusal = self.place(at, page, filling).err();
            filling.refusal =
                filling.refusal.or(self.auction.candidates[at].refusal.as_ref().map(|refusal| refusal.reason));
        }
    }

    /// Caps and budgets may have filled while the bids were awaited, so they are checked here.
    fn place<'s>(&self, at: usize, page: &mut Page<'s, '_, '_>, filling: &mut Filling<'s>) -> Result<(), Refusal> {
        let (exchange, candidate) = (&page.root.exchange, &self.auction.candidates[at]);
        let (invitation, bid) = (&self.auction.invitations[candidate.invitation], &candidate.bid);
        let (dsp, deal) = (&exchange.dsps[invitation.dsp], candidate.deal.map(|deal| &exchange.deals[deal]));
        page.admit_billing()?;
        [&dsp.terms].into_iter().chain(deal.map(|deal| &deal.terms)).try_for_each(|terms| page.admit_terms(terms))?;
        if page.user.as_ref().is_some_and(|user| candidate.caps.iter().any(|cap| user.used(cap) >= cap.limit())) {
            return Err(Refusal::new(Reason::FrequencyCap, "the device was shown it lately"));
        }
        let others = page
            .winners
            .iter()
            .filter(|winner| winner.requested == filling.seat.requested)
            .map(|winner| &self.auction.candidates[winner.candidate]);
        let of_dsp = others.clone().filter(|other| self.auction.invitations[other.invitation].dsp == invitation.dsp);
        if of_dsp.clone().any(|other| fingerprint(&other.bid) == fingerprint(bid)) {
            return Err(Reason::AlreadyInResponse.into());
        }
        let advertiser = |candidate: &Candidate<'_>| candidate.bid.advertisers.first().map(|text| domain(text));
        for filter in exchange.placements[invitation.placement]
            .filters
            .iter()
            .map(|at| &exchange.filters[at.to_native() as usize])
        {
            let of_advertiser = || {
                others
                    .clone()
                    .filter(|other| advertiser(other).is_some() && advertiser(other) == advertiser(candidate))
                    .count()
            };
            if filter.max_per_dsp.as_ref().is_some_and(|most| of_dsp.clone().count() >= most.to_native() as usize)
                || filter.max_per_advertiser.as_ref().is_some_and(|most| of_advertiser() >= most.to_native() as usize)
            {
                return Err(Refusal::new(Reason::AlreadyInResponse, format!("by filter `{}`", filter.id)));
            }
        }
        page.admit_categories_of_bid(&candidate.marks).map_err(admit::Refusal::from)?;
        let traits = filling.seat.is_choosy.then(|| traits(candidate));
        traits.iter().try_for_each(|traits| page.admit_company(filling, traits, None))?;
        let seconds = match bid.format {
            Some(Format::Video | Format::Audio) if bid.seconds == 0 => {
                page.imp(filling.seat.requested).and_then(|imp| imp.max_seconds).unwrap_or(ASSUMED_SECONDS)
            }
            _ => bid.seconds,
        };
        let left = filling
            .seconds_left
            .checked_sub(seconds)
            .ok_or_else(|| Refusal::new(Reason::WrongSize, "the pod has no room for it"))?;
        deal.map_or(Ok(()), |deal| page.funds.hold(&page.demand_of_deal(deal))).map_err(Shortfall::reason)?;
        (filling.seconds_left, filling.vacancies) = (left, filling.vacancies - 1);
        page.reserve(filling.seat.slot.caps().iter().chain(&candidate.caps));
        traits.iter().for_each(|traits| page.company.add(page.root, &filling.seat, traits, None));
        page.company.bid_marks.extend(&candidate.marks);
        page.winners.push(Winner {
            requested: filling.seat.requested,
            slot: filling.seat.position,
            candidate: at,
            order: page.next_order(),
        });
        Ok(())
    }

    pub(super) fn has_winner(&self) -> bool {
        self.order[..self.offered].iter().any(|&at| self.auction.candidates[at].refusal.is_none())
    }

    /// `campaigns` are the ranks of those that won the slot, and `runner_up` that of the best that could have.
    pub(super) fn settle(
        self,
        page: &Page<'_, '_, '_>,
        campaigns: &[Rank],
        runner_up: Option<Rank>,
        no_fill: Option<Reason>,
    ) {
        let (exchange, Auction { invitations, candidates, .. }) = (&page.root.exchange, self.auction);
        let buyer = |candidate: &Candidate<'_>| {
            (invitations[candidate.invitation].dsp, crate::names::digest(0, &candidate.bid.seat))
        };
        let standing =
            |at: &usize| candidates[*at].refusal.as_ref().is_none_or(|refusal| refusal.reason == Reason::Outranked);
        let order: SmallVec<[_; 8]> = self.order.iter().copied().filter(standing).collect();
        // The last winner's rank, and the worth of what it pays, unless a campaign's price set that.
        let mut last = campaigns.iter().max().map(|&rank| (rank, None));
        for (place, &at) in order.iter().enumerate() {
            let candidate = &candidates[at];
            let Some(price) = candidate.bid.price.filter(|_| candidate.refusal.is_none()) else {
                last = last.max(candidate.refusal.is_none().then_some((candidate.rank, Some(candidate.rank.1.0))));
                continue;
            };
            // No buyer sets its own price.
            let bids = order[place + 1..]
                .iter()
                .map(|&other| &candidates[other])
                .filter(|other| buyer(other) != buyer(candidate));
            let below = bids
                .map(|other| other.rank)
                .chain(campaigns.iter().copied())
                .chain(runner_up)
                .filter(|&rank| rank >= candidate.rank)
                .min();
            let worth = below
                .filter(|&(tier, _)| tier == candidate.rank.0)
                .map_or(Money::default(), |(_, Reverse(worth))| worth);
            let needed = candidate.conversion.price_for(worth).max(candidate.least_price);
            let paid = match exchange.dsps[invitations[candidate.invitation].dsp].is_second_price {
                _ if candidate.rank.0 < Tier::Standard => candidate.least_price,
                true => price.min(Money::from_nanos(needed.nanos() + exchange.increment.get().nanos())),
                false => price,
            };
            let is_secret =
                paid < price && below.is_some_and(|rank| campaigns.contains(&rank) || runner_up == Some(rank));
            last = last.max(Some((candidate.rank, (!is_secret).then(|| candidate.conversion.worth(paid)))));
            (candidates[at].clearing_price, candidates[at].min_to_win) = (Some(paid), Some(needed.min(paid)));
        }
        for &at in &order {
            let candidate = &mut candidates[at];
            match (last, &mut candidate.refusal) {
                (_, None) => {}
                (None, Some(refusal)) => refusal.reason = no_fill.unwrap_or(Reason::NoRoom),
                (Some(((tier, Reverse(worth)), paid)), Some(_)) => {
                    // Against a higher tier no price would have won, and a campaign's is not for bidders to know.
                    let is_by_price = tier == candidate.rank.0 && !campaigns.contains(&(tier, Reverse(worth)));
                    candidate.lost_to = tier;
                    candidate.min_to_win = is_by_price.then(|| candidate.conversion.price_for(worth));
                    candidate.clearing_price =
                        paid.filter(|_| is_by_price).map(|paid| candidate.conversion.price_for(paid));
                }
            }
        }
    }
}
