//! The data folder: its lock, the running server's addresses, and files that appear whole or not at all.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::{Access, Appender, Disk, DiskFile, FileSystem};
use crate::error::{About, Result, StorageError, expect_format};
use crate::secrets::KEYS;

const ADDRESSES: (&str, u32) = ("server.json", 1);
/// All that a server replaces or deletes.
const WRITTEN: [&str; 11] = [
    ADDRESSES.0,
    crate::assets::FOLDER,
    "catalog.db",
    "admin.db",
    "versions",
    "snapshot.bin",
    "journal",
    "log",
    "audiences",
    "checkpoint.bin",
    "reports.db",
];
const UNFINISHED_PREFIX: &str = ".unfinished-";
/// The log and audiences leave this much of the disk to the journal, or a tenth if that is less.
const RESERVED_BYTES: u64 = 2 << 30;
/// A server that was just killed may not have let go yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct DataFolder {
    path: PathBuf,
    disk: Arc<dyn Disk>,
}

/// Keeps other servers out of the folder until it is dropped, or the process ends.
pub struct Lock {
    _file: File,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ServerAddresses {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    /// The TLS port.
    pub secure: Option<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl DataFolder {
    pub fn at(path: impl Into<PathBuf>) -> DataFolder {
        DataFolder::on(Arc::new(FileSystem), path)
    }

    pub fn on(disk: Arc<dyn Disk>, path: impl Into<PathBuf>) -> DataFolder {
        DataFolder { path: path.into(), disk }
    }

    pub(crate) fn folder(&self, name: &str) -> DataFolder {
        DataFolder::on(self.disk.clone(), self.join(name))
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Creates the folder if need be, for its owner alone, and takes it for this process.
    pub fn lock(&self) -> Result<Lock> {
        self.create()?;
        let (path, began) = (self.join("lock"), Instant::now());
        let file = File::options().append(true).create(true).open(&path).about(&path)?;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(StorageError::Io { path, cause }),
                _ if began.elapsed() > LOCK_PATIENCE => return Err(StorageError::Locked(self.path.clone())),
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
        self.disk.create_folder(&self.path).about(&self.path)
    }

    /// Creates the folder, or clears it of what the last server left behind that is no longer true, or never was.
    pub fn prepare(&self) -> Result<()> {
        self.create()?;
        let names = self.names()?;
        names
            .iter()
            .filter(|name| name.starts_with(UNFINISHED_PREFIX) || *name == ADDRESSES.0)
            .try_for_each(|name| self.remove(name))?;
        // A server that was killed may have replaced a file without syncing the folder. If this one then deleted the
        // segments that a new checkpoint covers, a power cut could bring the old checkpoint back.
        self.sync()
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.disk.sync_folder(&self.path).about(&self.path)
    }

    /// How much must be freed before anything but the journal may grow.
    pub(crate) fn lacking_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(&self.path)?;
        Ok(RESERVED_BYTES.min(space.f_blocks * space.f_frsize / 10).saturating_sub(space.f_bavail * space.f_frsize))
    }

    pub(crate) fn expect_room(&self) -> io::Result<()> {
        match self.lacking_bytes()? {
            0 => Ok(()),
            _ => Err(io::Error::new(
                io::ErrorKind::StorageFull,
                "the disk is nearly full, and the rest is kept for the journal",
            )),
        }
    }

    /// For commands that only read.
    pub fn expect_used(&self) -> Result<()> {
        match self.folder(crate::journal::FOLDER).names() {
            Err(error) if error.is_not_found() => Err(StorageError::NoData(self.path.clone())),
            names => names.map(drop),
        }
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

    pub(crate) fn open(&self, name: &str, access: Access) -> Result<Box<dyn DiskFile>> {
        let path = self.join(name);
        self.disk.open(&path, access).about(&path)
    }

    pub(crate) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.join(name);
        self.disk.read(&path).about(&path)
    }

    /// Its age is since it was last written.
    pub(crate) fn size_and_age(&self, name: &str, now: SystemTime) -> Result<(u64, Duration)> {
        let file = self.open(name, Access::Read)?;
        let both = || Ok((file.size()?, now.duration_since(file.modified()?).unwrap_or_default()));
        io::Result::about(both(), &self.join(name))
    }

    /// Replaces the file durably and in one step. Only one writer at a time may use a name.
    pub(crate) fn write_with(&self, name: &str, fill: impl FnOnce(Appender<'_>) -> Result<()>) -> Result<()> {
        let (path, unfinished) = (self.join(name), self.join(&format!("{UNFINISHED_PREFIX}{name}")));
        let file = self.disk.open(&unfinished, Access::Create).about(&path)?;
        let finish = || {
            file.sync_all()?;
            self.disk.rename(&unfinished, &path)?;
            self.disk.sync_folder(&self.path)
        };
        let outcome = fill(Appender { file: &*file, end: 0 }).and_then(|()| finish().about(&path));
        // If this fails too, the next start removes it.
        outcome.inspect_err(|_| drop(self.disk.remove(&unfinished)))
    }

    pub(crate) fn write(&self, name: &str, parts: &[&[u8]]) -> Result<()> {
        self.write_with(name, |mut file| parts.iter().try_for_each(|part| file.write_all(part)).about(&self.join(name)))
    }

    pub(crate) fn write_json(&self, (name, format): (&str, u32), content: impl Serialize) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Versioned { format, content }).expect("plain data always serialises");
        self.write(name, &[&json, b"\n"])
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self, (name, format): (&str, u32)) -> Result<T> {
        let (path, bytes) = (self.join(name), self.read(name)?);
        let file: Versioned<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(|error| StorageError::damaged(&path, error))?;
        expect_format(&path, file.format, format)?;
        serde_json::from_value(file.content).map_err(|error| StorageError::damaged(&path, error))
    }

    pub(crate) fn names(&self) -> Result<Vec<String>> {
        self.disk.names(&self.path).about(&self.path)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.join(name);
        self.disk.remove(&path).about(&path)
    }
}
