//! Names as 128-bit digests, and a table of them that is read in place.

use std::ops::RangeInclusive;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::prefetch::prefetch;

/// Stands for a name within a `space` of names. It is wide enough that equal digests mean equal names.
#[inline]
pub(crate) fn digest(space: u64, name: &str) -> u128 {
    pack(name).map_or_else(|| xxh3_128_with_seed(name.as_bytes(), space), |packed| short_digest(space, name, packed))
}

/// Like [`digest`], of what [`fold`] makes of the name.
#[inline(always)]
pub(crate) fn folded_digest(space: u64, name: &str) -> u128 {
    #[cold]
    fn of_any_text(space: u64, name: &str) -> u128 {
        digest(space, &fold(name))
    }
    // A request has dozens of short ASCII names, so those are folded eight bytes at a time.
    match pack(name).filter(|&[low, high]| within(low, b'!'..=b'~') & within(high, b'!'..=b'~') == each(0x80)) {
        Some(words) => short_digest(space, name, words.map(|word| word | within(word, b'A'..=b'Z') >> 2)),
        None => of_any_text(space, name),
    }
}

/// One spelling for texts that differ only in letter case, in how accents are encoded, or in the space around them.
pub fn fold(text: &str) -> String {
    let text = text.trim();
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfd().default_case_fold().nfc().collect() }
}

const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// The top bit of each byte that is in an ASCII range.
#[inline(always)]
fn within(word: u64, range: RangeInclusive<u8>) -> u64 {
    let ascii = word & each(0x7f);
    (ascii + each(0x80 - range.start())) & !(ascii + each(0x7f - range.end())) & !word & each(0x80)
}

/// Every byte of a short name, some of them twice. With the name's length, that tells it from all others.
#[inline(always)]
fn pack(name: &str) -> Option<[u64; 2]> {
    let (bytes, length) = (name.as_bytes(), name.len());
    match length {
        4..=16 => {
            let inset = length / 8 * 4;
            let half = |at: usize| bytes[at..].first_chunk().map(|&half| u64::from(u32::from_le_bytes(half)));
            Some([half(0)? << 32 | half(inset)?, half(length - 4 - inset)? << 32 | half(length - 4)?])
        }
        1..4 => Some([each(bytes[0]) << 8 | u64::from(bytes[length / 2]), each(bytes[length - 1])]),
        _ => None,
    }
}

#[inline(always)]
fn short_digest(space: u64, name: &str, words: [u64; 2]) -> u128 {
    xxh3_128_with_seed(words.map(u64::to_le_bytes).as_flattened(), space.rotate_left(8) ^ name.len() as u64)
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
        let size = (names.len() * 2 + 1).next_power_of_two();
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
    fn short_names_fold_as_any_text_does() {
        for character in (0..=255).map(char::from) {
            for name in [format!("{character}"), format!("A{character}"), format!("{character}bcdefGhi")] {
                assert_eq!(folded_digest(0, &name), digest(0, &fold(&name)), "{name}");
            }
        }
    }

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
