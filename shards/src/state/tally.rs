//! Counts what no one waits for, so that the journal gets one entry for many requests, ads or beacons.

use adshard_engine::auction::{Auction, Candidate, Invitation};
use adshard_engine::decision::{AdPlace, Decision, Served};
use adshard_engine::event::{CohortId, Cohorts, Entry, Metric, PackedLabels};
use adshard_engine::reason::Reason;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::Moment;
use hashbrown::HashMap;

use super::Batches;

/// Emptying a table takes as long as it is large, and every batch needs it emptied. Nor should that be a pause.
const MAX_COUNTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted {
    NoFill(u32, Reason),
    Served(AdPlace, Metric),
}

#[derive(Default)]
pub(super) struct Tally {
    pub cohorts: Cohorts,
    pub totals: super::Totals,
    counts: HashMap<(Counted, CohortId), u64>,
    /// What is not known by its place in the live snapshot: beacons, and auctions, which may outlast that.
    by_labels: HashMap<Vec<u8>, Vec<(Metric, u64)>>,
    /// All that is counted is from the local hour of this moment.
    at: Option<Moment>,
    labels: Vec<u8>,
}

impl Tally {
    /// Call this before counting anything, and before taking a cohort's ID.
    #[inline]
    pub(super) fn prepare(&mut self, now: Moment, snapshot: &Snapshot, batches: &mut Batches) {
        let hour = |at: Moment| (at.local_seconds() / 3600, at.offset_seconds);
        let is_new_hour = self.at.is_some_and(|at| hour(at) != hour(now));
        if is_new_hour || self.counts.len() + self.by_labels.len() >= MAX_COUNTS {
            self.write(snapshot, batches);
        }
        if is_new_hour {
            self.cohorts = Cohorts::default();
        }
        self.at = Some(now);
    }

    #[inline]
    pub(super) fn count(&mut self, decision: &Decision<'_>, cohort: CohortId) {
        let mut add = |counted| *self.counts.entry((counted, cohort)).or_default() += 1;
        decision
            .slots
            .iter()
            .filter_map(|slot| Some(Counted::NoFill(slot.seat.position, slot.no_fill?)))
            .for_each(&mut add);
        for (served, metric) in with_metrics(decision) {
            if let Served::Campaign(ad) = served {
                add(Counted::Served(ad.place, metric));
            }
        }
    }

    pub(super) fn count_auction(
        &mut self,
        snapshot: &Snapshot,
        decision: &Decision<'_>,
        auction: &Auction<'_>,
        cohort: CohortId,
    ) {
        for (slot, reason) in decision.slots.iter().filter_map(|slot| Some((slot.seat.slot, slot.no_fill?))) {
            self.count_no_fill(&slot.label, reason, cohort);
        }
        let (all, buffer, cohort) = (&mut self.by_labels, &mut self.labels, self.cohorts.packed(cohort));
        for (served, metric) in with_metrics(decision) {
            let labels = match served {
                Served::Campaign(ad) => ad.place.labels(snapshot, cohort, buffer),
                Served::Bid(winner) => auction.labels(snapshot.root(), winner.candidate, cohort, buffer),
            };
            add(all, labels, [metric], 1);
        }
    }

    /// Calls and bids have no cohort. They are many, and would multiply the reports' rows.
    pub(super) fn count_bidding(&mut self, root: &ArchivedRoot, auction: &Auction<'_>) {
        let (all, buffer) = (&mut self.by_labels, &mut self.labels);
        let names = |candidate: &Candidate<'_>| auction.invitations[candidate.invitation].names(root, candidate.deal);
        // A stored bid was counted when it was made.
        let is_new = |candidate: &&Candidate<'_>| candidate.bid.shelved().is_none();
        let is_stored = |invitation: &Invitation| !invitation.was_asked && invitation.refusal.is_none();
        for (at, invitation) in auction.invitations.iter().enumerate().filter(|(_, it)| !is_stored(it)) {
            let outcome =
                invitation.refusal.as_ref().map_or(Metric::Answered, |refusal| Metric::Silent(refusal.reason));
            let metrics = invitation.was_asked.then_some(Metric::Asked).into_iter().chain([outcome]);
            add(all, PackedLabels::of_bid(invitation.names(root, None), "", &[], buffer), metrics, 1);
            for &deal in invitation.deals.iter().filter(|_| invitation.was_asked) {
                let is_taken = auction.candidates.iter().any(|bid| bid.invitation == at && bid.deal == Some(deal));
                let is_late = outcome == Metric::Silent(Reason::Timeout);
                let metrics = [
                    Some(Metric::Offered),
                    is_taken.then_some(Metric::Taken),
                    is_late.then_some(Metric::OfferTimedOut),
                ];
                add(
                    all,
                    PackedLabels::of_bid(invitation.names(root, Some(deal)), "", &[], buffer),
                    metrics.into_iter().flatten(),
                    1,
                );
            }
        }
        for candidate in auction.candidates.iter().filter(is_new) {
            let lost = candidate.refusal.as_ref().map(|refusal| Metric::Lost(refusal.reason));
            add(
                all,
                PackedLabels::of_bid(names(candidate), "", &[], buffer),
                lost.into_iter().chain([Metric::Bids]),
                1,
            );
        }
    }

