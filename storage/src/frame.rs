//! How the journal and the log hold their entries: in frames of a marker, a length, a checksum and a batch.

use std::io;
use std::ops::Range;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::disk::DiskFile;

const MARKER: [u8; 4] = *b"\xf5frm";
pub(crate) const HEADER_BYTES: usize = 16;

/// Appends an entry to a batch.
#[inline]
pub fn encode(entry: &impl Serialize, batch: &mut Vec<u8>) {
    postcard::serialize_with_flavor(entry, Append(batch)).expect("an entry always serialises");
}

/// postcard's own flavours take the vector by value, or copy through an iterator.
struct Append<'b>(&'b mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The checksum depends on the offset, so a frame that is quoted inside another, or misplaced, does not pass.
pub(crate) fn header(batch: &[u8], offset: u64) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&MARKER);
    header[4..8].copy_from_slice(&(batch.len() as u32).to_le_bytes());
    header[8..].copy_from_slice(&xxh3_64_with_seed(batch, offset).to_le_bytes());
    header
}

/// Returns the offset after the frame. After a failure the same call may be made again.
pub(crate) fn write(file: &dyn DiskFile, offset: u64, batch: &[u8]) -> io::Result<u64> {
    file.write_at(&header(batch, offset), offset)?;
    file.write_at(batch, offset + HEADER_BYTES as u64)?;
    Ok(offset + (HEADER_BYTES + batch.len()) as u64)
}

/// The batch of the frame at `offset`, if there is a good frame there.
pub(crate) fn batch_at(bytes: &[u8], offset: usize) -> Option<Range<usize>> {
    let found = bytes.get(offset..)?.first_chunk::<HEADER_BYTES>().filter(|header| header.starts_with(&MARKER))?;
    let start = offset + HEADER_BYTES;
    let batch = start..start + u32::from_le_bytes(*found[4..].first_chunk()?) as usize;
    (*found == header(bytes.get(batch.clone())?, offset as u64)).then_some(batch)
}

/// The batch of the first good frame from `offset` on.
pub(crate) fn next_batch(bytes: &[u8], offset: usize) -> Option<Range<usize>> {
    (offset..bytes.len()).find_map(|offset| batch_at(bytes, offset))
}
