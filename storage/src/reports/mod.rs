//! Roll-ups of the journal by hour and by day, in SQLite.
//!
//! A segment is added in the same transaction that moves the position past it. A query adds the segments after that
//! position in memory, so it is never behind, and does not need a running server.

mod totals;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use adshard_engine::event::Labels;
use adshard_engine::time::{Day, SECONDS_PER_DAY};
use rusqlite::{Connection, OpenFlags, params_from_iter};

pub use totals::{Grain, Span, Totals};

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::prepare_database;
use crate::journal::{Journal, Position, SegmentId};

const NAME: &str = "reports.db";
const FORMAT_VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(30);
/// Spend can be beyond 64 bits, so its whole units and its billionths are added up apart.
const SCHEMA: &str = "
    CREATE TABLE position (streams BLOB NOT NULL) STRICT;
    INSERT INTO position VALUES (x'00');
    CREATE TABLE series (
        id INTEGER PRIMARY KEY,
        campaign TEXT NOT NULL, advertiser TEXT NOT NULL, creative TEXT NOT NULL, slot TEXT NOT NULL,
        UNIQUE (campaign, advertiser, creative, slot)
    ) STRICT;
    CREATE TABLE totals (
        span_seconds INTEGER, local_start INTEGER, offset_seconds INTEGER, series INTEGER REFERENCES series,
        requests INTEGER NOT NULL, filled INTEGER NOT NULL,
        served INTEGER NOT NULL, impressions INTEGER NOT NULL, clicks INTEGER NOT NULL,
        unbilled_impressions INTEGER NOT NULL, unbilled_clicks INTEGER NOT NULL,
        spend_units INTEGER NOT NULL, spend_nanos INTEGER NOT NULL,
        PRIMARY KEY (span_seconds, local_start, offset_seconds, series)
    ) STRICT, WITHOUT ROWID;";
const ADD_SERIES: &str = "INSERT INTO series VALUES (NULL, ?, ?, ?, ?) RETURNING id";
const FIND_SERIES: &str = "SELECT id FROM series WHERE (campaign, advertiser, creative, slot) = (?, ?, ?, ?)";
const ADD_TOTALS: &str = "
    INSERT INTO totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT DO UPDATE SET
        requests = requests + ?5, filled = filled + ?6,
        served = served + ?7, impressions = impressions + ?8, clicks = clicks + ?9,
        unbilled_impressions = unbilled_impressions + ?10, unbilled_clicks = unbilled_clicks + ?11,
        spend_units = spend_units + ?12, spend_nanos = spend_nanos + ?13";
const READ_REQUESTS: &str = "
    SELECT local_start, sum(requests) FROM totals
    WHERE span_seconds = 3600 AND local_start BETWEEN ? AND ? AND requests > 0 GROUP BY local_start";
const READ_TOTALS: &str = "
    SELECT local_start, offset_seconds, campaign, advertiser, creative, slot,
        requests, filled, served, impressions, clicks, unbilled_impressions, unbilled_clicks, spend_units, spend_nanos
    FROM totals CROSS JOIN series ON series = id WHERE span_seconds = ? AND local_start BETWEEN ? AND ?";

pub struct Reports {
    path: PathBuf,
    database: Connection,
    journal: Journal,
}

impl Reports {
    /// For the server, which alone writes.
    pub(crate) fn create(folder: &DataFolder) -> Result<Reports> {
        let reports = Reports::connect(folder, OpenFlags::default())?;
        // So that a long query never holds the server up.
        reports.database.pragma_update(None, "journal_mode", "WAL").about(&reports.path)?;
        prepare_database(&reports.database, &reports.path, FORMAT_VERSION, SCHEMA).map(|()| reports)
    }

    pub fn open(folder: &DataFolder) -> Result<Reports> {
        let path = folder.join(NAME);
        path.metadata().about(&path)?;
        let reports = Reports::connect(folder, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        prepare_database(&reports.database, &reports.path, FORMAT_VERSION, SCHEMA).map(|()| reports)
    }

    fn connect(folder: &DataFolder, flags: OpenFlags) -> Result<Reports> {
        let path = folder.join(NAME);
        let database = Connection::open_with_flags(&path, flags).about(&path)?;
        database.busy_timeout(PATIENCE).about(&path)?;
        Ok(Reports { path, database, journal: Journal::of(folder) })
    }

    pub(crate) fn position(&self) -> Result<Position> {
        let bytes: Vec<u8> =
            self.database.query_one("SELECT streams FROM position", (), |row| row.get(0)).about(&self.path)?;
        postcard::from_bytes(&bytes).map_err(|error| StorageError::damaged(&self.path, error))
    }

    /// Adds every closed segment that has not been added.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let mut position = self.position()?;
        self.journal.after(&position)?.0.into_iter().try_for_each(|id| self.add(id, &mut position))
    }

