//! Counts what no one waits for, so that the journal gets one entry for many requests, ads or beacons.

use adshard_engine::decision::{AdPlace, Decision};
use adshard_engine::event::{Beacon, CohortId, Cohorts, Entry, Metric, PackedLabels};
use adshard_engine::reason::Reason;
use adshard_engine::snapshot::Snapshot;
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
    counts: HashMap<(Counted, CohortId), u64>,
    beacons: HashMap<Vec<u8>, Vec<(Beacon, u64)>>,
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
        if is_new_hour || self.counts.len() + self.beacons.len() >= MAX_COUNTS {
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
        decision.slots.iter().filter_map(|slot| Some(Counted::NoFill(slot.slot, slot.no_fill?))).for_each(&mut add);
        let mut last = None;
        for ad in &decision.ads {
            let is_first = last.replace(ad.requested) != Some(ad.requested);
            add(Counted::Served(ad.place, if is_first { Metric::Filled } else { Metric::FurtherAds }));
        }
    }

    pub(super) fn count_beacon(&mut self, labels: PackedLabels<'_>, beacon: Beacon, weight: u64) {
        let counts = self.beacons.entry_ref(labels.0).or_default();
        match counts.iter_mut().find(|(known, _)| *known == beacon) {
            Some((_, count)) => *count += weight,
            None => counts.push((beacon, weight)),
        }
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
                Counted::Served(place, metric) => write(place.labels(root, cohort, buffer), metric, count),
                Counted::NoFill(slot, reason) => {
                    let labels =
                        PackedLabels::join(PackedLabels::NO_CREATIVE, &root.slots[slot as usize].id, cohort, buffer);
                    write(labels, Metric::NoFill(reason), count);
                }
            }
        }
        for (labels, counts) in self.beacons.drain() {
            counts.into_iter().for_each(|(beacon, count)| write(PackedLabels(&labels), Metric::Beacon(beacon), count));
        }
    }
}
