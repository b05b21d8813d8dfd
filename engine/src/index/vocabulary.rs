//! Numbers the values that expressions can tell apart.
//!
//! A string that some expression names is a term. Integers and versions are cut into intervals at every bound that
//! some expression names; each interval is a term, and so is each run of 64 intervals, of 64 runs, and so on. So a
//! range is a few terms however many bounds there are, and a request's number is one term for each level.

use std::ops::Range;

use hashbrown::HashMap;

use crate::names::NameTable;
use crate::targeting::{Condition, Expr, Fact, Kind, Schema, Test, Value};

const FAN_OUT_BITS: usize = 6;
const FAN_OUT: u32 = 1 << FAN_OUT_BITS;
/// Sorting costs more than a few repeats do, but a request full of repeats must not multiply the work.
const MAX_UNSORTED_TERMS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Term(pub(super) u32);

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(super) struct Vocabulary {
    strings: NameTable,
    attributes: Vec<AttributeTerms>,
}

#[derive(Default, rkyv::Archive, rkyv::Serialize)]
struct AttributeTerms {
    /// The term of having any value, if an expression asks for that.
    present: Option<u32>,
    has_strings: bool,
    /// Interval `n` holds the values that `n` cuts are at or below.
    cuts: Vec<u128>,
    /// The first term of each level, finest first.
    levels: Vec<u32>,
}

impl ArchivedVocabulary {
    #[inline]
    pub(super) fn prefetch(&self, value: Value) {
        self.strings.prefetch(value.0);
    }

    pub(super) fn terms(&self, facts: &[Fact], terms: &mut Vec<Term>) {
        terms.clear();
        for fact in facts {
            let attribute = &self.attributes[fact.attribute.index()];
            if let Some(present) = attribute.present.as_ref() {
                terms.push(Term(present.to_native()));
            }
            if attribute.has_strings {
                terms.extend(self.strings.get(fact.value.0).map(Term));
                continue;
            }
            let interval = attribute.cuts.partition_point(|cut| cut.to_native() <= fact.value.0) as u32;
            for (level, first) in attribute.levels.iter().enumerate() {
                terms.push(Term(first + (interval >> (level * FAN_OUT_BITS))));
            }
        }
        if terms.len() > MAX_UNSORTED_TERMS {
            terms.sort_unstable();
            terms.dedup();
        }
    }
}

pub(super) struct VocabularyBuilder {
    strings: HashMap<Value, u32>,
    attributes: Vec<AttributeTerms>,
    count: u32,
}

impl VocabularyBuilder {
    pub(super) fn new(schema: &Schema, expressions: &[&Expr]) -> VocabularyBuilder {
        let mut attributes: Vec<_> = schema.attributes().iter().map(|_| AttributeTerms::default()).collect();
        for expression in expressions {
            expression.for_each_condition(&mut |condition| {
                let attribute = &mut attributes[condition.attribute.index()];
                match (&condition.test, schema[condition.attribute].kind) {
                    (Test::Present, _) => {}
                    (_, Kind::String | Kind::Spelled(_)) => attribute.has_strings = true,
                    (Test::OneOf(values), _) => attribute.cuts.extend(values.iter().flat_map(|v| [v.0, v.next().0])),
                    (Test::Below(bound) | Test::AtLeast(bound), _) => attribute.cuts.push(bound.0),
                }
            });
        }
        let mut count = 0;
        for attribute in attributes.iter_mut().filter(|attribute| !attribute.cuts.is_empty()) {
            attribute.cuts.sort_unstable();
            attribute.cuts.dedup();
            let narrower = |&width: &u32| (width > FAN_OUT).then(|| width.div_ceil(FAN_OUT));
            for width in std::iter::successors(Some(attribute.cuts.len() as u32 + 1), narrower) {
                attribute.levels.push(count);
                count += width;
            }
        }
        VocabularyBuilder { strings: HashMap::new(), attributes, count }
    }

    /// Appends the terms of which a request has one exactly if one of its values passes the condition's test.
    pub(super) fn push_terms(&mut self, condition: &Condition, terms: &mut Vec<Term>) {
        let attribute = &mut self.attributes[condition.attribute.index()];
        let mut new_term = || {
            self.count += 1;
            self.count - 1
        };
        let interval = |value: &Value| attribute.cuts.partition_point(|&cut| cut <= value.0) as u32;
        match &condition.test {
            Test::Present => terms.push(Term(*attribute.present.get_or_insert_with(new_term))),
            Test::OneOf(values) if attribute.has_strings => {
                terms
                    .extend(values.iter().map(|&value| Term(*self.strings.entry(value).or_insert_with(&mut new_term))));
            }
            Test::OneOf(values) => terms.extend(values.iter().map(|value| Term(attribute.levels[0] + interval(value)))),
            Test::Below(bound) => cover(&attribute.levels, 0..interval(bound), terms),
            Test::AtLeast(bound) => cover(&attribute.levels, interval(bound)..attribute.cuts.len() as u32 + 1, terms),
        }
    }

    pub(super) fn finish(self) -> Vocabulary {
        // Sorted, so that the same catalog always compiles to the same bytes, with its best-ranked values first.
        let mut strings: Vec<_> = self.strings.into_iter().map(|(value, term)| (value.0, term)).collect();
        strings.sort_unstable_by_key(|&(_, term)| term);
        Vocabulary { strings: NameTable::new(strings.into_iter()), attributes: self.attributes }
    }
}

/// Appends terms that cover exactly `intervals`: its ragged ends at this level, and the rest at coarser ones.
fn cover(levels: &[u32], intervals: Range<u32>, terms: &mut Vec<Term>) {
    let (first, coarser) = levels.split_first().expect("an attribute with bounds has a level");
    let runs = intervals.start.div_ceil(FAN_OUT)..intervals.end / FAN_OUT;
    if coarser.is_empty() || runs.is_empty() {
        return terms.extend(intervals.map(|interval| Term(first + interval)));
    }
    let ends = (intervals.start..runs.start * FAN_OUT).chain(runs.end * FAN_OUT..intervals.end);
    terms.extend(ends.map(|interval| Term(first + interval)));
    cover(coarser, runs, terms);
}
