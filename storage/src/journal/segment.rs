//! One journal file: a header, then frames, of which an empty one closes it.
//!
//! A frame is a marker, a length, a checksum and a batch of entries. Each is synced before the next is written, so a
//! crash can tear only the last. A bad frame with a good one after it is therefore damage.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use adshard_engine::event::Entry;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{About, Result, StorageError};
use crate::format::FileFormat;

pub(super) const FORMAT: FileFormat = FileFormat { magic: b"adshard-jrnl", version: 1 };
const MARKER: [u8; 4] = *b"\xf5frm";
const FRAME_HEADER_BYTES: usize = 16;

/// The checksum depends on the offset, so a frame that is quoted inside another, or misplaced, does not pass.
fn frame_header(batch: &[u8], offset: u64) -> [u8; FRAME_HEADER_BYTES] {
    let mut header = [0; FRAME_HEADER_BYTES];
    header[..4].copy_from_slice(&MARKER);
    header[4..8].copy_from_slice(&(batch.len() as u32).to_le_bytes());
    header[8..].copy_from_slice(&xxh3_64_with_seed(batch, offset).to_le_bytes());
    header
}

/// Writes and syncs a frame, and returns the offset after it. After a failure the same call may be made again.
pub(super) fn write_frame(file: &File, offset: u64, batch: &[u8]) -> io::Result<u64> {
    file.write_all_at(&frame_header(batch, offset), offset)?;
    file.write_all_at(batch, offset + FRAME_HEADER_BYTES as u64)?;
    file.sync_data()?;
    Ok(offset + (FRAME_HEADER_BYTES + batch.len()) as u64)
}

pub(super) fn is_closed(path: &Path) -> io::Result<bool> {
    let (file, mut last) = (File::open(path)?, [0; FRAME_HEADER_BYTES]);
    let Some(offset) = file.metadata()?.len().checked_sub(last.len() as u64) else { return Ok(false) };
    file.read_exact_at(&mut last, offset)?;
    Ok(last == frame_header(&[], offset))
}

/// The batch of the frame at `offset`, if there is a good frame there.
fn batch_at(bytes: &[u8], offset: usize) -> Option<Range<usize>> {
    let header =
        bytes.get(offset..)?.first_chunk::<FRAME_HEADER_BYTES>().filter(|header| header.starts_with(&MARKER))?;
    let start = offset + FRAME_HEADER_BYTES;
    let batch = start..start + u32::from_le_bytes(*header[4..].first_chunk()?) as usize;
    (*header == frame_header(bytes.get(batch.clone())?, offset as u64)).then_some(batch)
}

pub struct Segment {
    path: PathBuf,
    bytes: Vec<u8>,
    batches: Vec<Range<usize>>,
    /// After the last good frame.
    end: usize,
}

impl Segment {
    pub(super) fn read(path: PathBuf) -> Result<Segment> {
        let bytes = std::fs::read(&path).about(&path)?;
        let (mut end, mut batches) = (FORMAT.check(&path, &bytes)?, Vec::new());
        while let Some(batch) = batch_at(&bytes, end) {
            end = batch.end;
            batches.push(batch);
        }
        let segment = Segment { path, bytes, batches, end };
        let is_damaged = (end..segment.bytes.len()).any(|later| batch_at(&segment.bytes, later).is_some());
        if is_damaged { Err(segment.damaged_at(end)) } else { Ok(segment) }
    }

    pub(super) fn expect_closed(self) -> Result<Segment> {
        let is_closed = self.end == self.bytes.len() && self.batches.last().is_some_and(Range::is_empty);
        if is_closed { Ok(self) } else { Err(self.damaged_at(self.end)) }
    }

    /// Cuts a torn tail off, and closes the file. Nothing that is cut was ever acknowledged.
    pub(super) fn close(self) -> Result<()> {
        if self.end < self.bytes.len() {
            tracing::warn!(
                "{}: cutting off {} bytes that a crash tore",
                self.path.display(),
                self.bytes.len() - self.end
            );
        }
        let close = |file: File| {
            // After a failed sync the last frame may be in the cache alone and marked clean, so it is written again.
            let last = self.batches.last().map_or(self.end, |batch| batch.start - FRAME_HEADER_BYTES);
            file.write_all_at(&self.bytes[last..self.end], last as u64)?;
            file.set_len(self.end as u64)?;
            file.sync_all()?;
            write_frame(&file, self.end as u64, &[]).map(drop)
        };
        OpenOptions::new().write(true).open(&self.path).and_then(close).about(&self.path)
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
