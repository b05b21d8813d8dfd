//! Hands partitions from one shard to another.
//!
//! The receiver expects them first, and keeps their jobs waiting. The giver then takes them out, and closes its segment of
//! the journal. Once that is durable the receiver takes them in, and goes on in a new epoch, whose entries come after the giver's.

use adshard_engine::device::User;
use adshard_engine::event::Epoch;
use adshard_engine::partition::{Partition, ShardId};
use adshard_engine::time::Second;
use rand::RngExt;

use super::{BatchNumber, Elsewhere, State};

/// All that a shard had for some partitions.
pub struct Parcel {
    /// Each as a checkpoint has it, and its count of decisions.
    partitions: Vec<(Partition, Vec<u8>, u64)>,
    cached: [Vec<(u128, Box<str>, Second)>; 2],
}

impl State {
    #[inline]
    pub(super) fn expect_owned(&self, partition: Partition) -> Result<(), Elsewhere> {
        let owner = self.setup.table.owner(partition);
        if owner == self.id { Ok(()) } else { Err(Elsewhere(owner)) }
    }

    /// A request without an ID can be decided by any shard that has a partition.
    #[inline]
    pub(crate) fn expect_home(&mut self, user: Option<User>) -> Result<(), Elsewhere> {
        match user {
            Some(user) => self.expect_owned(user.partition),
            None if self.owned.is_empty() => {
                Err(Elsewhere(self.setup.table.owner(Partition::of_hash(self.rng.random()))))
            }
            None => Ok(()),
        }
    }

    /// Of partitions that the shard does not have. The owner may be [`ShardId::ARRIVING`].
    pub fn route(&mut self, partitions: &[Partition], owner: ShardId) {
        self.setup.table.give(partitions, owner);
        self.owned = self.setup.table.owned_by(self.id).collect();
    }

    /// They must be sorted. The parcel may be acquired once the batch is durable.
    pub fn release(&mut self, partitions: &[Partition], to: ShardId, now: Second) -> (Parcel, BatchNumber) {
        let is_leaving = |partition| partitions.binary_search(&partition).is_ok();
        self.route(partitions, to);
        self.owed.retain(|(_, ad)| !is_leaving(ad.partition));
        let drain = |&partition: &Partition| {
            let mut bytes = Vec::new();
            self.counts.drain(partition, now, &mut bytes);
            (partition, bytes, std::mem::take(&mut self.uses[partition.index()].decisions))
        };
        let parcel = Parcel {
            partitions: partitions.iter().map(drain).collect(),
            cached: self.caches.each_mut().map(|cache| cache.take(is_leaving)),
        };
        self.write_tally();
        (parcel, self.batches.close())
    }

    /// The epoch must be later than any other.
    pub fn acquire(&mut self, Parcel { partitions, cached }: Parcel, epoch: Epoch) {
        self.begin_epoch(epoch);
        // What was admitted once is not turned away for lack of room.
        self.limit_memory(usize::MAX);
        for (partition, bytes, decisions) in &partitions {
            self.counts.restore(*partition, bytes).expect("it was written just now");
            self.uses[partition.index()].decisions = *decisions;
        }
        self.limit_memory(self.setup.user_bytes);
        let partitions = Vec::from_iter(partitions.into_iter().map(|(partition, ..)| partition));
        let owed = self.counts.notices.ads().filter(|ad| partitions.binary_search(&ad.partition).is_ok());
        self.owed.extend(owed.map(|ad| (BatchNumber::default(), ad)));
        self.caches.iter_mut().zip(cached).for_each(|(cache, texts)| cache.restore(texts));
        self.route(&partitions, self.id);
    }

    pub fn begin_epoch(&mut self, epoch: Epoch) {
        self.setup.epoch = epoch;
        self.batches.begin_epoch(epoch);
    }

    pub(super) fn limit_memory(&mut self, bytes: usize) {
        self.counts.attribution.set_limit(bytes / 2);
        self.counts.users.set_limit(bytes);
        self.counts.notes.set_limit(bytes);
    }

    /// By partition, since the server started.
    pub(crate) fn loads(&self) -> Vec<u64> {
        self.uses.iter().map(|used| used.decisions).collect()
    }
}
