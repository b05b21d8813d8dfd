//! A dictionary on disk: a header, the dictionary, the tags of a profile file, their length, and a checksum.

use std::io::{self, Write};
use std::sync::Arc;

use adshard_engine::dictionary::{Dictionary, DictionaryWriter};
use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::disk::Appender;
use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::FileFormat;
use crate::mapping;

const FORMAT: FileFormat = FileFormat { magic: b"adshard-dict", version: 1 };
pub(super) const EXTENSION: &str = ".dictionary";
/// A sync of the journal may have to wait for what other files have written, so that is kept small.
const SYNC_EVERY_BYTES: u64 = 32 << 20;

pub(super) type Tags = Vec<(String, String)>;

/// Mapped, and checked.
#[derive(Clone)]
pub struct DictionaryFile {
    pub(super) number: u64,
    pub(super) dictionary: Dictionary,
    pub(super) tags: Arc<Tags>,
    pub checksum: u64,
}

pub struct Checksummed<'f> {
    folder: &'f DataFolder,
    file: Appender<'f>,
    hasher: Xxh3,
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        if (self.file.end + bytes.len() as u64) / SYNC_EVERY_BYTES > self.file.end / SYNC_EVERY_BYTES {
            self.folder.expect_room().and_then(|()| self.file.file.sync())?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub type Writer<'f> = DictionaryWriter<Checksummed<'f>>;

pub(super) fn name(number: u64) -> String {
    format!("{number}{EXTENSION}")
}

impl DictionaryFile {
    pub fn count(&self) -> u64 {
        self.dictionary.count()
    }

    /// `fill` pushes about `most` keys, or fewer.
    pub(super) fn write(
        folder: &DataFolder,
        number: u64,
        most: u64,
        tags: &Tags,
        fill: impl FnOnce(&mut Writer<'_>) -> io::Result<()>,
    ) -> Result<DictionaryFile> {
        let tags = postcard::to_stdvec(tags).expect("strings always serialise");
        let write = |file: Appender<'_>| {
            let mut out = Checksummed { folder, file, hasher: Xxh3::new() };
            out.write_all(&FORMAT.header())?;
            let mut writer = DictionaryWriter::new(out, most);
            fill(&mut writer)?;
            let mut out = writer.finish()?;
            out.write_all(&tags).and_then(|()| out.write_all(&(tags.len() as u64).to_le_bytes()))?;
            out.file.write_all(&out.hasher.digest().to_le_bytes())
        };
        folder.write_with(&name(number), |file| write(file).about(&folder.join(&name(number))))?;
        DictionaryFile::open(folder, number)
    }

    pub(super) fn open(folder: &DataFolder, number: u64) -> Result<DictionaryFile> {
        let path = folder.join(&name(number));
        let bytes = std::fs::File::open(&path).and_then(|file| mapping::map(&file)).about(&path)?;
        let header = FORMAT.check(&path, &bytes)?;
        let read = |mut bytes: Bytes| {
            // This also reads every page in, so that no request has to.
            let checksum = bytes.split_off(bytes.len().checked_sub(8)?).get_u64_le();
            let mut bytes = Some(bytes).filter(|bytes| xxh3_64(bytes) == checksum)?.split_off(header);
            let length = bytes.split_off(bytes.len().checked_sub(8)?).get_u64_le();
            let tags = postcard::from_bytes(&bytes.split_off(bytes.len().checked_sub(length as usize)?)).ok()?;
            Some(DictionaryFile { number, dictionary: Dictionary::new(bytes)?, tags: Arc::new(tags), checksum })
        };
        read(bytes).ok_or_else(|| StorageError::damaged(&path, "its checksum does not match"))
    }
}
