//! What operators set beside the catalog, and what they did: tokens, secrets, blocks, changes, routing and the audit log.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::{Connection, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::prepare_database;

const NAME: &str = "admin.db";
const FORMAT_VERSION: u32 = 1;
const SCHEMA: &str = "CREATE TABLE records (kind TEXT, key TEXT, json TEXT NOT NULL, PRIMARY KEY (kind, key)) STRICT;";

/// Its JSON is a stored format.
pub trait Record: Serialize + DeserializeOwned {
    const KIND: &str;
}

/// Each change is durable when its call returns.
#[derive(Clone)]
pub struct Registry {
    path: PathBuf,
    database: Arc<Mutex<Connection>>,
}

/// The key of a numbered record. Keys sort as their numbers do.
pub fn numbered(number: u64) -> String {
    format!("{number:020}")
}

impl Registry {
    pub fn open(folder: &DataFolder) -> Result<Registry> {
        let path = folder.join(NAME);
        let database = Connection::open(&path).about(&path)?;
        // A secret that is replaced must not stay in a free page.
        database.pragma_update(None, "secure_delete", true).about(&path)?;
        prepare_database(&database, &path, FORMAT_VERSION, SCHEMA)?;
        Ok(Registry { path, database: Arc::new(database.into()) })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.database.lock().unwrap_or_else(PoisonError::into_inner)).about(&self.path)
    }

    fn select<R: Record>(&self, condition: &'static str, values: impl Params) -> Result<Vec<(String, R)>> {
        let query = format!("SELECT key, json FROM records WHERE kind = ? {condition}");
        let rows: Vec<(String, String)> =
            self.with(|database| database.prepare(&query)?.query_map(values, |row| row.try_into())?.collect())?;
        let read = |(key, json): (String, String)| serde_json::from_str(&json).map(|record| (key, record));
        rows.into_iter()
            .map(read)
            .collect::<serde_json::Result<_>>()
            .map_err(|error| StorageError::damaged(&self.path, error))
    }

    pub fn get<R: Record>(&self, key: &str) -> Result<Option<R>> {
        Ok(self.select("AND key = ?", (R::KIND, key))?.pop().map(|(_, record)| record))
    }

    /// By key.
    pub fn all<R: Record>(&self) -> Result<Vec<(String, R)>> {
        self.select("ORDER BY key", [R::KIND])
    }

    pub fn keys<R: Record>(&self) -> Result<Vec<String>> {
        let query = "SELECT key FROM records WHERE kind = ? ORDER BY key";
        self.with(|database| database.prepare(query)?.query_map([R::KIND], |row| row.get(0))?.collect())
    }

    /// Of numbered records, newest first.
    pub fn page<R: Record>(&self, before: Option<u64>, limit: usize) -> Result<Vec<R>> {
        let values = (R::KIND, numbered(before.unwrap_or(u64::MAX)), limit as i64);
        Ok(self
            .select("AND key < ? ORDER BY key DESC LIMIT ?", values)?
            .into_iter()
            .map(|(_, record)| record)
            .collect())
    }

    pub fn put<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        let json = serde_json::to_string(record).expect("plain data always serialises");
        self.with(|database| database.execute("REPLACE INTO records VALUES (?, ?, ?)", (R::KIND, key, json))).map(drop)
    }

    /// Under the next number, which `make` is given.
    pub fn append<R: Record>(&self, make: impl FnOnce(u64) -> R) -> Result<R> {
        self.with(|database| {
            let last: Option<String> =
                database.query_one("SELECT max(key) FROM records WHERE kind = ?", [R::KIND], |row| row.get(0))?;
            let number = last.and_then(|last| last.parse().ok()).map_or(1, |last: u64| last + 1);
            let record = make(number);
            let json = serde_json::to_string(&record).expect("plain data always serialises");
            database.execute("INSERT INTO records VALUES (?, ?, ?)", (R::KIND, numbered(number), json)).map(|_| record)
        })
    }

    /// Returns whether it was there.
    pub fn remove<R: Record>(&self, key: &str) -> Result<bool> {
        self.with(|database| database.execute("DELETE FROM records WHERE kind = ? AND key = ?", (R::KIND, key)))
            .map(|rows| rows > 0)
    }
}
