//! A run of conjunctions, and the vectorised test of all of them at once.
//!
//! A conjunction puts each thing that it requires in a *lane* of its own, and all that it forbids in the veto lane.
//! Each lane is a bit row over the conjunctions. A request's terms set bits in the lanes, from a whole row where a
//! term is common and from postings where it is rare. The conjunctions that hold are the AND of the lanes, less the
//! veto lane. Lanes are not tied to attributes, so the work follows the request and not the width of the schema.

use multiversion::multiversion;

use super::block::{BLOCK_BITS, BLOCK_WORDS, Block, CacheAligned};
use super::term_set::TermSet;
use super::{Owners, Term};

pub(super) const LANES: usize = 16;
pub(super) const VETO_LANE: usize = 0;
/// The lanes of a full segment just fit the first-level cache.
pub(super) const MAX_CONJUNCTIONS: usize = 16_384;

const LANE_BLOCKS: usize = LANES * MAX_CONJUNCTIONS / BLOCK_BITS;
/// A row is cheaper to apply than postings once this share of its bits is set.
const ROW_DENSITY: usize = 128;
/// Postings are applied and hits are read this many at a time, so that most loops run once and are predicted.
const UNROLL: usize = 4;

#[derive(rkyv::Archive, rkyv::Serialize)]
pub(super) struct Segment {
    /// The best owner of its first conjunction. Nothing in it, or after it, is better.
    pub bound: u32,
    pub owners: Vec<Owners>,
    /// Every lane as it is before any term: set where a conjunction requires nothing in it.
    #[rkyv(with = CacheAligned)]
    lanes: Vec<Block>,
    terms: TermSet,
    /// By position in `terms`. The first is empty.
    effects: Vec<Effect>,
    #[rkyv(with = CacheAligned)]
    rows: Vec<Block>,
    /// Bit numbers in `lanes`.
    postings: Vec<[u32; UNROLL]>,
}

/// What one term sets.
#[derive(Default, rkyv::Archive, rkyv::Serialize)]
struct Effect {
    first_row_block: u32,
    first_posting: u32,
    /// A bit for each lane that it has a row in.
    row_lanes: u16,
    postings: u16,
}

/// Collects what a segment's conjunctions require and forbid.
pub(super) struct SegmentBuilder {
    owners: Vec<Owners>,
    lane_bits: usize,
    /// For each conjunction, a bit for each lane that it requires something in.
    used_lanes: Vec<u16>,
    /// A term in the high half, and the bit that it sets in the low half.
    marks: Vec<u64>,
}

impl SegmentBuilder {
    pub(super) fn new(owners: Vec<Owners>) -> SegmentBuilder {
        let lane_bits = owners.len().next_multiple_of(BLOCK_BITS);
        SegmentBuilder { used_lanes: vec![0; owners.len()], owners, lane_bits, marks: Vec::new() }
    }

    pub(super) fn mark(&mut self, conjunction: usize, lane: usize, terms: &[Term]) {
        self.used_lanes[conjunction] |= 1 << lane;
        let bit = (lane * self.lane_bits + conjunction) as u64;
        self.marks.extend(terms.iter().map(|term| u64::from(term.0) << 32 | bit));
    }

    pub(super) fn finish(mut self) -> Segment {
        self.marks.sort_unstable();
        self.marks.dedup();
        let (mut terms, mut effects) = (Vec::new(), vec![Effect::default()]);
        let (mut rows, mut postings, mut sparse) = (Vec::new(), Vec::new(), Vec::new());
        let lane_of = |mark: &u64| *mark as u32 / self.lane_bits as u32;
        for marks in self.marks.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (first_row_block, first_posting, mut row_lanes) = (rows.len() as u32, postings.len() as u32, 0);
            sparse.clear();
            for marks in marks.chunk_by(|a, b| lane_of(a) == lane_of(b)) {
                if marks.len() * ROW_DENSITY > self.lane_bits {
                    row_lanes |= 1 << lane_of(&marks[0]);
                    self.push_row(&mut rows, marks.iter().map(|&mark| mark as u32 as usize % self.lane_bits));
                } else {
                    sparse.extend(marks.iter().map(|&mark| mark as u32));
                }
            }
            // Setting a bit twice does no harm, so a short group is padded with its first posting.
            postings.extend(sparse.chunks(UNROLL).map(|bits| std::array::from_fn(|at| bits[at % bits.len()])));
            let count = (postings.len() as u32 - first_posting) as u16;
            terms.push(Term((marks[0] >> 32) as u32));
            effects.push(Effect { first_row_block, first_posting, row_lanes, postings: count });
        }
        let (lanes, terms) = (self.initial_lanes(), TermSet::new(&terms));
        Segment { bound: self.owners[0].best, owners: self.owners, lanes, terms, effects, rows, postings }
    }

    fn initial_lanes(&self) -> Vec<Block> {
        let mut lanes = Vec::new();
        // The bits after the last conjunction are vetoed from the start.
        self.push_row(&mut lanes, self.owners.len()..self.lane_bits);
        let used = self.used_lanes.iter().fold(1, |all, lanes| all | lanes);
        for lane in 1..=used.ilog2() {
            self.push_row(&mut lanes, (0..self.owners.len()).filter(|&at| self.used_lanes[at] & 1 << lane == 0));
        }
        lanes
    }

    fn push_row(&self, blocks: &mut Vec<Block>, bits: impl Iterator<Item = usize>) {
        let start = blocks.len();
        blocks.resize(start + self.lane_bits / BLOCK_BITS, Block([0; BLOCK_WORDS]));
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut blocks[start..]);
        bits.for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
    }
}

