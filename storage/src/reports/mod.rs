//! Roll-ups of the journal in SQLite: by hour and by day, each by ad, by cohort and by both.
//!
//! A segment is added in the same transaction that moves the position past it. A query adds the segments after that
//! position in memory, so it is never behind, and does not need a running server.

mod block;
mod feed;
mod groups;
mod reach;
mod span;
mod totals;

use std::path::PathBuf;
use std::time::Duration;

use adshard_engine::event::PackedLabels;
use hashbrown::HashMap;
use rusqlite::{Connection, MAIN_DB, OpenFlags};

pub use groups::{Dimension, Group, MAX_GROUPS, Selection, Value};
pub use totals::Totals;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::prepare_database;
use crate::journal::{Journal, Position};
use block::Rows;
use groups::{Groups, Part};
use span::{Grain, Span};

const NAME: &str = "reports.db";
const FORMAT_VERSION: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(30);
/// Blocks are large, and are read a page at a time.
const PAGE_BYTES: u32 = 32 * 1024;
const SCHEMA: &str = "
    CREATE TABLE position (streams BLOB NOT NULL) STRICT;
    INSERT INTO position VALUES (x'00');
    CREATE TABLE labels (id INTEGER PRIMARY KEY, packed BLOB NOT NULL UNIQUE) STRICT;
    INSERT INTO labels VALUES (0, x'');
    CREATE TABLE blocks (
        id INTEGER PRIMARY KEY,
        rollup INTEGER NOT NULL, local_start INTEGER NOT NULL, offset_seconds INTEGER NOT NULL, rows BLOB NOT NULL
    ) STRICT;
    CREATE INDEX blocks_by_time ON blocks (rollup, local_start, offset_seconds);";
const FIND_BLOCKS: &str =
    "SELECT id, local_start, offset_seconds FROM blocks WHERE rollup = ? AND local_start BETWEEN ? AND ?";

/// What a roll-up's rows are divided by.
#[derive(Clone, Copy)]
enum Detail {
    Ads,
    Cohorts,
    Both,
}

fn rollup(grain: Grain, detail: Detail) -> u8 {
    u8::from(grain == Grain::Hour) << 2 | detail as u8
}

pub struct Reports {
    path: PathBuf,
    database: Connection,
    journal: Journal,
}

impl Reports {
    /// For the server, which alone writes.
    pub(crate) fn create(folder: &DataFolder) -> Result<Reports> {
        // WAL, so that a long query never holds the server up.
        Reports::connect(
            folder,
            OpenFlags::default(),
            &format!("PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL"),
        )
    }

    pub fn open(folder: &DataFolder) -> Result<Reports> {
        folder.expect_used()?;
        Reports::connect(folder, OpenFlags::SQLITE_OPEN_READ_WRITE, "")
    }

    fn connect(folder: &DataFolder, flags: OpenFlags, settings: &str) -> Result<Reports> {
        let path = folder.join(NAME);
        let database = folder.disk().database(&path, flags).about(&path)?;
        database.busy_timeout(PATIENCE).and_then(|()| database.execute_batch(settings)).about(&path)?;
        prepare_database(&database, &path, FORMAT_VERSION, SCHEMA)?;
        Ok(Reports { path, database, journal: Journal::of(folder) })
    }

    pub(crate) fn position(&self) -> Result<Position> {
        let bytes: Vec<u8> =
            self.database.query_one("SELECT streams FROM position", (), |row| row.get(0)).about(&self.path)?;
        postcard::from_bytes(&bytes).map_err(|error| StorageError::damaged(&self.path, error))
    }

    fn read_block(&self, id: i64, bytes: &mut Vec<u8>) -> Result<()> {
        let blob = self.database.blob_open(MAIN_DB, c"blocks", c"rows", id, true).about(&self.path)?;
        bytes.resize(blob.len(), 0);
        blob.read_at_exact(bytes, 0).about(&self.path)?;
        let rows =
            bytes.split_last_chunk().filter(|(rows, sum)| block::checksum(rows) == **sum).map(|(rows, _)| rows.len());
        rows.map(|length| bytes.truncate(length)).ok_or_else(|| self.damaged())
    }

    /// In the order of their values.
    pub fn groups(&self, selection: &Selection) -> Result<Vec<Group>> {
        loop {
            // One transaction, so that the position and the totals agree.
            let transaction = self.database.unchecked_transaction().about(&self.path)?;
            let (position, mut groups) = (self.position()?, Groups::new(selection));
            let outcome = self.add_journal(&position, selection, &mut groups);
            let outcome = outcome.and_then(|()| self.add_blocks(selection, &mut groups));
            drop(transaction);
            // Segments that the server took in and deleted meanwhile would be missing from both.
            let newer = self.position()?;
            if newer == position || outcome.is_ok() && self.journal.still_has(&position, &newer)? {
                return outcome.map(|()| groups.finish());
            }
        }
    }

    fn add_journal(&self, position: &Position, selection: &Selection, groups: &mut Groups<'_>) -> Result<()> {
        let (starts, (closed, open)) = (Span::starts_within(&selection.days), self.journal.after(position)?);
        for id in closed.iter().chain(&open) {
            let segment = if open.contains(id) { self.journal.read(*id)? } else { self.journal.read_closed(*id)? };
            let mut numbers = HashMap::new();
            for ((hour, labels), mut totals) in totals::by_hour(&segment)? {
                let [ad, cohort] = labels.split();
                let [ad, cohort] = [(Part::Ad, ad), (Part::Cohort, cohort)]
                    .map(|(part, labels)| *numbers.entry(labels).or_insert_with(|| groups.number(part, labels)));
                if let Some((ad, cohort)) = ad.zip(cohort).filter(|_| starts.contains(&hour.local_start)) {
                    groups
                        .totals(hour.within(selection.grain()), ad, cohort)?
                        .add(&totals.amounts, totals.reach.as_bytes());
                }
            }
        }
        Ok(())
    }

    fn add_blocks(&self, selection: &Selection, groups: &mut Groups<'_>) -> Result<()> {
        let starts = Span::starts_within(&selection.days);
        let wanted = (rollup(selection.grain(), selection.detail()), starts.start(), starts.end());
        let find = || self.database.prepare(FIND_BLOCKS)?.query_map(wanted, |row| row.try_into())?.collect();
        let blocks: Vec<(i64, u32, i32)> = rusqlite::Result::about(find(), &self.path)?;
        let mut labels = self.database.prepare("SELECT packed FROM labels WHERE id = ?").about(&self.path)?;
        let (mut numbers, mut bytes) = (HashMap::new(), Vec::new());
        let mut number = |groups: &mut Groups<'_>, part, id: u32| match numbers.get(&id) {
            Some(&number) => Ok(number),
            None => {
                let packed: Vec<u8> = labels.query_one([id], |row| row.get(0)).about(&self.path)?;
                Ok::<_, StorageError>(*numbers.entry(id).or_insert(groups.number(part, PackedLabels(&packed))))
            }
        };
        for (id, local_start, offset_seconds) in blocks {
            self.read_block(id, &mut bytes)?;
            let (span, mut rows) = (Span { local_start, offset_seconds }, Rows(&bytes));
            for row in &mut rows {
                if let Some(ad) = number(groups, Part::Ad, row.key.0)?
                    && let Some(cohort) = number(groups, Part::Cohort, row.key.1)?
                {
                    groups.totals(span, ad, cohort)?.add(&row.amounts, row.reach);
                }
            }
            if !rows.0.is_empty() {
                return Err(self.damaged());
            }
        }
        Ok(())
    }
}
