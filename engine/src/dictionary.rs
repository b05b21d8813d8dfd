//! A sorted, bucketed map from users' keys to a few bytes each, read in place. Lists, profiles and links are all these.
//!
//! It is its entries in the order of their keys, the offset of each bucket and of the end, and two counts. An entry is
//! a key, a length and a payload. Keys are evenly spread, so a key's bucket is a multiplication, and a look-up is two
//! cache misses at any size.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use bytes::{Buf, Bytes};

use crate::device::UserKey;
use crate::prefetch::prefetch;

const KEYS_PER_BUCKET: u64 = 12;
const OFFSET_BYTES: usize = 8;
const CACHE_LINE_BYTES: usize = 64;
const MAX_PREFETCHED_BYTES: usize = 512;
const BUFFER_BYTES: usize = 256 * 1024;

#[derive(Clone)]
pub struct Dictionary {
    entries: Bytes,
    offsets: Bytes,
    buckets: u64,
    count: u64,
}

#[inline]
fn bucket_of(key: &UserKey, buckets: u64) -> usize {
    (((key.number() >> 32) * u128::from(buckets)) >> 64) as usize
}

/// Seven bits to a byte, lowest first. Payloads are made of these too.
#[inline]
pub fn write_number(mut number: u32, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn read_number(bytes: &mut &[u8]) -> Option<u32> {
    let mut number = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let byte = bytes.try_get_u8().ok()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub fn numbers(mut payload: &[u8]) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || read_number(&mut payload))
}

#[inline]
fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (UserKey, &[u8])> {
    std::iter::from_fn(move || {
        let key = UserKey(bytes.split_off(..UserKey::BYTES)?.try_into().ok()?);
        let length = read_number(&mut bytes)?;
        Some((key, bytes.split_off(..length as usize)?))
    })
}

impl Dictionary {
    pub fn new(mut bytes: Bytes) -> Option<Dictionary> {
        let mut counts = bytes.split_off(bytes.len().checked_sub(16)?);
        let (count, buckets) = (counts.get_u64_le(), counts.get_u64_le());
        let offsets = usize::try_from(buckets).ok()?.checked_add(1)?.checked_mul(OFFSET_BYTES)?;
        Some(Dictionary { offsets: bytes.split_off(bytes.len().checked_sub(offsets)?), entries: bytes, buckets, count })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn size(&self) -> usize {
        self.entries.len() + self.offsets.len()
    }

    #[inline]
    fn bucket(&self, key: &UserKey) -> &[u8] {
        let (offsets, at) = (self.offsets.as_chunks::<OFFSET_BYTES>().0, bucket_of(key, self.buckets));
        let offset = |at: usize| offsets.get(at).map_or(0, |&offset| u64::from_le_bytes(offset) as usize);
        self.entries.get(offset(at)..offset(at + 1)).unwrap_or_default()
    }

    /// Starts the first cache miss, so call it as early as possible.
    #[inline]
    pub(crate) fn prefetch_offset(&self, key: &UserKey) {
        prefetch(&self.offsets, bucket_of(key, self.buckets) * OFFSET_BYTES);
    }

    /// Starts the second.
    #[inline]
    pub(crate) fn prefetch_bucket(&self, key: &UserKey) {
        let bucket = self.bucket(key);
        (0..bucket.len().min(MAX_PREFETCHED_BYTES) + CACHE_LINE_BYTES - 1)
            .step_by(CACHE_LINE_BYTES)
            .for_each(|at| prefetch(bucket, at));
    }

    #[inline]
    pub fn get(&self, key: &UserKey) -> Option<&[u8]> {
        entries(self.bucket(key)).find(|(found, _)| found == key).map(|(_, payload)| payload)
    }

    pub fn iter(&self) -> impl Iterator<Item = (UserKey, &[u8])> {
        entries(&self.entries)
    }
}

/// Calls `visit` with each key of the sorted `inputs` in order, and with what each input that has it has there.
pub fn merge<T, E>(
    inputs: impl IntoIterator<Item = impl Iterator<Item = (UserKey, T)>>,
    mut visit: impl FnMut(UserKey, &[(usize, T)]) -> Result<(), E>,
) -> Result<(), E> {
    let mut inputs = Vec::from_iter(inputs);
    let mut heads = Vec::from_iter(inputs.iter_mut().map(Iterator::next));
    // The key above the input's position, so that one comparison orders them.
    let rank = |key: UserKey, at: usize| Reverse(key.number() << 32 | at as u128);
    let mut order: BinaryHeap<_> =
        heads.iter().enumerate().filter_map(|(at, head)| Some(rank(head.as_ref()?.0, at))).collect();
    let (mut current, mut found) = (None, Vec::new());
    while let Some(mut first) = order.peek_mut() {
        let at = first.0 as u32 as usize;
        let Some((key, value)) = std::mem::replace(&mut heads[at], inputs[at].next()) else { break };
        match heads[at] {
            Some((next, _)) => *first = rank(next, at),
            None => drop(PeekMut::pop(first)),
        }
        if let Some(done) = current.replace(key).filter(|&done| done != key) {
            visit(done, &found)?;
            found.clear();
        }
        found.push((at, value));
    }
    current.map_or(Ok(()), |last| visit(last, &found))
}

pub struct DictionaryWriter<W> {
    out: W,
    buffer: Vec<u8>,
    written: u64,
    offsets: Vec<[u8; OFFSET_BYTES]>,
    buckets: u64,
    count: u64,
}

impl<W: io::Write> DictionaryWriter<W> {
    /// For about `most` keys, or fewer.
    pub fn new(out: W, most: u64) -> DictionaryWriter<W> {
        let buckets = most.div_ceil(KEYS_PER_BUCKET).max(1);
        DictionaryWriter {
            out,
            buffer: Vec::new(),
            written: 0,
            offsets: Vec::with_capacity(buckets as usize + 1),
            buckets,
            count: 0,
        }
    }

