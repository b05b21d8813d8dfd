//! The data folder: its lock, the running server's addresses, and files that appear whole or not at all.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{About, Result, StorageError, expect_format};
use crate::secrets::KEYS;

const ADDRESSES: (&str, u32) = ("server.json", 1);
/// All that a server replaces or deletes.
const WRITTEN: [&str; 7] =
    [ADDRESSES.0, "catalog.db", "versions", "snapshot.bin", "journal", "checkpoint.bin", "reports.db"];
const UNFINISHED_PREFIX: &str = ".unfinished-";
/// A server that was just killed may not have let go yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct DataFolder(PathBuf);

/// Keeps other servers out of the folder until it is dropped, or the process ends.
pub struct Lock {
    _file: File,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ServerAddresses {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl DataFolder {
    pub fn at(path: impl Into<PathBuf>) -> DataFolder {
        DataFolder(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Creates the folder if need be, for its owner alone, and takes it for this process.
    pub fn lock(&self) -> Result<Lock> {
        self.create()?;
        let (path, began) = (self.join("lock"), Instant::now());
        let file = File::options().append(true).create(true).open(&path).about(&path)?;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(StorageError::Io { path, cause }),
                _ if began.elapsed() > LOCK_PATIENCE => return Err(StorageError::Locked(self.0.clone())),
                _ => std::thread::sleep(LOCK_PATIENCE / 100),
            }
        }
        // The keys are written first. Without them, files with our names are someone else's, or have lost their keys.
        if let Some(name) = WRITTEN.iter().find(|name| !self.join(KEYS.0).exists() && self.join(name).exists()) {
            return Err(StorageError::Foreign(self.join(name)));
        }
        self.prepare().map(|()| Lock { _file: file })
    }

    fn create(&self) -> Result<()> {
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            File::open(self.0.join(".."))?.sync_all()
        };
        if self.0.is_dir() { Ok(()) } else { create().about(&self.0) }
    }

    /// Creates the folder, or clears it of what the last server left behind that is no longer true, or never was.
    pub(crate) fn prepare(&self) -> Result<()> {
        self.create()?;
        let names = self.names()?;
        names
            .iter()
            .filter(|name| name.starts_with(UNFINISHED_PREFIX) || *name == ADDRESSES.0)
            .try_for_each(|name| self.remove(name))
    }

    /// Whether a server holds the folder now.
    pub fn is_in_use(&self) -> Result<bool> {
        let path = self.join("lock");
        match File::open(&path).about(&path) {
            Err(error) if error.is_not_found() => Ok(false),
            file => Ok(matches!(file?.try_lock_shared(), Err(TryLockError::WouldBlock))),
        }
    }

    pub fn write_addresses(&self, addresses: ServerAddresses) -> Result<()> {
        self.write_json(ADDRESSES, addresses)
    }

    pub fn read_addresses(&self) -> Result<ServerAddresses> {
        self.read_json(ADDRESSES)
    }

    /// Replaces the file durably and in one step. Only its owner can read it.
    pub(crate) fn write_with(&self, name: &str, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let path = self.join(name);
        let file = tempfile::Builder::new().prefix(UNFINISHED_PREFIX).tempfile_in(&self.0).about(&path)?;
        fill(file.as_file())?;
        let finish = || {
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.0)?.sync_all()
        };
        finish().about(&path)
    }

    pub(crate) fn write(&self, name: &str, parts: &[&[u8]]) -> Result<()> {
        self.write_with(name, |mut file| parts.iter().try_for_each(|part| file.write_all(part)).about(&self.join(name)))
    }

    pub(crate) fn write_json(&self, (name, format): (&str, u32), content: impl Serialize) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Versioned { format, content }).expect("plain data always serialises");
        self.write(name, &[&json, b"\n"])
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self, (name, format): (&str, u32)) -> Result<T> {
        let path = self.join(name);
        let bytes = fs::read(&path).about(&path)?;
        let file: Versioned<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(|error| StorageError::damaged(&path, error))?;
        expect_format(&path, file.format, format)?;
        serde_json::from_value(file.content).map_err(|error| StorageError::damaged(&path, error))
    }

    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let name = |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        fs::read_dir(&self.0).and_then(|entries| entries.map(name).collect()).about(&self.0)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.join(name);
        fs::remove_file(&path).about(&path)
    }
}
