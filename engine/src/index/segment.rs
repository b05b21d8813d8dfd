//! A run of conjunctions, laid out so that all of them can be tested at once.
//!
//! A conjunction puts each thing that it requires in a *lane* of its own, and all that it forbids in the veto lane.
//! Each lane is a bit row over the conjunctions, which begins set where nothing is required, and in which a request's
//! terms set further bits. The conjunctions that hold are the AND of the lanes, less the veto lane. Lanes are not tied
//! to attributes, so the work follows the request and not the width of the schema.
//!
//! A common term has a whole row: its lane as that term alone leaves it, less the term's veto row, so that
//! a request with one value for the attribute reads one row. A rare term has postings.

use super::block::{BLOCK_BITS, Block, CacheAligned};
use super::term_set::TermSet;
use super::{Owners, SHARED, Term};

pub(super) const LANES: usize = 16;
pub(super) const VETO_LANE: usize = 0;
/// The lanes that a request writes to then fit the first-level cache.
pub(super) const MAX_CONJUNCTIONS: usize = 32_768;

/// A row is cheaper to apply than postings once this share of its bits is set.
const ROW_DENSITY: usize = 128;
const POSITION_BITS: usize = MAX_CONJUNCTIONS.ilog2() as usize;

/// Four positions in one lane, and that lane in the top byte. Applying four at a time keeps loops short.
#[derive(Clone, Copy, rkyv::Archive, rkyv::Serialize)]
pub(super) struct Postings(u64);

impl Postings {
    const SIZE: usize = 4;

    /// Applying a posting twice does no harm, so fewer than four are repeated.
    fn new(lane: usize, marks: &[Mark]) -> Postings {
        let positions = marks.iter().map(Mark::position).cycle().take(Postings::SIZE);
        Postings(positions.fold(lane as u64, |bits, position| bits << POSITION_BITS | position as u64))
    }
}

impl ArchivedPostings {
    #[inline(always)]
    pub(super) fn unpack(&self) -> (usize, [usize; Postings::SIZE]) {
        let field = |at: usize| (self.0.to_native() >> (at * POSITION_BITS)) as usize;
        (field(Postings::SIZE) % LANES, std::array::from_fn(|at| field(at) % MAX_CONJUNCTIONS))
    }
}

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(super) struct Segment {
    /// The best owner of its first conjunction. Nothing in it, or after it, is better.
    pub bound: u32,
    /// For each conjunction, its best owner, with [`SHARED`] set if it has more.
    pub owners: Vec<u32>,
    /// For each conjunction, where its further owners begin in the index's followers.
    pub followers: Vec<u32>,
    pub lanes: u8,
    pub terms: TermSet,
    /// By position in `terms`. The first is empty.
    pub effects: Vec<Effect>,
    /// Every lane as it is before any term, and then the terms' rows.
    #[rkyv(with = CacheAligned)]
    pub rows: Vec<Block>,
    pub postings: Vec<Postings>,
}

/// What one term sets.
#[derive(Default, rkyv::Archive, rkyv::Serialize)]
#[rkyv(attr(repr(align(16))))]
pub(super) struct Effect {
    pub first_postings: u32,
    pub postings: u32,
    pub first_row: u32,
    /// A bit for each lane that it has a row in, and for each that it has postings in.
    pub row_lanes: u16,
    pub posting_lanes: u16,
}

/// Collects what a segment's conjunctions require and forbid.
pub(super) struct SegmentBuilder {
    owners: Vec<Owners>,
    /// For each conjunction, a bit for each lane that it has something in.
    used_lanes: Vec<u16>,
    marks: Vec<Mark>,
}

/// A term, then a lane, then a position, as one number that sorts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark(u64);

impl Mark {
    fn term(&self) -> Term {
        Term((self.0 >> 32) as u32)
    }

    fn lane(&self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    fn position(&self) -> usize {
        usize::from(self.0 as u16)
    }
}

impl SegmentBuilder {
    pub(super) fn new(owners: Vec<Owners>) -> SegmentBuilder {
        SegmentBuilder { used_lanes: vec![0; owners.len()], owners, marks: Vec::new() }
    }

    pub(super) fn mark(&mut self, position: usize, lane: usize, terms: &[Term]) {
        self.used_lanes[position] |= 1 << lane;
        self.marks.extend(terms.iter().map(|term| Mark(u64::from(term.0) << 32 | (lane << 16 | position) as u64)));
    }

    pub(super) fn finish(mut self) -> Segment {
        self.marks.sort_unstable();
        self.marks.dedup();
        let width = self.owners.len().div_ceil(BLOCK_BITS);
        let mut rows = self.initial_lanes(width);
        let lanes = (rows.len() / width) as u8;
        let (mut terms, mut effects, mut postings) = (Vec::new(), vec![Effect::default()], Vec::new());
        for marks in self.marks.chunk_by(|a, b| a.term() == b.term()) {
            let mut effect = Effect {
                first_postings: postings.len() as u32,
                first_row: (rows.len() / width) as u32,
                ..Effect::default()
            };
            for marks in marks.chunk_by(|a, b| a.lane() == b.lane()) {
                let (lane, start) = (marks[0].lane(), rows.len());
                if marks.len() * ROW_DENSITY > width * BLOCK_BITS {
                    effect.row_lanes |= 1 << lane;
                    rows.extend_from_within(lane * width..(lane + 1) * width);
                    set_in_last_row(&mut rows, width, marks.iter().map(Mark::position));
                    if lane != VETO_LANE && effect.row_lanes & 1 << VETO_LANE != 0 {
                        let (earlier, row) = rows.split_at_mut(start);
                        let vetoes = &earlier[effect.first_row as usize * width..];
                        row.iter_mut().zip(vetoes).for_each(|(block, veto)| *block = block.and(&veto.not()));
                    }
                } else {
                    effect.posting_lanes |= 1 << lane;
                    postings.extend(marks.chunks(Postings::SIZE).map(|marks| Postings::new(lane, marks)));
                }
            }
            effect.postings = postings.len() as u32 - effect.first_postings;
            terms.push(marks[0].term());
            effects.push(effect);
        }
        Segment {
            bound: self.owners[0].best,
            owners: self.owners.iter().map(|of| of.best | if of.followers == 0 { 0 } else { SHARED }).collect(),
            followers: self.owners.iter().map(|of| of.followers).collect(),
            lanes,
            terms: TermSet::new(&terms),
            effects,
            rows,
            postings,
        }
    }

    fn initial_lanes(&self, width: usize) -> Vec<Block> {
        let mut rows = vec![Block::EMPTY; width];
        // The bits after the last conjunction are vetoed from the start.
        set_in_last_row(&mut rows, width, self.owners.len()..width * BLOCK_BITS);
        for lane in 1..=self.used_lanes.iter().fold(1, |all, lanes| all | lanes).ilog2() {
            rows.resize(rows.len() + width, Block::EMPTY);
            set_in_last_row(
                &mut rows,
                width,
                (0..self.owners.len()).filter(|&at| self.used_lanes[at] & 1 << lane == 0),
            );
        }
        rows
    }
}

fn set_in_last_row(rows: &mut [Block], width: usize, positions: impl Iterator<Item = usize>) {
    let start = rows.len() - width;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut rows[start..]);
    positions.for_each(|position| bytes[position / 8] |= 1 << (position % 8));
}
