//! Whole expressions over terms, for entries that are sampled, or whose conjunctions are only an approximation.

use super::Term;
use super::vocabulary::VocabularyBuilder;
use crate::targeting::Expr;

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(super) struct Residual {
    pub entry: u32,
    /// Each node is followed by its parts.
    nodes: Vec<Node>,
}

#[derive(rkyv::Archive, rkyv::Serialize)]
struct Node {
    negated: bool,
    /// Whether one true part makes it true. Otherwise all must be.
    is_any: bool,
    /// The position after its last part.
    end: u32,
    /// A leaf is an "any" of these, which are sorted.
    terms: Vec<u32>,
}

impl Residual {
    pub(super) fn new(entry: u32, expr: &Expr, vocabulary: &mut VocabularyBuilder) -> Residual {
        let mut residual = Residual { entry, nodes: Vec::new() };
        residual.push(expr, false, vocabulary);
        residual
    }

    fn push(&mut self, expr: &Expr, negated: bool, vocabulary: &mut VocabularyBuilder) {
        let mut terms = Vec::new();
        let (negated, parts) = match expr {
            Expr::Not(inner) => return self.push(inner, !negated, vocabulary),
            Expr::All(parts) | Expr::Any(parts) => (negated, parts.as_slice()),
            Expr::Is(condition) => {
                vocabulary.push_terms(condition, &mut terms);
                terms.sort_unstable();
                (negated != condition.negated, [].as_slice())
            }
        };
        let (at, terms) = (self.nodes.len(), terms.iter().map(|term| term.0).collect());
        self.nodes.push(Node { negated, is_any: !matches!(expr, Expr::All(_)), end: 0, terms });
        parts.iter().for_each(|part| self.push(part, false, vocabulary));
        self.nodes[at].end = self.nodes.len() as u32;
    }
}

/// They are sorted, and have the entry.
pub(super) fn of(residuals: &[ArchivedResidual], entry: u32) -> &ArchivedResidual {
    &residuals[residuals.partition_point(|residual| residual.entry < entry)]
}

impl ArchivedResidual {
    pub(super) fn holds(&self, terms: &[Term]) -> bool {
        self.node_holds(0, terms)
    }

    fn node_holds(&self, at: usize, terms: &[Term]) -> bool {
        let node = &self.nodes[at];
        let mut decided = !node.terms.is_empty() && terms.iter().any(|t| node.terms.binary_search(&t.0.into()).is_ok());
        let mut part = at + 1;
        while !decided && part < node.end.to_native() as usize {
            decided = self.node_holds(part, terms) == node.is_any;
            part = self.nodes[part].end.to_native() as usize;
        }
        (decided == node.is_any) != node.negated
    }
}
