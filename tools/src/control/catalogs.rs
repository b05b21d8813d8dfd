//! Takes a catalog from text to a stored version with a mapped snapshot.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::budget::{Ledger, RetiredLimits};
use adshard_engine::catalog::{self, Checked, Fault, Severity};
use adshard_engine::enrich::Geo;
use adshard_engine::snapshot::{Compiled, Snapshot, compile};
use adshard_engine::time::Second;
use adshard_shards::Live;
use adshard_storage::{CatalogSource, CatalogStore, CatalogVersion, DataFolder, Origin, snapshot_file};
use anyhow::{Context, Result};

use crate::audiences::sources::Declarations;
use crate::{input, output};

/// Shards serve the outgoing version for a moment longer.
const RETIREMENT_SLACK_SECONDS: u32 = 3600;

/// A version that is ready to be served. It knows no lists yet.
pub(super) struct Staged {
    pub live: Live,
    pub declared: Declarations,
    pub geo: Option<Arc<Geo>>,
}

pub(super) struct Catalogs {
    folder: DataFolder,
    pub store: CatalogStore,
    pub ledger: Arc<Ledger>,
}

impl Catalogs {
    pub(super) fn open(folder: &DataFolder, ledger: Arc<Ledger>) -> Result<Catalogs> {
        Ok(Catalogs { folder: folder.clone(), store: CatalogStore::open(folder)?.recover()?, ledger })
    }

    /// The version to start with: `file` if it has changed since it was last imported, and otherwise the newest.
    pub(super) fn start(&self, file: Option<&Path>) -> Result<Staged> {
        let newest = self.store.newest()?;
        let Some(path) = file else {
            let newest = newest.context("the data folder has no catalog yet; give one with --catalog")?;
            return self.resume(&newest, None);
        };
        let source = input::read_catalog(path)?;
        let (imported, digest) = (self.store.last_import(&source.name)?, source.digest());
        let Some((newest, imported)) = newest.zip(imported) else {
            return self.import(path, &source);
        };
        if newest.digest == digest && imported.digest == digest {
            return self.resume(&newest, Some(source));
        }
        let (file, number) = (path.display(), newest.number);
        if imported.digest == digest {
            tracing::warn!(
                "{file} is unchanged, so version {number}, published since, is served; publish it to go back"
            );
            return self.resume(&newest, None);
        }
        let live = self.import(path, &source)?;
        if newest.number != imported.number && newest.digest != digest {
            let kept = self.store.path_of(&newest);
            tracing::warn!(
                "{file} has changed, and replaces published version {number}, which is kept as {}",
                kept.display()
            );
        }
        Ok(live)
    }

    fn import(&self, path: &Path, source: &CatalogSource) -> Result<Staged> {
        // If it cannot be read, ads from before keep the limits that they were served under.
        let outgoing = self.store.newest()?.and_then(|newest| snapshot_file::open(&self.folder, newest.digest).ok());
        output::accept(path, self.add(source, Origin::StartUp, outgoing.as_ref())?)
    }

    /// Stores a new version in place of `outgoing`, unless the catalog has an error.
    pub(super) fn add(
        &self,
        source: &CatalogSource,
        origin: Origin,
        outgoing: Option<&Snapshot>,
    ) -> Result<Checked<Staged>> {
        let Checked { value, mut faults } =
            input::check(source, |catalog| (catalog.settings.currency.clone(), compile(catalog)));
        let Some((currency, compiled)) = value else { return Ok(Checked { value: None, faults }) };
        if let Some(newest) =
            self.store.newest()?.filter(|newest| newest.currency != currency && self.ledger.has_billed_money())
        {
            let billed = newest.currency;
            let message = format!(
                "`currency` is {currency}, but spend here is in {billed}; keep {billed}, or use a new data folder"
            );
            faults.push(Fault { severity: Severity::Error, line: 1, column: 1, message });
            return Ok(Checked { value: None, faults });
        }
        let (snapshot, now) = (self.map(compiled, source.digest())?, Second::from(SystemTime::now()));
        let mut staged = self.stage(0, &source.name, snapshot)?;
        if let Some(old) = outgoing.map(Snapshot::root) {
            let until = now.plus(old.settings.token_seconds.to_native() + RETIREMENT_SLACK_SECONDS);
            self.store.retire(&RetiredLimits::between(old, staged.live.snapshot.root()), until)?;
        }
        staged.live.retired = Arc::new(self.store.retired(now)?);
        staged.live.version = self.store.add(source, &currency, origin, now)?.number;
        Ok(Checked { value: Some(staged), faults })
    }

    fn stage(&self, version: u32, name: &str, snapshot: Snapshot) -> Result<Staged> {
        let (retired, declared) =
            (Arc::new(self.store.retired(SystemTime::now().into())?), Declarations::of(snapshot.root(), name));
        let (geo, knowledge) = (declared.read_geo()?, Arc::default());
        Ok(Staged {
            live: Live { version, snapshot: Arc::new(snapshot), retired, knowledge, is_ready: false },
            declared,
            geo,
        })
    }

    /// A snapshot is only ever a product of its catalog, so one that is refused can be made again.
    fn resume(&self, version: &CatalogVersion, source: Option<CatalogSource>) -> Result<Staged> {
        // The file may have moved, with the lists beside it.
        let name = source.as_ref().map_or(&version.name, |source| &source.name).clone();
        let snapshot = snapshot_file::open(&self.folder, version.digest).or_else(|refusal| {
            tracing::warn!("the snapshot is refused, and version {} is compiled again: {refusal}", version.number);
            let source = source.map_or_else(|| self.store.source(version), Ok)?;
            let checked = catalog::check(&source.text, source.format(), SystemTime::now().into(), compile);
            self.map(output::accept(&self.store.path_of(version), checked)?, version.digest)
        })?;
        self.stage(version.number, &name, snapshot)
    }

    fn map(&self, compiled: Compiled, catalog_digest: u64) -> Result<Snapshot> {
        snapshot_file::write(&self.folder, &compiled, catalog_digest)?;
        drop(compiled);
        Ok(snapshot_file::open(&self.folder, catalog_digest)?)
    }
}
