//! Upkeep of the journal: feeds closed segments to the reports and the checkpoint, and deletes them when they are old.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use adshard_engine::budget::TrafficShape;
use adshard_engine::time::{Calendar, Day};

use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::folder::DataFolder;
use crate::history::History;
use crate::journal::{Journal, Position};
use crate::reports::{Dimension, Group, Reports, Selection, Value};

/// A checkpoint is due when the journal after it is this large, and also a quarter of the checkpoint's own size.
const MIN_TAIL_BYTES: u64 = 64 << 20;
const MAX_TAIL_AGE: Duration = Duration::from_hours(1);
const RETRY_AFTER: Duration = Duration::from_mins(10);

pub struct Archive {
    folder: DataFolder,
    journal: Journal,
    reports: Reports,
    retention: Duration,
    /// How far the checkpoint reaches, and its size.
    checkpointed: (Position, u64),
    /// After a failure. A checkpoint that does not fit would otherwise keep filling the disk that the journal needs.
    not_before: SystemTime,
}

fn checkpointed(folder: &DataFolder) -> Result<(Position, u64)> {
    Ok(Checkpoint::open(folder)?.map(|(checkpoint, manifest)| (manifest.position, checkpoint.size)).unwrap_or_default())
}

impl Archive {
    pub fn open(folder: &DataFolder, retention: Duration) -> Result<Archive> {
        let (journal, reports, checkpointed) = (Journal::of(folder), Reports::create(folder)?, checkpointed(folder)?);
        journal.after(&reports.position()?)?;
        Ok(Archive {
            folder: folder.clone(),
            journal,
            reports,
            retention,
            checkpointed,
            not_before: SystemTime::UNIX_EPOCH,
        })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Does whatever is due. If one step fails, the others are still tried.
    pub fn tend(&mut self, calendar: &Calendar, now: SystemTime) -> Result<()> {
        self.reports.catch_up().and(self.checkpoint_if_due(calendar, now)).and(self.delete_old(now))
    }

    /// Teaches `shape` the traffic of the days before today.
    pub fn teach(&self, shape: &TrafficShape, Day(today): Day) -> Result<()> {
        let days = Day(today.saturating_sub(TrafficShape::DAYS))..=Day(today.saturating_sub(1));
        let mut requests = BTreeMap::<Day, [u64; 24]>::new();
        for Group { values, totals, .. } in
            self.reports.groups(&Selection { days, ..Selection::by(&[Dimension::Hour]) })?
        {
            if let [Value::Hour(start)] = values[..] {
                let hour = start.local_seconds() / 3600 % 24;
                requests.entry(start.day()).or_default()[hour as usize] += totals.requests() as u64;
            }
        }
        shape.learn(&Vec::from_iter(requests.into_values()));
        Ok(())
    }

    fn checkpoint_if_due(&mut self, calendar: &Calendar, now: SystemTime) -> Result<()> {
        let ((position, size), mut bytes, mut is_old) = (&self.checkpointed, 0, false);
        for id in self.journal.after(position)?.0 {
            let (size, age) = self.journal.size_and_age(id, now)?;
            bytes += size;
            is_old |= age >= MAX_TAIL_AGE.min(self.retention);
        }
        if now >= self.not_before && (is_old || bytes >= MIN_TAIL_BYTES.max(size / 4)) {
            self.checkpoint(calendar, now).inspect_err(|_| self.not_before = now + RETRY_AFTER)?;
        }
        Ok(())
    }

    /// Of all closed segments.
    pub fn checkpoint(&mut self, calendar: &Calendar, now: SystemTime) -> Result<()> {
        History::load(&self.folder)?.write_checkpoint(&self.folder, calendar, now.into())?;
        checkpointed(&self.folder).map(|checkpointed| self.checkpointed = checkpointed)
    }

    fn delete_old(&self, now: SystemTime) -> Result<()> {
        self.journal.note_extent()?;
        let reported = self.reports.position()?;
        for stream in self.journal.list()?.chunk_by(|a, b| a.stream == b.stream) {
            for &id in stream.iter().take_while(|&&id| reported.covers(id) && self.checkpointed.0.covers(id)) {
                if self.journal.size_and_age(id, now)?.1 < self.retention {
                    break;
                }
                self.journal.remove(id)?;
            }
        }
        Ok(())
    }
}
