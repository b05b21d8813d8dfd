//! Finds targeting that no real request can meet.

use smallvec::SmallVec;

use super::normal_form::{Literal, NormalForm};
use super::{AUDIENCE, AttributeId, Expr, Schema, Value};

/// More conditions than this on one attribute are not compared with each other, which would take cubic time.
const MAX_COMPARED: usize = 32;

/// An attribute whose conditions contradict each other, if every alternative has one.
pub(crate) fn contradiction(expr: &Expr, schema: &Schema) -> Option<AttributeId> {
    let mut first = None;
    for mut conjunction in NormalForm::of(expr).conjunctions {
        first.get_or_insert(impossible(&mut conjunction, |id| schema.is_single_valued(id))?);
    }
    first
}

/// Whether a request with one value for each attribute, and any number of lists, may meet both.
pub(crate) fn can_meet_both([a, b]: [&NormalForm<'_>; 2], schema: &Schema) -> bool {
    let mut pairs = a.conjunctions.iter().flat_map(|a| b.conjunctions.iter().map(move |b| a.iter().chain(b).copied()));
    pairs.any(|both| impossible(&mut SmallVec::<[_; 16]>::from_iter(both), |id| schema[id].name != AUDIENCE).is_none())
}

fn impossible(conjunction: &mut [Literal<'_>], is_single: impl Fn(AttributeId) -> bool) -> Option<AttributeId> {
    conjunction.sort_by_key(|literal| literal.condition.attribute);
    let mut by_attribute = conjunction.chunk_by(|a, b| a.condition.attribute == b.condition.attribute);
    let found = by_attribute.find(|literals| {
        literals.len() <= MAX_COMPARED && !can_hold(literals, is_single(literals[0].condition.attribute))
    });
    found.map(|literals| literals[0].condition.attribute)
}

/// Whether some request meets all of these literals, which are about one attribute.
fn can_hold(literals: &[Literal<'_>], is_single_valued: bool) -> bool {
    // Tests change their answer only at the values they name, so those and their neighbours stand for all.
    let named = literals.iter().flat_map(|literal| literal.condition.test.values());
    let around = |value: &Value| [*value, value.next(), Value(value.0.saturating_sub(1))];
    let mut allowed = (named.flat_map(around).chain([Value(0)]))
        .filter(|&value| !literals.iter().any(|literal| literal.forbids && literal.condition.test.passes(value)));
    let mut required = literals.iter().filter(|literal| !literal.forbids).map(|literal| &literal.condition.test);
    if required.clone().next().is_some() && is_single_valued {
        allowed.any(|value| required.clone().all(|test| test.passes(value)))
    } else {
        required.all(|test| allowed.clone().any(|value| test.passes(value)))
    }
}
