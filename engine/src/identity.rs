//! Links the IDs that were seen together, so that lists and caps can follow a person from one to the next.

use bytes::{Buf, BufMut};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::device::{User, UserKey};
use crate::dictionary::Dictionary;
use crate::log::LoggedDecision;
use crate::partition::Partition;
use crate::time::Second;

/// An ID that was seen with more others than this is shared by many devices, and links none of them.
const MAX_NEIGHBOURS: usize = 8;
/// A larger cluster is taken for a chain of mistakes, and is dropped.
const MAX_CLUSTER: usize = 12;

/// A run takes about 150 bytes for each.
const MAX_IDS: usize = 20_000_000;

/// For each linked ID, every member of its cluster, itself first, and when each was last seen.
#[derive(Clone)]
pub struct Links(pub Dictionary);

fn members(mut payload: &[u8]) -> impl Iterator<Item = (User, Second)> {
    std::iter::from_fn(move || {
        let key = UserKey(payload.split_off(..UserKey::BYTES)?.try_into().ok()?);
        let partition = Partition::new(payload.try_get_u16_le().ok()?)?;
        Some((User { partition, key }, Second(payload.try_get_u32_le().ok()?)))
    })
}

impl Links {
    /// The others of its cluster that were seen after `since`.
    pub fn of(&self, key: &UserKey, since: Second) -> impl Iterator<Item = User> + use<'_> {
        members(self.0.get(key).unwrap_or_default())
            .skip(1)
            .filter(move |&(_, seen)| seen > since)
            .map(|(user, _)| user)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LinkReport {
    pub clusters: u64,
    pub linked_ids: u64,
    pub shared_ids: u64,
    pub oversized_clusters: u64,
    /// Pairs that were passed over, since the run had no room for more IDs.
    pub skipped_pairs: u64,
}

#[derive(Default)]
struct Node {
    /// It stops growing once it is too long.
    neighbours: smallvec::SmallVec<[u32; 4]>,
    seen: Second,
}

#[derive(Default)]
pub struct Graph {
    numbers: HashMap<UserKey, u32>,
    nodes: Vec<(User, Node)>,
    skipped_pairs: u64,
}

impl Graph {
    /// The clusters of an earlier run, without the IDs that `keeps` refuses. The log does not go back as far.
    pub fn inherit(&mut self, links: &Links, keeps: impl Fn(User, Second) -> bool) {
        for (_, payload) in links.0.iter() {
            let cluster = Vec::from_iter(members(payload));
            let kept = || cluster.iter().copied().filter(|&(user, seen)| keeps(user, seen));
            // Each is joined to the next by key, so that none looks shared.
            if let Some(own) = kept().next().filter(|own| own.0 == cluster[0].0)
                && let Some(next) = kept().filter(|other| other.0.key > own.0.key).min_by_key(|other| other.0.key)
            {
                self.join(own, next);
            }
        }
    }

    /// Joins the IDs that one request carried.
    pub fn add(&mut self, decision: &LoggedDecision<'_>) {
        let mut users = decision.users().map(|user| (user, decision.at.second));
        users.next().into_iter().for_each(|first| users.by_ref().for_each(|other| self.join(first, other)));
    }

    fn join(&mut self, a: (User, Second), b: (User, Second)) {
        if self.nodes.len() >= MAX_IDS && ![a, b].iter().all(|(user, _)| self.numbers.contains_key(&user.key)) {
            self.skipped_pairs += 1;
            return;
        }
        let [a, b] = [a, b].map(|(user, seen)| {
            let number = *self.numbers.entry(user.key).or_insert(self.nodes.len() as u32);
            self.nodes.extend((number as usize == self.nodes.len()).then(|| (user, Node::default())));
            let node = &mut self.nodes[number as usize].1;
            node.seen = node.seen.max(seen);
            number
        });
        for (from, to) in [(a, b), (b, a)].into_iter().filter(|(from, to)| from != to) {
            let neighbours = &mut self.nodes[from as usize].1.neighbours;
            neighbours.extend((neighbours.len() <= MAX_NEIGHBOURS && !neighbours.contains(&to)).then_some(to));
        }
    }