    pub(super) fn count_no_fill(&mut self, slot: &str, reason: Reason, cohort: CohortId) {
        let labels =
            PackedLabels::join(PackedLabels::NO_CREATIVE, [slot, ""], self.cohorts.packed(cohort), &mut self.labels);
        add(&mut self.by_labels, labels, [Metric::NoFill(reason)], 1);
    }

    /// Under the names of its first placement.
    pub(super) fn count_call(&mut self, names: [&str; 4]) {
        add(&mut self.by_labels, PackedLabels::of_bid(names, "", &[], &mut self.labels), [Metric::Calls], 1);
    }

    pub(super) fn count_labels(&mut self, labels: PackedLabels<'_>, metric: Metric, weight: u64) {
        add(&mut self.by_labels, labels, [metric], weight);
    }

    /// Call this before the snapshot changes, and before a batch goes, so that no event is durable without its ad.
    pub(super) fn write(&mut self, snapshot: &Snapshot, batches: &mut Batches) {
        let (Some(at), root) = (self.at, snapshot.root()) else { return };
        // While the disk fails, this is all that is added to the batch, and it must not grow without end.
        let mut write = |labels: PackedLabels<'_>, metric, count| {
            if !batches.is_overfull() {
                batches.append(&Entry::Tally { at, labels, metric, count });
            }
        };
        for ((counted, cohort), count) in self.counts.drain() {
            let (cohort, buffer) = (self.cohorts.packed(cohort), &mut self.labels);
            match counted {
                Counted::Served(place, metric) => {
                    self.totals.add_served(place.slot, metric, count);
                    write(place.labels(snapshot, cohort, buffer), metric, count);
                }
                Counted::NoFill(slot, reason) => {
                    let labels = PackedLabels::join(
                        PackedLabels::NO_CREATIVE,
                        [&root.slots[slot as usize].label, ""],
                        cohort,
                        buffer,
                    );
                    self.totals.add(labels, [(Metric::NoFill(reason), count.into())].into_iter());
                    write(labels, Metric::NoFill(reason), count);
                }
            }
        }
        for (labels, counts) in self.by_labels.drain() {
            self.totals.add(PackedLabels(&labels), counts.iter().map(|&(metric, count)| (metric, count.into())));
            counts.into_iter().for_each(|(metric, count)| write(PackedLabels(&labels), metric, count));
        }
    }
}

#[inline]
fn with_metrics<'d, 's>(decision: &'d Decision<'s>) -> impl Iterator<Item = (Served<'d, 's>, Metric)> {
    let mut last = None;
    decision.served().map(move |served| {
        let is_first = last.replace(served.requested()) != Some(served.requested());
        (served, if is_first { Metric::Filled } else { Metric::FurtherAds })
    })
}

fn add(
    all: &mut HashMap<Vec<u8>, Vec<(Metric, u64)>>,
    labels: PackedLabels<'_>,
    metrics: impl IntoIterator<Item = Metric>,
    weight: u64,
) {
    let counts = all.entry_ref(labels.0).or_default();
    for metric in metrics {
        match counts.iter_mut().find(|(known, _)| *known == metric) {
            Some((_, count)) => *count += weight,
            None => counts.push((metric, weight)),
        }
    }
}
