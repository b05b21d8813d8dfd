//! Every catalog that was put live, as numbered versions: a row in SQLite, and the text in a file beside it.
//!
//! A version may have only its edits to the one before, until someone has had the time to write its text.

use std::path::{Path, PathBuf};

use adshard_engine::budget::{Limit, RetiredLimits};
use adshard_engine::catalog::Format;
use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_engine::event::Epoch;
use adshard_engine::time::Second;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::prepare_database;

const NAME: &str = "catalog.db";
const FORMAT_VERSION: u32 = 3;
/// This many texts are kept, and more while they fit in this size, for replaying logged decisions.
const KEPT_TEXTS: usize = 20;
const KEPT_BYTES: u64 = 1 << 30;
const MAX_KEPT_TEXTS: usize = 5000;
const SCHEMA: &str = "
    CREATE TABLE versions (
        number INTEGER PRIMARY KEY,
        created INTEGER NOT NULL,
        origin TEXT NOT NULL CHECK (origin IN ('start-up', 'publish', 'edit')),
        name TEXT NOT NULL,
        digest INTEGER NOT NULL,
        currency TEXT NOT NULL,
        given INTEGER NOT NULL,
        author TEXT NOT NULL,
        note TEXT NOT NULL,
        is_trial INTEGER NOT NULL,
        edits TEXT NOT NULL
    ) STRICT;
    CREATE TABLE retired_limits (until INTEGER NOT NULL, limits BLOB NOT NULL) STRICT;
    CREATE TABLE epoch (last INTEGER NOT NULL) STRICT;
    INSERT INTO epoch VALUES (0);";

/// A catalog as it was written. Its name says whether it is JSON or YAML, and is what faults are reported under.
#[derive(serde::Serialize, serde::Deserialize)]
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
    /// Of single objects.
    Edit,
}

impl Origin {
    fn name(self) -> &'static str {
        match self {
            Origin::StartUp => "start-up",
            Origin::Publish => "publish",
            Origin::Edit => "edit",
        }
    }
}

#[derive(Clone, Copy)]
pub struct NewVersion<'a> {
    pub origin: Origin,
    pub author: &'a str,
    pub note: &'a str,
    /// The digest of the file that it was made from, if it was.
    pub given: u64,
    pub edits: &'a [Edit],
    /// It is not the newest until it is accepted.
    pub is_trial: bool,
}

#[derive(Clone, Debug)]
pub struct CatalogVersion {
    pub number: u32,
    pub created: Second,
    pub name: String,
    /// Of its text, or zero without one.
    pub digest: u64,
    pub given: u64,
    pub currency: String,
    pub author: String,
    pub note: String,
    pub is_trial: bool,
    /// As JSON.
    edits: String,
}

impl CatalogVersion {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<CatalogVersion> {
        let digest = |column| row.get(column).map(i64::cast_unsigned);
        Ok(CatalogVersion {
            number: row.get("number")?,
            created: Second(row.get("created")?),
            name: row.get("name")?,
            digest: digest("digest")?,
            given: digest("given")?,
            currency: row.get("currency")?,
            author: row.get("author")?,
            note: row.get("note")?,
            is_trial: row.get("is_trial")?,
            edits: row.get("edits")?,
        })
    }

