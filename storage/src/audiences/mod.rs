//! The stored lists, profiles and links: immutable dictionaries, and a manifest that says which are in force.
//!
//! A change writes its file first and then replaces the manifest, so a crash leaves the version before it whole.

mod file;
pub mod import;
mod rewrite;
mod scratch;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

use adshard_engine::audience::{Library, List, Profiles, Segment, Version};
use adshard_engine::identity::Links;
use adshard_engine::time::Second;
use serde::{Deserialize, Serialize};

pub use file::{DictionaryFile, Writer};
pub use rewrite::Load;
pub use scratch::Scratch;

use crate::error::{Result, StorageError};
use crate::folder::DataFolder;
use import::ImportReport;

const MANIFEST: (&str, u32) = ("manifest.json", 1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    List,
    Profiles,
}

/// The last change to a list, or to a set of profiles, that took effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub kind: Kind,
    pub version: Version,
    /// `None` if it was a withdrawal.
    pub report: Option<ImportReport>,
    /// When its source last gave this content.
    pub confirmed: Second,
    /// Which of the catalog's sources was last acted on, so that a restart does not undo a later upload.
    pub source: Option<Fetched>,
    /// As the catalog last had it, so that it stays when the list leaves the catalog.
    pub owner: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// A digest of where it is and how it is read, since a URL may hold a secret.
    pub address: u64,
    /// A URL's entity tag, or a file's size and time.
    pub validator: Option<String>,
    /// That of the dictionary that it gave.
    pub checksum: Option<u64>,
    pub checked: Second,
    /// What an operator has done to the list since.
    pub overridden: Option<Override>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Override {
    Replaced,
    /// No schedule brings it back.
    Deleted,
}

