//! Failures of the data folder, each with the file that it is about.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is damaged: {cause}")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} has format version {found}, and this release reads {supported}; use the release that wrote it")]
    OtherFormat { path: PathBuf, found: u32, supported: u32 },
    #[error("another server is using {0}; stop it, or give this one its own --data")]
    Locked(PathBuf),
    #[error(
        "{0} would be overwritten, and there is no keys.json beside it; restore that, or give --data an empty folder"
    )]
    Foreign(PathBuf),
    #[error(
        "{0} is missing, and checkpoint.bin or reports.db does not have what it held, so spend would be wrong; \
         restore the data folder from a backup, or move keys.json to a new one and start from no spend"
    )]
    MissingSegment(PathBuf),
    #[error("no server has used {0}; check --data")]
    NoData(PathBuf),
    #[error("the report has over {} rows; ask for fewer days or dimensions, or filter it", crate::reports::MAX_GROUPS)]
    ReportTooLarge,
    #[error("{0}")]
    Keys(String),
    /// What is wrong with a user's file.
    #[error("{0}")]
    Import(String),
    #[error("{path}: {cause}")]
    Database { path: PathBuf, cause: rusqlite::Error },
}

impl StorageError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, StorageError::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> StorageError {
        StorageError::Damaged { path: path.into(), cause: cause.to_string() }
    }
}

pub(crate) type Result<T> = std::result::Result<T, StorageError>;

pub(crate) fn expect_format(path: &Path, found: u32, supported: u32) -> Result<()> {
    if found == supported { Ok(()) } else { Err(StorageError::OtherFormat { path: path.into(), found, supported }) }
}

/// Says which file an error is about.
pub(crate) trait About<T> {
    fn about(self, path: &Path) -> Result<T>;
}

impl<T> About<T> for io::Result<T> {
    fn about(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StorageError::Io { path: path.into(), cause })
    }
}

impl<T> About<T> for rusqlite::Result<T> {
    fn about(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StorageError::Database { path: path.into(), cause })
    }
}
