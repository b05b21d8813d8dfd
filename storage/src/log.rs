//! The log of decisions and beacons. It is never synced and never waited for, and gives way when space is short.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::device::UserKey;
use adshard_engine::event::Epoch;
use adshard_engine::log::{LogEntry, LoggedDecision};

use crate::disk::{Access, DiskFile};
use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::FileFormat;
use crate::frame;

const FORMAT: FileFormat = FileFormat { magic: b"adshard-dlog", version: 4 };
const EXTENSION: &str = ".log";
const FULL_BYTES: u64 = 16 << 20;
const FULL_AGE: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct Log(DataFolder);

#[derive(Clone, Copy, Debug)]
pub struct LogLimits {
    pub bytes: u64,
    pub retention: Duration,
}

impl Log {
    pub fn of(folder: &DataFolder) -> Log {
        Log(folder.folder("log"))
    }

    pub fn writer(&self, epoch: Epoch, limits: LogLimits) -> Result<LogWriter> {
        self.0.prepare().map(|()| LogWriter { log: self.clone(), epoch, limits, files: 0, open: None })
    }

    /// The names of its files, oldest first.
    fn list(&self) -> Result<Vec<String>> {
        let mut names = self.0.names()?;
        names.retain(|name| name.ends_with(EXTENSION));
        names.sort_unstable();
        Ok(names)
    }

    /// Oldest first. Each is read when it is come to, and one that was deleted meanwhile is left out.
    pub fn files(&self) -> Result<impl DoubleEndedIterator<Item = Result<LogFile>>> {
        let files = self.list()?.into_iter().map(|name| LogFile::read(&self.0, &name));
        Ok(files.filter(|file| !file.as_ref().is_err_and(StorageError::is_not_found)))
    }

    /// Removes every entry about these users. A batch keeps its place and size, since a writer may be adding to its file.
    pub fn erase(&self, keys: &[UserKey]) -> Result<()> {
        let finders = Vec::from_iter(keys.iter().map(|key| memchr::memmem::Finder::new(&key.0)));
        for file in self.files()? {
            let log = file?;
            for (place, entries) in log.batches.iter().zip(log.batches()) {
                if finders.iter().any(|finder| finder.find(&log.bytes[place.clone()]).is_some()) {
                    let (mut batch, file) = (Vec::new(), self.0.open(&log.name, Access::Write)?);
                    entries.filter(|entry| !entry.is_about(keys)).for_each(|entry| frame::encode(&entry, &mut batch));
                    // No entry begins so.
                    batch.resize(place.len(), u8::MAX);
                    let written = frame::write(&*file, (place.start - frame::HEADER_BYTES) as u64, &batch);
                    written.and_then(|_| file.sync()).about(&self.0.join(&log.name))?;
                }
            }
        }
        Ok(())
    }
}

pub struct LogFile {
    name: String,
    bytes: Vec<u8>,
    batches: Vec<Range<usize>>,
}

impl LogFile {
    fn read(folder: &DataFolder, name: &str) -> Result<LogFile> {
        let (path, bytes, mut batches) = (folder.join(name), folder.read(name)?, Vec::<Range<usize>>::new());
        let mut end = match FORMAT.check(&path, &bytes) {
            Err(StorageError::Damaged { .. }) => 0,
            checked => checked?,
        };
        while let Some(batch) = frame::next_batch(&bytes, end) {
            if batch.start > end + frame::HEADER_BYTES {
                tracing::warn!(
                    "{}: bytes {end} to {} cannot be read, as after a power cut",
                    path.display(),
                    batch.start
                );
            }
            end = batch.end;
            batches.push(batch);
        }
        Ok(LogFile { name: name.into(), bytes, batches })
    }

    /// Oldest first, each with its entries.
    pub fn batches(&self) -> impl DoubleEndedIterator<Item = impl Iterator<Item = LogEntry<'_>>> {
        self.batches.iter().map(|batch| {
            let mut rest = &self.bytes[batch.clone()];
            std::iter::from_fn(move || {
                let entry;
                (entry, rest) = postcard::take_from_bytes(rest).ok()?;
                Some(entry)
            })
        })
    }

    pub fn decisions(&self) -> impl Iterator<Item = LoggedDecision<'_>> {
        self.batches().flatten().filter_map(LogEntry::decision)
    }

    pub fn decisions_backwards(&self) -> impl Iterator<Item = LoggedDecision<'_>> {
        self.batches().rev().flat_map(|batch| Vec::from_iter(batch.filter_map(LogEntry::decision)).into_iter().rev())
    }
}

pub struct LogWriter {
    log: Log,
    epoch: Epoch,
    limits: LogLimits,
    files: u32,
    open: Option<Open>,
}

struct Open {
    name: String,
    file: Box<dyn DiskFile>,
    end: u64,
    since: Instant,
}

impl LogWriter {
    pub fn append(&mut self, batch: &[u8]) -> Result<()> {
        let full = FULL_BYTES.min(self.limits.bytes / 4);
        let open = self.open.take().filter(|open| open.end < full).map_or_else(|| self.create(), Ok)?;
        let open = self.open.insert(open);
        open.end = frame::write(&*open.file, open.end, batch)
            .or_else(|error| Err(error).about(&self.log.0.join(&open.name)))?;
        Ok(())
    }

    /// Call this now and then. It deletes the oldest files until the log is within its limits, and returns whether
    /// the disk then has room for more.
    pub fn tidy(&mut self) -> Result<bool> {
        self.open.take_if(|open| open.since.elapsed() >= FULL_AGE.min(self.limits.retention));
        let (folder, mut files) = (&self.log.0, Vec::new());
        for name in self.log.list()? {
            files.push((folder.size_and_age(&name, SystemTime::now())?, name));
        }
        let mut lacking = folder.lacking_bytes().about(folder.path())?;
        let mut excess = files.iter().map(|((size, _), _)| size).sum::<u64>().saturating_sub(self.limits.bytes);
        for ((size, age), name) in files {
            if lacking == 0 && excess == 0 && age < self.limits.retention {
                break;
            }
            self.open.take_if(|open| open.name == name);
            folder.remove(&name)?;
            (lacking, excess) = (lacking.saturating_sub(size), excess.saturating_sub(size));
        }
        Ok(lacking == 0)
    }

    fn create(&mut self) -> Result<Open> {
        let (name, header) = (format!("{:010}-{:08}{EXTENSION}", self.epoch.0, self.files), FORMAT.header());
        let path = self.log.0.join(&name);
        self.tidy()?;
        self.log.0.expect_room().about(&path)?;
        let file = self.log.0.open(&name, Access::Create)?;
        file.write_at(&header, 0).about(&path)?;
        self.files += 1;
        Ok(Open { name, file, end: header.len() as u64, since: Instant::now() })
    }
}
