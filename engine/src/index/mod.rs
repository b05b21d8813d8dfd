//! Finds the targeting expressions that a request meets, best first.
//!
//! - Each value that some expression can tell from others is a *term* ([`vocabulary`]). A request is a list of terms.
//! - Each expression is split into conjunctions. Equal ones are merged, and all are numbered by their best owner.
//! - Conjunctions are cut into growing [`segment`]s, each of which answers with a few vector operations.
//! - A [`search`] evaluates a segment only when the caller asks for more than the earlier ones gave.
//!
//! The index knows nothing of campaigns. Its *entries* are numbered by the caller, the best one lowest.

mod block;
mod build;
mod evaluate;
mod residual;
mod search;
mod segment;
mod term_set;
mod vocabulary;

pub use search::{Matches, Scratch};
pub use vocabulary::Term;

use crate::targeting::{Fact, Value};
use residual::Residual;
use segment::Segment;
use vocabulary::Vocabulary;

/// The targeting of all entries, with one index for each group of them.
#[derive(rkyv::Archive, rkyv::Serialize)]
pub struct Matcher {
    vocabulary: Vocabulary,
    /// Sorted by entry.
    residuals: Vec<Residual>,
    indexes: Vec<Index>,
}

#[derive(rkyv::Archive, rkyv::Serialize)]
struct Index {
    entries: Vec<u32>,
    segments: Vec<Segment>,
    /// The further owners of shared conjunctions. Each run is sorted and ends with [`NO_OWNER`].
    followers: Vec<u32>,
}

/// An owner is an entry shifted left by [`FLAG_BITS`], so that owners sort as entries do.
const FLAG_BITS: u32 = 2;
/// A hit must be confirmed by the entry's residual.
const INEXACT: u32 = 1;
/// The conjunction has further owners.
const SHARED: u32 = 2;
const NO_OWNER: u32 = u32::MAX;

/// The entries that a conjunction belongs to.
#[derive(Clone, Copy)]
struct Owners {
    best: u32,
    /// Where the rest begin in [`Index::followers`]. Zero, where an empty run stands, if there are none.
    followers: u32,
}

impl ArchivedMatcher {
    /// Starts fetching what [`ArchivedMatcher::terms`] will read for a string.
    #[inline]
    pub(crate) fn prefetch(&self, value: Value) {
        self.vocabulary.prefetch(value);
    }

    /// Replaces `terms` with those that the facts stand for.
    pub fn terms(&self, facts: &[Fact], terms: &mut Vec<Term>) {
        self.vocabulary.terms(facts, terms);
    }

    /// Whether the terms meet the targeting of an entry that can be tested by itself.
    pub(crate) fn holds(&self, entry: u32, terms: &[Term]) -> bool {
        residual::of(&self.residuals, entry).holds(terms)
    }

    /// The entries of `group` whose targeting the terms meet, in ascending order.
    pub fn matches<'a>(&'a self, group: usize, terms: &'a [Term], scratch: &'a mut Scratch) -> Matches<'a> {
        Matches::new(&self.indexes[group], &self.residuals, terms, scratch)
    }
}
