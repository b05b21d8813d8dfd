//! Names as 128-bit digests, and a table of them that is read in place.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::prefetch::prefetch;

const SHORT_BYTES: usize = 16;

/// Stands for a name within a `space` of names. It is wide enough that equal digests mean equal names.
#[inline]
pub(crate) fn digest(space: u64, name: &str) -> u128 {
    pack(name).map_or_else(|| xxh3_128_with_seed(name.as_bytes(), space), |packed| short_digest(space, name, packed))
}

/// Like [`digest`], whatever the name's letter case and the white space around it.
#[inline]
pub(crate) fn folded_digest(space: u64, name: &str) -> u128 {
    #[cold]
    fn of_any_text(space: u64, name: &str) -> u128 {
        digest(space, &name.trim().to_lowercase())
    }
    // A request has dozens of short ASCII names. With a fixed length, each takes a few vector operations.
    let is_plain = |bytes: &[u8; SHORT_BYTES]| bytes.iter().fold(true, |all, byte| all & byte.is_ascii_graphic());
    match pack(name).filter(is_plain) {
        Some(packed) => short_digest(space, name, packed.map(|byte| byte.to_ascii_lowercase())),
        None => of_any_text(space, name),
    }
}

/// Every byte of a short name, some of them twice. With the name's length, that tells it from all others.
#[inline]
fn pack(name: &str) -> Option<[u8; SHORT_BYTES]> {
    let (bytes, length) = (name.as_bytes(), name.len());
    match length {
        4..=SHORT_BYTES => {
            let inset = length / 8 * 4;
            let word = |at: usize| bytes[at..].first_chunk::<4>().copied();
            Some(bytemuck::cast([word(0)?, word(inset)?, word(length - 4 - inset)?, word(length - 4)?]))
        }
        1..4 => Some(bytemuck::cast([[bytes[0], bytes[length / 2], bytes[length - 1], bytes[0]]; 4])),
        _ => None,
    }
}

#[inline]
fn short_digest(space: u64, name: &str, packed: [u8; SHORT_BYTES]) -> u128 {
    xxh3_128_with_seed(&packed, space.rotate_left(8) ^ name.len() as u64)
}

/// Maps digests to numbers by open addressing. A look-up reads one cache line, and compares no text.
#[derive(rkyv::Archive, rkyv::Serialize)]
pub(crate) struct NameTable {
    buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, rkyv::Archive, rkyv::Serialize)]
#[rkyv(attr(repr(align(16))))]
struct Bucket {
    high: u64,
    middle: u32,
    number: u32,
}

const VACANT: u32 = u32::MAX;

impl NameTable {
    pub(crate) fn new(names: impl ExactSizeIterator<Item = (u128, u32)>) -> NameTable {
        let size = (names.len() * 3 + 1).next_power_of_two();
        let mut buckets = vec![Bucket { high: 0, middle: 0, number: VACANT }; size];
        for (digest, number) in names {
            let mut at = digest as usize & (size - 1);
            while buckets[at].number != VACANT {
                at = (at + 1) & (size - 1);
            }
            buckets[at] = Bucket { high: (digest >> 64) as u64, middle: (digest >> 32) as u32, number };
        }
        NameTable { buckets }
    }
}

impl ArchivedNameTable {
    #[inline]
    pub(crate) fn prefetch(&self, digest: u128) {
        prefetch(&self.buckets, digest as usize & self.buckets.len().wrapping_sub(1));
    }

    #[inline]
    pub(crate) fn get(&self, digest: u128) -> Option<u32> {
        let buckets = self.buckets.as_slice();
        for step in 0..buckets.len() {
            let bucket = &buckets[(digest as usize).wrapping_add(step) & (buckets.len() - 1)];
            if bucket.high == (digest >> 64) as u64 && bucket.middle == (digest >> 32) as u32 {
                return Some(bucket.number.to_native());
            }
            if bucket.number == VACANT {
                break;
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_byte_the_length_and_the_space_count_and_letter_case_does_not() {
        let mut seen = HashSet::new();
        for (space, length) in (0..20).flat_map(|space| (0..40).map(move |length| (space, length))) {
            for odd_one in 0..=length {
                let name: String = (0..length).map(|at| if at == odd_one { 'b' } else { 'a' }).collect();
                assert!(seen.insert(digest(space, &name)));
                for written in [name.clone(), name.to_uppercase(), format!(" {name}")] {
                    assert_eq!(folded_digest(space, &written), digest(space, &name));
                }
            }
        }
    }
}
