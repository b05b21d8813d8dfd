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

    pub fn of_hash(hash: u32) -> Partition {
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
    /// In a shard's own table: the partition is on its way to that shard.
    pub const ARRIVING: ShardId = ShardId(u16::MAX);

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

    pub fn give(&mut self, partitions: &[Partition], to: ShardId) {
        partitions.iter().for_each(|partition| self.owners[partition.index()] = to);
    }

    /// By partition.
    pub fn owners(&self) -> &[ShardId] {
        &*self.owners
    }

    /// `None` unless every partition has one of the shards.
    pub fn of_owners(owners: Vec<ShardId>, shards: usize) -> Option<PartitionTable> {
        let is_sound = owners.iter().all(|owner| owner.index() < shards);
        owners.try_into().ok().filter(|_| is_sound).map(|owners| PartitionTable { owners })
    }

    /// The moves that leave only `active` with partitions, and even out their loads. None that gains under `least_gain`
    /// is made. No partition moves twice.
    pub fn balance(
        &self,
        active: &[ShardId],
        load_of: impl Fn(Partition) -> u64,
        least_gain: u64,
    ) -> Vec<(Partition, ShardId)> {
        let held = |shard| {
            let mut held = Vec::from_iter(self.owned_by(shard).map(|partition| (load_of(partition), partition)));
            held.sort_unstable();
            (held.iter().map(|it| it.0).sum::<u64>(), shard, held)
        };
        let (mut shares, mut moves) = (Vec::from_iter(active.iter().copied().map(held)), Vec::new());
        let mut homeless = Vec::from_iter(Partition::all().filter(|&it| !active.contains(&self.owner(it))));
        homeless.sort_by_key(|&partition| load_of(partition));
        loop {
            shares.sort_unstable_by_key(|&(load, shard, _)| (load, shard));
            let [(least, to, _), others @ ..] = &mut shares[..] else { return moves };
            let from_heavier = |(load, _, held): &mut (u64, ShardId, Vec<(u64, Partition)>)| {
                let gap = Some(*load - *least).filter(|&gap| gap > least_gain)?;
                let (weight, partition) = held.remove(held.partition_point(|it| it.0 <= gap / 2).checked_sub(1)?);
                *load -= weight;
                Some(partition)
            };
            let Some(partition) = homeless.pop().or_else(|| others.iter_mut().rev().find_map(from_heavier)) else {
                return moves;
            };
            *least += load_of(partition);
            moves.push((partition, *to));
        }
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
    fn balancing_empties_what_is_not_active_and_evens_out_the_rest() {
        let hot = |partition: Partition| if partition.number() < 40 { 500_u64 } else { 1 };
        for (active, load_of) in [
            (&[0, 2][..], &(|_: Partition| 1_u64) as &dyn Fn(Partition) -> u64),
            (&[0, 1, 2, 3], &|_| 1_u64),
            (&[0, 1, 2], &hot),
        ] {
            let (mut table, active) = (PartitionTable::new(3), Vec::from_iter(active.iter().copied().map(ShardId)));
            table.balance(&active, load_of, 0).into_iter().for_each(|(partition, to)| table.give(&[partition], to));
            let loads = Vec::from_iter(active.iter().map(|&shard| table.owned_by(shard).map(load_of).sum::<u64>()));
            assert_eq!(loads.iter().sum::<u64>(), Partition::all().map(load_of).sum::<u64>());
            assert!(loads.iter().all(|load| load.abs_diff(loads[0]) <= load / 20 + 1), "{loads:?}");
            assert_eq!(table.balance(&active, load_of, loads[0] / 20), []);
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
