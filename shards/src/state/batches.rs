//! Group commit: entries gather while the batch before them is being synced. One batch is away at a time.

use std::collections::VecDeque;

use adshard_engine::decision::Billing;
use adshard_engine::event::{Entry, Epoch};
use adshard_engine::time::Second;
use adshard_storage::encode;
use adshard_storage::journal::Batch;

/// A disk that is this far behind counts as failing.
const MAX_PENDING_BYTES: usize = 64 << 20;
/// So does one that takes this long. It is within the time that a request has, so a click is still redirected.
const MAX_SYNC_SECONDS: u32 = 8;
/// A batch is written when it is this large, even if no one waits for it.
const FULL_BATCH_BYTES: usize = 1 << 20;

/// When a segment is closed. A report reads open segments whole, so they are kept small.
#[derive(Clone, Copy)]
pub struct SegmentLimits {
    pub bytes: usize,
    pub seconds: u32,
}

impl Default for SegmentLimits {
    fn default() -> SegmentLimits {
        SegmentLimits { bytes: 16 << 20, seconds: 600 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchNumber(u64);

#[derive(Default)]
pub struct Batches {
    limits: SegmentLimits,
    pending: Vec<u8>,
    /// What a stop adds, to be written before `pending`.
    queued: VecDeque<Vec<u8>>,
    spare: Vec<u8>,
    /// The last batch that was taken, that came back, that someone has asked for, and that must close its segment.
    taken: BatchNumber,
    synced: BatchNumber,
    wanted: BatchNumber,
    closing: BatchNumber,
    taken_at: Second,
    /// Of the segment that is open: since when, and its size.
    segment: Option<(Second, usize)>,
    is_failing: bool,
    epoch: Option<Epoch>,
    /// The next batch begins a stream of this.
    next_epoch: Option<Epoch>,
}

impl Batches {
    pub(super) fn new(limits: SegmentLimits) -> Batches {
        Batches { limits, ..Batches::default() }
    }

    #[inline]
    pub fn billing(&self) -> Billing {
        if self.is_failing || self.is_overfull() { Billing::Stopped } else { Billing::Open }
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.pending.len() > MAX_PENDING_BYTES
    }

    #[inline]
    pub(super) fn append(&mut self, entry: &Entry<'_>) {
        encode(entry, &mut self.pending);
    }

    /// The batch that makes all that has been appended durable.
    pub(super) fn commit(&mut self) -> BatchNumber {
        self.want(self.queued.len() as u64 + u64::from(!self.pending.is_empty()))
    }

    fn want(&mut self, batches: u64) -> BatchNumber {
        let number = BatchNumber(self.taken.0 + batches);
        self.wanted = self.wanted.max(number);
        number
    }

    /// For the many entries of a stop, which would otherwise make one huge segment.
    pub(super) fn append_in_parts(&mut self, entry: &Entry<'_>) {
        self.append(entry);
        if self.pending.len() >= FULL_BATCH_BYTES {
            self.queued.push_back(std::mem::take(&mut self.pending));
        }
    }

    /// Commits, and closes the segment.
    pub(super) fn close(&mut self) -> BatchNumber {
        self.closing = self.want(self.queued.len() as u64 + 1);
        self.closing
    }

    pub(super) fn begin_epoch(&mut self, epoch: Epoch) {
        if self.epoch.replace(epoch) != Some(epoch) {
            self.next_epoch = Some(epoch);
        }
    }

    /// Call this now and then. It closes an old segment, and notices a disk that neither works nor fails.
    pub(super) fn watch(&mut self, now: Second) {
        if self.segment.is_some_and(|(since, _)| now >= since.plus(self.limits.seconds)) {
            self.close();
        }
        if self.taken > self.synced && now > self.taken_at.plus(MAX_SYNC_SECONDS) && !self.is_failing {
            tracing::error!(
                "a sync of the journal has taken {MAX_SYNC_SECONDS} s, so paid ads and their events are refused"
            );
            self.is_failing = true;
        }
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.taken == self.synced && (self.wanted > self.taken || self.pending.len() >= FULL_BATCH_BYTES)
    }

    pub(super) fn take(&mut self, now: Second) -> Batch {
        let entries = self.queued.pop_front();
        let entries = entries.unwrap_or_else(|| std::mem::replace(&mut self.pending, std::mem::take(&mut self.spare)));
        (self.taken.0, self.taken_at) = (self.taken.0 + 1, now);
        let begins = self.next_epoch.take().inspect(|_| self.segment = None);
        let (_, bytes) = self.segment.get_or_insert((now, 0));
        *bytes += entries.len();
        let closes = *bytes >= self.limits.bytes || self.taken == self.closing;
        self.segment.take_if(|_| closes);
        Batch { entries, closes, begins }
    }

    /// The batch that was taken has come back durable.
    pub fn written(&mut self, batch: Batch) {
        (self.synced, self.is_failing, self.spare) = (self.taken, false, batch.entries);
        self.spare.clear();
    }

    /// An attempt to write it has failed. What it holds has been counted, so it is tried until it works.
    pub fn failed(&mut self) {
        self.is_failing = true;
    }

    /// Whether the batch is durable. It is false as soon as the disk fails, and `None` until one or the other.
    pub fn outcome(&self, batch: BatchNumber) -> Option<bool> {
        (self.synced >= batch || self.is_failing).then_some(self.synced >= batch)
    }
}

#[cfg(test)]
mod tests {
    use adshard_engine::device::{User, UserKey};
    use adshard_engine::partition::Partition;

    use super::*;

    fn entry(bytes: &[u8]) -> Entry<'_> {
        Entry::UserHolds { user: User { partition: Partition::new(0).unwrap(), key: UserKey([0; 12]) }, entries: bytes }
    }

    #[test]
    fn a_sync_that_hangs_stops_billing_until_it_returns() {
        let mut batches = Batches::default();
        batches.append(&entry(&[]));
        let (number, batch) = (batches.commit(), batches.take(Second(100)));
        batches.watch(Second(100 + MAX_SYNC_SECONDS));
        assert_eq!((batches.billing(), batches.outcome(number)), (Billing::Open, None));
        batches.watch(Second(101 + MAX_SYNC_SECONDS));
        assert_eq!((batches.billing(), batches.outcome(number)), (Billing::Stopped, Some(false)));
        batches.written(batch);
        assert_eq!((batches.billing(), batches.outcome(number)), (Billing::Open, Some(true)));
    }

    #[test]
    fn a_stop_goes_out_in_parts_of_which_the_last_closes_the_segment() {
        let (mut batches, mut closes) = (Batches::default(), Vec::new());
        (0..5).for_each(|_| batches.append_in_parts(&entry(&[0; FULL_BATCH_BYTES / 2])));
        let last = batches.close();
        while batches.is_due() {
            assert_eq!(batches.outcome(last), None);
            let batch = batches.take(Second(0));
            closes.push(batch.closes);
            batches.written(batch);
        }
        assert_eq!((closes, batches.outcome(last)), (vec![false, false, true], Some(true)));
    }
}
