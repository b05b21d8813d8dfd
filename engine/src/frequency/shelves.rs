//! Records, packed by size into pages that are all alike.
//!
//! Records grow by a few bytes at a time, which leaves a general allocator with half-empty pages of every size.
//! Here a shelf keeps at most a few holes and fills the rest from its end, so memory follows the live records.

use bytemuck::{Pod, Zeroable};

use super::record::{Entry, MAX_ENTRIES};
use crate::device::UserKey;
use crate::prefetch::prefetch;

const PAGE_BYTES: usize = 64 * 1024;
/// Filling a hole costs a cache miss, and on a shelf in steady use a new record soon takes it for nothing.
const MAX_HOLES: usize = 16;
const POSITION_BITS: u32 = 29;
const PREFETCHED_LINES: usize = 8;

/// It is followed by its entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Header {
    pub key: [u8; UserKey::BYTES],
    pub partition: u16,
    /// Zero in a hole.
    pub entries: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    shelf: u8,
    position: u32,
}

impl Place {
    pub(super) const BITS: u32 = POSITION_BITS + 7;

    pub(super) fn to_bits(self) -> u64 {
        u64::from(self.shelf) << POSITION_BITS | u64::from(self.position)
    }

    pub(super) fn from_bits(bits: u64) -> Place {
        Place { shelf: (bits >> POSITION_BITS) as u8, position: (bits % (1 << POSITION_BITS)) as u32 }
    }
}

pub(super) struct Shelves {
    shelves: Vec<Shelf>,
    bytes: usize,
}

/// Records with room for the same number of entries.
struct Shelf {
    capacity: usize,
    record_bytes: usize,
    per_page: u32,
    pages: Vec<Box<[u8]>>,
    /// Records and holes.
    length: u32,
    holes: Vec<u32>,
}

impl Shelf {
    fn new(capacity: usize) -> Shelf {
        let record_bytes = size_of::<Header>() + capacity * size_of::<Entry>();
        let per_page = (PAGE_BYTES / record_bytes) as u32;
        Shelf { capacity, record_bytes, per_page, pages: Vec::new(), length: 0, holes: Vec::new() }
    }

    fn locate(&self, position: u32) -> (usize, std::ops::Range<usize>) {
        let start = (position % self.per_page) as usize * self.record_bytes;
        ((position / self.per_page) as usize, start..start + self.record_bytes)
    }

    fn record(&self, position: u32) -> &[u8] {
        let (page, range) = self.locate(position);
        &self.pages[page][range]
    }

    fn record_mut(&mut self, position: u32) -> &mut [u8] {
        let (page, range) = self.locate(position);
        &mut self.pages[page][range]
    }

    /// A record's share of a page.
    fn cost(&self) -> usize {
        PAGE_BYTES / self.per_page as usize
    }
}

impl Shelves {
    pub(super) fn new() -> Shelves {
        // Exact up to 16 entries, and then within an eighth.
        let next = |&capacity: &usize| (capacity < MAX_ENTRIES).then(|| capacity + (capacity / 8).max(1));
        Shelves { shelves: std::iter::successors(Some(1), next).map(Shelf::new).collect(), bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn prefetch(&self, place: Place) {
        let record = self.shelves[usize::from(place.shelf)].record(place.position);
        (0..PREFETCHED_LINES).for_each(|line| prefetch(record, (line * 64).min(record.len() - 1)));
    }

    #[inline]
    pub(super) fn read(&self, place: Place) -> (&Header, &[Entry]) {
        let (header, entries) =
            self.shelves[usize::from(place.shelf)].record(place.position).split_at(size_of::<Header>());
        let header: &Header = bytemuck::from_bytes(header);
        (header, bytemuck::cast_slice(&entries[..usize::from(header.entries) * size_of::<Entry>()]))
    }

    /// `place` must suit the entries.
    pub(super) fn write(&mut self, place: Place, header: Header, entries: &[Entry]) {
        let record = self.shelves[usize::from(place.shelf)].record_mut(place.position);
        let (head, rest) = record.split_at_mut(size_of::<Header>());
        head.copy_from_slice(bytemuck::bytes_of(&header));
        rest[..size_of_val(entries)].copy_from_slice(bytemuck::cast_slice(entries));
    }

    pub(super) fn suits(&self, place: Place, entries: usize) -> bool {
        usize::from(place.shelf) == self.shelf_for(entries)
    }

    fn shelf_for(&self, entries: usize) -> usize {
        self.shelves.partition_point(|shelf| shelf.capacity < entries)
    }

    pub(super) fn take(&mut self, entries: usize) -> Place {
        let number = self.shelf_for(entries);
        let shelf = &mut self.shelves[number];
        self.bytes += shelf.cost();
        let position = shelf.holes.pop().unwrap_or_else(|| {
            if shelf.locate(shelf.length).0 == shelf.pages.len() {
                shelf.pages.push(vec![0; PAGE_BYTES].into());
            }
            shelf.length += 1;
            shelf.length - 1
        });
        assert!(position < 1 << POSITION_BITS, "a shard's memory limit keeps a shelf shorter than this");
        Place { shelf: number as u8, position }
    }

    /// Gives a place back. If another record was moved into it, returns where that one was.
    pub(super) fn release(&mut self, place: Place) -> Option<Place> {
        let shelf = &mut self.shelves[usize::from(place.shelf)];
        self.bytes -= shelf.cost();
        shelf.record_mut(place.position)[..size_of::<Header>()].fill(0);
        if shelf.holes.len() < MAX_HOLES {
            shelf.holes.push(place.position);
            return None;
        }
        shelf.length -= 1;
        let last = Place { position: shelf.length, ..place };
        let moved = if let Some(hole) = shelf.holes.iter_mut().find(|hole| **hole == last.position) {
            *hole = place.position;
            None
        } else if last == place {
            None
        } else {
            let record = shelf.record(last.position).to_vec();
            shelf.record_mut(place.position).copy_from_slice(&record);
            Some(last)
        };
        shelf.pages.truncate(shelf.locate(shelf.length).0 + 1);
        moved
    }

    /// Records and holes.
    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.shelves
            .iter()
            .zip(0..)
            .flat_map(|(of, shelf)| (0..of.length).map(move |position| Place { shelf, position }))
    }

    /// The place after `place`, going round all shelves. `None` if they are all empty.
    pub(super) fn next(&self, place: Place) -> Option<Place> {
        if place.position + 1 < self.shelves[usize::from(place.shelf)].length {
            return Some(Place { position: place.position + 1, ..place });
        }
        let mut later = (1..=self.shelves.len()).map(|step| (usize::from(place.shelf) + step) % self.shelves.len());
        later.find(|&shelf| self.shelves[shelf].length > 0).map(|shelf| Place { shelf: shelf as u8, position: 0 })
    }
}
