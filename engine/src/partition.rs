//! Groups of users, and the shard that owns each.

pub const PARTITIONS: usize = 4096;
pub const MAX_SHARDS: usize = 1024;

/// A fixed group of users. All user state is keyed by partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "u16")]
pub struct Partition(u16);

impl TryFrom<u16> for Partition {
    type Error = &'static str;

    fn try_from(number: u16) -> Result<Partition, &'static str> {
        Partition::new(number).ok_or("no such partition")
    }
}

impl Partition {
    pub fn new(number: u16) -> Option<Partition> {
        (usize::from(number) < PARTITIONS).then_some(Partition(number))
    }

    pub(crate) fn of_hash(hash: u32) -> Partition {
        Partition((hash % PARTITIONS as u32) as u16)
    }

    pub fn all() -> impl Iterator<Item = Partition> {
        (0..PARTITIONS as u16).map(Partition)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ShardId(pub u16);

impl ShardId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The owner of every partition.
#[derive(Clone, Debug)]
pub struct PartitionTable {
    owners: Box<[ShardId; PARTITIONS]>,
}

impl PartitionTable {
    /// A consistent hash with exact shares: shards join one by one, and each takes its share from whichever
    /// holds most. So shares differ by at most one partition, and nothing moves between the older shards.
    pub fn new(shards: usize) -> PartitionTable {
        assert!((1..=MAX_SHARDS).contains(&shards));
        let mut shares = vec![Partition::all().collect::<Vec<_>>()];
        for count in 2..=shards {
            let take = |_| shares.iter_mut().max_by_key(|share| share.len()).and_then(Vec::pop);
            let share = (0..PARTITIONS / count).filter_map(take).collect();
            shares.push(share);
        }
        let mut owners = Box::new([ShardId(0); PARTITIONS]);
        for (shard, share) in shares.iter().enumerate() {
            for partition in share {
                owners[partition.index()] = ShardId(shard as u16);
            }
        }
        PartitionTable { owners }
    }

    pub fn owner(&self, partition: Partition) -> ShardId {
        self.owners[partition.index()]
    }

    pub fn owned_by(&self, shard: ShardId) -> impl Iterator<Item = Partition> {
        Partition::all().filter(move |&partition| self.owner(partition) == shard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_a_shard_moves_only_its_share() {
        for shards in (1..=66).chain([255]) {
            let (before, after) = (PartitionTable::new(shards), PartitionTable::new(shards + 1));
            let moved: Vec<_> = Partition::all().filter(|&p| before.owner(p) != after.owner(p)).collect();
            assert_eq!(moved.len(), PARTITIONS / (shards + 1));
            assert!(moved.iter().all(|&p| after.owner(p).index() == shards));
        }
    }

    #[test]
    fn shares_differ_by_at_most_one_partition() {
        for shards in [1, 2, 3, 7, 48, 100, MAX_SHARDS] {
            let table = PartitionTable::new(shards);
            for shard in 0..shards {
                let share = table.owned_by(ShardId(shard as u16)).count();
                assert!((PARTITIONS / shards..=PARTITIONS.div_ceil(shards)).contains(&share));
            }
        }
    }
}