impl Fetched {
    /// As far as that shows without reading the source.
    pub fn differs_from(&self, last: &Fetched) -> bool {
        self.address != last.address || self.validator.is_some() && self.validator != last.validator
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct FileRecord {
    number: u64,
    /// `None` for the links.
    kind: Option<Kind>,
    /// With how many IDs each has.
    columns: Vec<(Version, u64)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Manifest {
    records: BTreeMap<String, Record>,
    files: Vec<FileRecord>,
}

impl Manifest {
    /// Sorted.
    fn live_versions(&self) -> Vec<Version> {
        let mut versions =
            Vec::from_iter(self.records.values().filter(|record| record.report.is_some()).map(|record| record.version));
        versions.sort_unstable();
        versions
    }
}

#[derive(Default)]
struct Contents {
    manifest: Manifest,
    files: BTreeMap<u64, DictionaryFile>,
}

pub struct Audiences {
    folder: DataFolder,
    contents: Mutex<Contents>,
    last_number: AtomicU64,
    /// Held while a file is being replaced by another with the same columns.
    rewriting: Mutex<()>,
}

impl Audiences {
    /// For a server that has locked the data folder.
    pub fn open(data: &DataFolder) -> Result<Audiences> {
        let folder = data.folder("audiences");
        folder.prepare()?;
        let mut names = folder.names()?;
        names.retain(|name| name.ends_with(file::EXTENSION));
        let mut manifest: Manifest = match folder.read_json(MANIFEST) {
            Err(error) if error.is_not_found() && names.is_empty() => Manifest::default(),
            manifest => manifest?,
        };
        let mut files = BTreeMap::new();
        names.retain(|name| manifest.files.iter().all(|known| file::name(known.number) != *name));
        for FileRecord { number, kind, columns } in std::mem::take(&mut manifest.files) {
            match DictionaryFile::open(&folder, number) {
                Ok(file) => {
                    files.insert(number, file);
                    manifest.files.push(FileRecord { number, kind, columns });
                }
                Err(error) if error.is_not_found() || matches!(error, StorageError::Damaged { .. }) => {
                    for (id, record) in manifest
                        .records
                        .iter_mut()
                        .filter(|(_, record)| columns.iter().any(|column| column.0 == record.version))
                    {
                        tracing::error!("`{id}` is withdrawn until it is imported again: {error}");
                        (record.report, record.source) = (None, None);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        folder.write_json(MANIFEST, &manifest)?;
        names.iter().try_for_each(|name| folder.remove(name))?;
        let last = manifest.records.values().map(|record| record.version.0).chain(files.keys().copied()).max();
        let (contents, last_number) = (Mutex::new(Contents { manifest, files }), last.unwrap_or(0).into());
        Ok(Audiences { folder, contents, last_number, rewriting: Mutex::default() })
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("nothing panics while it is locked")
    }

    /// Later than all before it.
    pub fn next_version(&self) -> Version {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        self.last_number.fetch_max(now, Ordering::SeqCst);
        Version(self.last_number.fetch_add(1, Ordering::SeqCst) + 1)
    }

    pub fn records(&self) -> BTreeMap<String, Record> {
        self.contents().manifest.records.clone()
    }

    /// Of those that are not withdrawn.
    pub fn count(&self) -> usize {
        self.contents().manifest.live_versions().len()
    }

    pub fn record(&self, id: &str) -> Option<Record> {
        self.contents().manifest.records.get(id).cloned()
    }

    pub fn library(&self) -> Library {
        let (Contents { manifest, files }, mut library) = (&*self.contents(), Library::default());
        for (id, record) in &manifest.records {
            let (version, (forms, main_forms)) = (
                record.version,
                record.report.as_ref().map(|report| (report.forms, report.main_forms)).unwrap_or_default(),
            );
            if record.kind == Kind::List {
                library
                    .lists
                    .insert(id.clone(), List { version, is_withdrawn: record.report.is_none(), forms, main_forms });
            } else if let Some(file) =
                manifest.files.iter().find(|file| file.columns.iter().any(|column| column.0 == version))
            {
                let DictionaryFile { dictionary, tags, .. } = files[&file.number].clone();
                library.profiles.insert(id.clone(), Arc::new(Profiles { dictionary, tags, forms, main_forms }));
            }
        }
        for FileRecord { number, kind, columns } in &manifest.files {
            let (dictionary, columns) =
                (files[number].dictionary.clone(), columns.iter().map(|column| column.0).collect());
            match kind {
                Some(Kind::List) => library.segments.push(Segment { dictionary, columns }),
                Some(Kind::Profiles) => {}
                None => library.links = Some(Links(dictionary)),
            }
        }
        library
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::within(&self.folder)
    }

    /// It is in force only once it has been committed. `fill` pushes about `most` keys, or fewer.
    pub fn write(&self, most: u64, fill: impl FnOnce(&mut Writer<'_>) -> io::Result<()>) -> Result<DictionaryFile> {
        DictionaryFile::write(&self.folder, self.next_version().0, most, &Vec::new(), fill)
    }

    /// Deletes a file that was never committed. One that cannot go now goes at the next start.
    pub fn discard(&self, file: DictionaryFile) {
        let _ = self.folder.remove(&file::name(file.number));
    }

    /// Puts the record in force with its file, unless a later one is. So changes end as if made in their order.
    pub fn commit(&self, id: &str, record: Record, file: Option<DictionaryFile>) -> Result<bool> {
        let added = file.map(|file| {
            (
                FileRecord {
                    number: file.number,
                    kind: Some(record.kind),
                    columns: vec![(record.version, file.count())],
                },
                file,
            )
        });
        self.change(added, |manifest| {
            let is_later = manifest.records.get(id).is_none_or(|old| old.version <= record.version);
            is_later.then(|| manifest.records.insert(id.into(), record)).is_some()
        })
    }

    /// Changes what is noted about a version, if it is still in force.
    pub fn amend(&self, id: &str, version: Version, edit: impl FnOnce(&mut Record)) -> Result<()> {
        self.change(None, |manifest| {
            _ = manifest.records.get_mut(id).filter(|record| record.version == version).map(edit)
        })
    }

    /// Makes the edit durable, and then deletes the files that nothing needs any more.
    fn change<T>(
        &self,
        added: Option<(FileRecord, DictionaryFile)>,
        edit: impl FnOnce(&mut Manifest) -> T,
    ) -> Result<T> {
        let mut contents = self.contents();
        let mut manifest = contents.manifest.clone();
        let outcome = edit(&mut manifest);
        if let Some((record, file)) = added {
            manifest.files.push(record);
            contents.files.insert(file.number, file);
        }
        let live = manifest.live_versions();
        manifest.files.retain(|file| {
            file.kind.is_none() || file.columns.iter().any(|column| live.binary_search(&column.0).is_ok())
        });
        self.folder.write_json(MANIFEST, &manifest)?;
        let unneeded = Vec::from_iter(
            contents.files.extract_if(.., |&number, _| manifest.files.iter().all(|file| file.number != number)),
        );
        contents.manifest = manifest;
        drop(contents);
        unneeded.into_iter().for_each(|(_, file)| self.discard(file));
        Ok(outcome)
    }
}
