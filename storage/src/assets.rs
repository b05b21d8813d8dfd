//! Pictures and videos that were uploaded for creatives. A file's name follows from its content, so it never changes.

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use crate::error::{About, Result};
use crate::folder::DataFolder;
use crate::mapping::map;

pub(crate) const FOLDER: &str = "assets";
const MARK: (&str, u32) = ("format.json", 1);

/// By name, mapped. Shards read it without a lock.
pub type AssetFiles = Arc<papaya::HashMap<String, Bytes>>;

pub struct Assets {
    folder: DataFolder,
    pub files: AssetFiles,
    writing: Mutex<()>,
}

impl Assets {
    pub fn open(data: &DataFolder) -> Result<Assets> {
        let assets = Assets { folder: data.folder(FOLDER), files: AssetFiles::default(), writing: Mutex::default() };
        match assets.folder.read_json::<serde::de::IgnoredAny>(MARK) {
            Err(error) if error.is_not_found() => return Ok(assets),
            mark => mark?,
        };
        let names = assets.folder.names()?;
        names.iter().filter(|name| *name != MARK.0 && !name.starts_with('.')).try_for_each(|name| assets.load(name))?;
        Ok(assets)
    }

    fn load(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        self.files.pin().insert(name.into(), File::open(&path).and_then(|file| map(&file)).about(&path)?);
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.pin().contains_key(name)
    }

    /// It is durable when this returns.
    pub fn add(&self, name: &str, content: &[u8]) -> Result<()> {
        let _turn = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        if self.has(name) {
            return Ok(());
        }
        self.folder.prepare()?;
        self.folder.expect_room().about(self.folder.path())?;
        if self.files.is_empty() {
            self.folder.write_json(MARK, ())?;
        }
        self.folder.write(name, &[content])?;
        self.load(name)
    }

    /// Returns whether it was there.
    pub fn remove(&self, name: &str) -> Result<bool> {
        let _turn = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let is_there = self.has(name);
        is_there.then(|| self.folder.remove(name).and_then(|()| self.folder.sync())).transpose()?;
        self.files.pin().remove(name);
        Ok(is_there)
    }
}
