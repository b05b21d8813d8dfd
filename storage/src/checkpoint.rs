//! The state that the journal adds up to at some position, so that a start need not read all of it.
//!
//! The file is a header, a section for each partition, the manifest, and where to find that.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use adshard_engine::budget::Balance;
use adshard_engine::partition::Partition;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{Access, DiskFile};
use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::FileFormat;
use crate::journal::Position;

const NAME: &str = "checkpoint.bin";
const FORMAT: FileFormat = FileFormat { magic: b"adshard-ckpt", version: 4 };

const BUFFER_BYTES: usize = 64 * 1024;

/// An offset, a length and a checksum.
type Section = [u64; 3];

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub position: Position,
    pub balances: Vec<Balance>,
    partitions: Vec<Section>,
}

pub(crate) struct Checkpoint {
    pub path: PathBuf,
    pub size: u64,
    file: Box<dyn DiskFile>,
}

impl Checkpoint {
    pub(crate) fn open(folder: &DataFolder) -> Result<Option<(Checkpoint, Manifest)>> {
        let path = folder.join(NAME);
        let file = match folder.open(NAME, Access::Read) {
            Err(error) if error.is_not_found() => return Ok(None),
            file => file?,
        };
        let checkpoint = Checkpoint { size: file.size().about(&path)?, path, file };
        FORMAT.check(&checkpoint.path, &checkpoint.bytes(0, FileFormat::HEADER_BYTES as u64)?)?;
        let trailer = checkpoint
            .bytes(checkpoint.size.saturating_sub(size_of::<Section>() as u64), size_of::<Section>() as u64)?;
        let section = std::array::from_fn(|at| u64::from_le_bytes(trailer.as_chunks().0[at]));
        let manifest = postcard::from_bytes(&checkpoint.section(section)?).map_err(|_| checkpoint.damaged())?;
        Ok(Some((checkpoint, manifest)))
    }

    pub(crate) fn partition(&self, manifest: &Manifest, partition: Partition) -> Result<Vec<u8>> {
        self.section(*manifest.partitions.get(partition.index()).ok_or_else(|| self.damaged())?)
    }

    fn section(&self, [offset, length, checksum]: Section) -> Result<Vec<u8>> {
        Some(self.bytes(offset, length)?).filter(|bytes| xxh3_64(bytes) == checksum).ok_or_else(|| self.damaged())
    }

    fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        if offset.saturating_add(length) > self.size {
            return Err(self.damaged());
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_at(&mut bytes, offset).about(&self.path).map(|()| bytes)
    }

    pub(crate) fn damaged(&self) -> StorageError {
        StorageError::damaged(&self.path, "part of it is missing or altered; restore it from a backup")
    }

    /// Replaces the checkpoint in one step. `fill` appends each partition's state in turn.
    pub(crate) fn write(
        folder: &DataFolder,
        position: Position,
        balances: Vec<Balance>,
        mut fill: impl FnMut(Partition, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let path = folder.join(NAME);
        folder.write_with(NAME, |file| {
            let (mut out, mut offset, mut bytes) = (BufWriter::with_capacity(BUFFER_BYTES, file), 0, Vec::new());
            let mut append = |bytes: &[u8]| {
                let section = [offset, bytes.len() as u64, xxh3_64(bytes)];
                offset += bytes.len() as u64;
                out.write_all(bytes).about(&path).map(|()| section)
            };
            append(&FORMAT.header())?;
            let mut manifest = Manifest { position, balances, partitions: Vec::new() };
            for partition in Partition::all() {
                bytes.clear();
                fill(partition, &mut bytes)?;
                manifest.partitions.push(append(&bytes)?);
            }
            let trailer = append(&postcard::to_stdvec(&manifest).expect("a manifest always serialises"))?;
            append(trailer.map(u64::to_le_bytes).as_flattened())?;
            out.flush().about(&path)
        })
    }
}