    /// Each key must be greater than the last. One with no payload is left out.
    #[inline]
    pub fn push(&mut self, key: UserKey, payload: &[u8]) -> io::Result<()> {
        if payload.is_empty() {
            return Ok(());
        }
        self.reach(bucket_of(&key, self.buckets));
        self.buffer.extend_from_slice(&key.0);
        write_number(payload.len() as u32, &mut self.buffer);
        payload.iter().for_each(|&byte| self.buffer.push(byte));
        self.count += 1;
        if self.buffer.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    #[inline]
    fn reach(&mut self, bucket: usize) {
        while self.offsets.len() <= bucket {
            self.offsets.push((self.written + self.buffer.len() as u64).to_le_bytes());
        }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.reach(self.buckets as usize);
        let counts = [self.count, self.buckets].map(u64::to_le_bytes);
        [&self.buffer, self.offsets.as_flattened(), counts.as_flattened()]
            .into_iter()
            .try_for_each(|part| self.out.write_all(part))?;
        Ok(self.out)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn build(plain: &BTreeMap<UserKey, Vec<u8>>, most: u64) -> Dictionary {
        let mut writer = DictionaryWriter::new(Vec::new(), most);
        plain.iter().for_each(|(&key, payload)| writer.push(key, payload).unwrap());
        Dictionary::new(writer.finish().unwrap().into()).unwrap()
    }

    #[test]
    fn it_agrees_with_a_plain_map_and_so_does_merging() {
        let mut rng = StdRng::seed_from_u64(1);
        let keys = Vec::from_iter((0..3000).map(|_| UserKey(rng.random())).chain([[0; 12], [255; 12]].map(UserKey)));
        let mut some = |share| {
            let chosen = Vec::from_iter(keys.iter().filter(|_| rng.random_bool(share)));
            BTreeMap::from_iter(chosen.into_iter().map(|&key| (key, vec![rng.random(); rng.random_range(1..300)])))
        };
        let plain = [0.0, 0.001, 0.5, 1.0].map(&mut some);
        let built = [(0, 0), (1, 5000), (2, 100), (3, 3002)].map(|(at, most)| build(&plain[at], most));
        for (plain, built) in plain.iter().zip(&built) {
            assert!(keys.iter().all(|key| built.get(key) == plain.get(key).map(Vec::as_slice)));
        }
        let mut visited = Vec::new();
        let Ok(()) = merge(built.iter().map(Dictionary::iter), |key, found| {
            assert_eq!(found, Vec::from_iter((0..4).filter_map(|at| Some((at, &plain[at].get(&key)?[..])))));
            visited.push(key);
            Ok::<_, std::convert::Infallible>(())
        });
        assert!(visited.iter().eq(plain[3].keys()));
    }
}
