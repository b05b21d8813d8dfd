//! Adds closed journal segments to the roll-ups.

use adshard_engine::event::PackedLabels;
use hashbrown::HashMap;
use rusqlite::OptionalExtension;

use super::block::{self, Key, Row};
use super::span::{Grain, Span};
use super::totals::{self, Totals};
use super::{Detail, Reports, rollup};
use crate::error::{About, Result, StorageError};
use crate::journal::{Position, SegmentId};

/// Blocks are merged in memory, and so only up to this size.
const MAX_MERGED_BYTES: usize = 32 << 20;
const NEWEST_BLOCK: &str = "
    SELECT id, length(rows) FROM blocks WHERE (rollup, local_start, offset_seconds) = (?, ?, ?)
    ORDER BY id DESC LIMIT 1";

impl Reports {
    /// Adds every closed segment that has not been added.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let mut position = self.position()?;
        self.journal.after(&position)?.0.into_iter().try_for_each(|id| self.add(id, &mut position))
    }

    fn add(&self, id: SegmentId, position: &mut Position) -> Result<()> {
        let segment = self.journal.read_closed(id)?;
        let transaction = self.database.unchecked_transaction().about(&self.path)?;
        let (mut all, mut numbers) = (totals::by_hour(&segment)?, HashMap::new());
        let mut hours = HashMap::<Span, Vec<(Key, &mut Totals)>>::new();
        for (&(hour, labels), totals) in &mut all {
            let [ad, cohort] = labels.split().map(|part| self.number(part, &mut numbers).about(&self.path));
            hours.entry(hour).or_default().push(((ad?, cohort?), totals));
        }
        for (hour, mut rows) in hours {
            for detail in [Detail::Both, Detail::Ads, Detail::Cohorts] {
                let key = |(ad, cohort): Key| match detail {
                    Detail::Ads => (ad, 0),
                    Detail::Cohorts => (0, cohort),
                    Detail::Both => (ad, cohort),
                };
                rows.sort_unstable_by_key(|row| key(row.0));
                let block = block::pack(rows.iter_mut().map(|(both, totals)| Row {
                    key: key(*both),
                    amounts: totals.amounts.clone(),
                    reach: totals.reach.as_bytes(),
                }));
                self.store(rollup(Grain::Hour, detail), hour, block.clone())?;
                self.store(rollup(Grain::Day, detail), hour.within(Grain::Day), block)?;
            }
        }
        position.advance(id);
        let streams = postcard::to_stdvec(position).expect("a position always serialises");
        transaction.execute("UPDATE position SET streams = ?", [streams]).about(&self.path)?;
        transaction.commit().about(&self.path)
    }

    fn number<'s>(&self, part: PackedLabels<'s>, known: &mut HashMap<PackedLabels<'s>, u32>) -> rusqlite::Result<u32> {
        if let Some(&number) = known.get(&part) {
            return Ok(number);
        }
        let ask = |query| self.database.prepare_cached(query)?.query_one([part.0], |row| row.get(0));
        let found = ask("SELECT id FROM labels WHERE packed = ?").optional()?;
        let number = found.map_or_else(|| ask("INSERT INTO labels VALUES (NULL, ?) RETURNING id"), Ok)?;
        Ok(*known.entry(part).or_insert(number))
    }

    /// A span's blocks at least halve in size from one to the next. So it has few, and a row is seldom written again.
    fn store(&self, rollup: u8, span: Span, mut block: Vec<u8>) -> Result<()> {
        let (key, mut older) = ((rollup, span.local_start, span.offset_seconds), Vec::new());
        let newest = || self.database.query_one(NEWEST_BLOCK, key, |row| <(i64, u32)>::try_from(row)).optional();
        while let Some((id, size)) = newest().about(&self.path)?
            && size as usize <= 2 * block.len()
            && size as usize + block.len() <= MAX_MERGED_BYTES
        {
            self.read_block(id, &mut older)?;
            block = block::merge(&older, &block).ok_or_else(|| self.damaged())?;
            self.database.execute("DELETE FROM blocks WHERE id = ?", [id]).about(&self.path)?;
        }
        block.extend(block::checksum(&block));
        let row = (key.0, key.1, key.2, block);
        self.database.execute("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?)", row).about(&self.path).map(drop)
    }

    pub(super) fn damaged(&self) -> StorageError {
        StorageError::damaged(&self.path, "some of its totals cannot be read; restore it from a backup")
    }
}
