//! Sorts any number of records into a dictionary, in bounded memory and linear time.
//!
//! Keys are evenly spread, so records are dealt into piles by key. Piles go to disk unsorted when memory is full, and
//! each is sorted once, at the end.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use adshard_engine::audience::{MAX_TAGS_PER_USER, StoredTag};
use adshard_engine::device::UserKey;
use adshard_engine::time::Second;
use bytemuck::{Pod, Zeroable};

use super::super::file::{DictionaryFile, Tags, Writer};
use super::super::{Audiences, Scratch};
use crate::error::{About, Result};

const PILE_BITS: u32 = 10;
const HELD_BYTES: usize = 256 << 20;
/// A pile grows by this much, so nothing is copied or left half empty.
const CHUNK_BYTES: usize = 4096;

/// They sort by key first.
pub(super) trait Record: Pod + Ord {
    fn key(&self) -> UserKey;
    /// Of one key's records.
    fn write(records: &[Self], payload: &mut Vec<u8>);
}

/// A member of the file's one list.
impl Record for UserKey {
    fn key(&self) -> UserKey {
        *self
    }

    fn write(_: &[UserKey], payload: &mut Vec<u8>) {
        payload.push(0);
    }
}

/// Big-endian, so that a user's tags sort by number, weight and expiry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TagRecord(UserKey, [u8; 4], u8, [u8; 4]);

impl TagRecord {
    pub(super) fn new(key: UserKey, tag: StoredTag) -> TagRecord {
        TagRecord(key, tag.number.to_be_bytes(), tag.weight, tag.until.0.to_be_bytes())
    }
}

impl Record for TagRecord {
    fn key(&self) -> UserKey {
        self.0
    }

    /// Of a tag that is given twice, the lighter is kept only if it lasts longer.
    fn write(records: &[TagRecord], payload: &mut Vec<u8>) {
        let tag = |&TagRecord(_, number, weight, until): &TagRecord| StoredTag {
            number: u32::from_be_bytes(number),
            weight,
            until: Second(u32::from_be_bytes(until)),
        };
        let mut tags: smallvec::SmallVec<[StoredTag; 32]> = records.iter().rev().map(tag).collect();
        tags.dedup_by(|lighter, kept| lighter.number == kept.number && lighter.until <= kept.until);
        tags.sort_by_key(|tag| std::cmp::Reverse(tag.weight));
        tags.iter().take(MAX_TAGS_PER_USER).for_each(|tag| tag.write(payload));
    }
}

struct Pile<T> {
    /// Its parts on disk, each as an offset and a count.
    spilled: Vec<(u64, usize)>,
    full: Vec<Vec<T>>,
    last: Vec<T>,
}

impl<T: Record> Pile<T> {
    fn take_held(&mut self, records: &mut Vec<T>) {
        self.full.drain(..).for_each(|chunk| records.extend(chunk));
        records.append(&mut self.last);
    }
}

pub(super) struct Sorter<'s, T> {
    store: &'s Audiences,
    piles: Vec<Pile<T>>,
    count: usize,
    most_held: usize,
    held: usize,
    scratch: Option<Scratch>,
}

/// The `bits` of a key that follow those of its pile.
#[inline]
fn place(key: UserKey, bits: u32) -> usize {
    (key.number() >> (96 - PILE_BITS - bits)) as usize & ((1 << bits) - 1)
}

/// Dealing them again leaves one or two in a place, which is far quicker than comparing them all.
fn sort<T: Record>(records: &[T], ends: &mut Vec<usize>, sorted: &mut Vec<T>) {
    let bits = records.len().max(1).ilog2();
    ends.clear();
    ends.resize(1 << bits, 0);
    records.iter().for_each(|record| ends[place(record.key(), bits)] += 1);
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    sorted.resize(records.len(), T::zeroed());
    for &record in records {
        let end = &mut ends[place(record.key(), bits)];
        sorted[*end] = record;
        *end += 1;
    }
    ends.iter().fold(0, |start, &end| (sorted[start..end].sort_unstable(), end).1);
}

impl<'s, T: Record> Sorter<'s, T> {
    pub(super) fn new(store: &'s Audiences) -> Sorter<'s, T> {
        let piles =
            (0..1 << PILE_BITS).map(|_| Pile { spilled: Vec::new(), full: Vec::new(), last: Vec::new() }).collect();
        Sorter { store, piles, count: 0, most_held: HELD_BYTES / size_of::<T>(), held: 0, scratch: None }
    }

    #[inline]
    pub(super) fn push(&mut self, record: T) -> Result<()> {
        let (pile, chunk) =
            (&mut self.piles[(record.key().number() >> (96 - PILE_BITS)) as usize], CHUNK_BYTES / size_of::<T>());
        if pile.last.len() == chunk {
            pile.full.push(std::mem::replace(&mut pile.last, Vec::with_capacity(chunk)));
        }
        pile.last.push(record);
        (self.held, self.count) = (self.held + 1, self.count + 1);
        if self.held == self.most_held { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let scratch = self.scratch.take().map_or_else(|| self.store.scratch(), Ok)?;
        let (scratch, mut records) = (self.scratch.insert(scratch), Vec::new());
        for pile in &mut self.piles {
            records.clear();
            pile.take_held(&mut records);
            // Only one ID in very many rows makes a pile this large.
            if records.len() > (2 * self.held) >> PILE_BITS {
                records.sort_unstable();
                records.dedup();
            }
            pile.spilled.push((scratch.size(), records.len()));
            scratch.write_all(bytemuck::cast_slice(&records)).about(self.store.folder.path())?;
        }
        self.held = 0;
        Ok(())
    }

    fn drain(&mut self, writer: &mut Writer<'_>) -> io::Result<()> {
        let (mut records, mut ends, mut sorted, mut payload) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for pile in &mut self.piles {
            records.clear();
            pile.take_held(&mut records);
            for (&(offset, count), scratch) in pile.spilled.iter().zip(self.scratch.iter().cycle()) {
                let start = records.len();
                records.resize(start + count, T::zeroed());
                scratch.file.read_exact_at(bytemuck::cast_slice_mut(&mut records[start..]), offset)?;
            }
            sort(&records, &mut ends, &mut sorted);
            for same in sorted.chunk_by(|a, b| a.key() == b.key()) {
                payload.clear();
                T::write(same, &mut payload);
                writer.push(same[0].key(), &payload)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, tags: &Tags) -> Result<DictionaryFile> {
        let store = self.store;
        DictionaryFile::write(&store.folder, store.next_version().0, self.count as u64, tags, |writer| {
            self.drain(writer)
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::DataFolder;

    #[test]
    fn sorting_through_the_disk_gives_what_sorting_in_memory_does() {
        let directory = tempfile::tempdir().unwrap();
        let store = Audiences::open(&DataFolder::at(directory.path())).unwrap();
        let [whole, spilled] = [usize::MAX, 777].map(|most_held| {
            let (mut sorter, mut rng) = (Sorter { most_held, ..Sorter::new(&store) }, StdRng::seed_from_u64(1));
            for _ in 0..20_000 {
                let tag = StoredTag {
                    number: rng.random_range(0..40),
                    weight: rng.random_range(1..=100),
                    until: Second::NEVER,
                };
                sorter.push(TagRecord::new(UserKey([rng.random(); 12]), tag)).unwrap();
            }
            sorter.finish(&Vec::new()).unwrap().dictionary
        });
        assert!(whole.count() == 256 && whole.iter().eq(spilled.iter()));
    }
}
