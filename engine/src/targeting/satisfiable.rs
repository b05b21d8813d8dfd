//! Finds targeting that no real request can meet.

use super::normal_form::{Literal, NormalForm};
use super::{AttributeId, Expr, Schema, Value};

/// More conditions than this on one attribute are not compared with each other, which would take cubic time.
const MAX_COMPARED: usize = 32;

/// An attribute whose conditions contradict each other, if every alternative has one.
pub(crate) fn contradiction(expr: &Expr, schema: &Schema) -> Option<AttributeId> {
    let mut first = None;
    for mut conjunction in NormalForm::of(expr).conjunctions {
        conjunction.sort_by_key(|literal| literal.condition.attribute);
        let impossible = conjunction
            .chunk_by(|a, b| a.condition.attribute == b.condition.attribute)
            .find(|literals| literals.len() <= MAX_COMPARED && !can_hold(literals, schema))?;
        first.get_or_insert(impossible[0].condition.attribute);
    }
    first
}

/// Whether some request meets all of these literals, which are about one attribute.
fn can_hold(literals: &[Literal<'_>], schema: &Schema) -> bool {
    // Tests change their answer only at the values they name, so those and their neighbours stand for all.
    let named = literals.iter().flat_map(|literal| literal.condition.test.values());
    let around = |value: &Value| [*value, value.next(), Value(value.0.saturating_sub(1))];
    let mut allowed = (named.flat_map(around).chain([Value(0)]))
        .filter(|&value| !literals.iter().any(|literal| literal.forbids && literal.condition.test.passes(value)));
    let mut required = literals.iter().filter(|literal| !literal.forbids).map(|literal| &literal.condition.test);
    if required.clone().next().is_some() && schema.is_single_valued(literals[0].condition.attribute) {
        allowed.any(|value| required.clone().all(|test| test.passes(value)))
    } else {
        required.all(|test| allowed.clone().any(|value| test.passes(value)))
    }
}
