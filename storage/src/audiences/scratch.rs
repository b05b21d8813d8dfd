//! Room for a download, an upload or records that wait to be sorted. It has no name, so it is gone once it is closed.

use std::fs::File;
use std::io::{self, Seek, Write};

use crate::error::{About, Result};
use crate::folder::DataFolder;

const MAX_BYTES: u64 = 128 << 30;
const CHECK_EVERY_BYTES: u64 = 16 << 20;

pub struct Scratch {
    pub file: File,
    folder: DataFolder,
    size: u64,
}

impl Scratch {
    pub(super) fn within(folder: &DataFolder) -> Result<Scratch> {
        Ok(Scratch {
            file: tempfile::tempfile_in(folder.path()).about(folder.path())?,
            folder: folder.clone(),
            size: 0,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.size = 0;
        self.file.set_len(0).and_then(|()| self.file.rewind())
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = self.size + bytes.len() as u64;
        if end > MAX_BYTES {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("it is over {} GiB; split it", MAX_BYTES >> 30),
            ));
        }
        if end / CHECK_EVERY_BYTES > self.size / CHECK_EVERY_BYTES {
            self.folder.expect_room()?;
        }
        self.file.write(bytes).inspect(|&written| self.size += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
