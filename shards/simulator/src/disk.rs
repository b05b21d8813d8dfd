//! A disk in memory that promises no more than Linux does, and fails in every way that it may.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use adshard_storage::disk::rusqlite::{self, Connection, OpenFlags};
use adshard_storage::disk::{Access, Disk, DiskFile};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Far smaller than a real one, so that even a short frame tears.
const SECTOR_BYTES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syncs {
    Honoured,
    /// As if the code never synced a file.
    Ignored,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Faults {
    pub is_full: bool,
    /// The share of syncs that fail.
    pub failing_syncs: f64,
    /// The process dies in the middle of the write or sync after this many.
    pub fuse: Option<u32>,
}

struct File {
    /// What reads see, and what is on the platter.
    cache: Vec<u8>,
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
    modified: SystemTime,
}

/// Names that are given or taken in one atomic step.
type Change = Vec<(PathBuf, Option<usize>)>;

pub(crate) struct Platter {
    pub faults: Faults,
    pub is_dead: bool,
    pub now: SystemTime,
    syncs: Syncs,
    rng: StdRng,
    files: Vec<File>,
    folders: BTreeSet<PathBuf>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    unsynced: Vec<Change>,
    /// SQLite's own safety is not on trial, so its transactions are simply kept.
    database: (String, Connection),
}

#[derive(Clone)]
pub(crate) struct FaultyDisk(Arc<Mutex<Platter>>);

struct Handle(FaultyDisk, usize);

fn apply(names: &mut BTreeMap<PathBuf, usize>, change: &Change) {
    for (path, file) in change {
        match *file {
            Some(file) => names.insert(path.clone(), file),
            None => names.remove(path),
        };
    }
}

impl File {
    /// Writes back the sectors that `survives` picks, and forgets that the others are dirty.
    fn write_back(&mut self, mut survives: impl FnMut() -> bool) {
        self.durable.resize(self.durable.len().max(self.cache.len()), 0);
        for Range { start, end } in std::mem::take(&mut self.dirty) {
            let end = end.min(self.cache.len());
            for sector in (start..end).step_by(SECTOR_BYTES).filter(|_| survives()) {
                let sector = sector..end.min(sector + SECTOR_BYTES);
                self.durable[sector.clone()].copy_from_slice(&self.cache[sector]);
            }
        }
    }
}

impl Platter {
    /// Each unsynced change to a folder, and each unsynced sector, is kept or lost by itself.
    pub(crate) fn cut_power(&mut self) {
        let (rng, changes) = (&mut self.rng, std::mem::take(&mut self.unsynced));
        changes.iter().filter(|_| rng.random()).for_each(|change| apply(&mut self.durable_names, change));
        self.names = self.durable_names.clone();
        for &file in self.names.values() {
            let (file, kept) = (&mut self.files[file], [0.0, 0.5, 0.9, 1.0][rng.random_range(0..4)]);
            let (old, new) = (file.durable.len(), file.cache.len());
            file.write_back(|| rng.random_bool(kept));
            file.durable.truncate([old, new, rng.random_range(old.min(new)..=old.max(new))][rng.random_range(0..3)]);
            file.cache.clone_from(&file.durable);
        }
    }

    /// Call this before each change. The one that burns the fuse is carried out in part.
    fn burn(&mut self) -> io::Result<()> {
        self.is_dead |= self.faults.fuse == Some(0);
        self.faults.fuse = self.faults.fuse.and_then(|fuse| fuse.checked_sub(1));
        if self.is_dead { Err(io::Error::other("the process has died")) } else { Ok(()) }
    }

    fn try_sync(&mut self) -> io::Result<()> {
        self.burn()?;
        if self.rng.random_bool(self.faults.failing_syncs) { Err(io::Error::other("the sync failed")) } else { Ok(()) }
    }

    fn change(&mut self, change: Change) -> io::Result<()> {
        self.burn()?;
        apply(&mut self.names, &change);
        self.unsynced.push(change);
        Ok(())
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }
}

impl FaultyDisk {
    pub(crate) fn new(seed: u64, syncs: Syncs) -> rusqlite::Result<FaultyDisk> {
        static DATABASES: AtomicU64 = AtomicU64::new(0);
        let uri = format!("file:/{}?vfs=memdb", DATABASES.fetch_add(1, Ordering::Relaxed));
        let (faults, is_dead, files, folders, names, durable_names, unsynced) = Default::default();
        let (now, rng, database) =
            (SystemTime::UNIX_EPOCH, StdRng::seed_from_u64(seed), (uri.clone(), Connection::open(uri)?));
        let platter =
            Platter { faults, is_dead, now, syncs, rng, files, folders, names, durable_names, unsynced, database };
        Ok(FaultyDisk(Arc::new(platter.into())))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().expect("a panic ends the run")
    }
}

impl Disk for FaultyDisk {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.lock().folders.extend(path.ancestors().map(Path::to_owned));
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let platter = &mut *self.lock();
        platter.try_sync()?;
        let changes = platter.unsynced.extract_if(.., |change| change[0].0.parent() == Some(path));
        changes.for_each(|change| apply(&mut platter.durable_names, &change));
        Ok(())
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        let platter = self.lock();
        let paths = platter.names.keys().filter(|path| path.parent() == Some(folder));
        let names = paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
        platter.folders.contains(folder).then_some(names).ok_or(ErrorKind::NotFound.into())
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let platter = &mut *self.lock();
        if access == Access::Create {
            platter.files.push(File {
                cache: Vec::new(),
                durable: Vec::new(),
                dirty: Vec::new(),
                modified: platter.now,
            });
            platter.change(vec![(path.into(), Some(platter.files.len() - 1))])?;
        }
        Ok(Box::new(Handle(self.clone(), platter.find(path)?)))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let platter = self.lock();
        Ok(platter.files[platter.find(path)?].cache.clone())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let platter = &mut *self.lock();
        platter.change(vec![(from.into(), None), (to.into(), Some(platter.find(from)?))])
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let platter = &mut *self.lock();
        platter.find(path).and_then(|_| platter.change(vec![(path.into(), None)]))
    }

    fn database(&self, _: &Path, _: OpenFlags) -> rusqlite::Result<Connection> {
        Connection::open(&self.lock().database.0)
    }
}

