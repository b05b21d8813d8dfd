//! What adshard keeps on disk. Every stored format carries a version.

mod archive;
pub mod assets;
pub mod audiences;
mod catalogs;
mod checkpoint;
pub mod disk;
mod error;
mod folder;
mod format;
mod frame;
mod history;
pub mod journal;
pub mod log;
mod mapping;
pub mod registry;
pub mod reports;
mod secrets;
pub mod snapshot_file;
pub mod text;

pub use archive::Archive;
pub use catalogs::{CatalogSource, CatalogStore, CatalogVersion, NewVersion, Origin};
pub use error::StorageError;
pub use folder::{DataFolder, Lock, ServerAddresses};
pub use frame::encode;
pub use history::History;
pub use secrets::{KeyInfo, Secrets};