    pub fn ids(&self) -> u64 {
        self.nodes.len() as u64
    }

    /// Calls `write` with each entry of the new links, in the order of their keys.
    pub fn cluster<E>(self, mut write: impl FnMut(UserKey, &[u8]) -> Result<(), E>) -> Result<LinkReport, E> {
        let mut is_done = Vec::from_iter(self.nodes.iter().map(|(_, node)| node.neighbours.len() > MAX_NEIGHBOURS));
        let mut report = LinkReport {
            shared_ids: is_done.iter().filter(|&&is_shared| is_shared).count() as u64,
            skipped_pairs: self.skipped_pairs,
            ..LinkReport::default()
        };
        // Clusters lie end to end in `all`.
        let (mut all, mut entries) = (Vec::new(), Vec::new());
        for first in 0..self.nodes.len() {
            let (start, mut next) = (all.len(), all.len());
            all.extend((!std::mem::replace(&mut is_done[first], true)).then_some(first));
            while let Some(&node) = all.get(next) {
                let neighbours = self.nodes[node].1.neighbours.iter().map(|&other| other as usize);
                all.extend(neighbours.filter(|&other| !std::mem::replace(&mut is_done[other], true)));
                next += 1;
            }
            report.oversized_clusters += u64::from(all.len() - start > MAX_CLUSTER);
            if (2..=MAX_CLUSTER).contains(&(all.len() - start)) {
                report.clusters += 1;
                entries.extend(all[start..].iter().map(|&node| (self.nodes[node].0.key, node, start..all.len())));
            }
        }
        entries.sort_unstable_by_key(|&(key, ..)| key);
        report.linked_ids = entries.len() as u64;
        let mut payload = Vec::new();
        for (key, own, cluster) in entries {
            payload.clear();
            for (user, node) in
                [own].iter().chain(all[cluster].iter().filter(|&&node| node != own)).map(|&node| &self.nodes[node])
            {
                payload.put_slice(&user.key.0);
                payload.put_u16_le(user.partition.number());
                payload.put_u32_le(node.seen.0);
            }
            write(key, &payload)?;
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dictionary::DictionaryWriter;

    fn user(number: u8) -> User {
        User { partition: Partition::new(number.into()).unwrap(), key: UserKey([number; 12]) }
    }

    fn links(graph: Graph) -> (Links, LinkReport) {
        let mut writer = DictionaryWriter::new(Vec::new(), graph.ids());
        let report = graph.cluster(|key, payload| writer.push(key, payload)).unwrap();
        (Links(Dictionary::new(writer.finish().unwrap().into()).unwrap()), report)
    }

    fn of(links: &Links, number: u8) -> Vec<u8> {
        let mut others = Vec::from_iter(links.of(&user(number).key, Second(0)).map(|other| other.key.0[0]));
        others.sort_unstable();
        others
    }

    #[test]
    fn ids_seen_together_are_linked_but_not_through_a_shared_one_nor_in_a_long_chain() {
        let mut graph = Graph::default();
        let pairs = [(1, 2), (2, 3), (2, 1), (11, 31)]
            .into_iter()
            .chain((10..30).map(|id| (id, 0)))
            .chain((100..120).map(|id| (id, id + 1)));
        pairs.for_each(|(a, b)| graph.join((user(a), Second(5)), (user(b), Second(5))));
        let (first, report) = links(graph);
        assert_eq!([1, 3, 0, 10, 11, 110].map(|id| of(&first, id)), [&[2, 3][..], &[1, 2], &[], &[], &[31], &[]]);
        assert_eq!([report.clusters, report.linked_ids, report.shared_ids, report.oversized_clusters], [2, 5, 1, 1]);

        let mut next = Graph::default();
        next.inherit(&first, |known, _| known != user(2));
        next.join((user(3), Second(9)), (user(4), Second(9)));
        let (second, _) = links(next);
        assert_eq!([1, 2, 31].map(|id| of(&second, id)), [&[3, 4][..], &[], &[11]]);
    }
}
