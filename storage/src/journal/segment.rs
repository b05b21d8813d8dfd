//! One journal file: a header, then frames, of which an empty one closes it.
//!
//! Each frame is synced before the next is written, so a crash can tear only the last. A bad frame with a good one
//! after it is therefore damage.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use adshard_engine::event::Entry;

use crate::disk::DiskFile;
use crate::error::{About, Result, StorageError};
use crate::format::FileFormat;
use crate::frame;

pub(super) const FORMAT: FileFormat = FileFormat { magic: b"adshard-jrnl", version: 4 };

/// Writes and syncs a frame, and returns the offset after it. After a failure the same call may be made again.
pub(super) fn write_frame(file: &dyn DiskFile, offset: u64, batch: &[u8]) -> io::Result<u64> {
    let end = frame::write(file, offset, batch)?;
    file.sync().map(|()| end)
}

pub(super) fn is_closed(file: &dyn DiskFile) -> io::Result<bool> {
    let mut last = [0; frame::HEADER_BYTES];
    let Some(offset) = file.size()?.checked_sub(last.len() as u64) else { return Ok(false) };
    file.read_at(&mut last, offset)?;
    Ok(last == frame::header(&[], offset))
}

pub struct Segment {
    path: PathBuf,
    bytes: Vec<u8>,
    batches: Vec<Range<usize>>,
    /// After the last good frame.
    end: usize,
}

impl Segment {
    pub(super) fn new(path: PathBuf, bytes: Vec<u8>) -> Result<Segment> {
        let (mut end, mut batches) = (FORMAT.check(&path, &bytes)?, Vec::new());
        while let Some(batch) = frame::batch_at(&bytes, end) {
            end = batch.end;
            batches.push(batch);
        }
        let segment = Segment { path, bytes, batches, end };
        let is_damaged = frame::next_batch(&segment.bytes, end).is_some();
        if is_damaged { Err(segment.damaged_at(end)) } else { Ok(segment) }
    }

    pub(super) fn expect_closed(self) -> Result<Segment> {
        let is_closed = self.end == self.bytes.len() && self.batches.last().is_some_and(Range::is_empty);
        if is_closed { Ok(self) } else { Err(self.damaged_at(self.end)) }
    }

    /// Cuts a torn tail off, and closes the file. Nothing that is cut was ever acknowledged.
    pub(super) fn close(self, file: &dyn DiskFile) -> Result<()> {
        if self.end < self.bytes.len() {
            tracing::warn!(
                "{}: cutting off {} bytes that a crash tore",
                self.path.display(),
                self.bytes.len() - self.end
            );
        }
        let close = || {
            // After a failed sync the last frame may be in the cache alone and marked clean, so it is written again.
            let last = self.batches.last().map_or(self.end, |batch| batch.start - frame::HEADER_BYTES);
            file.write_at(&self.bytes[last..self.end], last as u64)?;
            file.truncate(self.end as u64)?;
            file.sync()?;
            write_frame(file, self.end as u64, &[]).map(drop)
        };
        close().about(&self.path)
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Calls `visit` with each entry and its offset.
    pub fn for_each<'s>(&'s self, mut visit: impl FnMut(Entry<'s>, usize)) -> Result<()> {
        for Range { mut start, end } in self.batches.iter().cloned() {
            while start < end {
                let (entry, rest) =
                    postcard::take_from_bytes(&self.bytes[start..end]).map_err(|_| self.damaged_at(start))?;
                visit(entry, start);
                start = end - rest.len();
            }
        }
        Ok(())
    }

    /// At an offset that [`Segment::for_each`] gave.
    pub(crate) fn entry_at(&self, offset: usize) -> Result<Entry<'_>> {
        postcard::from_bytes(&self.bytes[offset..]).map_err(|_| self.damaged_at(offset))
    }

    fn damaged_at(&self, offset: usize) -> StorageError {
        StorageError::damaged(&self.path, format!("it cannot be read from byte {offset} on; restore it from a backup"))
    }
}
