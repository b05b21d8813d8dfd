//! Appends one stream's batches durably. Every call blocks, and after a failure must be made again with the same batch.

use std::fs::{File, OpenOptions};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::segment::{FORMAT, write_frame};
use super::{SegmentId, Stream};
use crate::error::{About, Result};
use crate::folder::DataFolder;

/// A report reads open segments whole, so they are kept small.
const FULL_BYTES: u64 = 16 << 20;
const FULL_AGE: Duration = Duration::from_mins(10);

pub struct Writer {
    folder: DataFolder,
    /// The segment that is open, or else the next.
    id: SegmentId,
    open: Option<Open>,
}

struct Open {
    path: PathBuf,
    file: File,
    end: u64,
    since: Instant,
}

impl Writer {
    pub(super) fn new(folder: DataFolder, stream: Stream) -> Writer {
        Writer { folder, id: SegmentId { stream, number: 0 }, open: None }
    }

    pub fn append(&mut self, batch: &[u8]) -> Result<()> {
        assert!(!batch.is_empty(), "an empty frame would close the segment");
        let open = self.open.take().map_or_else(|| self.create(), Ok)?;
        let open = self.open.insert(open);
        // A failed sync may have dropped the data. Writing it all again is what makes the next sync mean something.
        open.end = write_frame(&open.file, open.end, batch).about(&open.path)?;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.end >= FULL_BYTES || open.since.elapsed() >= FULL_AGE)
    }

    /// The next batch begins a new segment.
    pub fn close(&mut self) -> Result<()> {
        if let Some(open) = &self.open {
            write_frame(&open.file, open.end, &[]).about(&open.path)?;
            (self.open, self.id.number) = (None, self.id.number + 1);
        }
        Ok(())
    }

    fn create(&self) -> Result<Open> {
        let (name, header) = (self.id.file_name(), FORMAT.header());
        self.folder.write(&name, &[&header])?;
        let path = self.folder.join(&name);
        let file = OpenOptions::new().write(true).open(&path).about(&path)?;
        Ok(Open { path, file, end: header.len() as u64, since: Instant::now() })
    }
}
