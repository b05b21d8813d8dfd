//! The journal: all that shards have served and counted, in checksummed segment files.
//!
//! Each shard writes a *stream* of numbered segments in each epoch. Checkpoints and reports are fed whole segments,
//! and each keeps a [`Position`] beside its own data, so it takes every segment exactly once.

mod segment;
mod writer;

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::PathBuf;

use adshard_engine::event::{Entry, Epoch};
use adshard_engine::partition::ShardId;
use serde::{Deserialize, Serialize};

pub use segment::Segment;
pub use writer::Writer;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;

const EXTENSION: &str = ".journal";

/// Appends an entry to a batch.
pub fn encode(entry: &Entry<'_>, batch: &mut Vec<u8>) {
    *batch = postcard::to_extend(entry, std::mem::take(batch)).expect("an entry always serialises");
}

pub type Stream = (Epoch, ShardId);

/// In this order, each partition's entries come in the order that they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentId {
    pub stream: Stream,
    pub number: u32,
}

impl SegmentId {
    fn file_name(self) -> String {
        format!("{:010}-{:04}-{:08}{EXTENSION}", self.stream.0.0, self.stream.1.0, self.number)
    }

    fn parse(file_name: &str) -> Option<SegmentId> {
        let mut parts = file_name.strip_suffix(EXTENSION)?.splitn(3, '-');
        let stream = (Epoch(parts.next()?.parse().ok()?), ShardId(parts.next()?.parse().ok()?));
        Some(SegmentId { stream, number: parts.next()?.parse().ok()? })
    }
}

/// For each stream, how many of its segments a reader has taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(BTreeMap<Stream, u32>);

impl Position {
    pub fn covers(&self, id: SegmentId) -> bool {
        id.number < self.next(id.stream)
    }

    pub fn advance(&mut self, id: SegmentId) {
        self.0.insert(id.stream, id.number + 1);
    }

    fn next(&self, stream: Stream) -> u32 {
        self.0.get(&stream).copied().unwrap_or(0)
    }
}

#[derive(Clone)]
pub struct Journal(DataFolder);

impl Journal {
    pub fn of(folder: &DataFolder) -> Journal {
        Journal(DataFolder::at(folder.join("journal")))
    }

    /// Readies the journal for a server that has locked the data folder. Every segment is then closed and synced.
    pub fn recover(&self) -> Result<()> {
        self.0.prepare()?;
        for stream in self.list()?.chunk_by(|a, b| a.stream == b.stream) {
            let last = stream[stream.len() - 1];
            if !self.is_closed(last)? {
                self.read(last)?.close()?;
            }
        }
        Ok(())
    }

    pub fn writer(&self, stream: Stream) -> Writer {
        Writer::new(self.0.clone(), stream)
    }

    pub fn list(&self) -> Result<Vec<SegmentId>> {
        let mut ids: Vec<_> = self.0.names()?.iter().filter_map(|name| SegmentId::parse(name)).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The segments after `position`: the closed ones, and those still being written. A gap is an error.
    pub fn after(&self, position: &Position) -> Result<(Vec<SegmentId>, Vec<SegmentId>)> {
        let ids: Vec<_> = self.list()?.into_iter().filter(|&id| !position.covers(id)).collect();
        let (mut closed, mut open) = (Vec::new(), Vec::new());
        for stream in ids.chunk_by(|a, b| a.stream == b.stream) {
            for (at, (&id, number)) in stream.iter().zip(position.next(stream[0].stream)..).enumerate() {
                if id.number != number {
                    return Err(StorageError::damaged(&self.path(SegmentId { number, ..id }), "it is missing"));
                }
                if at + 1 < stream.len() || self.is_closed(id)? { closed.push(id) } else { open.push(id) }
            }
        }
        Ok((closed, open))
    }

    /// Reads a segment as far as it has been written.
    pub fn read(&self, id: SegmentId) -> Result<Segment> {
        Segment::read(self.path(id))
    }

    /// Reads a segment that must be whole.
    pub fn read_closed(&self, id: SegmentId) -> Result<Segment> {
        self.read(id)?.expect_closed()
    }

    pub fn metadata(&self, id: SegmentId) -> Result<Metadata> {
        let path = self.path(id);
        path.metadata().about(&path)
    }

    pub fn remove(&self, id: SegmentId) -> Result<()> {
        self.0.remove(&id.file_name())
    }

    fn is_closed(&self, id: SegmentId) -> Result<bool> {
        let path = self.path(id);
        segment::is_closed(&path).about(&path)
    }

    fn path(&self, id: SegmentId) -> PathBuf {
        self.0.join(&id.file_name())
    }
}
