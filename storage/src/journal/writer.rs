//! Appends one shard's batches durably. Every call blocks, and after a failure must be made again with the same batch.

use adshard_engine::event::Epoch;

use super::segment::{FORMAT, write_frame};
use super::{SegmentId, Stream};
use crate::disk::{Access, DiskFile};
use crate::error::{About, Result};
use crate::folder::DataFolder;

/// Entries that become durable together.
#[derive(Default)]
pub struct Batch {
    pub entries: Vec<u8>,
    /// Whether it is the last of its segment.
    pub closes: bool,
    /// If it is the first of a new stream: the epoch of that.
    pub begins: Option<Epoch>,
}

pub struct Writer {
    folder: DataFolder,
    /// The segment that is open, or else the next.
    id: SegmentId,
    open: Option<(Box<dyn DiskFile>, u64)>,
}

impl Writer {
    pub(super) fn new(folder: DataFolder, stream: Stream) -> Writer {
        Writer { folder, id: SegmentId { stream, number: 0 }, open: None }
    }

    /// Takes the entries out of the batch once they are durable.
    pub fn commit(&mut self, batch: &mut Batch) -> Result<()> {
        if let Some(epoch) = batch.begins {
            self.close()?;
            (self.id.stream.0, self.id.number, batch.begins) = (epoch, 0, None);
        }
        if !batch.entries.is_empty() {
            self.append(&batch.entries)?;
            batch.entries.clear();
        }
        if batch.closes { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        if self.open.is_some() {
            self.append(&[])?;
            (self.open, self.id.number) = (None, self.id.number + 1);
        }
        Ok(())
    }

    fn append(&mut self, entries: &[u8]) -> Result<()> {
        let open = self.open.take().map_or_else(|| self.create(), Ok)?;
        let (file, end) = self.open.insert(open);
        // A failed sync may have dropped the data. Writing it all again is what makes the next sync mean something.
        *end = write_frame(&**file, *end, entries)
            .or_else(|error| Err(error).about(&self.folder.join(&self.id.file_name())))?;
        Ok(())
    }

    fn create(&self) -> Result<(Box<dyn DiskFile>, u64)> {
        let (name, header) = (self.id.file_name(), FORMAT.header());
        self.folder.write(&name, &[&header])?;
        Ok((self.folder.open(&name, Access::Write)?, header.len() as u64))
    }
}
