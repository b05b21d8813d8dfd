//! Which placements are worth asking, and with what floors. A trial decision shows what they would have to beat.

use std::cmp::Reverse;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use super::page::Page;
use super::seat::Seat;
use super::{Circumstances, Decider, Resolved, Standing, Warnings};
use crate::auction::{Auction, Conversion, FloorSource, Format, Imp, Invitation, Rank, Refusal};
use crate::budget::{Funds, Ledger, Measure, Owner, Period, Trial};
use crate::catalog::Tier;
use crate::exchange::{ArchivedDsp, ArchivedPlacement, Entry};
use crate::inventory::checks::Verdicts;
use crate::money::Money;
use crate::reason::Reason;
use crate::request::SlotRequest;
use crate::snapshot::layout::ArchivedRoot;

/// An assumed click rate weighs as much as this many impressions.
const PRIOR_IMPRESSIONS: u64 = 1000;

/// The same numbers for a slot in the trial and in the decision.
pub(super) fn slot_rng(seed: u64, requested: usize) -> SmallRng {
    SmallRng::seed_from_u64(seed.wrapping_add(requested as u64))
}

impl ArchivedRoot {
    /// If not, no one can be invited.
    pub fn has_bidders(&self, slots: &[SlotRequest<'_>]) -> bool {
        slots
            .iter()
            .filter_map(|wanted| self.find_slot(&wanted.id))
            .any(|slot| !self.exchange.placements_of(slot).is_empty())
    }
}

impl Decider {
    /// Adds an invitation for every placement of the requested slots. It reserves nothing.
    pub fn invite(&mut self, resolved: &Resolved<'_, '_, '_>, standing: Standing<'_>, auction: &mut Auction<'_>) {
        let (Standing { mut user, ledger, billing, now }, &Resolved { snapshot, request, .. }) = (standing, resolved);
        let (root, now) = (snapshot.root(), snapshot.calendar().moment(now));
        let funds = &mut Trial::of(ledger);
        let circumstances = Circumstances { user: user.as_mut(), funds, billing, now };
        let mut page = Page::new(snapshot, (request, &self.reading), circumstances);
        page.survey(&mut self.filler.search, &mut Warnings::default());
        // Checks are asked while DSPs are, so none of their campaigns can be counted on.
        page.verdicts = Verdicts::Known(Vec::new());
        let placements = |seat: &Seat<'_>| root.exchange.placements_of(seat.position as usize);
        for at in 0..page.seats.iter().rposition(|seat| !placements(seat).is_empty()).map_or(0, |last| last + 1) {
            let (seat, mut before) = (page.seats[at], None);
            // A roadblock may have taken places in it, and may yet lose its first slot to a bid.
            let (has_roadblock, places) = (page.count_in(&seat) > 0, page.vacancies(&seat) + page.count_in(&seat));
            let rng = &mut slot_rng(auction.seed, seat.requested);
            self.filler.fill(&mut page, seat, None, rng, |page, filling| {
                _ = before.get_or_insert_with(|| page.admit_slot(filling))
            });
            if placements(&seat).is_empty() {
                continue;
            }
            let is_closed = places == 0 || page.imp(seat.requested).is_some_and(|imp| imp.is_closed);
            let of_slot = before
                .unwrap_or(Ok(()))
                .and(if is_closed { Err(Reason::NoRoom) } else { page.admit_billing() }.map_err(Into::into));
            // A bid that wins an earlier slot may keep this one's campaigns out.
            let is_unsure = (has_roadblock || seat.has_page_rules() || page.company.has_exclusive)
                && auction.invitations.iter().any(|earlier| earlier.refusal.is_none());
            let bar = page.ranks_in(&seat).max().filter(|_| page.count_in(&seat) == places && !is_unsure);
            let matches = root.matcher.matches(
                root.exchange_group(seat.position as usize),
                &self.reading.terms,
                &mut self.filler.search,
            );
            let matches: SmallVec<[_; 16]> =
                matches.map(|entry| Entry::at(entry as usize - root.campaigns.len(), &root.exchange)).collect();
            for placement in placements(&seat) {
                let mut invitation = price(&page, ledger, &matches, seat.requested, placement);
                let dsp = &root.exchange.dsps[invitation.dsp];
                let outcome =
                    of_slot.and_then(|()| page.admit_dsp(&seat, &dsp.id)).map_err(Refusal::from).and_then(|()| {
                        qualify(&page, ledger, &matches, bar, &mut invitation)?;
                        let is_left_out = dsp.is_preload_only && !page.is_preload;
                        if is_left_out {
                            Err(Refusal::new(Reason::NotCached, "it bids only for ads that are preloaded"))
                        } else {
                            Ok(())
                        }
                    });
                invitation.refusal = outcome.err();
                auction.invitations.push(invitation);
            }
        }
    }
}

/// In millionths.
fn click_rate(root: &ArchivedRoot, dsp: &ArchivedDsp, placement: &ArchivedPlacement, ledger: &Ledger) -> Option<u32> {
    let assumed = u64::from(dsp.click_rate.as_ref()?.to_native());
    let owner = Owner::placement(&dsp.id, &root.slots[placement.slot.to_native() as usize].id);
    let [clicks, impressions] =
        [Measure::Clicks, Measure::Impressions].map(|measure| ledger.count(owner.meter(measure, Period::Total)));
    Some(((clicks * 1_000_000 + assumed * PRIOR_IMPRESSIONS) / (impressions + PRIOR_IMPRESSIONS)).clamp(1, 1_000_000)
        as u32)
}

fn price(page: &Page<'_, '_, '_>, ledger: &Ledger, matches: &[Entry], requested: usize, position: usize) -> Invitation {
    let (root, placement) = (page.root, &page.root.exchange.placements[position]);
    let (slot, dsp) = (placement.slot.to_native() as usize, &root.exchange.dsps[placement.dsp.to_native() as usize]);
    let rules = matches
        .iter()
        .filter_map(|&entry| if let Entry::Floor(at) = entry { Some((at, &root.exchange.floors[at])) } else { None });
    let rules = rules.filter(|(_, rule)| {
        (rule.dsps.is_empty() || rule.dsps.contains(&placement.dsp)) && page.admit_schedule(&rule.schedule).is_ok()
    });
    let (floor, floor_source) = match (rules.max_by_key(|(_, rule)| rule.specificity), placement.floor_cpm.as_ref()) {
        (Some((at, rule)), own) if own.is_none() || !rule.dsps.is_empty() => (rule.cpm.get(), FloorSource::Rule(at)),
        (_, Some(own)) => (own.get(), FloorSource::Placement),
        _ => (
            root.slots[slot].floor_cpm.get(),
            if root.exchange.slots[slot].has_floor { FloorSource::Slot } else { FloorSource::Catalog },
        ),
    };
    let upstream = page.imp(requested).map(|imp| (imp.floor, FloorSource::Request));
    let (floor, floor_source) = upstream.filter(|&(higher, _)| higher > floor).unwrap_or((floor, floor_source));
    let rate = root.exchange.rate(&dsp.currency, &root.settings.currency).unwrap_or(Money::ONE);
    let conversion = Conversion::new(rate, dsp.cash_ratio.to_native(), click_rate(root, dsp, placement, ledger));
    Invitation {
        requested,
        placement: position,
        dsp: placement.dsp.to_native() as usize,
        floor,
        floor_source,
        conversion,
        least_price: conversion.price_for(floor).max(placement.min_price.get()),
        is_open: false,
        deals: SmallVec::new(),
        refusal: None,
        was_asked: false,
    }
}

/// `bar` is the rank of the last campaign, if campaigns would fill the slot.
fn qualify(
    page: &Page<'_, '_, '_>,
    ledger: &Ledger,
    matches: &[Entry],
    bar: Option<Rank>,
    invitation: &mut Invitation,
) -> Result<(), Reason> {
    let (exchange, unbounded) = (&page.root.exchange, Money::from_nanos(u128::MAX));
    let (dsp, estimate) =
        (&exchange.dsps[invitation.dsp], exchange.placements[invitation.placement].estimate_cpm.as_ref());
    if !matches.contains(&Entry::Dsp(invitation.dsp)) {
        return Err(Reason::Targeting);
    }
    page.admit_terms(&dsp.terms)?;
    let is_banner_only =
        |imp: &Imp<'_>| [Format::Video, Format::Audio, Format::Native].iter().all(|&format| !imp.takes(format));
    if dsp.click_rate.is_some() && page.imp(invitation.requested).is_some_and(is_banner_only) {
        return Err(Reason::WrongFormat);
    }
    let can_win = |tier, most: Money| {
        if bar.is_none_or(|bar| (tier, Reverse(most)) <= bar) { Ok(()) } else { Err(Reason::Outranked) }
    };
    let mut refusal = match estimate.map(|estimate| estimate.get()) {
        _ if dsp.is_deals_only => Err(Reason::Targeting),
        Some(estimate) if estimate < invitation.floor => Err(Reason::BelowFloor),
        most => can_win(Tier::Standard, most.unwrap_or(unbounded)),
    };
    invitation.is_open = refusal.is_ok();
    for at in matches.iter().filter_map(|&entry| if let Entry::Deal(at) = entry { Some(at) } else { None }) {
        let deal = &exchange.deals[at];
        if deal.dsp.to_native() as usize == invitation.dsp {
            let most = if deal.is_fixed_price() { invitation.conversion.worth(deal.price.get()) } else { unbounded };
            let outcome = page.admit_terms(&deal.terms).and(can_win(deal.tier.get(), most));
            let outcome = outcome.and_then(|()| {
                Trial::of(ledger).could_hold(&page.demand_of_deal(deal)).map_err(|shortfall| shortfall.reason())
            });
            invitation.deals.extend(outcome.is_ok().then_some(at));
            refusal = refusal.or(outcome);
        }
    }
    refusal
}
