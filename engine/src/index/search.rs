//! Walks an index in rank order, evaluating segments only as they are needed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::evaluate::{Workspace, evaluate};
use super::residual::ArchivedResidual;
use super::segment::ArchivedSegment;
use super::{ArchivedIndex, FLAG_BITS, INEXACT, NO_OWNER, SHARED, Term};

/// Memory that one search after another can use.
pub struct Scratch {
    workspace: Box<Workspace>,
    /// The next follower of each shared conjunction that held, with its position in the low half.
    followers: BinaryHeap<Reverse<u64>>,
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch { workspace: Workspace::new(), followers: BinaryHeap::new() }
    }
}

/// The entries that a request meets, each once, in ascending order.
pub struct Matches<'a> {
    entries: &'a [rkyv::rend::u32_le],
    followers: &'a [rkyv::rend::u32_le],
    residuals: &'a [ArchivedResidual],
    terms: &'a [Term],
    scratch: &'a mut Scratch,
    unevaluated: &'a [ArchivedSegment],
    /// Of the segment that was evaluated last.
    first_followers: &'a [rkyv::rend::u32_le],
    unread_hits: Range<usize>,
    last_entry: u32,
}

impl<'a> Matches<'a> {
    pub(super) fn new(
        index: &'a ArchivedIndex,
        residuals: &'a [ArchivedResidual],
        terms: &'a [Term],
        scratch: &'a mut Scratch,
    ) -> Matches<'a> {
        scratch.followers.clear();
        let (followers, unevaluated) = (index.followers.as_slice(), index.segments.as_slice());
        Matches {
            entries: &index.entries,
            followers,
            residuals,
            terms,
            scratch,
            unevaluated,
            first_followers: &[],
            unread_hits: 0..0,
            last_entry: NO_OWNER,
        }
    }

    /// The next match if it is below `limit`. No segment that begins at or after `limit` is evaluated.
    #[inline]
    pub fn next_below(&mut self, limit: u32) -> Option<u32> {
        loop {
            let owner = self.next_owner(limit.saturating_mul(1 << FLAG_BITS))?;
            let entry = owner >> FLAG_BITS;
            if std::mem::replace(&mut self.last_entry, entry) != entry && (owner & INEXACT == 0 || self.confirm(entry))
            {
                return Some(entry);
            }
        }
    }

    /// Appends all that remain. Runs of plain hits need no merging, and are copied without a branch.
    pub fn append_to(mut self, entries: &mut Vec<u32>) {
        while let Some(entry) = self.next() {
            let (follower, unread) = (self.next_follower(), &self.scratch.workspace.owners[self.unread_hits.clone()]);
            let plain = unread.iter().take_while(|&&owner| owner & (SHARED | INEXACT) == 0 && owner < follower).count();
            let (start, mut last, mut kept) = (entries.len(), entry, 1);
            entries.resize(start + 1 + plain, entry);
            let run = &mut entries[start..];
            for &owner in &unread[..plain] {
                run[kept] = owner >> FLAG_BITS;
                kept += usize::from(std::mem::replace(&mut last, owner >> FLAG_BITS) != last);
            }
            entries.truncate(start + kept);
            (self.last_entry, self.unread_hits.start) = (last, self.unread_hits.start + plain);
        }
    }

    /// The group's entries in a range, matching or not.
    pub(crate) fn entries_in(&self, range: Range<u32>) -> &'a [rkyv::rend::u32_le] {
        let position = |bound: u32| self.entries.partition_point(|&entry| entry < bound);
        &self.entries[position(range.start)..position(range.end)]
    }

    /// Merges the best owners of the hits, which come in order, with the followers of earlier hits.
    #[inline]
    fn next_owner(&mut self, limit: u32) -> Option<u32> {
        let follower = self.next_follower();
        while self.unread_hits.is_empty() && self.evaluate_next(follower.min(limit)) {}
        let next_hit = self.unread_hits.start;
        if let Some(&owner) = self.scratch.workspace.owners[self.unread_hits.clone()].first()
            && owner < follower.min(limit)
        {
            self.unread_hits.start += 1;
            if owner & SHARED != 0 {
                self.queue_follower(
                    self.first_followers[usize::from(self.scratch.workspace.hits[next_hit])].to_native(),
                );
            }
            return Some(owner);
        }
        if follower >= limit {
            return None;
        }
        let Reverse(top) = self.scratch.followers.pop()?;
        self.queue_follower(top as u32 + 1);
        Some(follower)
    }

    #[inline]
    fn next_follower(&self) -> u32 {
        self.scratch.followers.peek().map_or(NO_OWNER, |Reverse(top)| (top >> 32) as u32)
    }

    fn evaluate_next(&mut self, limit: u32) -> bool {
        let Some((segment, rest)) = self.unevaluated.split_first().filter(|(next, _)| next.bound < limit) else {
            return false;
        };
        self.unread_hits = 0..evaluate(segment, rest.first(), self.terms, &mut self.scratch.workspace);
        (self.first_followers, self.unevaluated) = (&segment.followers, rest);
        true
    }

    fn queue_follower(&mut self, position: u32) {
        let owner = self.followers[position as usize].to_native();
        if owner != NO_OWNER {
            self.scratch.followers.push(Reverse(u64::from(owner) << 32 | u64::from(position)));
        }
    }

    /// Tests one entry against its whole expression.
    #[cold]
    pub(crate) fn confirm(&self, entry: u32) -> bool {
        super::residual::of(self.residuals, entry).holds(self.terms)
    }
}

impl Iterator for Matches<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        self.next_below(u32::MAX)
    }
}
