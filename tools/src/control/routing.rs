//! Which shard owns which partitions, as operators have arranged it. It outlasts a restart with as many shards.

use std::collections::BTreeMap;
use std::time::Duration;

use adshard_engine::partition::{PARTITIONS, Partition, PartitionTable, ShardId};
use adshard_storage::registry::{Record, Registry};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Control, Mistake, now};

/// No move is made between shards whose loads differ by less than this share of their mean.
const TOLERATED_IMBALANCE: u64 = 50;

#[derive(Serialize, Deserialize)]
struct Owners {
    shards: usize,
    owners: Vec<ShardId>,
}

impl Record for Owners {
    const KIND: &str = "owners";
}

pub(super) fn stored(registry: &Registry, shards: usize) -> Result<PartitionTable> {
    let stored = registry.get::<Owners>("")?.filter(|stored| stored.shards == shards);
    Ok(stored
        .and_then(|stored| PartitionTable::of_owners(stored.owners, shards))
        .unwrap_or_else(|| PartitionTable::new(shards)))
}

pub(super) enum Plan {
    Drain(ShardId),
    Resume(ShardId),
    Move(Vec<Partition>, ShardId),
    /// By the decisions that each partition has in this time.
    Rebalance(Duration),
}

/// Returns how many partitions moved.
pub(super) async fn rearrange(control: &Control, plan: Plan) -> Result<usize> {
    let (_turn, fleet) = (control.routing.lock().await, &control.fleet);
    let table = fleet.table();
    if let Plan::Drain(shard) | Plan::Resume(shard) | Plan::Move(_, shard) = plan {
        ensure!(
            shard.index() < fleet.ids().count(),
            Mistake::new(format!("there is no shard {}; see `adshard shard list`", shard.0))
        );
    }
    let mut active = Vec::from_iter(fleet.ids().filter(|&shard| table.owned_by(shard).next().is_some()));
    let moves = match plan {
        Plan::Drain(shard) => {
            active.retain(|&other| other != shard);
            ensure!(!active.is_empty(), Mistake::new("no other shard would be left; resume one first"));
            table.balance(&active, |_| 1, u64::MAX)
        }
        Plan::Resume(shard) if active.contains(&shard) => Vec::new(),
        Plan::Resume(shard) => table.balance(&[&active[..], &[shard]].concat(), |_| 1, 0),
        Plan::Move(partitions, to) => {
            partitions.into_iter().filter(|&it| table.owner(it) != to).map(|it| (it, to)).collect()
        }
        Plan::Rebalance(time) => {
            let before = fleet.loads().await?;
            tokio::time::sleep(time).await;
            // A partition with no traffic still has its users.
            let loads = Vec::from_iter(
                fleet.loads().await?.iter().zip(before).map(|(now, before)| (now - before) * PARTITIONS as u64 + 1),
            );
            let mean = loads.iter().sum::<u64>() / active.len() as u64;
            table.balance(&active, |partition| loads[partition.index()], mean / TOLERATED_IMBALANCE)
        }
    };
    let mut by_pair = BTreeMap::<[ShardId; 2], Vec<Partition>>::new();
    moves.iter().for_each(|&(partition, to)| by_pair.entry([table.owner(partition), to]).or_default().push(partition));
    let mut moved = 0;
    for (pair, mut partitions) in by_pair {
        partitions.sort_unstable();
        partitions.dedup();
        let epoch = control.catalogs.store().next_epoch(now())?;
        let outcome = fleet.hand_over(&partitions, pair, epoch).await;
        control.registry.put("", &Owners { shards: fleet.ids().count(), owners: fleet.table().owners().into() })?;
        moved += outcome.map(|()| partitions.len())?;
        tracing::info!("{} partitions moved from shard {} to shard {}", partitions.len(), pair[0].0, pair[1].0);
    }
    Ok(moved)
}
