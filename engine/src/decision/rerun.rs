//! Decides logged requests again, with their logged bids, against any catalog.

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::{Billing, Circumstances, Decider, Served, Standing};
use crate::auction::{Auction, Bid, Content, Format};
use crate::budget::{Ledger, Trial};
use crate::frequency::Record;
use crate::log::{LoggedBid, LoggedDecision, LoggedOffer};
use crate::snapshot::Snapshot;

/// Every request finds a new user and unspent budgets, so that only the catalog makes a difference.
pub struct Rerun<'s> {
    snapshot: &'s Snapshot,
    decider: Decider,
    ledger: Ledger,
}

impl<'s> Rerun<'s> {
    pub fn new(snapshot: &'s Snapshot) -> Rerun<'s> {
        Rerun { snapshot, decider: Decider::default(), ledger: Ledger::default() }
    }

    /// For each of its slots: the campaigns and DSPs that get it, each with its creative, or else the reason for none.
    pub fn decide(&mut self, logged: &LoggedDecision<'_>) -> Vec<String> {
        let (snapshot, ledger, request) = (self.snapshot, &self.ledger, logged.request());
        let (root, seed, now) = (snapshot.root(), u128::from_be_bytes(logged.request_id) as u64, logged.at.second);
        let (mut user, mut auction) = (logged.user.map(|_| Record::default()), Auction::new(seed, ledger));
        let resolved = self.decider.resolve(snapshot, &request);
        let standing = Standing { user: user.clone(), ledger, billing: Billing::Open, now };
        self.decider.invite(&resolved, standing, &mut auction);
        for at in 0..auction.invitations.len() {
            let invitation = &auction.invitations[at];
            let (dsp, placement) =
                (&root.exchange.dsps[invitation.dsp].id, &root.exchange.placements[invitation.placement].id);
            let bids = logged.slots[invitation.requested]
                .bids
                .iter()
                .filter(|bid| *dsp == bid.dsp && *placement == bid.placement);
            if invitation.refusal.is_none() {
                bids.filter_map(bid_of).for_each(|bid| auction.enter(snapshot, &request, at, bid));
            }
        }
        let (funds, now) = (&mut Trial::of(ledger), snapshot.calendar().moment(now));
        let circumstances = Circumstances { user: user.as_mut(), funds, billing: Billing::Open, now };
        let decision =
            self.decider.decide(resolved, circumstances, Some(&mut auction), &mut SmallRng::seed_from_u64(seed));
        let mut outcomes = vec![String::from("(unknown slot)"); request.slots.len()];
        for slot in &decision.slots {
            let name = |served| match served {
                Served::Campaign(ad) => format!("{}/{}", ad.campaign.id, ad.creative.id),
                Served::Bid(winner) => {
                    let candidate = &auction.candidates[winner.candidate];
                    let dsp = &root.exchange.dsps[auction.invitations[candidate.invitation].dsp].id;
                    format!("{dsp}/{} at {}", candidate.bid.creative, candidate.paid())
                }
            };
            let names = Vec::from_iter(decision.served().filter(|ad| ad.requested() == slot.seat.requested).map(name));
            outcomes[slot.seat.requested] =
                slot.no_fill.map_or_else(|| names.join(", "), |reason| format!("({reason})"));
        }
        outcomes
    }
}

/// Its markup is not logged, and is taken to have had all that was needed.
fn bid_of<'l>(logged: &LoggedBid<'l>) -> Option<Bid<'l>> {
    let LoggedOffer { price, currency, advertiser, category, format, size, seconds } = logged.offer?;
    let [advertisers, categories] =
        [advertiser, category].map(|name| (!name.is_empty()).then(|| name.into()).into_iter().collect());
    let [title, image_url, landing_url] = ["-", "https://-/", "https://-/"].map(Into::into);
    Some(Bid {
        price,
        currency: currency.into(),
        creative: logged.creative.into(),
        deal: logged.deal.into(),
        format: Format::ALL.get(usize::from(format)).map(|&(format, _)| format),
        markup: [logged.creative, " "].concat().into(),
        content: Content { title, image_url, landing_url, asset_ids: vec![1, 2], ..Content::default() },
        advertisers,
        categories,
        size,
        seconds,
        ..Bid::default()
    })
}
