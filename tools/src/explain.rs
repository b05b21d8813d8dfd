//! Explains a request away from the shards: for a user who has seen nothing, and with no spend.

use adshard_engine::auction::{Auction, Refusal};
use adshard_engine::budget::Ledger;
use adshard_engine::decision::{self, BidOutcome, Billing, Decider, Explanation, Focus, Standing};
use adshard_engine::frequency::Record;
use adshard_engine::log::LoggedDecision;
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_storage::DataFolder;
use anyhow::Result;

use crate::input;

/// At its time and on its catalog version, with the bids that it had.
pub(crate) fn logged(folder: &DataFolder, logged: &LoggedDecision<'_>, focus: Focus<'_>) -> Result<Explanation> {
    let (snapshot, user) =
        (input::stored_snapshot(folder, logged.catalog_version)?, logged.user.map(|_| Record::default()));
    let mut explanation = offline(&snapshot, &logged.request(), user, logged.at.second, focus)?;
    for (slot, logged) in explanation.slots.iter_mut().zip(&logged.slots) {
        slot.bids = logged.bids.iter().map(BidOutcome::from).collect();
        // The log says who won, whatever would win without those bids, counts and spend.
        for outcome in &mut slot.campaigns {
            let ad = logged.ads.iter().map(|labels| labels.unpack()).find(|ad| ad.campaign == outcome.campaign);
            (outcome.reason, outcome.detail) = match (ad, outcome.reason) {
                (Some(ad), _) => (None, format!("creative `{}`", ad.creative)),
                (None, None) => {
                    let detail = "it matches, and lost then to a bid, a draw, its caps or its budget";
                    (logged.no_fill.or(Some(Reason::Outranked)), detail.into())
                }
                (None, Some(_)) => continue,
            };
        }
    }
    Ok(explanation)
}

pub(crate) fn offline(
    snapshot: &Snapshot,
    request: &AdRequest<'_>,
    user: Option<Record>,
    now: Second,
    focus: Focus<'_>,
) -> Result<Explanation> {
    let (ledger, mut decider) = (&Ledger::default(), Decider::default());
    let (standing, mut auction) =
        (Standing { user, ledger, billing: Billing::Open, now }, Auction::new(rand::random(), ledger));
    let resolved = decider.resolve(snapshot, request);
    decider.invite(&resolved, standing.clone(), &mut auction);
    for invitation in &mut auction.invitations {
        invitation
            .refusal
            .get_or_insert(Refusal::new(Reason::NoBid, "it would be asked, but only a running server calls DSPs"));
    }
    Ok(decision::explain(snapshot, request, standing, focus, Some(&mut auction), &mut rand::rng())?)
}
