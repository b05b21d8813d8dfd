//! Finds targeting that no real request can meet.

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::normal_form::{Literal, NormalForm};
use super::{AUDIENCE, AttributeId, Expr, Schema, Test, Value};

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

/// Expressions by the values that they require of one attribute, so that not all need be compared with all.
pub(crate) struct Pins {
    attribute: Option<AttributeId>,
    by_value: HashMap<Value, Vec<usize>>,
    unpinned: Vec<usize>,
    count: usize,
}

/// One of which a request must have.
fn pinned(form: &NormalForm<'_>, attribute: AttributeId) -> Option<Vec<Value>> {
    let values = |literal: &Literal<'_>| match &literal.condition.test {
        Test::OneOf(values) if !literal.forbids && literal.condition.attribute == attribute => Some(values.clone()),
        _ => None,
    };
    form.conjunctions
        .iter()
        .map(|literals| literals.iter().find_map(values))
        .collect::<Option<Vec<_>>>()
        .map(|all| all.concat())
}

impl Pins {
    pub(crate) fn of(forms: &[NormalForm<'_>], schema: &Schema) -> Pins {
        let mut named = HashMap::<AttributeId, HashSet<Value>>::new();
        for literal in forms.iter().flat_map(|form| form.conjunctions.iter().flatten()).filter(|it| !it.forbids) {
            named.entry(literal.condition.attribute).or_default().extend(literal.condition.test.values());
        }
        let single = named.iter().filter(|(id, _)| schema[**id].name != AUDIENCE);
        let attribute = single.max_by_key(|(id, values)| (values.len(), **id)).map(|(id, _)| *id);
        let mut pins = Pins { attribute, by_value: HashMap::new(), unpinned: Vec::new(), count: forms.len() };
        for (at, form) in forms.iter().enumerate() {
            match attribute.and_then(|attribute| pinned(form, attribute)) {
                Some(values) => values.into_iter().for_each(|value| pins.by_value.entry(value).or_default().push(at)),
                None => pins.unpinned.push(at),
            }
        }
        pins
    }

    /// The positions of all for which [`can_meet_both`] may be true, some more than once.
    pub(crate) fn candidates(&self, form: &NormalForm<'_>) -> impl Iterator<Item = usize> {
        let values = self.attribute.and_then(|attribute| pinned(form, attribute));
        let (all, unpinned) = if values.is_some() { (0..0, &self.unpinned[..]) } else { (0..self.count, &[][..]) };
        let sharing = values.into_iter().flatten().filter_map(|value| self.by_value.get(&value)).flatten();
        all.chain(sharing.chain(unpinned).copied())
    }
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