impl DiskFile for Handle {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let (platter, start) = (self.0.lock(), offset as usize);
        let stored = platter.files[self.1].cache.get(start..start + bytes.len());
        stored.map(|stored| bytes.copy_from_slice(stored)).ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (platter, start) = (&mut *self.0.lock(), offset as usize);
        let (was_dead, grows) = (platter.is_dead, start + bytes.len() > platter.files[self.1].cache.len());
        let outcome = platter.burn().and(if platter.faults.is_full && grows {
            Err(ErrorKind::StorageFull.into())
        } else {
            Ok(())
        });
        let length = if outcome.is_ok() { bytes.len() } else { platter.rng.random_range(0..=bytes.len()) };
        if !was_dead && length > 0 {
            let file = &mut platter.files[self.1];
            file.cache.resize(file.cache.len().max(start + length), 0);
            file.cache[start..start + length].copy_from_slice(&bytes[..length]);
            file.dirty.push(start..start + length);
            file.modified = platter.now;
        }
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let platter = &mut *self.0.lock();
        platter.burn().map(|()| platter.files[self.1].cache.resize(size as usize, 0))
    }

    fn sync(&self) -> io::Result<()> {
        let platter = &mut *self.0.lock();
        let (outcome, file) = (platter.try_sync(), &mut platter.files[self.1]);
        match outcome {
            _ if platter.is_dead || platter.syncs == Syncs::Ignored => {}
            Ok(()) => {
                file.write_back(|| true);
                file.durable.truncate(file.cache.len());
            }
            // Linux marks the pages clean, so a later sync succeeds without them.
            Err(_) => file.write_back(|| platter.rng.random()),
        }
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().files[self.1].cache.len() as u64)
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(self.0.lock().files[self.1].modified)
    }
}
