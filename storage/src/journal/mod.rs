//! The journal: all that shards have served and counted, in checksummed segment files.
//!
//! Each shard writes a *stream* of numbered segments in each epoch. Checkpoints and reports are fed whole segments,
//! and each keeps a [`Position`] beside its own data, so it takes every segment exactly once.

mod segment;
mod writer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use adshard_engine::event::Epoch;
use adshard_engine::partition::ShardId;
use serde::{Deserialize, Serialize};

pub use segment::Segment;
pub use writer::{Batch, Writer};

use crate::disk::Access;
use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;

pub(crate) const FOLDER: &str = "journal";
const EXTENSION: &str = ".journal";
/// Every segment that there has been. It tells a file that was lost from one that never was.
const EXTENT: (&str, u32) = ("extent.json", 1);

#[derive(Default, Serialize, Deserialize)]
struct Extent {
    streams: Vec<(Stream, u32)>,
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
        self.0.insert(id.stream, self.next(id.stream).max(id.number + 1));
    }

    fn next(&self, stream: Stream) -> u32 {
        self.0.get(&stream).copied().unwrap_or(0)
    }
}

/// Of the segments between two positions. `ids` are sorted.
fn first_missing(from: &Position, to: &Position, ids: &[SegmentId]) -> Option<SegmentId> {
    let between =
        |(&stream, &end): (&Stream, &u32)| (from.next(stream)..end).map(move |number| SegmentId { stream, number });
    to.0.iter().flat_map(between).find(|id| ids.binary_search(id).is_err())
}

/// Its clones take turns to note the extent.
#[derive(Clone)]
pub struct Journal(DataFolder, Arc<Mutex<()>>);

impl Journal {
    pub fn of(folder: &DataFolder) -> Journal {
        Journal(folder.folder(FOLDER), Arc::default())
    }

    /// Readies the journal for a server that has locked the data folder. Every segment is then closed and synced.
    pub fn recover(&self) -> Result<()> {
        self.0.prepare()?;
        for stream in self.list()?.chunk_by(|a, b| a.stream == b.stream) {
            let last = stream[stream.len() - 1];
            if !self.is_closed(last)? {
                self.read(last)?.close(&*self.0.open(&last.file_name(), Access::Write)?)?;
            }
        }
        self.note_extent()
    }

    /// Call this before deleting segments, and now and then.
    pub fn note_extent(&self) -> Result<()> {
        let _turn = self.1.lock();
        let mut extent = self.extent()?;
        let new: Vec<_> = self.list()?.into_iter().filter(|&id| !extent.covers(id)).collect();
        if new.is_empty() {
            return Ok(());
        }
        new.into_iter().for_each(|id| extent.advance(id));
        // Their names must be durable first.
        self.0.sync()?;
        self.0.write_json(EXTENT, Extent { streams: extent.0.into_iter().collect() })
    }

    fn extent(&self) -> Result<Position> {
        let extent: Extent = self
            .0
            .read_json(EXTENT)
            .or_else(|error| if error.is_not_found() { Ok(Extent::default()) } else { Err(error) })?;
        Ok(Position(extent.streams.into_iter().collect()))
    }

    /// Whether its oldest segments have been deleted.
    pub fn is_trimmed(&self) -> Result<bool> {
        Ok(first_missing(&Position::default(), &self.extent()?, &self.list()?).is_some())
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
        let (mut extent, mut ids) = (self.extent()?, self.list()?);
        ids.retain(|&id| !position.covers(id));
        ids.iter().for_each(|&id| extent.advance(id));
        if let Some(id) = first_missing(position, &extent, &ids) {
            return Err(StorageError::MissingSegment(self.path(id)));
        }
        let (mut closed, mut open) = (Vec::new(), Vec::new());
        // Newest first: a shard closes its segment before another goes on with its partitions, so none is taken too soon.
        for id in ids.into_iter().rev() {
            if id.number + 1 < extent.next(id.stream) || self.is_closed(id)? { closed.push(id) } else { open.push(id) }
        }
        [&mut closed, &mut open].into_iter().for_each(|ids| ids.reverse());
        Ok((closed, open))
    }

    /// Reads a segment as far as it has been written.
    pub fn read(&self, id: SegmentId) -> Result<Segment> {
        Segment::new(self.path(id), self.0.read(&id.file_name())?)
    }

    /// Oldest first. Each is read when it is come to, and one that was deleted meanwhile is left out.
    pub fn segments(&self) -> Result<impl Iterator<Item = Result<Segment>>> {
        let ids = self.list()?;
        let segments = (0..ids.len()).map(move |at| {
            let has_next = ids.get(at + 1).is_some_and(|next| next.stream == ids[at].stream);
            if has_next { self.read_closed(ids[at]) } else { self.read(ids[at]) }
        });
        Ok(segments.filter(|segment| !segment.as_ref().is_err_and(StorageError::is_not_found)))
    }

    /// Reads a segment that must be whole.
    pub fn read_closed(&self, id: SegmentId) -> Result<Segment> {
        self.read(id)?.expect_closed()
    }

    /// Whether none of the segments between two positions has been deleted.
    pub(crate) fn still_has(&self, from: &Position, to: &Position) -> Result<bool> {
        Ok(first_missing(from, to, &self.list()?).is_none())
    }

    pub(crate) fn size_and_age(&self, id: SegmentId, now: SystemTime) -> Result<(u64, Duration)> {
        self.0.size_and_age(&id.file_name(), now)
    }

    pub fn remove(&self, id: SegmentId) -> Result<()> {
        self.0.remove(&id.file_name())
    }

    fn is_closed(&self, id: SegmentId) -> Result<bool> {
        segment::is_closed(&*self.0.open(&id.file_name(), Access::Read)?).about(&self.path(id))
    }

    fn path(&self, id: SegmentId) -> PathBuf {
        self.0.join(&id.file_name())
    }
}
