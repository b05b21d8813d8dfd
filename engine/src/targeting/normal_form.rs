//! Rewrites an expression as alternatives of conjunctions, without letting it blow up.

use smallvec::{SmallVec, smallvec};

use super::{Condition, Expr};

/// Multiplying out may make a part this many times as heavy as it was written, plus the allowance.
const MAX_GROWTH: usize = 4;
const ALLOWANCE: usize = 256;

/// A condition with any `not` around it folded in.
#[derive(Clone, Copy)]
pub(crate) struct Literal<'a> {
    pub condition: &'a Condition,
    /// Whether no value may pass the condition's test. Otherwise some value must.
    pub forbids: bool,
}

pub(crate) type Conjunction<'a> = SmallVec<[Literal<'a>; 6]>;

pub(crate) struct NormalForm<'a> {
    pub conjunctions: SmallVec<[Conjunction<'a>; 1]>,
    /// If false, parts were left out: the conjunctions hold whenever the expression does, but also at other times.
    pub exact: bool,
    /// The conditions and values in all conjunctions.
    weight: usize,
    /// The same for the expression as written.
    written_weight: usize,
}

impl<'a> NormalForm<'a> {
    pub(crate) fn of(expr: &'a Expr) -> NormalForm<'a> {
        NormalForm::build(expr, false)
    }

    fn build(expr: &'a Expr, negated: bool) -> NormalForm<'a> {
        match expr {
            Expr::Not(inner) => NormalForm::build(inner, !negated),
            Expr::Is(condition) => {
                let weight = 1 + condition.test.values().len();
                let literal = Literal { condition, forbids: condition.negated != negated };
                NormalForm { conjunctions: smallvec![smallvec![literal]], exact: true, weight, written_weight: weight }
            }
            Expr::All(parts) | Expr::Any(parts) => {
                let parts = parts.iter().map(|part| NormalForm::build(part, negated));
                if matches!(expr, Expr::All(_)) != negated { NormalForm::all(parts) } else { NormalForm::any(parts) }
            }
        }
    }

    fn any(parts: impl Iterator<Item = NormalForm<'a>>) -> NormalForm<'a> {
        let mut whole = NormalForm { conjunctions: SmallVec::new(), exact: true, weight: 0, written_weight: 0 };
        for part in parts {
            whole.conjunctions.extend(part.conjunctions);
            whole.exact &= part.exact;
            whole.weight += part.weight;
            whole.written_weight += part.written_weight;
        }
        whole
    }

    fn all(parts: impl Iterator<Item = NormalForm<'a>>) -> NormalForm<'a> {
        let mut whole =
            NormalForm { conjunctions: smallvec![SmallVec::new()], exact: true, weight: 0, written_weight: 0 };
        // Parts without alternatives go first: they cost nothing, so it is the widest that get left out.
        let mut wide = Vec::new();
        for part in parts {
            whole.written_weight += part.written_weight;
            if let [only] = part.conjunctions.as_slice() {
                whole.conjunctions[0].extend_from_slice(only);
                whole.exact &= part.exact;
                whole.weight += part.weight;
            } else {
                wide.push(part);
            }
        }
        wide.sort_by_key(|part| part.conjunctions.len());
        for part in wide {
            let weight = whole.weight * part.conjunctions.len() + part.weight * whole.conjunctions.len();
            let count = whole.conjunctions.len() * part.conjunctions.len();
            if weight.max(count) > whole.written_weight * MAX_GROWTH + ALLOWANCE {
                whole.exact = false;
                continue;
            }
            let pairs =
                whole.conjunctions.iter().flat_map(|left| part.conjunctions.iter().map(move |right| (left, right)));
            whole.conjunctions = pairs.map(|(left, right)| left.iter().chain(right).copied().collect()).collect();
            whole.exact &= part.exact;
            whole.weight = weight;
        }
        whole
    }
}
