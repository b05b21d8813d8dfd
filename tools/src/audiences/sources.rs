//! The files and URLs that a catalog names.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::catalog::{ArchivedImport, ArchivedSource, FileUse};
use adshard_engine::enrich::Geo;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_storage::audiences::{Fetched, Kind, import};
use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

const MAX_GEO_BYTES: u64 = 4 << 30;

#[derive(Default)]
pub(crate) struct Declarations {
    /// Lists and profiles, by folded ID.
    pub lists: BTreeMap<String, Declared>,
    pub geo: Option<PathBuf>,
    retention_seconds: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Declared {
    pub kind: Kind,
    pub source: Source,
    pub column: Option<String>,
    pub refresh_seconds: Option<u32>,
    retention_seconds: Option<u32>,
    pub owner: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Source {
    File(PathBuf),
    Url(String),
    Upload,
    /// It begins empty.
    None,
}

fn beside(catalog_name: &str, written: &str) -> PathBuf {
    Path::new(catalog_name).with_file_name(written)
}

impl Declarations {
    /// Paths are relative to the catalog's file.
    pub(crate) fn of(root: &ArchivedRoot, catalog_name: &str) -> Declarations {
        let declared = |kind, import: &ArchivedImport| Declared {
            kind,
            source: match import.source.as_ref() {
                Some(ArchivedSource::File(path)) => Source::File(beside(catalog_name, path)),
                Some(ArchivedSource::Url(url)) => Source::Url(url.to_string()),
                Some(ArchivedSource::Upload) => Source::Upload,
                None => Source::None,
            },
            column: import.column.as_ref().map(ToString::to_string),
            refresh_seconds: import.refresh_seconds.as_ref().map(|seconds| seconds.to_native()),
            retention_seconds: import.retention_seconds.as_ref().map(|seconds| seconds.to_native()),
            owner: import.owner.as_ref().map(ToString::to_string),
        };
        let all = [(Kind::List, &root.audiences), (Kind::Profiles, &root.profiles)];
        Declarations {
            lists: all
                .iter()
                .flat_map(|&(kind, imports)| {
                    imports.iter().map(move |import| (import.id.to_string(), declared(kind, import)))
                })
                .collect(),
            geo: root.settings.geo.as_ref().map(|path| beside(catalog_name, path)),
            retention_seconds: Some(root.settings.privacy.retention_seconds.to_native()),
        }
    }

    /// That of this list, or else of all that is stored about users.
    pub(crate) fn retention_seconds(&self, id: Option<&str>) -> u32 {
        id.and_then(|id| self.lists.get(id)?.retention_seconds).or(self.retention_seconds).unwrap_or(u32::MAX)
    }

    pub(crate) fn read_geo(&self) -> Result<Option<Arc<Geo>>> {
        self.geo.as_deref().map(|path| read_geo(path).map(Arc::new).context("the catalog's `geo`")).transpose()
    }
}

impl Declared {
    pub(super) fn address(&self) -> Option<u64> {
        let place = match &self.source {
            Source::File(path) => path.to_string_lossy(),
            Source::Url(url) => url.into(),
            Source::Upload | Source::None => return None,
        };
        Some(xxh3_64(
            format!("{}\n{}\n{place}", self.kind as u8, self.column.as_deref().unwrap_or_default()).as_bytes(),
        ))
    }

    /// What is known of its file or URL without reading it.
    pub(super) fn current(&self) -> Option<Fetched> {
        let validator = if let Source::File(path) = &self.source { stamp(path) } else { None };
        Some(Fetched { address: self.address()?, validator, checked: SystemTime::now().into(), ..Fetched::default() })
    }
}

/// It changes when the file does.
pub(crate) fn stamp(path: &Path) -> Option<String> {
    path.metadata().ok().map(|file| format!("{} {}.{}", file.size(), file.mtime(), file.mtime_nsec()))
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let open = || {
        // Opening a pipe would wait for ever.
        ensure!(path.metadata()?.is_file(), "it is not a plain file");
        Ok(File::open(path)?)
    };
    open().with_context(|| format!("cannot open {}", path.display()))
}

/// Into memory, since the operator's file may be overwritten in place.
fn read_geo(path: &Path) -> Result<Geo> {
    ensure!(open(path)?.metadata()?.len() <= MAX_GEO_BYTES, "{} is over {} GiB", path.display(), MAX_GEO_BYTES >> 30);
    let geo = Geo::new(std::fs::read(path)?);
    geo.with_context(|| format!("{} is not an mmdb database; unpack it if it is an archive", path.display()))
}

/// What is wrong with a file that the catalog names.
pub(crate) fn probe(catalog_name: &str, file_use: FileUse<'_>, written: &str) -> Result<(), String> {
    let path = beside(catalog_name, written);
    let import = |kind, column| {
        import::probe(import::Input::File(open(&path)?), kind, column).with_context(|| written.to_owned())
    };
    let outcome = match file_use {
        FileUse::List(column) => import(Kind::List, column),
        FileUse::Profiles(column) => import(Kind::Profiles, column),
        // Only the server knows those.
        FileUse::Asset => Ok(()),
        FileUse::Geo => read_geo(&path).map(drop),
    };
    outcome.map_err(|error| format!("{error:#}"))
}
