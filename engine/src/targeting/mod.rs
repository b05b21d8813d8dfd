//! The targeting language: its syntax tree, and what an expression means.

mod lexer;
pub(crate) mod normal_form;
mod outline;
mod parser;
pub(crate) mod satisfiable;
mod schema;
mod spelling;
mod value;

use std::ops::Range;

pub use outline::Outline;
pub use parser::{MAX_NESTING, TargetingFault, parse};
pub(crate) use schema::{AUDIENCE, SDK_VERSION};
pub use schema::{Attribute, AttributeId, Schema};
pub use value::{Kind, Value};

/// One value that a request has for an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fact {
    pub attribute: AttributeId,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Not(Box<Expr>),
    Is(Condition),
}

/// True if some value of the attribute passes the test or, when `negated`, if none does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub attribute: AttributeId,
    pub test: Test,
    pub negated: bool,
    /// Where it stands in the expression's text.
    pub span: Range<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    Present,
    /// Sorted, and without repeats.
    OneOf(Vec<Value>),
    Below(Value),
    AtLeast(Value),
}

impl Test {
    pub fn passes(&self, value: Value) -> bool {
        match self {
            Test::Present => true,
            Test::OneOf(values) => values.binary_search(&value).is_ok(),
            Test::Below(bound) => value < *bound,
            Test::AtLeast(bound) => value >= *bound,
        }
    }

    /// The values that it names.
    pub(crate) fn values(&self) -> &[Value] {
        match self {
            Test::Present => &[],
            Test::OneOf(values) => values,
            Test::Below(bound) | Test::AtLeast(bound) => std::slice::from_ref(bound),
        }
    }
}

impl Condition {
    pub fn holds(&self, facts: &[Fact]) -> bool {
        facts.iter().any(|fact| fact.attribute == self.attribute && self.test.passes(fact.value)) != self.negated
    }
}

impl Expr {
    pub const ALWAYS: Expr = Expr::All(Vec::new());

    /// Plain evaluation. The index must agree with this.
    pub fn holds(&self, facts: &[Fact]) -> bool {
        match self {
            Expr::All(parts) => parts.iter().all(|part| part.holds(facts)),
            Expr::Any(parts) => parts.iter().any(|part| part.holds(facts)),
            Expr::Not(inner) => !inner.holds(facts),
            Expr::Is(condition) => condition.holds(facts),
        }
    }

    pub(crate) fn for_each_condition<'a>(&'a self, visit: &mut impl FnMut(&'a Condition)) {
        match self {
            Expr::All(parts) | Expr::Any(parts) => parts.iter().for_each(|part| part.for_each_condition(visit)),
            Expr::Not(inner) => inner.for_each_condition(visit),
            Expr::Is(condition) => visit(condition),
        }
    }

    /// The conditions that keep the expression from being `wanted`. Empty if it is.
    pub(crate) fn obstacles(&self, facts: &[Fact], wanted: bool) -> Vec<&Condition> {
        match self {
            Expr::Is(condition) if condition.holds(facts) == wanted => Vec::new(),
            Expr::Is(condition) => vec![condition],
            Expr::Not(inner) => inner.obstacles(facts, !wanted),
            Expr::All(parts) | Expr::Any(parts) => {
                let each: Vec<_> = parts.iter().map(|part| part.obstacles(facts, wanted)).collect();
                let one_suffices = matches!(self, Expr::Any(_)) == wanted;
                if one_suffices && each.iter().any(Vec::is_empty) { Vec::new() } else { each.concat() }
            }
        }
    }
}
