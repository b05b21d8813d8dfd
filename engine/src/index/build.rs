//! Builds a [`Matcher`] from expressions.

use std::cmp::Reverse;
use std::ops::Range;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::residual::Residual;
use super::segment::{LANES, MAX_CONJUNCTIONS, SegmentBuilder, VETO_LANE};
use super::vocabulary::VocabularyBuilder;
use super::{FLAG_BITS, INEXACT, Index, Matcher, NO_OWNER, Owners, Term};
use crate::targeting::normal_form::{Literal, NormalForm};
use crate::targeting::{AttributeId, Expr, Schema};

/// Most decisions end in the first segment, so it is one cache line wide.
const FIRST_SEGMENT: usize = 512;
const SEGMENT_GROWTH: usize = 4;
/// The most used attributes keep to one lane each, so that their terms make one dense row and not several.
const HOME_LANES: usize = 11;

impl Matcher {
    /// `expressions[n]` is the targeting of entry `n`. Each group lists its entries in ascending order.
    /// One of entries from `first_unranked` on is laid out to be read to its end.
    /// Only entries for which `is_sampled` is true can be tested one by one.
    pub fn build(
        schema: &Schema,
        expressions: &[&Expr],
        groups: &[Vec<u32>],
        first_unranked: u32,
        is_sampled: impl Fn(usize) -> bool,
    ) -> Matcher {
        let mut vocabulary = VocabularyBuilder::new(schema, expressions);
        let mut pool = Pool::default();
        let mut residuals = Vec::new();
        for (entry, expression) in expressions.iter().enumerate() {
            if !pool.add_entry(expression, &mut vocabulary) || is_sampled(entry) {
                residuals.push(Residual::new(entry as u32, expression, &mut vocabulary));
            }
        }
        let first_segment =
            |entries: &[u32]| if entries.first() < Some(&first_unranked) { FIRST_SEGMENT } else { MAX_CONJUNCTIONS };
        let indexes = groups.iter().map(|entries| pool.index(entries, first_segment(entries))).collect();
        Matcher { vocabulary: vocabulary.finish(), residuals, indexes }
    }
}

/// Every distinct conjunction, in terms.
#[derive(Default)]
struct Pool {
    entries: Vec<Entry>,
    /// The conjunctions of each entry in turn.
    alternatives: Vec<u32>,
    by_digest: HashMap<u128, u32>,
    /// The clauses of each conjunction.
    conjunctions: Vec<Range<usize>>,
    clauses: Vec<Clause>,
    terms: Vec<Term>,
}

struct Entry {
    alternatives: Range<usize>,
    exact: bool,
}

/// Requires one of its terms, or forbids them all.
struct Clause {
    attribute: AttributeId,
    forbids: bool,
    terms: Range<usize>,
}

impl Pool {
    /// Returns whether the entry's conjunctions say all that its expression does.
    fn add_entry(&mut self, expression: &Expr, vocabulary: &mut VocabularyBuilder) -> bool {
        let form = NormalForm::of(expression);
        let (start, mut exact) = (self.alternatives.len(), form.exact);
        for mut literals in form.conjunctions {
            let mut required = 0;
            literals.retain(|literal| {
                required += usize::from(!literal.forbids);
                literal.forbids || required < LANES
            });
            exact &= required < LANES;
            let conjunction = self.intern(&literals, vocabulary);
            self.alternatives.push(conjunction);
        }
        self.entries.push(Entry { alternatives: start..self.alternatives.len(), exact });
        exact
    }

