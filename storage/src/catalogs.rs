//! Every catalog that was put live, as numbered versions: a row in SQLite, and the text in a file beside it.

use std::path::{Path, PathBuf};

use adshard_engine::budget::{Limit, RetiredLimits};
use adshard_engine::catalog::Format;
use adshard_engine::event::Epoch;
use adshard_engine::time::Second;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::prepare_database;

const NAME: &str = "catalog.db";
const FORMAT_VERSION: u32 = 2;
/// This many texts are kept, and more while they fit in this size, for replaying logged decisions.
const KEPT_TEXTS: usize = 20;
const KEPT_BYTES: u64 = 1 << 30;
const MAX_KEPT_TEXTS: usize = 5000;
const SCHEMA: &str = "
    CREATE TABLE versions (
        number INTEGER PRIMARY KEY,
        created INTEGER NOT NULL,
        origin TEXT NOT NULL CHECK (origin IN ('start-up', 'publish')),
        name TEXT NOT NULL,
        digest INTEGER NOT NULL,
        currency TEXT NOT NULL
    ) STRICT;
    CREATE TABLE retired_limits (until INTEGER NOT NULL, limits BLOB NOT NULL) STRICT;
    CREATE TABLE epoch (last INTEGER NOT NULL) STRICT;
    INSERT INTO epoch VALUES (0);";

/// A catalog as it was written. Its name says whether it is JSON or YAML, and is what faults are reported under.
pub struct CatalogSource {
    pub name: String,
    pub text: String,
}

impl CatalogSource {
    pub fn format(&self) -> Format {
        Format::of_file_name(&self.name)
    }

    pub fn digest(&self) -> u64 {
        xxh3_64_with_seed(self.text.as_bytes(), self.format() as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The file given to `serve`.
    StartUp,
    Publish,
}

impl Origin {
    fn name(self) -> &'static str {
        match self {
            Origin::StartUp => "start-up",
            Origin::Publish => "publish",
        }
    }
}

#[derive(Clone, Debug)]
pub struct CatalogVersion {
    pub number: u32,
    pub origin: Origin,
    pub name: String,
    pub digest: u64,
    pub currency: String,
}

impl CatalogVersion {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<CatalogVersion> {
        let origin =
            if row.get_ref("origin")? == Origin::Publish.name().into() { Origin::Publish } else { Origin::StartUp };
        let digest = row.get::<_, i64>("digest")?.cast_unsigned();
        Ok(CatalogVersion {
            number: row.get("number")?,
            origin,
            name: row.get("name")?,
            digest,
            currency: row.get("currency")?,
        })
    }
}

fn file_name(number: u32, format: Format) -> String {
    format!("{number}.{}", if format == Format::Json { "json" } else { "yaml" })
}

pub struct CatalogStore {
    texts: DataFolder,
    path: PathBuf,
    database: Connection,
}

impl CatalogStore {
    pub fn open(folder: &DataFolder) -> Result<CatalogStore> {
        let path = folder.join(NAME);
        let database = Connection::open(&path).about(&path)?;
        prepare_database(&database, &path, FORMAT_VERSION, SCHEMA)?;
        Ok(CatalogStore { texts: folder.folder("versions"), path, database })
    }

    /// For a server that has locked the data folder.
    pub fn recover(self) -> Result<CatalogStore> {
        self.texts.prepare().map(|()| self)
    }

    pub fn newest(&self) -> Result<Option<CatalogVersion>> {
        self.newest_where("true", ())
    }

    /// The version that `serve` last took from its file, or that was last published from the file `name`.
    pub fn last_import(&self, name: &str) -> Result<Option<CatalogVersion>> {
        self.newest_where("origin = ? OR name = ?", (Origin::StartUp.name(), name))
    }

    pub fn version(&self, number: u32) -> Result<Option<CatalogVersion>> {
        self.newest_where("number = ?", [number])
    }

    fn newest_where(&self, condition: &'static str, values: impl Params) -> Result<Option<CatalogVersion>> {
        let query = format!("SELECT * FROM versions WHERE {condition} ORDER BY number DESC LIMIT 1");
        self.database.query_row(&query, values, CatalogVersion::from_row).optional().about(&self.path)
    }

    pub fn add(&self, source: &CatalogSource, currency: &str, origin: Origin, now: Second) -> Result<CatalogVersion> {
        let number = self.newest()?.map_or(1, |newest| newest.number + 1);
        self.texts.write(&file_name(number, source.format()), &[source.text.as_bytes()])?;
        let digest = source.digest();
        let row = (number, now.0, origin.name(), &source.name, digest.cast_signed(), currency);
        self.database.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", row).about(&self.path)?;
        // The version is stored. An old text that cannot go must not fail that.
        let _ = self.delete_old_texts();
        Ok(CatalogVersion { number, origin, name: source.name.clone(), digest, currency: currency.into() })
    }

    fn delete_old_texts(&self) -> Result<()> {
        let (mut names, mut bytes) = (self.texts.names()?, 0);
        names.sort_by_key(|name| {
            std::cmp::Reverse(name.split('.').next().and_then(|number| number.parse::<u32>().ok()))
        });
        names.iter().enumerate().try_for_each(|(newer, name)| {
            bytes += self.texts.size_and_age(name, std::time::UNIX_EPOCH)?.0;
            if newer < KEPT_TEXTS || bytes <= KEPT_BYTES && newer < MAX_KEPT_TEXTS {
                Ok(())
            } else {
                self.texts.remove(name)
            }
        })
    }

    pub fn path_of(&self, version: &CatalogVersion) -> PathBuf {
        self.texts.join(&file_name(version.number, Format::of_file_name(&version.name)))
    }

    pub fn source(&self, version: &CatalogVersion) -> Result<CatalogSource> {
        let path: &Path = &self.path_of(version);
        let source = CatalogSource { name: version.name.clone(), text: std::fs::read_to_string(path).about(path)? };
        if source.digest() == version.digest {
            Ok(source)
        } else {
            Err(StorageError::damaged(path, "its text has changed"))
        }
    }

    /// Keeps limits that are leaving the catalog, until the last ad that was served under them expires.
    pub fn retire(&self, limits: &[Limit], until: Second) -> Result<()> {
        let row = (until.0, bytemuck::cast_slice::<_, u8>(limits));
        self.database
            .execute("INSERT INTO retired_limits SELECT ?1, ?2 WHERE length(?2) > 0", row)
            .about(&self.path)
            .map(drop)
    }

    pub fn retired(&self, now: Second) -> Result<RetiredLimits> {
        let read = || {
            self.database.execute("DELETE FROM retired_limits WHERE until < ?", [now.0])?;
            let mut query = self.database.prepare("SELECT limits FROM retired_limits ORDER BY rowid")?;
            query.query_map((), |row| row.get(0))?.collect::<rusqlite::Result<Vec<Vec<u8>>>>()
        };
        let packed = read().about(&self.path)?.concat();
        let limits = bytemuck::try_cast_slice(&packed).map_err(|error| StorageError::damaged(&self.path, error))?;
        Ok(limits.iter().copied().collect())
    }

    /// An epoch that was never handed out.
    pub fn next_epoch(&self, now: Second) -> Result<Epoch> {
        let last = self.database.query_one("SELECT last FROM epoch", (), |row| row.get(0).map(Epoch));
        let next = last.about(&self.path)?.next(now);
        self.database.execute("UPDATE epoch SET last = ?", [next.0]).about(&self.path).map(|_| next)
    }
}
