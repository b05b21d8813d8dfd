//! Sorts any number of records into a dictionary in bounded memory, through sorted runs on disk.

use std::io;

use adshard_engine::audience::{MAX_TAGS_PER_USER, StoredTag};
use adshard_engine::device::UserKey;
use adshard_engine::dictionary::{Dictionary, DictionaryWriter, merge};

use super::super::Audiences;
use super::super::file::{DictionaryFile, Tags};
use crate::error::{About, Result};
use crate::mapping;

/// Records are dealt into this many piles by key, each of which is then sorted within the cache.
const PILES: usize = 1024;
const RUN_BYTES: usize = 384 << 20;
/// A pile grows by this much, so nothing is copied or left half empty.
const CHUNK_BYTES: usize = 4096;

/// They sort by key first.
pub(super) trait Record: Copy + Ord {
    fn key(&self) -> UserKey;
    /// Of one key's records.
    fn write(records: &[Self], payload: &mut Vec<u8>);
    /// Of one key's payloads in several runs.
    fn join<'p>(payloads: impl Iterator<Item = &'p [u8]>, payload: &mut Vec<u8>);
}

/// A member of the file's one list.
impl Record for UserKey {
    fn key(&self) -> UserKey {
        *self
    }

    fn write(_: &[UserKey], payload: &mut Vec<u8>) {
        payload.push(0);
    }

    fn join<'p>(_: impl Iterator<Item = &'p [u8]>, payload: &mut Vec<u8>) {
        payload.push(0);
    }
}

impl Record for (UserKey, StoredTag) {
    fn key(&self) -> UserKey {
        self.0
    }

    fn write(records: &[Self], payload: &mut Vec<u8>) {
        write_tags(records.iter().map(|record| record.1).collect(), payload);
    }

    fn join<'p>(payloads: impl Iterator<Item = &'p [u8]>, payload: &mut Vec<u8>) {
        write_tags(payloads.flat_map(StoredTag::read_all).collect(), payload);
    }
}

/// A tag that is given twice keeps its greater weight.
fn write_tags(mut tags: smallvec::SmallVec<[StoredTag; 32]>, payload: &mut Vec<u8>) {
    tags.sort_unstable_by(|a, b| b.cmp(a));
    tags.dedup_by_key(|tag| tag.number);
    tags.sort_by_key(|tag| std::cmp::Reverse(tag.weight));
    tags.iter().take(MAX_TAGS_PER_USER).for_each(|tag| tag.write(payload));
}

struct Pile<T> {
    full: Vec<Vec<T>>,
    last: Vec<T>,
}

pub(super) struct Sorter<'s, T> {
    store: &'s Audiences,
    piles: Vec<Pile<T>>,
    held: usize,
    run_records: usize,
    runs: Vec<Dictionary>,
}

impl<'s, T: Record> Sorter<'s, T> {
    pub(super) fn new(store: &'s Audiences) -> Sorter<'s, T> {
        let piles = (0..PILES).map(|_| Pile { full: Vec::new(), last: Vec::new() }).collect();
        Sorter { store, piles, held: 0, run_records: RUN_BYTES / size_of::<T>(), runs: Vec::new() }
    }

    #[inline]
    pub(super) fn push(&mut self, record: T) -> Result<()> {
        let (pile, chunk) =
            (&mut self.piles[(record.key().number() >> (96 - PILES.ilog2())) as usize], CHUNK_BYTES / size_of::<T>());
        if pile.last.len() == chunk {
            pile.full.push(std::mem::replace(&mut pile.last, Vec::with_capacity(chunk)));
        }
        pile.last.push(record);
        self.held += 1;
        if self.held == self.run_records { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let (mut writer, store) = (DictionaryWriter::new(self.store.scratch()?, 0), self.store);
        let run =
            self.drain(&mut writer).and_then(|()| mapping::map(&writer.finish()?.file)).about(store.folder.path())?;
        self.runs.extend(Dictionary::new(run));
        Ok(())
    }

    fn drain(&mut self, writer: &mut DictionaryWriter<impl io::Write>) -> io::Result<()> {
        let (mut records, mut payload) = (Vec::new(), Vec::new());
        self.held = 0;
        for pile in &mut self.piles {
            records.clear();
            pile.full.drain(..).for_each(|chunk| records.extend(chunk));
            records.append(&mut pile.last);
            records.sort_unstable();
            for same in records.chunk_by(|a, b| a.key() == b.key()) {
                payload.clear();
                T::write(same, &mut payload);
                writer.push(same[0].key(), &payload)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, tags: &Tags) -> Result<DictionaryFile> {
        let (folder, number) = (&self.store.folder, self.store.next_version().0);
        if self.runs.is_empty() {
            return DictionaryFile::write(folder, number, self.held as u64, tags, |writer| self.drain(writer));
        }
        self.spill()?;
        let mut payload = Vec::new();
        DictionaryFile::write(folder, number, self.runs.iter().map(Dictionary::count).sum(), tags, |writer| {
            merge(self.runs.iter().map(Dictionary::iter), |key, found| {
                payload.clear();
                T::join(found.iter().map(|&(_, payload)| payload), &mut payload);
                writer.push(key, &payload)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use adshard_engine::time::Second;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::DataFolder;

    #[test]
    fn sorting_through_runs_gives_what_sorting_in_memory_does() {
        let directory = tempfile::tempdir().unwrap();
        let store = Audiences::open(&DataFolder::at(directory.path())).unwrap();
        let [whole, in_runs] = [usize::MAX, 777].map(|run_records| {
            let (mut sorter, mut rng) = (Sorter { run_records, ..Sorter::new(&store) }, StdRng::seed_from_u64(1));
            for _ in 0..20_000 {
                let tag = StoredTag {
                    number: rng.random_range(0..40),
                    weight: rng.random_range(1..=100),
                    until: Second::NEVER,
                };
                sorter.push((UserKey([rng.random(); 12]), tag)).unwrap();
            }
            sorter.finish(&Vec::new()).unwrap().dictionary
        });
        assert!(whole.count() == 256 && whole.iter().eq(in_runs.iter()));
    }
}
