//! The records of all users in a shard's partitions, within a memory limit.

use super::directory::Directory;
use super::record::{Entry, MAX_ENTRIES, Record};
use super::shelves::{Header, Place, Shelves};
use crate::device::{User, UserKey};
use crate::partition::{PARTITIONS, Partition};
use crate::time::Second;

/// Places are numbered in 29 bits, and the smallest record has 27 bytes.
pub const MAX_USER_BYTES: usize = 12 << 30;

const SWEPT_PER_REQUEST: usize = 256;

pub struct Users {
    /// One for each partition, so that growing one is too small a job to be a pause.
    directories: Box<[Directory]>,
    directory_bytes: usize,
    shelves: Shelves,
    count: usize,
    max_bytes: usize,
    swept: Place,
}

impl Users {
    pub fn new(max_bytes: usize) -> Users {
        Users {
            directories: (0..PARTITIONS).map(|_| Directory::default()).collect(),
            directory_bytes: 0,
            shelves: Shelves::new(),
            count: 0,
            max_bytes: max_bytes.min(MAX_USER_BYTES),
            swept: Place::default(),
        }
    }

    /// What is stored already stays, even if it is more.
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes.min(MAX_USER_BYTES);
    }

    /// Calls `visit` with each user for whom something still counts.
    pub(crate) fn for_each(&self, now: Second, mut visit: impl FnMut(User, &Record)) {
        let mut record = Record::default();
        for (header, entries) in self.shelves.places().map(|place| self.shelves.read(place)) {
            record.entries.clear();
            record.entries.extend(entries.iter().filter(|entry| entry.is_live(now)));
            if let Some(partition) = Partition::new(header.partition).filter(|_| !record.entries.is_empty()) {
                visit(User { partition, key: UserKey(header.key) }, &record);
            }
        }
    }

    /// Forgets the partition's users. `visit` is given each for whom something still counts.
    pub(crate) fn drain(&mut self, partition: Partition, now: Second, mut visit: impl FnMut(UserKey, &Record)) {
        let places = self.directories[partition.index()].places();
        let (keys, mut record) =
            (Vec::from_iter(places.map(|place| UserKey(self.shelves.read(place).0.key))), Record::default());
        for user in keys.into_iter().map(|key| User { partition, key }) {
            self.load(user, now, &mut record);
            (!record.entries.is_empty()).then(|| visit(user.key, &record));
            self.store(user, &Record::default());
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.directory_bytes + self.shelves.bytes()
    }

    /// Loading a user takes two cache misses in a row. This starts the first, so call it as early as possible.
    #[inline]
    pub fn prefetch_place(&self, user: User) {
        self.directories[user.partition.index()].prefetch(&user.key);
    }

    /// This starts the second.
    #[inline]
    pub fn prefetch_record(&self, user: User) {
        if let Some(place) = self.directories[user.partition.index()].candidates(&user.key).next() {
            self.shelves.prefetch(place);
        }
    }

    #[inline]
    fn find(&self, user: User) -> Option<(Place, &[Entry])> {
        self.directories[user.partition.index()].candidates(&user.key).find_map(|place| {
            let (header, entries) = self.shelves.read(place);
            (header.key == user.key.0).then_some((place, entries))
        })
    }

    /// Replaces `record` with what still counts for the user.
    pub fn load(&self, user: User, now: Second, record: &mut Record) {
        // The last eighth is kept for confirming ads that were served already.
        record.store_is_full = self.bytes() >= self.max_bytes - self.max_bytes / 8;
        record.entries.clear();
        if let Some((_, entries)) = self.find(user) {
            record.entries.extend_from_slice(entries);
            record.entries.retain(|entry| entry.is_live(now));
        }
    }

    /// Call this with each request. Once memory is half full, it sweeps faster than requests can add users.
    #[inline]
    pub fn keep_up(&mut self, now: Second) {
        if self.bytes() > self.max_bytes / 2 {
            self.sweep(now, SWEPT_PER_REQUEST);
        }
    }

    /// Stores reservations, which the record admitted only because it had room.
    pub fn store(&mut self, user: User, record: &Record) {
        let header = Header { key: user.key.0, partition: user.partition.number(), entries: 0 };
        self.replace(self.find(user).map(|(place, _)| place), header, &record.entries);
    }

    /// Stores events, which come unasked. Returns false, and changes nothing, if they need room and there is none.
    /// Live counts are never evicted, since that would break their caps.
    pub fn store_if_room(&mut self, user: User, record: &Record) -> bool {
        let has_grown = || self.find(user).is_none_or(|(_, entries)| entries.len() < record.entries.len());
        let fits = self.bytes() < self.max_bytes && record.entries.len() <= MAX_ENTRIES || !has_grown();
        if fits {
            self.store(user, record);
        }
        fits
    }

    fn replace(&mut self, old: Option<Place>, header: Header, entries: &[Entry]) {
        let kept = old.filter(|&place| self.shelves.suits(place, entries.len()));
        let new = (!entries.is_empty()).then(|| kept.unwrap_or_else(|| self.shelves.take(entries.len())));
        if let Some(place) = new {
            self.shelves.write(place, Header { entries: entries.len() as u16, ..header }, entries);
        }
        if old == new {
            return;
        }
        self.redirect(header, old, new);
        if let Some((old, vacated)) = old.and_then(|old| Some((old, self.shelves.release(old)?))) {
            self.redirect(*self.shelves.read(old).0, Some(vacated), Some(old));
        }
    }

    fn redirect(&mut self, header: Header, from: Option<Place>, to: Option<Place>) {
        let (directory, key) = (&mut self.directories[usize::from(header.partition)], &UserKey(header.key));
        self.directory_bytes -= directory.bytes();
        match (from, to) {
            (Some(from), Some(to)) => directory.redirect(key, from, to),
            (Some(from), None) => directory.remove(key, from),
            (None, Some(to)) => directory.insert(key, to),
            (None, None) => {}
        }
        self.directory_bytes += directory.bytes();
        self.count = self.count + usize::from(to.is_some()) - usize::from(from.is_some());
    }

    /// Drops what has expired in the next records, going round all of them in turn, until it has read about
    /// `entries` entries. Returns whether most of that work was dropping, which means that more is waiting.
    pub fn sweep(&mut self, now: Second, entries: usize) -> bool {
        // Changing a record costs about as much as reading this many entries.
        const CHANGE: usize = 64;
        let (mut work, mut dropping, mut places) = (0, 0, self.count * 2);
        while let Some(place) = self.shelves.next(self.swept).filter(|_| work < entries && places > 0) {
            let (&header, stored) = self.shelves.read(place);
            (self.swept, work, places) = (place, work + 1 + stored.len(), places - 1);
            if !stored.iter().all(|entry| entry.is_live(now)) {
                let live: Vec<_> = stored.iter().copied().filter(|entry| entry.is_live(now)).collect();
                self.replace(Some(place), header, &live);
                (work, dropping) = (work + CHANGE, dropping + CHANGE);
            }
        }
        dropping > entries / 2
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_as_records_grow_shrink_and_go() {
        let (mut users, mut plain, mut rng) = (Users::new(usize::MAX), HashMap::new(), StdRng::seed_from_u64(1));
        // Every four users share a tag, and so a run in the directory.
        let user = |number: u32| {
            let key = UserKey(bytemuck::cast([(number / 4).wrapping_mul(0x9e37_79b9), 0, number]));
            User { partition: Partition::new(number as u16 % 2).unwrap(), key }
        };
        let mut record = Record::default();
        for step in 0..60_000 {
            let number = rng.random_range(0..3000);
            users.load(user(number), Second(0), &mut record);
            assert_eq!(record.entries, plain.remove(&number).unwrap_or_default());

            let most = if rng.random_ratio(1, 2000) { MAX_ENTRIES } else { [2, 20, 0][step / 2000 % 3] };
            let entry = bytemuck::cast([rng.random_range(1..=u8::MAX); size_of::<Entry>()]);
            record.entries = vec![entry; if most == MAX_ENTRIES { most } else { rng.random_range(0..=most) }];
            users.store(user(number), &record);
            plain.extend((!record.entries.is_empty()).then(|| (number, record.entries.clone())));
            assert_eq!(users.count(), plain.len());
        }
    }
}
