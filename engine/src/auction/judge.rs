//! The filter chain: whether a bid may compete. The first rule that it breaks is its reason.

use std::cmp::Reverse;

use super::{Auction, Bid, Candidate, Conversion, Format, Imp, Invitation, Refusal};
use crate::catalog::Tier;
use crate::event::EventKind;
use crate::exchange::filter::{Blocks, has};
use crate::exchange::{ArchivedDsp, ArchivedSupply};
use crate::frequency::{Cap, Scope, Window};
use crate::money::Money;
use crate::names::digest;
use crate::reason::Reason;
use crate::request::AdRequest;
use crate::snapshot::Snapshot;

/// Of the native assets that a slot asks for: the title and the image.
const SLOTS_REQUIRED_ASSETS: [u32; 2] = [1, 2];

fn expect(holds: bool, reason: Reason, detail: impl FnOnce() -> String) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal { reason, detail: detail() }) }
}

impl<'a> Auction<'a> {
    pub fn enter(&mut self, snapshot: &Snapshot, request: &AdRequest<'_>, invitation: usize, bid: Bid<'a>) {
        let mut candidate = Candidate {
            invitation,
            bid,
            deal: None,
            rank: (Tier::Standard, Reverse(Money::default())),
            draw: xxhash_rust::xxh3::xxh3_64_with_seed(&self.candidates.len().to_le_bytes(), self.seed) as u32,
            conversion: Conversion::NONE,
            least_price: Money::default(),
            clearing_price: None,
            min_to_win: None,
            refusal: None,
            lost_to: Tier::Standard,
            caps: Default::default(),
            marks: Vec::new(),
            style: None,
        };
        let judge = Judge { snapshot, request, invitation: &self.invitations[invitation] };
        let outcome = judge.price(&mut candidate).and_then(|()| judge.creative(&mut candidate));
        // Until a decision has placed it.
        candidate.refusal = Some(outcome.err().unwrap_or(Reason::Outranked.into()));
        self.candidates.push(candidate);
    }
}

struct Judge<'j, 'r> {
    snapshot: &'j Snapshot,
    request: &'j AdRequest<'r>,
    invitation: &'j Invitation,
}

impl Judge<'_, '_> {
    fn dsp(&self) -> &ArchivedDsp {
        &self.snapshot.root().exchange.dsps[self.invitation.dsp]
    }

    fn price(&self, candidate: &mut Candidate<'_>) -> Result<(), Refusal> {
        let (root, invitation, bid) = (self.snapshot.root(), self.invitation, &mut candidate.bid);
        bid.fault.take().map_or(Ok(()), Err)?;
        if !bid.deal.is_empty() {
            let offered = invitation.deals.iter().find(|&&deal| root.exchange.deals[deal].id == *bid.deal);
            candidate.deal = Some(*offered.ok_or_else(|| Refusal::new(Reason::UnknownDeal, &bid.deal))?);
        }
        let deal = candidate.deal.map(|deal| &root.exchange.deals[deal]);
        expect(deal.is_some() || invitation.is_open, Reason::UnknownDeal, || "only deals were offered".into())?;
        expect(
            deal.is_none_or(|deal| deal.seats.is_empty() || has(&deal.seats, &bid.seat)),
            Reason::BlockedSeat,
            || bid.seat.to_string(),
        )?;

        let estimate =
            root.exchange.placements[invitation.placement].estimate_cpm.as_ref().map(|estimate| estimate.get());
        let price = match (bid.price.filter(|&price| price > Money::default()), estimate.filter(|_| deal.is_none())) {
            (Some(price), _) => price,
            (None, Some(estimate)) => {
                (candidate.rank.1.0, bid.price) = (estimate, None);
                let of_pod = self.request.imp(invitation.requested).map(|imp| imp.floor_for(bid.seconds));
                return expect(
                    estimate >= invitation.floor.max(of_pod.unwrap_or_default()),
                    Reason::BelowFloor,
                    String::new,
                );
            }
            (None, None) => return Err(Reason::NoPrice.into()),
        };
        // OpenRTB's default is USD, but a bidder that names no currency means the only one that it was offered.
        if bid.currency.is_empty() {
            bid.currency = self.dsp().currency.to_string().into();
        }
        let rate = root.exchange.rate(&bid.currency, &root.settings.currency);
        candidate.conversion =
            invitation.conversion.with_rate(rate.ok_or_else(|| Refusal::new(Reason::UnknownCurrency, &bid.currency))?);
        candidate.least_price = deal.map_or(invitation.least_price, |deal| invitation.deal_price(deal, self.request));
        if !bid.currency.eq_ignore_ascii_case(&self.dsp().currency) {
            candidate.least_price = candidate.conversion.price_for(invitation.conversion.worth(candidate.least_price));
        }
        let fixed = deal.filter(|deal| deal.is_fixed_price() && price >= candidate.least_price);
        let worth = candidate.conversion.worth(if fixed.is_some() { candidate.least_price } else { price });
        candidate.rank = (deal.map_or(Tier::Standard, |deal| deal.tier.get()), Reverse(worth));
        let is_enough = price >= candidate.least_price
            && self.request.imp(invitation.requested).is_none_or(|imp| worth >= imp.floor_for(bid.seconds));
        expect(is_enough, Reason::BelowFloor, || {
            format!("it bid {price} {}, and needed {}", bid.currency, candidate.least_price)
        })
    }