    fn add(&self, id: SegmentId, position: &mut Position) -> Result<()> {
        let segment = self.journal.read_closed(id)?;
        let hours = totals::by_hour(&segment)?;
        position.advance(id);
        let store = || {
            let transaction = self.database.unchecked_transaction()?;
            for (hour, labels, totals) in &hours {
                let series = self.series(labels)?;
                for Span { grain, local_start, offset_seconds } in [*hour, hour.within(Grain::Day)] {
                    let key = [grain as i64, local_start.into(), offset_seconds.into(), series];
                    transaction
                        .prepare_cached(ADD_TOTALS)?
                        .execute(params_from_iter(key.into_iter().chain(totals.to_columns())))?;
                }
            }
            let streams = postcard::to_stdvec(position).expect("a position always serialises");
            transaction.execute("UPDATE position SET streams = ?", [streams])?;
            transaction.commit()
        };
        store().about(&self.path)
    }

    fn series(&self, labels: &Labels<'_>) -> rusqlite::Result<i64> {
        let names = [labels.campaign, labels.advertiser, labels.creative, labels.slot];
        let id = |query| self.database.prepare_cached(query)?.query_one(names, |row| row.get(0));
        id(FIND_SERIES)
            .or_else(|error| if error == rusqlite::Error::QueryReturnedNoRows { id(ADD_SERIES) } else { Err(error) })
    }

    /// For each of those days that had any, its requests in each local hour.
    pub(crate) fn requests_by_hour(&self, days: RangeInclusive<Day>) -> Result<Vec<[u64; 24]>> {
        let (starts, mut found) = (Span::starts_within(days), BTreeMap::<u32, [u64; 24]>::new());
        let mut read = || -> rusqlite::Result<()> {
            let mut query = self.database.prepare(READ_REQUESTS)?;
            for row in query
                .query_map((starts.start(), starts.end()), |row| Ok((row.get::<_, u32>(0)?, row.get::<_, i64>(1)?)))?
            {
                let (start, requests) = row?;
                found.entry(start / SECONDS_PER_DAY).or_default()[(start / 3600 % 24) as usize] =
                    requests.cast_unsigned();
            }
            Ok(())
        };
        read().about(&self.path).map(|()| found.into_values().collect())
    }

    /// Calls `visit` with parts of the totals on those local days. One span and labels may come more than once.
    pub fn for_each(
        &self,
        grain: Grain,
        days: RangeInclusive<Day>,
        mut visit: impl FnMut(Span, Labels<'_>, Totals),
    ) -> Result<()> {
        let starts = Span::starts_within(days);
        // One transaction, so that the position and the totals agree.
        let transaction = self.database.unchecked_transaction().about(&self.path)?;
        let (closed, open) = self.journal.after(&self.position()?)?;
        for id in closed.iter().chain(&open) {
            let segment = if open.contains(id) { self.journal.read(*id)? } else { self.journal.read_closed(*id)? };
            for (hour, labels, totals) in totals::by_hour(&segment)? {
                if starts.contains(&hour.local_start) {
                    visit(hour.within(grain), labels, totals);
                }
            }
        }
        let mut read = || -> rusqlite::Result<()> {
            let mut query = transaction.prepare(READ_TOTALS)?;
            let mut rows = query.query((grain as u32, starts.start(), starts.end()))?;
            while let Some(row) = rows.next()? {
                let name = |column: usize| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
                let labels = Labels { campaign: name(2)?, advertiser: name(3)?, creative: name(4)?, slot: name(5)? };
                let mut columns = [0; totals::COLUMNS];
                columns
                    .iter_mut()
                    .zip(6..)
                    .try_for_each(|(value, column)| row.get(column).map(|read| *value = read))?;
                visit(
                    Span { grain, local_start: row.get(0)?, offset_seconds: row.get(1)? },
                    labels,
                    Totals::from_columns(columns),
                );
            }
            Ok(())
        };
        read().about(&self.path)
    }
}