/// The memory that evaluating a segment works in.
pub(super) struct Workspace {
    lanes: [Block; LANE_BLOCKS],
    /// The conjunctions that hold, in order.
    pub hits: [u16; MAX_CONJUNCTIONS + UNROLL],
}

impl Workspace {
    pub(super) fn new() -> Box<Workspace> {
        Box::new(Workspace { lanes: [Block([0; BLOCK_WORDS]); LANE_BLOCKS], hits: [0; MAX_CONJUNCTIONS + UNROLL] })
    }
}

/// Leaves the conjunctions that hold in `workspace.hits`, and returns how many they are.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+bmi1+bmi2+popcnt", "x86_64+avx2+bmi1+bmi2+popcnt"))]
pub(super) fn evaluate(segment: &ArchivedSegment, terms: &[Term], workspace: &mut Workspace) -> usize {
    let width = segment.owners.len().div_ceil(BLOCK_BITS);
    for (block, initial) in workspace.lanes.iter_mut().zip(segment.lanes.iter()) {
        block.0 = initial.0.map(|word| word.to_native());
    }
    for &term in terms {
        apply(segment, &segment.effects[segment.terms.position(term)], width, &mut workspace.lanes);
    }
    let (result, required) = workspace.lanes[..segment.lanes.len()].split_at_mut(width);
    result.iter_mut().for_each(|block| block.0 = block.0.map(|veto| !veto));
    for lane in required.chunks_exact(width) {
        for (block, lane) in result.iter_mut().zip(lane) {
            block.0 = std::array::from_fn(|word| block.0[word] & lane.0[word]);
        }
    }
    list_bits(bytemuck::cast_slice(result), &mut workspace.hits)
}

#[inline(always)]
fn apply(segment: &ArchivedSegment, effect: &ArchivedEffect, width: usize, lanes: &mut [Block; LANE_BLOCKS]) {
    let mut row = effect.first_row_block.to_native() as usize;
    let mut row_lanes = effect.row_lanes.to_native();
    while row_lanes != 0 {
        let lane = &mut lanes[row_lanes.trailing_zeros() as usize * width..][..width];
        for (block, row) in lane.iter_mut().zip(&segment.rows[row..][..width]) {
            block.0 = std::array::from_fn(|word| block.0[word] | row.0[word].to_native());
        }
        row += width;
        row_lanes &= row_lanes - 1;
    }
    let words: &mut [u64; LANE_BLOCKS * BLOCK_WORDS] = bytemuck::cast_mut(lanes);
    let postings = &segment.postings[effect.first_posting.to_native() as usize..];
    for group in &postings[..effect.postings.to_native().into()] {
        for bit in group.map(|bit| bit.to_native() as usize) {
            words[bit / 64 % words.len()] |= 1 << (bit % 64);
        }
    }
}

#[inline(always)]
fn list_bits(words: &[u64], positions: &mut [u16; MAX_CONJUNCTIONS + UNROLL]) -> usize {
    let mut count = 0;
    for (at, &word) in words.iter().enumerate() {
        let (mut rest, mut next) = (word, count);
        count += word.count_ones() as usize;
        // What this writes past `count` is overwritten by the next word, or never read.
        loop {
            for position in &mut positions[next % MAX_CONJUNCTIONS..][..UNROLL] {
                *position = (at * 64) as u16 + rest.trailing_zeros() as u16;
                rest &= rest.wrapping_sub(1);
            }
            next += UNROLL;
            if rest == 0 {
                break;
            }
        }
    }
    count
}
