//! Links the IDs that were seen together, so that lists and caps can follow a person from one to the next.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::device::{User, UserKey};
use crate::dictionary::Dictionary;
use crate::log::LoggedDecision;
use crate::time::Second;

/// An ID that was seen with more others than this is shared by many devices, and links none of them.
const MAX_NEIGHBOURS: usize = 8;
/// A larger cluster is taken for a chain of mistakes, and is dropped.
const MAX_CLUSTER: usize = 12;

/// A run takes about 200 bytes for each.
const MAX_IDS: usize = 20_000_000;

/// One of a user's IDs. The order of its fields is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: User,
    /// The keys of its digests, in the forms that stored lists had when it was seen.
    pub digests: SmallVec<[UserKey; 2]>,
}

impl Identity {
    pub fn keys(&self) -> impl Iterator<Item = UserKey> + use<> {
        [self.user.key].into_iter().chain(self.digests.clone())
    }
}

/// For each linked ID, every [`Member`] of its cluster.
#[derive(Clone)]
pub struct Links(pub Dictionary);

#[derive(Serialize, Deserialize)]
struct Member {
    identity: Identity,
    seen: Second,
    /// A bit for each member that it was seen with.
    neighbours: u16,
}

fn members(mut payload: &[u8]) -> impl Iterator<Item = Member> {
    std::iter::from_fn(move || {
        let member;
        (member, payload) = postcard::take_from_bytes(payload).ok()?;
        Some(member)
    })
}

impl Links {
    /// The others of its cluster that were seen after `since`.
    pub fn of(&self, &key: &UserKey, since: Second) -> impl Iterator<Item = Identity> + use<'_> {
        let all = members(self.0.get(&key).unwrap_or_default());
        all.filter(move |member| member.identity.user.key != key && member.seen > since).map(|member| member.identity)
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

struct Node {
    identity: Identity,
    seen: Second,
    /// It stops growing once it is too long.
    neighbours: SmallVec<[u32; 4]>,
}

#[derive(Default)]
pub struct Graph {
    numbers: HashMap<UserKey, u32>,
    nodes: Vec<Node>,
    skipped_pairs: u64,
}

impl Graph {
    /// The pairs of an earlier run, without the IDs that `keeps` refuses. The log does not go back as far.
    pub fn inherit(&mut self, links: &Links, keeps: impl Fn(User, Second) -> bool) {
        for (key, payload) in links.0.iter() {
            let cluster = Vec::from_iter(members(payload));
            let kept = || cluster.iter().enumerate().filter(|(_, member)| keeps(member.identity.user, member.seen));
            for (_, own) in kept().filter(|(_, member)| member.identity.user.key == key) {
                for (_, other) in kept().filter(|(at, _)| own.neighbours >> at & 1 == 1) {
                    self.join((&own.identity, own.seen), (&other.identity, other.seen));
                }
            }
        }
    }

    /// Joins the IDs that one request carried.
    pub fn add(&mut self, LoggedDecision { identities, at, .. }: &LoggedDecision<'_>) {
        identities.iter().skip(1).for_each(|other| self.join((&identities[0], at.second), (other, at.second)));
    }

    fn join(&mut self, a: (&Identity, Second), b: (&Identity, Second)) {
        if self.nodes.len() >= MAX_IDS
            && ![a, b].iter().all(|(identity, _)| self.numbers.contains_key(&identity.user.key))
        {
            self.skipped_pairs += 1;
            return;
        }
        let [a, b] = [a, b].map(|(identity, seen)| {
            let number = *self.numbers.entry(identity.user.key).or_insert(self.nodes.len() as u32);
            let new = || Node { identity: identity.clone(), seen, neighbours: SmallVec::new() };
            self.nodes.extend((number as usize == self.nodes.len()).then(new));
            let node = &mut self.nodes[number as usize];
            node.seen = node.seen.max(seen);
            if identity.digests.len() > node.identity.digests.len() {
                node.identity = identity.clone();
            }
            number
        });
        for (from, to) in [(a, b), (b, a)].into_iter().filter(|(from, to)| from != to) {
            let neighbours = &mut self.nodes[from as usize].neighbours;
            neighbours.extend((neighbours.len() <= MAX_NEIGHBOURS && !neighbours.contains(&to)).then_some(to));
        }
    }

