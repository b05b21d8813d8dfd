//! The records of all users in a shard's partitions, within a memory limit.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry as TableEntry;

use super::record::{Entry, MAX_ENTRIES, Record};
use crate::device::UserKey;
use crate::partition::{PARTITIONS, Partition};
use crate::time::Second;

/// A user's key and then the entries, in one allocation of just that size.
type Stored = Box<[u8]>;

/// What a user costs besides the stored bytes: a share of the table, and the allocator's rounding.
const OVERHEAD_BYTES: usize = 48;

pub struct Users {
    /// A table for each partition, so that growing one is too small a job to be a pause.
    partitions: Box<[HashTable<Stored>]>,
    count: usize,
    bytes: usize,
    max_bytes: usize,
    /// The partition and bucket that sweeping has reached.
    swept: (usize, usize),
}

/// The key is a salted hash already.
fn hash(key: &[u8]) -> u64 {
    u64::from_le_bytes(*key.first_chunk().expect("a key has 12 bytes"))
}

fn entries(stored: &[u8]) -> &[Entry] {
    bytemuck::cast_slice(&stored[UserKey::BYTES..])
}

fn is_users(key: &UserKey) -> impl Fn(&Stored) -> bool {
    |stored| stored.first_chunk() == Some(&key.0)
}

fn cost(entries: &[Entry]) -> usize {
    if entries.is_empty() { 0 } else { OVERHEAD_BYTES + UserKey::BYTES + size_of_val(entries) }
}

impl Users {
    pub fn new(max_bytes: usize) -> Users {
        let partitions = (0..PARTITIONS).map(|_| HashTable::new()).collect();
        Users { partitions, count: 0, bytes: 0, max_bytes, swept: (0, 0) }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Replaces `record` with what still counts for the user.
    pub fn load(&self, partition: Partition, key: UserKey, now: Second, record: &mut Record) {
        // The last eighth is kept for confirming ads that were served already.
        record.store_is_full = self.bytes >= self.max_bytes - self.max_bytes / 8;
        record.entries.clear();
        if let Some(stored) = self.partitions[partition.index()].find(hash(&key.0), is_users(&key)) {
            record.entries.extend_from_slice(entries(stored));
            record.entries.retain(|entry| entry.is_live(now));
        }
    }

    /// Stores reservations, which the record admitted only because it had room.
    pub fn store(&mut self, partition: Partition, key: UserKey, record: &Record) {
        if record.entries.is_empty() {
            return;
        }
        let place = self.partitions[partition.index()].entry(hash(&key.0), is_users(&key), |stored| hash(stored));
        match &place {
            TableEntry::Occupied(stored) => self.bytes -= cost(entries(stored.get())),
            TableEntry::Vacant(_) => self.count += 1,
        }
        self.bytes += cost(&record.entries);
        place.insert([&key.0, bytemuck::cast_slice(&record.entries)].concat().into());
    }

    /// Stores events, which come unasked. Returns false, and changes nothing, if they need room and there is none.
    /// Live counts are never evicted, since that would break their caps.
    pub fn store_if_room(&mut self, partition: Partition, key: UserKey, record: &Record) -> bool {
        let has_grown = || {
            let stored = self.partitions[partition.index()].find(hash(&key.0), is_users(&key));
            stored.is_none_or(|stored| entries(stored).len() < record.entries.len())
        };
        let fits = self.bytes < self.max_bytes && record.entries.len() <= MAX_ENTRIES || !has_grown();
        if fits {
            self.store(partition, key, record);
        }
        fits
    }

    /// Drops what has expired in the next `buckets` places, going round all users in turn.
    pub fn sweep(&mut self, now: Second, buckets: usize) {
        for _ in 0..if self.count == 0 { 0 } else { buckets } {
            let (partition, bucket) = self.swept;
            let table = &mut self.partitions[partition];
            if bucket >= table.num_buckets() || table.is_empty() {
                if table.len() * 4 <= table.capacity() {
                    table.shrink_to(table.len() * 2, |stored| hash(stored));
                }
                self.swept = ((partition + 1) % PARTITIONS, 0);
                continue;
            }
            self.swept.1 += 1;
            let Ok(mut place) = table.get_bucket_entry(bucket) else { continue };
            if entries(place.get()).iter().all(|entry| entry.is_live(now)) {
                continue;
            }
            let live: Vec<_> = entries(place.get()).iter().copied().filter(|entry| entry.is_live(now)).collect();
            self.bytes -= cost(entries(place.get())) - cost(&live);
            if live.is_empty() {
                place.remove();
                self.count -= 1;
            } else {
                *place.get_mut() = [&place.get()[..UserKey::BYTES], bytemuck::cast_slice(&live)].concat().into();
            }
        }
    }
}
