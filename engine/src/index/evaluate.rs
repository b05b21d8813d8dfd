//! Tests all of a segment's conjunctions at once.
//!
//! A lane that at most one row touches is read straight from the snapshot, and only the others are worked out in
//! memory. Each pass goes over all terms without branching on what it reads, so that their cache misses overlap.

use multiversion::multiversion;

use super::Term;
use super::block::{BLOCK_BITS, Block};
use super::segment::{ArchivedEffect, ArchivedSegment, LANES, MAX_CONJUNCTIONS, VETO_LANE};
use crate::prefetch::prefetch;

const MAX_WIDTH: usize = MAX_CONJUNCTIONS / BLOCK_BITS;
/// Up to this many blocks, working out every lane is cheaper than deciding which need it.
const NARROW: usize = 8;
/// These many stay in registers while the lanes are combined.
const BLOCKS_AT_ONCE: usize = 4;
/// Hits are listed this many at a time, which nearly always is all that a word has.
const HITS_AT_ONCE: usize = 3;
/// Rows are prefetched this many blocks ahead of where they are read.
const BLOCKS_AHEAD: usize = 8;
const POSTINGS_PER_LINE: usize = 8;

/// One block longer than it need be, so that the lanes do not all fall in the same cache sets.
type Lane = [Block; MAX_WIDTH + 1];
type Hits = [u16; MAX_CONJUNCTIONS + HITS_AT_ONCE];

/// The memory that evaluating a segment works in.
pub(super) struct Workspace {
    lanes: [Lane; LANES],
    /// The request's terms, as positions of effects: those with rows, and those with postings.
    with_rows: Vec<u32>,
    with_postings: Vec<u32>,
    /// The conjunctions that hold, in order.
    pub hits: Hits,
    /// The best owner of each.
    pub owners: [u32; MAX_CONJUNCTIONS],
}

impl Workspace {
    pub(super) fn new() -> Box<Workspace> {
        Box::new(Workspace {
            lanes: [[Block::EMPTY; MAX_WIDTH + 1]; LANES],
            with_rows: Vec::new(),
            with_postings: Vec::new(),
            hits: [0; MAX_CONJUNCTIONS + HITS_AT_ONCE],
            owners: [0; MAX_CONJUNCTIONS],
        })
    }
}

/// Leaves the conjunctions that hold in the workspace, and returns how many they are.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+bmi1+bmi2+popcnt", "x86_64+avx2+bmi1+bmi2+popcnt"))]
pub(super) fn evaluate(
    segment: &ArchivedSegment,
    next: Option<&ArchivedSegment>,
    terms: &[Term],
    workspace: &mut Workspace,
) -> usize {
    let rows = Rows { blocks: &segment.rows, width: segment.owners.len().div_ceil(BLOCK_BITS) };
    let mut worked = look_up(segment, terms, rows, workspace) | 1 << VETO_LANE;
    let Workspace { lanes, with_rows, with_postings, hits, owners } = workspace;
    let effect = |&position: &u32| &segment.effects[position as usize];
    let mut sources =
        Sources { lanes: [&[]; LANES], lane_count: segment.lanes.into(), vetoes: [&[]; LANES], veto_count: 0 };
    let mut direct = !worked | 1 << VETO_LANE;
    if rows.width <= NARROW {
        (worked, direct) = (u16::MAX >> (LANES - sources.lane_count), 0);
    } else {
        with_postings.iter().map(effect).for_each(|effect| prefetch_postings(segment, effect));
        // A search that has come this far is likely to go on.
        for (next, &term) in next.into_iter().cycle().zip(terms) {
            prefetch(&next.effects, next.terms.position(term));
        }
    }

    for (lane, source) in sources.lanes[..sources.lane_count].iter_mut().enumerate() {
        *source = rows.get(lane);
    }
    for lane in bits(worked) {
        lanes[lane].iter_mut().zip(rows.get(lane)).for_each(|(block, initial)| *block = initial.or(&Block::EMPTY));
    }
    for effect in with_postings.iter().map(effect) {
        apply_postings(segment, effect, lanes);
    }
    for effect in with_rows.iter().map(effect) {
        let row_lanes = effect.row_lanes.to_native();
        // A row that is read as it stands has its term's vetoes in it.
        let skipped = u16::from(row_lanes & direct > 1 << VETO_LANE) & row_lanes;
        for (lane, row) in bits(row_lanes ^ skipped).zip(effect.first_row.to_native() as usize + usize::from(skipped)..)
        {
            if direct & 1 << lane == 0 || !sources.add(lane, rows.get(row)) {
                lanes[lane].iter_mut().zip(rows.get(row)).for_each(|(block, row)| *block = block.or(row));
            }
        }
    }
    bits(worked).for_each(|lane| sources.lanes[lane] = &lanes[lane][..rows.width]);

    let (whole, mut count) = (rows.width - rows.width % BLOCKS_AT_ONCE, 0);
    for at in (0..whole).step_by(BLOCKS_AT_ONCE) {
        count = list_hits(segment, &sources.combine::<BLOCKS_AT_ONCE>(at), at, hits, count);
    }
    for at in whole..rows.width {
        count = list_hits(segment, &sources.combine::<1>(at), at, hits, count);
    }
    for (owner, &hit) in owners.iter_mut().zip(&hits[..count]) {
        *owner = segment.owners[usize::from(hit)].to_native();
    }
    count
}

