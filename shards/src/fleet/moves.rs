//! Moves partitions between running shards, a few at a time.

use adshard_engine::event::Epoch;
use adshard_engine::partition::{Partition, ShardId};

use super::{Fleet, FleetError};
use crate::orders::Command;
use crate::state::Unchanged;

/// Their requests wait while they move, so a step has about this many users, and at most this many partitions.
const USERS_AT_ONCE: usize = 20_000;
const PARTITIONS_AT_ONCE: usize = 256;

impl Fleet {
    /// They are sorted, and all `from`'s. The epoch must be later than any other. After an error some have moved.
    pub async fn hand_over(
        &self,
        partitions: &[Partition],
        [from, to]: [ShardId; 2],
        epoch: Epoch,
    ) -> Result<(), FleetError> {
        let stats = self.stats().await?;
        if [from, to].iter().any(|shard| stats[shard.index()].journal_failing) {
            return Err(Unchanged::JournalFailing.into());
        }
        let giver = &stats[from.index()];
        let at_once = (USERS_AT_ONCE * giver.partitions / giver.users.max(1)).clamp(1, PARTITIONS_AT_ONCE);
        for some in partitions.chunks(at_once) {
            let _nothing_else_goes_by_owner = self.moving.write().await;
            self.ask(from, |done| Command::Settle(some.into(), done)).await?;
            self.ask(to, |done| Command::Route(some.into(), ShardId::ARRIVING, done)).await?;
            let (parcel, is_durable) = self.ask(from, |answer| Command::Release(some.into(), to, answer)).await?;
            if !is_durable {
                self.ask(from, |done| Command::Acquire(parcel, epoch, done)).await?;
                self.ask(to, |done| Command::Route(some.into(), from, done)).await?;
                return Err(Unchanged::JournalFailing.into());
            }
            self.ask(to, |done| Command::Acquire(parcel, epoch, done)).await?;
            self.table.send_modify(|table| table.give(some, to));
            self.ask_all(|done| Command::Route(some.into(), to, done)).await?;
        }
        Ok(())
    }

    /// Decisions by partition, since the server started.
    pub async fn loads(&self) -> Result<Vec<u64>, FleetError> {
        let all = self.ask_all(Command::Loads).await?;
        Ok(Partition::all().map(|partition| all.iter().map(|loads| loads[partition.index()]).sum()).collect())
    }
}
