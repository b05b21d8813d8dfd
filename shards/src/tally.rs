//! Counts requests and served ads, so that the journal gets one entry for many of them.

use adshard_engine::decision::{AdPlace, Decision};
use adshard_engine::event::Entry;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Moment;
use adshard_storage::journal;
use hashbrown::HashMap;

use crate::commit::MAX_PENDING_BYTES;

/// Emptying a table takes as long as it is large, and an event may need it emptied for a single ad.
const MAX_KEPT_CAPACITY: usize = 4096;

#[derive(Default)]
pub(crate) struct Tally {
    /// By the slot's position in the snapshot: requests, and those that were filled.
    requests: HashMap<u32, (u64, u64)>,
    served: HashMap<AdPlace, u64>,
    /// All that is counted is from this one second, so none of it lands in the wrong hour.
    at: Option<Moment>,
    labels: Vec<u8>,
}

impl Tally {
    #[inline]
    pub(crate) fn count(&mut self, decision: &Decision<'_>, at: Moment, snapshot: &Snapshot, batch: &mut Vec<u8>) {
        if self.at != Some(at) {
            self.write(snapshot, batch);
            self.at = Some(at);
        }
        for &(slot, is_filled) in &decision.slots {
            let (requests, filled) = self.requests.entry(slot).or_default();
            *requests += 1;
            *filled += u64::from(is_filled);
        }
        decision.ads.iter().for_each(|ad| *self.served.entry(ad.place).or_default() += 1);
    }

    /// Call this before the snapshot changes, and before an event is written, which must not precede its ad.
    pub(crate) fn write(&mut self, snapshot: &Snapshot, batch: &mut Vec<u8>) {
        let Some(at) = self.at.take() else { return };
        // While the disk fails, this is all that is added to the batch, and it must not grow without end.
        let mut write = |entry: &Entry<'_>| (batch.len() < MAX_PENDING_BYTES).then(|| journal::encode(entry, batch));
        for (slot, (requests, filled)) in self.requests.drain() {
            write(&Entry::Requests { at, slot: &snapshot.root().slots[slot as usize].id, requests, filled });
        }
        for (place, count) in self.served.drain() {
            write(&Entry::Served { at, labels: place.labels(snapshot.root(), &mut self.labels), count });
        }
        self.served.shrink_to(MAX_KEPT_CAPACITY);
    }
}