/// The bit rows that decide which conjunctions hold.
struct Sources<'a> {
    lanes: [&'a [Block]; LANES],
    lane_count: usize,
    /// Rows that add to the veto lane.
    vetoes: [&'a [Block]; LANES],
    veto_count: usize,
}

impl<'a> Sources<'a> {
    /// Returns false if there is no room for the row.
    #[inline(always)]
    fn add(&mut self, lane: usize, row: &'a [Block]) -> bool {
        let place = if lane == VETO_LANE { self.vetoes.get_mut(self.veto_count) } else { self.lanes.get_mut(lane) };
        let Some(place) = place else { return false };
        *place = row;
        self.veto_count += usize::from(lane == VETO_LANE);
        (0..BLOCKS_AHEAD).step_by(2).for_each(|block| prefetch(row, block));
        true
    }

    /// The conjunctions that hold in `N` blocks. All rows are read side by side, so their cache misses overlap.
    #[inline(always)]
    fn combine<const N: usize>(&self, at: usize) -> [Block; N] {
        let mut blocks = [Block::EMPTY.not(); N];
        let mut meet = |row: &[Block], adapt: fn(&Block) -> Block| {
            // The processor fetches lines in pairs.
            (0..N).step_by(2).for_each(|block| prefetch(row, at + BLOCKS_AHEAD + block));
            blocks.iter_mut().zip(&row[at..at + N]).for_each(|(block, row)| *block = block.and(&adapt(row)));
        };
        meet(self.lanes[VETO_LANE], Block::not);
        for row in &self.vetoes[..self.veto_count] {
            meet(row, Block::not);
        }
        for row in &self.lanes[VETO_LANE + 1..self.lane_count] {
            meet(row, |block| *block);
        }
        blocks
    }
}

#[inline(always)]
fn bits(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

#[derive(Clone, Copy)]
struct Rows<'a> {
    blocks: &'a [Block],
    width: usize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    fn get(self, row: usize) -> &'a [Block] {
        &self.blocks[row * self.width..][..self.width]
    }
}

/// Sorts the terms' effects into the workspace, and returns the lanes that have postings or several rows.
#[inline(always)]
fn look_up(segment: &ArchivedSegment, terms: &[Term], rows: Rows<'_>, workspace: &mut Workspace) -> u16 {
    let Workspace { with_rows, with_postings, .. } = workspace;
    with_rows.resize(terms.len(), 0);
    with_postings.resize(terms.len(), 0);
    for (position, &term) in with_rows.iter_mut().zip(terms) {
        *position = segment.terms.position(term) as u32;
        prefetch(&segment.effects, *position as usize);
    }
    let (mut touched, mut worked, mut row_count, mut posting_count) = (0, 0, 0, 0);
    for at in 0..terms.len() {
        let position = with_rows[at];
        let effect = &segment.effects[position as usize];
        prefetch(&segment.postings, effect.first_postings.to_native() as usize);
        prefetch(rows.blocks, effect.first_row.to_native() as usize * rows.width * usize::from(effect.row_lanes != 0));
        worked |= effect.posting_lanes.to_native() | effect.row_lanes.to_native() & touched;
        touched |= effect.row_lanes.to_native();
        (with_rows[row_count], with_postings[posting_count]) = (position, position);
        row_count += usize::from(effect.row_lanes != 0);
        posting_count += usize::from(effect.posting_lanes != 0);
    }
    with_rows.truncate(row_count);
    with_postings.truncate(posting_count);
    worked
}

#[inline(always)]
fn prefetch_postings(segment: &ArchivedSegment, effect: &ArchivedEffect) {
    let first = effect.first_postings.to_native() as usize;
    let lines = (first..first + effect.postings.to_native() as usize).step_by(POSTINGS_PER_LINE);
    lines.for_each(|at| prefetch(&segment.postings, at + POSTINGS_PER_LINE - 1));
}

#[inline(always)]
fn apply_postings(segment: &ArchivedSegment, effect: &ArchivedEffect, lanes: &mut [Lane; LANES]) {
    for postings in
        &segment.postings[effect.first_postings.to_native() as usize..][..effect.postings.to_native() as usize]
    {
        let (lane, positions) = postings.unpack();
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut lanes[lane]);
        positions.into_iter().for_each(|position| words[position / 64] |= (1_u64 << (position % 64)).to_le());
    }
}

/// Adds the bits of the blocks from `at` on to the `count` hits so far, and returns the new count.
#[inline(always)]
fn list_hits(segment: &ArchivedSegment, blocks: &[Block], at: usize, hits: &mut Hits, mut count: usize) -> usize {
    for (block, at) in blocks.iter().zip(at..) {
        if block.words().fold(0, |all, word| all | word) == 0 {
            continue;
        }
        for (word, first) in block.words().zip((at * BLOCK_BITS..).step_by(64)) {
            let (mut rest, mut next) = (word, count);
            count += word.count_ones() as usize;
            prefetch(&segment.owners, usize::from(word != 0) * (first + word.trailing_zeros() as usize));
            // What this writes past `count` is overwritten by the next word, or never read.
            loop {
                for hit in &mut hits[next % MAX_CONJUNCTIONS..][..HITS_AT_ONCE] {
                    *hit = first as u16 + rest.trailing_zeros() as u16;
                    rest &= rest.wrapping_sub(1);
                }
                next += HITS_AT_ONCE;
                if rest == 0 {
                    break;
                }
            }
        }
    }
    count
}