    pub fn ids(&self) -> u64 {
        self.nodes.len() as u64
    }

    /// Calls `write` with each entry of the new links, in the order of their keys.
    pub fn cluster<E>(self, mut write: impl FnMut(UserKey, &[u8]) -> Result<(), E>) -> Result<LinkReport, E> {
        let mut is_done = Vec::from_iter(self.nodes.iter().map(|node| node.neighbours.len() > MAX_NEIGHBOURS));
        let shared_ids = is_done.iter().filter(|&&is_shared| is_shared).count() as u64;
        let mut report = LinkReport { shared_ids, skipped_pairs: self.skipped_pairs, ..LinkReport::default() };
        // Clusters lie end to end in `all`.
        let (mut all, mut entries) = (Vec::new(), Vec::new());
        for first in 0..self.nodes.len() as u32 {
            let (start, mut next) = (all.len(), all.len());
            let mut is_new = |node: &u32| !std::mem::replace(&mut is_done[*node as usize], true);
            all.extend(Some(first).filter(&mut is_new));
            while let Some(&node) = all.get(next) {
                all.extend(self.nodes[node as usize].neighbours.iter().copied().filter(&mut is_new));
                next += 1;
            }
            report.oversized_clusters += u64::from(all.len() - start > MAX_CLUSTER);
            if (2..=MAX_CLUSTER).contains(&(all.len() - start)) {
                report.clusters += 1;
                entries.extend(
                    all[start..].iter().map(|&node| (self.nodes[node as usize].identity.user.key, start..all.len())),
                );
            }
        }
        entries.sort_unstable_by_key(|&(key, _)| key);
        report.linked_ids = entries.len() as u64;
        let mut payload = Vec::new();
        for (key, cluster) in entries {
            payload.clear();
            let cluster = &all[cluster];
            for Node { identity, seen, neighbours } in cluster.iter().map(|&node| &self.nodes[node as usize]) {
                let neighbours =
                    cluster.iter().rev().fold(0, |bits, node| bits << 1 | u16::from(neighbours.contains(node)));
                let member = Member { identity: identity.clone(), seen: *seen, neighbours };
                payload = postcard::to_extend(&member, payload).expect("a member always serialises");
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
    use crate::partition::Partition;

    fn user(number: u8) -> User {
        User { partition: Partition::new(number.into()).unwrap(), key: UserKey([number; 12]) }
    }

    fn join(graph: &mut Graph, (a, b): (u8, u8)) {
        let [a, b] = [a, b].map(|number| Identity { user: user(number), digests: SmallVec::new() });
        graph.join((&a, Second(5)), (&b, Second(5)));
    }

    fn links(graph: Graph) -> (Links, LinkReport) {
        let mut writer = DictionaryWriter::new(Vec::new(), graph.ids());
        let report = graph.cluster(|key, payload| writer.push(key, payload)).unwrap();
        (Links(Dictionary::new(writer.finish().unwrap().into()).unwrap()), report)
    }

    fn of(links: &Links, number: u8) -> Vec<u8> {
        let mut others = Vec::from_iter(links.of(&user(number).key, Second(0)).map(|other| other.user.key.0[0]));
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
        pairs.for_each(|pair| join(&mut graph, pair));
        let (first, report) = links(graph);
        assert_eq!([1, 3, 0, 10, 11, 110].map(|id| of(&first, id)), [&[2, 3][..], &[1, 2], &[], &[], &[31], &[]]);
        assert_eq!([report.clusters, report.linked_ids, report.shared_ids, report.oversized_clusters], [2, 5, 1, 1]);

        let mut next = Graph::default();
        (40..60).for_each(|id| join(&mut next, (id, 2)));
        join(&mut next, (31, 4));
        next.inherit(&first, |_, _| true);
        let (second, _) = links(next);
        assert_eq!([1, 3, 11].map(|id| of(&second, id)), [&[][..], &[], &[4, 31]]);
    }
}