    pub fn has_text(&self) -> bool {
        self.digest != 0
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
    pub fn recover(&self) -> Result<()> {
        self.texts.prepare()
    }

    pub fn newest(&self) -> Result<Option<CatalogVersion>> {
        self.newest_where("NOT is_trial", ())
    }

    /// The version that `serve` last took from its file, or that was last published from the file `name`.
    pub fn last_import(&self, name: &str) -> Result<Option<CatalogVersion>> {
        self.newest_where(
            "origin = ? OR origin = ? AND name = ?",
            (Origin::StartUp.name(), Origin::Publish.name(), name),
        )
    }

    pub fn version(&self, number: u32) -> Result<Option<CatalogVersion>> {
        self.newest_where("number = ?", [number])
    }

    /// On trial or not.
    pub fn before(&self, number: u32) -> Result<Option<CatalogVersion>> {
        self.newest_where("number < ?", [number])
    }

    fn newest_where(&self, condition: &'static str, values: impl Params) -> Result<Option<CatalogVersion>> {
        let query = format!("SELECT * FROM versions WHERE {condition} ORDER BY number DESC LIMIT 1");
        self.database.query_row(&query, values, CatalogVersion::from_row).optional().about(&self.path)
    }

    /// Without a source, its edits must be all that it differs by from the newest. Returns its number.
    pub fn add(
        &self,
        name: &str,
        source: Option<&CatalogSource>,
        currency: &str,
        new: NewVersion<'_>,
        now: Second,
    ) -> Result<u32> {
        let number = self.before(u32::MAX)?.map_or(1, |last| last.number + 1);
        source.map(|source| self.write_text(number, source)).transpose()?;
        let [digest, given] = [source.map_or(0, CatalogSource::digest), new.given].map(u64::cast_signed);
        let edits = serde_json::to_string(new.edits).expect("plain data always serialises");
        let row = (
            number,
            now.0,
            new.origin.name(),
            name,
            digest,
            currency,
            given,
            new.author,
            new.note,
            new.is_trial,
            edits,
        );
        self.database
            .execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            .about(&self.path)
            .map(|_| number)
    }

    pub fn accept_trial(&self, number: u32) -> Result<()> {
        self.database
            .execute("UPDATE versions SET is_trial = false WHERE number = ?", [number])
            .about(&self.path)
            .map(drop)
    }

    /// Unless it has one.
    pub fn keep_text(&self, version: &CatalogVersion, source: &CatalogSource) -> Result<()> {
        if version.has_text() {
            return Ok(());
        }
        self.write_text(version.number, source)?;
        let row = (source.digest().cast_signed(), version.number);
        self.database.execute("UPDATE versions SET digest = ? WHERE number = ?", row).about(&self.path).map(drop)
    }

    fn write_text(&self, number: u32, source: &CatalogSource) -> Result<()> {
        self.texts.write(&file_name(number, source.format()), &[source.text.as_bytes()])?;
        // An old text that cannot go must not fail the new one.
        let _ = self.delete_old_texts();
        Ok(())
    }

    fn delete_old_texts(&self) -> Result<()> {
        let (mut names, mut bytes) = (self.texts.names()?, 0);
        let needed = self.newest_where("NOT is_trial AND digest != 0", ())?.map(|version| self.path_of(&version));
        names.retain(|name| !name.starts_with('.'));
        names.sort_by_key(|name| {
            std::cmp::Reverse(name.split('.').next().and_then(|number| number.parse::<u32>().ok()))
        });
        names.iter().enumerate().try_for_each(|(newer, name)| {
            bytes += self.texts.size_and_age(name, std::time::UNIX_EPOCH)?.0;
            if newer < KEPT_TEXTS
                || Some(self.texts.join(name)) == needed
                || bytes <= KEPT_BYTES && newer < MAX_KEPT_TEXTS
            {
                Ok(())
            } else {
                self.texts.remove(name)
            }
        })
    }

    fn path_of(&self, version: &CatalogVersion) -> PathBuf {
        self.texts.join(&file_name(version.number, Format::of_file_name(&version.name)))
    }

    pub fn edits(&self, version: &CatalogVersion) -> Result<Vec<Edit>> {
        serde_json::from_str(&version.edits).map_err(|error| StorageError::damaged(&self.path, error))
    }

    pub fn objects(&self, version: &CatalogVersion) -> Result<Objects> {
        let damaged =
            || StorageError::damaged(&self.path, format!("version {} cannot be put together", version.number));
        let (mut version, mut edits) = (version.clone(), Vec::new());
        while !version.has_text() {
            edits.splice(..0, self.edits(&version)?);
            version = self.newest_where("number < ? AND NOT is_trial", [version.number])?.ok_or_else(damaged)?;
        }
        let source = self.source(&version)?;
        Objects::read(&source.text, source.format())
            .ok()
            .and_then(|objects| objects.with(&edits).ok())
            .ok_or_else(damaged)
    }

    pub fn source(&self, version: &CatalogVersion) -> Result<CatalogSource> {
        if !version.has_text() {
            let text = self.objects(version)?.to_text(Format::of_file_name(&version.name));
            return Ok(CatalogSource { name: version.name.clone(), text });
        }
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
