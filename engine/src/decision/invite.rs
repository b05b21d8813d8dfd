//! Which placements are worth asking, and with what floors. A trial decision shows what they would have to beat.

use std::cmp::Reverse;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use super::page::Page;
use super::{Billing, Circumstances, Decider, Resolved, Standing};
use crate::auction::{Auction, Conversion, FloorSource, Format, Imp, Invitation, Rank};
use crate::budget::{Ledger, Measure, Owner, Period};
use crate::catalog::Tier;
use crate::exchange::{ArchivedDsp, ArchivedPlacement, Entry};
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
    /// How many of the slots there are up to the last that has a DSP. With none, no one can be invited.
    pub fn slots_up_to_bidders(&self, slots: &[SlotRequest<'_>]) -> usize {
        let has_bidders = |slot| !self.exchange.placements_of(slot).is_empty();
        slots.iter().rposition(|wanted| self.find_slot(&wanted.id).is_some_and(has_bidders)).map_or(0, |last| last + 1)
    }
}

impl Decider {
    /// Adds an invitation for every placement of the requested slots. It reserves nothing.
    pub fn invite(&mut self, resolved: &Resolved<'_, '_>, standing: Standing<'_>, auction: &mut Auction<'_>) {
        let (Standing { mut user, mut ledger, billing, now }, &Resolved { snapshot, slots, visitor, context, .. }) =
            (standing, resolved);
        let (root, now, observed) = (snapshot.root(), snapshot.calendar().moment(now), ledger);
        let mut page = Page::new(
            snapshot,
            visitor,
            context,
            Circumstances { user: user.as_mut(), funds: &mut ledger, billing, now },
        );
        for (requested, wanted) in slots.iter().enumerate().take(root.slots_up_to_bidders(slots)) {
            let Some(slot) = root.find_slot(&wanted.id) else { continue };
            let vacancies = page.vacancies(&root.slots[slot], wanted.count);
            let is_closed = vacancies == 0 || page.imp(requested).is_some_and(|imp| imp.is_closed);
            let of_slot = page.admit_slot(&root.slots[slot]).map_err(|refusal| refusal.reason).and(match billing {
                _ if is_closed => Err(Reason::NoRoom),
                Billing::Stopped => Err(Reason::JournalFailing),
                Billing::Open => Ok(()),
            });
            let placed = page.ads.len();
            self.fill(&mut page, slot, requested, wanted, None, &mut slot_rng(auction.seed, requested));
            if root.exchange.placements_of(slot).is_empty() {
                continue;
            }
            let bar =
                page.ads[placed..].last().filter(|_| page.ads.len() - placed == vacancies).map(|ad| ad.campaign.rank());
            let matches = root.matcher.matches(root.exchange_group(slot), &self.terms, &mut self.search);
            let matches: SmallVec<[_; 16]> =
                matches.map(|entry| Entry::at(entry as usize - root.campaigns.len(), &root.exchange)).collect();
            for placement in root.exchange.placements_of(slot) {
                let mut invitation = price(&page, observed, &matches, requested, placement);
                let outcome = of_slot.and_then(|()| qualify(&page, observed, &matches, bar, &mut invitation));
                invitation.refusal = outcome.err().map(Into::into);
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

fn price(page: &Page<'_, '_>, ledger: &Ledger, matches: &[Entry], requested: usize, position: usize) -> Invitation {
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
    page: &Page<'_, '_>,
    mut ledger: &Ledger,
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
                crate::budget::Funds::hold(&mut ledger, &page.demand_of_deal(deal))
                    .map_err(|shortfall| shortfall.reason())
            });
            invitation.deals.extend(outcome.is_ok().then_some(at));
            refusal = refusal.or(outcome);
        }
    }
    refusal
}
