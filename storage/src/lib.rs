//! What adshard keeps on disk. Every stored format carries a version.

mod catalogs;
mod error;
mod folder;
mod secrets;
pub mod snapshot_file;
pub mod text;

pub use catalogs::{CatalogSource, CatalogStore, CatalogVersion, Origin};
pub use error::StorageError;
pub use folder::{DataFolder, Lock, ServerAddresses};
pub use secrets::Secrets;
