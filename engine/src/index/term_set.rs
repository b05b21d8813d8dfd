//! A set of terms that gives each member's position in two reads and no branch.
//!
//! It is a bitmap with the empty words left out, under a bitmap of the words that are kept. So it stays small
//! even when a segment uses a few terms of a vocabulary of millions.

use super::Term;

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(super) struct TermSet {
    /// One bit for each 32 terms. The last word is empty, and stands for all terms beyond.
    upper: Vec<Word>,
    /// The first word is empty, and stands for all that were left out.
    lower: Vec<Word>,
}

#[derive(Clone, Copy, Default, rkyv::Archive, rkyv::Serialize)]
struct Word {
    bits: u32,
    /// The position of its first member, counted from one.
    first: u32,
}

impl Word {
    fn insert(&mut self, bit: u32, position: usize) {
        if self.bits == 0 {
            self.first = position as u32;
        }
        self.bits |= 1 << (bit % 32);
    }
}

impl ArchivedWord {
    #[inline(always)]
    fn position(&self, bit: u32) -> usize {
        let (bits, mask) = (self.bits.to_native(), 1 << (bit % 32));
        let position = self.first + (bits & (mask - 1)).count_ones();
        std::hint::select_unpredictable(bits & mask != 0, position as usize, 0)
    }
}

impl TermSet {
    pub(super) fn new(ascending: &[Term]) -> TermSet {
        let mut upper = vec![Word::default(); ascending.last().map_or(0, |last| last.0 as usize / 1024 + 1) + 1];
        let mut lower = vec![Word::default()];
        let mut position = 1;
        for run in ascending.chunk_by(|a, b| a.0 / 32 == b.0 / 32) {
            upper[run[0].0 as usize / 1024].insert(run[0].0 / 32, lower.len());
            lower.push(Word { bits: run.iter().map(|term| 1 << (term.0 % 32)).sum(), first: position });
            position += run.len() as u32;
        }
        TermSet { upper, lower }
    }
}

impl ArchivedTermSet {
    /// The term's position counted from one, or zero if it is no member.
    #[inline(always)]
    pub(super) fn position(&self, term: Term) -> usize {
        let upper = &self.upper[(term.0 as usize / 1024).min(self.upper.len() - 1)];
        self.lower[upper.position(term.0 / 32)].position(term.0)
    }
}
