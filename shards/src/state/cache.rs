//! Ads that a client fetches a little later, by an ID that cannot be guessed. A restart loses them.

use std::collections::VecDeque;

use adshard_engine::partition::{PARTITIONS, Partition};
use adshard_engine::time::Second;
use hashbrown::HashMap;

const KEPT_SECONDS: u32 = 3600;
/// About what one takes besides its text.
const ENTRY_BYTES: usize = 96;
const SWEPT_ENTRIES: usize = 1024;

pub(super) struct Cache {
    texts: HashMap<u128, Box<str>>,
    /// Oldest first, each with its end.
    order: VecDeque<(u128, Second)>,
    bytes: usize,
    max_bytes: usize,
}

/// The one whose owner has the text.
pub(super) fn partition_of(id: u128) -> Option<Partition> {
    Partition::new((id % PARTITIONS as u128) as u16)
}

impl Cache {
    pub(super) fn new(max_bytes: usize) -> Cache {
        Cache { texts: HashMap::new(), order: VecDeque::new(), bytes: 0, max_bytes }
    }

    /// Returns its ID, which is `random` with the partition in it. The oldest make room.
    pub(super) fn put(&mut self, text: &str, random: u128, partition: Partition, now: Second) -> u128 {
        let id = random - random % PARTITIONS as u128 + u128::from(partition.number());
        self.insert(id, text.into(), now.plus(KEPT_SECONDS));
        id
    }

    fn insert(&mut self, id: u128, text: Box<str>, end: Second) {
        self.bytes += ENTRY_BYTES + text.len();
        while self.bytes > self.max_bytes && self.forget_oldest(Second::NEVER) {}
        self.texts.insert(id, text);
        self.order.push_back((id, end));
    }

    pub(super) fn take(&mut self, is_leaving: impl Fn(Partition) -> bool) -> Vec<(u128, Box<str>, Second)> {
        let mut taken = Vec::new();
        self.order.retain(|&(id, end)| {
            let text = partition_of(id).filter(|&it| is_leaving(it)).and_then(|_| self.texts.remove(&id));
            text.map(|text| taken.push((id, text, end))).is_none()
        });
        self.bytes -= taken.iter().map(|(_, text, _)| ENTRY_BYTES + text.len()).sum::<usize>();
        taken
    }

    pub(super) fn restore(&mut self, texts: Vec<(u128, Box<str>, Second)>) {
        texts.into_iter().for_each(|(id, text, end)| self.insert(id, text, end));
    }

    pub(super) fn get(&self, id: u128) -> Option<&str> {
        self.texts.get(&id).map(|text| &**text)
    }

    pub(super) fn sweep(&mut self, now: Second) {
        (0..SWEPT_ENTRIES).all(|_| self.forget_oldest(now));
    }

    fn forget_oldest(&mut self, ended_by: Second) -> bool {
        let oldest = self.order.pop_front_if(|(_, end)| *end <= ended_by).and_then(|(id, _)| self.texts.remove(&id));
        oldest.map(|text| self.bytes -= ENTRY_BYTES + text.len()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_when_it_is_full_and_all_go_in_time() {
        let (mut cache, partition) = (Cache::new(2 * ENTRY_BYTES + 2), Partition::new(7).unwrap());
        let ids = [1, 2, 3].map(|nth| cache.put("x", nth << 64, partition, Second(nth as u32)));
        assert_eq!(
            (ids.map(|id| cache.get(id).is_some()), partition_of(ids[0])),
            ([false, true, true], Some(partition))
        );
        cache.sweep(Second(2 + KEPT_SECONDS));
        assert_eq!(ids.map(|id| cache.get(id).is_some()), [false, false, true]);
    }
}
