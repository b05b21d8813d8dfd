//! Where the records of one partition's users are.
//!
//! This is plain linear probing, where a library's table would do if it could be prefetched: here a user's whole
//! look-up is one cache line at a known address.

use super::shelves::Place;
use crate::device::UserKey;
use crate::prefetch::prefetch;

const TAG_BITS: u32 = 64 - Place::BITS;
const MIN_SLOTS: usize = 8;
const VACANT: u64 = u64::MAX;

/// A slot has a tag from the key in its low bits and a place in the rest. The tag also says where it belongs.
#[derive(Default)]
pub(super) struct Directory {
    slots: Box<[u64]>,
    count: usize,
}

/// The key is a salted hash already.
fn tag(key: &UserKey) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| key.0[at])) % (1 << TAG_BITS)
}

fn slot(key: &UserKey, place: Place) -> u64 {
    place.to_bits() << TAG_BITS | tag(key)
}

impl Directory {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    fn wrap(&self, position: usize) -> usize {
        position & self.slots.len().wrapping_sub(1)
    }

    /// The positions from where `slot` belongs, in the order that they are tried.
    fn probe(&self, slot: u64) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).map(move |step| self.wrap((slot % (1 << TAG_BITS)) as usize + step))
    }

    #[inline]
    pub(super) fn prefetch(&self, key: &UserKey) {
        prefetch(&self.slots, self.wrap(tag(key) as usize));
    }

    /// The places that may hold the key's record. It is rare that one of them is another user's.
    #[inline]
    pub(super) fn candidates(&self, key: &UserKey) -> impl Iterator<Item = Place> {
        let tag = tag(key);
        let run = self.probe(tag).map(|at| self.slots[at]).take_while(|&slot| slot != VACANT);
        run.filter(move |slot| slot % (1 << TAG_BITS) == tag).map(|slot| Place::from_bits(slot >> TAG_BITS))
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.slots.iter().filter(|&&slot| slot != VACANT).map(|slot| Place::from_bits(slot >> TAG_BITS))
    }

    pub(super) fn insert(&mut self, key: &UserKey, place: Place) {
        self.count += 1;
        if self.count * 4 > self.slots.len() * 3 {
            self.resize();
        }
        self.put(slot(key, place));
    }

    pub(super) fn redirect(&mut self, key: &UserKey, from: Place, to: Place) {
        self.slots[self.position(slot(key, from), slot(key, from))] = slot(key, to);
    }

    pub(super) fn remove(&mut self, key: &UserKey, place: Place) {
        let mut at = self.position(slot(key, place), slot(key, place));
        self.slots[at] = VACANT;
        // The rest of the run is put in again, since a search would now stop short of it.
        loop {
            at = self.wrap(at + 1);
            match std::mem::replace(&mut self.slots[at], VACANT) {
                VACANT => break,
                displaced => self.put(displaced),
            }
        }
        self.count -= 1;
        if self.count * 8 < self.slots.len() {
            self.resize();
        }
    }

    fn position(&self, from: u64, of: u64) -> usize {
        self.probe(from).find(|&at| self.slots[at] == of).expect("a directory has its users, and is never full")
    }

    fn put(&mut self, slot: u64) {
        self.slots[self.position(slot, VACANT)] = slot;
    }

    fn resize(&mut self) {
        let size = if self.count == 0 { 0 } else { (self.count * 2).next_power_of_two().max(MIN_SLOTS) };
        let old = std::mem::replace(&mut self.slots, vec![VACANT; size].into());
        old.into_iter().filter(|&slot| slot != VACANT).for_each(|slot| self.put(slot));
    }
}