    fn intern(&mut self, literals: &[Literal<'_>], vocabulary: &mut VocabularyBuilder) -> u32 {
        let (first_clause, first_term) = (self.clauses.len(), self.terms.len());
        let mut digest = 0_u128;
        for &Literal { condition, forbids } in literals {
            let start = self.terms.len();
            vocabulary.push_terms(condition, &mut self.terms);
            // A sum, so that the order of the conditions does not matter.
            digest =
                digest.wrapping_add(xxh3_128_with_seed(bytemuck::cast_slice(&self.terms[start..]), forbids.into()));
            self.clauses.push(Clause { attribute: condition.attribute, forbids, terms: start..self.terms.len() });
        }
        let new = self.conjunctions.len() as u32;
        let conjunction = *self.by_digest.entry(digest).or_insert(new);
        if conjunction == new {
            self.conjunctions.push(first_clause..self.clauses.len());
        } else {
            self.clauses.truncate(first_clause);
            self.terms.truncate(first_term);
        }
        conjunction
    }

    fn clauses(&self, conjunction: u32) -> &[Clause] {
        &self.clauses[self.conjunctions[conjunction as usize].clone()]
    }

    fn index(&self, entries: &[u32], first_segment: usize) -> Index {
        let (conjunctions, owners, followers) = self.number(entries);
        let homes = self.home_lanes(&conjunctions);
        let mut segments = Vec::new();
        let (mut start, mut size) = (0, first_segment);
        while start < conjunctions.len() {
            // A short tail joins the segment before it, which saves looking every term up again.
            let rest = conjunctions.len() - start;
            let end = start + if rest <= (size * SEGMENT_GROWTH).min(MAX_CONJUNCTIONS) { rest } else { size };
            let mut segment = SegmentBuilder::new(owners[start..end].to_vec());
            for (position, &conjunction) in conjunctions[start..end].iter().enumerate() {
                assign_lanes(self.clauses(conjunction), &homes, |clause, lane| {
                    segment.mark(position, lane, &self.terms[clause.terms.clone()]);
                });
            }
            segments.push(segment.finish());
            (start, size) = (end, (size * SEGMENT_GROWTH).min(MAX_CONJUNCTIONS));
        }
        Index { entries: entries.to_vec(), segments, followers }
    }

    /// The entries' distinct conjunctions in order of their best owners, those owners, and the followers.
    fn number(&self, entries: &[u32]) -> (Vec<u32>, Vec<Owners>, Vec<u32>) {
        let (mut conjunctions, mut owners, mut shared) = (Vec::new(), Vec::new(), Vec::new());
        let mut positions = HashMap::with_capacity(entries.len());
        for &number in entries {
            let entry = &self.entries[number as usize];
            let owner = number << FLAG_BITS | if entry.exact { 0 } else { INEXACT };
            for &conjunction in &self.alternatives[entry.alternatives.clone()] {
                let position = *positions.entry(conjunction).or_insert(owners.len());
                if position == owners.len() {
                    conjunctions.push(conjunction);
                    owners.push(Owners { best: owner, followers: 0 });
                } else {
                    shared.push((position, owner));
                }
            }
        }
        shared.sort_unstable();
        let mut followers = vec![NO_OWNER];
        for run in shared.chunk_by(|a, b| a.0 == b.0) {
            owners[run[0].0].followers = followers.len() as u32;
            followers.extend(run.iter().map(|&(_, owner)| owner).chain([NO_OWNER]));
        }
        (conjunctions, owners, followers)
    }

    /// The attributes that are required most often. The one at position `n` is at home in lane `n + 1`.
    fn home_lanes(&self, conjunctions: &[u32]) -> Vec<AttributeId> {
        let mut uses = HashMap::<AttributeId, usize>::new();
        for clause in conjunctions.iter().flat_map(|&conjunction| self.clauses(conjunction)) {
            *uses.entry(clause.attribute).or_default() += usize::from(!clause.forbids);
        }
        let mut attributes: Vec<_> = uses.keys().copied().filter(|attribute| uses[attribute] > 0).collect();
        attributes.sort_unstable_by_key(|attribute| (Reverse(uses[attribute]), *attribute));
        attributes.truncate(HOME_LANES);
        attributes
    }
}

/// Gives each requirement a lane of its own: its attribute's home, else a spare lane, else a vacant home.
fn assign_lanes(clauses: &[Clause], homes: &[AttributeId], mut place: impl FnMut(&Clause, usize)) {
    let mut taken = [false; LANES];
    for clause in clauses {
        if clause.forbids {
            place(clause, VETO_LANE);
            continue;
        }
        let home = homes.iter().position(|&attribute| attribute == clause.attribute).map(|at| at + 1);
        let mut choices = home.into_iter().chain(homes.len() + 1..LANES).chain((1..=homes.len()).rev());
        let lane = choices.find(|&lane| !taken[lane]).expect("a conjunction has at most one requirement per lane");
        taken[lane] = true;
        place(clause, lane);
    }
}
