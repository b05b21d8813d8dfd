//! What adshard keeps on disk. Every stored format carries a version.

mod archive;
mod catalogs;
mod checkpoint;
mod error;
mod folder;
mod format;
mod history;
pub mod journal;
pub mod reports;
mod secrets;
pub mod snapshot_file;
pub mod text;

pub use archive::Archive;
pub use catalogs::{CatalogSource, CatalogStore, CatalogVersion, Origin};
pub use error::StorageError;
pub use folder::{DataFolder, Lock, ServerAddresses};
pub use history::History;
pub use secrets::Secrets;
