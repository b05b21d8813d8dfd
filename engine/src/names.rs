//! Names as 128-bit digests, and a table of them that is read in place.

use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Stands for a name within a `space` of names. It is wide enough that equal digests mean equal names.
#[inline]
pub(crate) fn digest(space: u64, name: &str) -> u128 {
    xxh3_128_with_seed(name.as_bytes(), space)
}

/// Like [`digest`], whatever the name's letter case and the white space around it.
#[inline]
pub(crate) fn folded_digest(space: u64, name: &str) -> u128 {
    let is_folded = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
    if name.bytes().all(is_folded) { digest(space, name) } else { digest(space, &name.trim().to_lowercase()) }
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