    fn creative(&self, candidate: &mut Candidate<'_>) -> Result<(), Refusal> {
        let (exchange, dsp) = (&self.snapshot.root().exchange, self.dsp());
        let (placement, imp) =
            (&exchange.placements[self.invitation.placement], self.request.imp(self.invitation.requested));
        let supply = &exchange.slots[placement.slot.to_native() as usize];
        let is_for_video =
            imp.map_or(supply.video.is_some() && supply.sizes.is_empty(), |imp| !imp.takes(Format::Banner));
        candidate.bid.format.get_or_insert(if is_for_video { Format::Video } else { Format::Banner });
        let bid = &candidate.bid;
        if self.snapshot.root().inventory.needs_marks {
            candidate.marks = bid.marks(&dsp.id, &self.snapshot.root().inventory);
        }
        let is_playable =
            !self.request.wishes().lacks_player || !matches!(bid.format, Some(Format::Video | Format::Audio));
        expect(is_playable, Reason::WrongFormat, || "the web tag plays no VAST".into())?;
        fits(bid, supply, imp)?;
        let is_countable = dsp.click_rate.is_none() || imp.is_none() || bid.format != Some(Format::Banner);
        expect(is_countable, Reason::WrongFormat, || {
            "an upstream caller would not tell us of a banner's clicks".into()
        })?;
        expect(dsp.approved.as_ref().is_none_or(|approved| has(approved, &bid.creative)), Reason::Unreviewed, || {
            bid.creative.to_string()
        })?;
        if let Some(context) = &self.request.context {
            expect(context.admits_seat([&bid.seat, &dsp.id]), Reason::BlockedSeat, || bid.seat.to_string())?;
            (&**context, imp).admit(bid)?;
        }
        for position in placement.filters.iter().map(|position| position.to_native() as usize) {
            let filter = &exchange.filters[position];
            let named = |refusal: Refusal| Refusal {
                detail: format!("{}, by filter `{}`", refusal.detail, filter.id),
                ..refusal
            };
            filter.check(bid, self.snapshot.words(position)).map_err(named)?;
            if let Some(seconds) = filter.repeat_seconds.as_ref() {
                let scope = Scope::Bid { dsp: &dsp.id, creative: fingerprint(bid) };
                candidate.caps.push(Cap::new(scope, EventKind::Impression, Window::Rolling(seconds.to_native()), 1));
            }
        }
        candidate.caps.sort_unstable();
        candidate.caps.dedup();
        let terms = [&dsp.terms].into_iter().chain(candidate.deal.map(|deal| &exchange.deals[deal].terms));
        candidate.caps.extend(terms.flat_map(|terms| Cap::unpack(&terms.caps)).copied());
        Ok(())
    }
}

/// The same for bids of one creative.
pub(crate) fn fingerprint(bid: &Bid<'_>) -> u128 {
    let Bid { creative, content, markup, win_url, .. } = bid;
    digest(
        0,
        [creative, &content.image_url, &content.title, markup]
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or(win_url),
    )
}

fn fits(bid: &Bid<'_>, supply: &ArchivedSupply, imp: Option<&Imp<'_>>) -> Result<(), Refusal> {
    let (format, own) = (bid.format.unwrap_or_default(), imp.filter(|imp| imp.has_own_formats()));
    expect(
        !bid.markup.is_empty() || !bid.win_url.is_empty() && format != Format::Native,
        Reason::NoMarkup,
        String::new,
    )?;
    let offered = [!supply.sizes.is_empty(), supply.video.is_some(), false, supply.native.is_some()];
    let is_offered =
        own.is_some() || offered == [false; 4] || offered[format as usize] || imp.is_some_and(|imp| imp.is_video_only);
    expect(is_offered && imp.is_none_or(|imp| imp.takes(format)), Reason::WrongFormat, || {
        format!("no {} was asked for", format.name())
    })?;
    match format {
        Format::Banner => {
            let of_slot = || supply.sizes.is_empty() || supply.sizes.contains(&bid.size.map(Into::into));
            let fits = bid.size.contains(&0)
                || own.map_or_else(of_slot, |imp| imp.sizes.is_empty() || imp.sizes.contains(&bid.size));
            expect(fits, Reason::WrongSize, || format!("{}x{}", bid.size[0], bid.size[1]))
        }
        Format::Native => {
            let count = supply.native.as_ref().map_or(0, |native| 1 + usize::from(native.needs_image));
            let required = own.map_or(&SLOTS_REQUIRED_ASSETS[..count], |imp| &imp.required_assets);
            let missing = required.iter().find(|id| !bid.content.asset_ids.contains(id));
            missing.map_or(Ok(()), |id| Err(Refusal::new(Reason::WrongFormat, format!("it lacks asset {id}"))))
        }
        Format::Video | Format::Audio => {
            let video = supply.video.as_ref().filter(|_| format == Format::Video);
            let within = video.is_none_or(|video| {
                (video.seconds[0]..=video.seconds[1]).contains(&rkyv::rend::u32_le::from(bid.seconds))
            });
            let fits = bid.seconds == 0 || within && imp.is_none_or(|imp| imp.takes_length(bid.seconds));
            expect(fits, Reason::WrongSize, || format!("it is {} s long", bid.seconds))?;
            let of_slot = |mime: &String| {
                video.is_none_or(|video| video.mimes.iter().any(|known| known.eq_ignore_ascii_case(mime)))
            };
            let plays = |mime: &String| own.map_or_else(|| of_slot(mime), |imp| imp.plays(mime));
            let mimes = &bid.content.mimes;
            expect(mimes.is_empty() || mimes.iter().any(plays), Reason::WrongFormat, || {
                format!("it has only {:.256}", mimes.join(", "))
            })
        }
    }
}
