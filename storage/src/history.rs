//! The checkpoint and the closed journal after it. A start restores from this, and so does the next checkpoint,
//! which therefore never involves a shard.

use std::sync::Arc;

use adshard_engine::budget::{Charge, Hold, Ledger, Owner};
use adshard_engine::counts::Counts;
use adshard_engine::event::{Entry, Epoch, Metric};
use adshard_engine::partition::{PARTITIONS, Partition};
use adshard_engine::time::{Calendar, Second};
use hashbrown::HashMap;

use crate::checkpoint::{Checkpoint, Manifest};
use crate::error::Result;
use crate::folder::DataFolder;
use crate::journal::{Journal, Position, Segment};

/// No more of the journal than this is in memory at once.
const MAX_TAIL_BYTES: usize = 1 << 30;

pub struct History {
    checkpoint: Option<(Checkpoint, Manifest)>,
    segments: Vec<Segment>,
    /// For each partition, its entries as a segment and an offset.
    entries: Vec<Vec<(u32, u32)>>,
    position: Position,
    pub ledger: Arc<Ledger>,
    /// If false, the journal goes on. Write a checkpoint, and load again.
    pub is_whole: bool,
}

impl History {
    pub fn load(folder: &DataFolder) -> Result<History> {
        let mut history = History {
            checkpoint: Checkpoint::open(folder)?,
            segments: Vec::new(),
            entries: vec![Vec::new(); PARTITIONS],
            position: Position::default(),
            ledger: Arc::default(),
            is_whole: true,
        };
        if let Some((_, manifest)) = &mut history.checkpoint {
            history.position = manifest.position.clone();
            std::mem::take(&mut manifest.balances).into_iter().for_each(|balance| history.ledger.restore(balance));
        }
        let (journal, mut bytes) = (Journal::of(folder), 0);
        // Each stop writes all holds, so only those of the last epoch stand.
        let (mut epoch, mut holds) = (Epoch(0), Vec::new());
        for id in journal.after(&history.position)?.0 {
            if bytes > MAX_TAIL_BYTES {
                history.is_whole = false;
                break;
            }
            if std::mem::replace(&mut epoch, id.stream.0) != id.stream.0 {
                holds.clear();
            }
            let segment = journal.read_closed(id)?;
            bytes += segment.size();
            history.add(segment, &mut holds)?;
            history.position.advance(id);
        }
        holds.into_iter().for_each(|hold| history.ledger.inherit(hold));
        Ok(history)
    }

    fn add(&mut self, segment: Segment, holds: &mut Vec<Hold>) -> Result<()> {
        let mut charges = HashMap::new();
        segment.for_each(|entry, offset| {
            match entry {
                Entry::BudgetHold(hold) => holds.push(hold),
                Entry::Event(event) if event.is_billed => {
                    charges.entry(event.charge()).or_insert((0, event.at.second)).0 += 1
                }
                Entry::Tally { at, labels, metric: Metric::Calls, count } => {
                    charges
                        .entry(Charge::of_request(Owner::dsp(labels.unpack().dsp), at))
                        .or_insert((0, at.second))
                        .0 += count
                }
                _ => {}
            }
            if let Some(partition) = entry.partition() {
                self.entries[partition.index()].push((self.segments.len() as u32, offset as u32));
            }
        })?;
        charges.iter().for_each(|(charge, &(times, since))| self.ledger.replay(charge, times, since));
        self.segments.push(segment);
        Ok(())
    }

    /// Adds one partition's state to `counts`.
    pub fn restore(&self, partition: Partition, counts: &mut Counts, calendar: &Calendar) -> Result<()> {
        if let Some((checkpoint, manifest)) = &self.checkpoint {
            counts
                .restore(partition, &checkpoint.partition(manifest, partition)?)
                .ok_or_else(|| checkpoint.damaged())?;
        }
        for &(segment, offset) in &self.entries[partition.index()] {
            counts.apply(&self.segments[segment as usize].entry_at(offset as usize)?, calendar);
        }
        Ok(())
    }

    /// It holds one partition in memory at a time.
    pub fn write_checkpoint(self, folder: &DataFolder, calendar: &Calendar, now: Second) -> Result<()> {
        let mut counts = Counts::default();
        self.ledger.forget_past_days(now);
        Checkpoint::write(folder, self.position.clone(), self.ledger.balances(), |partition, out| {
            self.restore(partition, &mut counts, calendar).map(|()| counts.drain(partition, now, out))
        })
    }
}
