//! How each kind of file says what it is, and which version of it.

use std::path::Path;

use rusqlite::Connection;

use crate::error::{About, Result, StorageError, expect_format};

pub(crate) struct FileFormat {
    pub magic: &'static [u8; 12],
    pub version: u32,
}

impl FileFormat {
    pub(crate) const HEADER_BYTES: usize = 16;

    pub(crate) fn header(&self) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes()].concat()
    }

    /// Returns the header's length.
    pub(crate) fn check(&self, path: &Path, bytes: &[u8]) -> Result<usize> {
        let version = bytes.strip_prefix(self.magic).and_then(<[u8]>::first_chunk);
        let version = version.ok_or_else(|| StorageError::damaged(path, "it does not begin as such a file does"))?;
        expect_format(path, u32::from_le_bytes(*version), self.version).map(|()| FileFormat::HEADER_BYTES)
    }
}

/// Gives a new database its schema, and checks the version of any other.
pub(crate) fn prepare_database(database: &Connection, path: &Path, version: u32, schema: &str) -> Result<()> {
    match database.pragma_query_value(None, "user_version", |row| row.get(0)).about(path)? {
        0 => database.execute_batch(&format!("BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")).about(path),
        found => expect_format(path, found, version),
    }
}
