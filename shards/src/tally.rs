//! Counts requests by slot, so that the journal gets one entry for many of them.

use adshard_engine::event::Entry;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Moment;
use adshard_storage::journal;

use crate::commit::MAX_PENDING_BYTES;

#[derive(Default)]
pub(crate) struct RequestTally {
    /// By the slot's position in the snapshot: requests, and those that were filled.
    counts: Vec<(u64, u64)>,
    asked: Vec<u32>,
    /// All that is counted is from this one second, so none of it lands in the wrong hour.
    at: Option<Moment>,
}

impl RequestTally {
    pub(crate) fn count(&mut self, slots: &[(u32, bool)], at: Moment, snapshot: &Snapshot, batch: &mut Vec<u8>) {
        if self.at != Some(at) {
            self.write(snapshot, batch);
            self.at = Some(at);
            self.counts.resize(snapshot.root().slots.len(), (0, 0));
        }
        for &(slot, is_filled) in slots {
            let (requests, filled) = &mut self.counts[slot as usize];
            self.asked.extend((*requests == 0).then_some(slot));
            *requests += 1;
            *filled += u64::from(is_filled);
        }
    }

    /// Call this before the snapshot changes.
    pub(crate) fn write(&mut self, snapshot: &Snapshot, batch: &mut Vec<u8>) {
        let Some(at) = self.at.take() else { return };
        for slot in self.asked.drain(..).map(|slot| slot as usize) {
            let (requests, filled) = std::mem::take(&mut self.counts[slot]);
            // While the disk fails, this is all that is added to the batch, and it must not grow without end.
            if batch.len() < MAX_PENDING_BYTES {
                journal::encode(
                    &Entry::Requests { at, slot: &snapshot.root().slots[slot].id, requests, filled },
                    batch,
                );
            }
        }
    }
}
