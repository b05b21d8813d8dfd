//! Takes a catalog from text to a stored version with a mapped snapshot. Every call blocks.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adshard_engine::budget::{Ledger, RetiredLimits};
use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_engine::catalog::{self, Checked, Fault, FileUse, Format, Severity, Surroundings};
use adshard_engine::enrich::Geo;
use adshard_engine::snapshot::{Compiled, Snapshot, compile};
use adshard_shards::Live;
use adshard_storage::assets::Assets;
use adshard_storage::registry::Registry;
use adshard_storage::{CatalogSource, CatalogStore, CatalogVersion, DataFolder, NewVersion, Origin, snapshot_file};
use anyhow::{Context, Result};

use super::now;
use super::vault::{Taken, Vault};
use crate::audiences::sources::{self, Declarations};
use crate::{input, output};

const EMPTY: &str = "slots: []\n";
/// Shards serve the outgoing version for a moment longer.
const RETIREMENT_SLACK_SECONDS: u32 = 3600;
/// Of a whole catalog's edits, no more than this are listed.
pub(super) const MAX_LISTED_EDITS: usize = 1000;

/// A version that is ready to be served. It knows no lists yet.
pub(super) struct Staged {
    pub live: Live,
    pub declared: Declarations,
    pub geo: Option<Arc<Geo>>,
}

/// A whole catalog as it was given, but for any secrets that were written out in it.
pub(super) struct Given {
    pub source: CatalogSource,
    pub objects: Objects,
    /// Of the text with its secrets.
    pub digest: u64,
}

pub(super) struct Catalogs {
    folder: DataFolder,
    registry: Registry,
    store: Mutex<CatalogStore>,
    salt: String,
    /// Held from writing the snapshot's file until it is mapped.
    mapping: Mutex<()>,
    pub ledger: Arc<Ledger>,
    pub assets: Assets,
}

/// One more than are listed, if there are more.
pub(super) fn edits_between(old: &Objects, new: &Objects) -> Vec<Edit> {
    old.edits_to(new).take(MAX_LISTED_EDITS + 1).collect()
}

impl Catalogs {
    pub(super) fn open(folder: &DataFolder, registry: &Registry, ledger: Arc<Ledger>) -> Result<Catalogs> {
        let (store, salt) = (CatalogStore::open(folder)?.into(), format!("{:?}", folder.secrets()?.salt.0));
        Ok(Catalogs {
            folder: folder.clone(),
            registry: registry.clone(),
            store,
            salt,
            mapping: Mutex::default(),
            ledger,
            assets: Assets::open(folder)?,
        })
    }

    /// Hold it briefly. What takes long opens a store of its own.
    pub(super) fn store(&self) -> MutexGuard<'_, CatalogStore> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn own_store(&self) -> Result<CatalogStore> {
        Ok(CatalogStore::open(&self.folder)?)
    }

    /// The version to start with: `file` if it has changed since it was last imported, and otherwise the newest.
    pub(super) fn start(&self, file: Option<&Path>) -> Result<Staged> {
        let newest = self.store().newest()?;
        let Some(path) = file else {
            let Some(newest) = newest else {
                tracing::warn!("the data folder has no catalog yet, so it begins empty; fill it in the console");
                let name = std::path::absolute(self.folder.path().join("catalog.yaml"))?;
                return self.import(&name, CatalogSource { name: name.to_string_lossy().into(), text: EMPTY.into() });
            };
            return self.resume(&newest, &newest.name);
        };
        let source = input::read_catalog(path)?;
        let (imported, digest) = (self.store().last_import(&source.name)?, source.digest());
        let Some((newest, imported)) = newest.zip(imported) else {
            return self.import(path, source);
        };
        if newest.given == digest && imported.given == digest {
            // The file may have moved, with the lists beside it.
            return self.resume(&newest, &source.name);
        }
        let (file, number) = (path.display(), newest.number);
        if imported.given == digest {
            tracing::warn!(
                "{file} is unchanged, so version {number}, published since, is served; publish it to go back"
            );
            return self.resume(&newest, &newest.name);
        }
        let live = self.import(path, source)?;
        if newest.number != imported.number && newest.given != digest {
            tracing::warn!(
                "{file} has changed, and replaces published version {number}; `adshard version export {number}` prints that"
            );
        }
        Ok(live)
    }

    fn import(&self, path: &Path, source: CatalogSource) -> Result<Staged> {
        let given = output::accept(path, self.receive(source)?)?;
        let newest = self.store().newest()?;
        // If it cannot be read, ads from before keep the limits that they were served under.
        let outgoing = newest.as_ref().and_then(|newest| self.resume_quietly(newest).ok());
        let old = newest.and_then(|newest| self.store().objects(&newest).ok());
        let edits = old.map(|old| edits_between(&old, &given.objects)).unwrap_or_default();
        let new = NewVersion {
            origin: Origin::StartUp,
            author: "start-up",
            note: "",
            given: given.digest,
            edits: &edits,
            is_trial: false,
        };
        output::accept(path, self.add(&given.source, new, outgoing.as_ref())?)
    }

    /// Where a catalog has secrets, its faults are found first, while its lines are still the author's.
    pub(super) fn receive(&self, source: CatalogSource) -> Result<Checked<Given>> {
        let objects = match Objects::read(&source.text, source.format()) {
            Ok(objects) => objects,
            Err(faults) => return Ok(Checked { value: None, faults }),
        };
        let (mut taken, digest) = (Taken::new(&self.salt), source.digest());
        let Some(objects) = objects.without_secrets(&mut |place, value| taken.name(place, value)) else {
            return Ok(Checked { value: Some(Given { source, objects, digest }), faults: Vec::new() });
        };
        let checked = self.check(&source, &Vault::read(&self.registry)?, |_| ());
        checked.value.map(|()| taken.keep(&self.registry)).transpose()?;
        let source = CatalogSource { text: objects.to_text(source.format()), ..source };
        let faults = if checked.value.is_some() { Vec::new() } else { checked.faults };
        Ok(Checked { value: checked.value.map(|()| Given { source, objects, digest }), faults })
    }

    pub(super) fn take_secrets(&self, edits: &mut [Edit]) -> Result<()> {
        let mut taken = Taken::new(&self.salt);
        edits.iter_mut().for_each(|edit| edit.take_secrets(&mut |place, value| taken.name(place, value)));
        taken.keep(&self.registry)
    }

    pub(super) fn check<T>(
        &self,
        source: &CatalogSource,
        vault: &Vault,
        then: impl FnOnce(catalog::Catalog<'_>) -> T,
    ) -> Checked<T> {
        let probe = &|file_use: FileUse<'_>, path: &str| {
            self.probe_asset(file_use, path).and_then(|()| sources::probe(&source.name, file_use, path))
        };
        let secret = &|name: &str| vault.values(name);
        catalog::check_in(&source.text, source.format(), now(), Surroundings { probe, secret }, then)
    }

    fn probe_asset(&self, file_use: FileUse<'_>, name: &str) -> Result<(), String> {
        let is_missing = matches!(file_use, FileUse::Asset) && !self.assets.has(name);
        if is_missing { Err(format!("this server has no file `{name:.64}`; upload it again")) } else { Ok(()) }
    }

    /// Stores a new version in place of `outgoing`, unless the catalog has an error.
    pub(super) fn add(
        &self,
        source: &CatalogSource,
        new: NewVersion<'_>,
        outgoing: Option<&Snapshot>,
    ) -> Result<Checked<Staged>> {
        let (vault, store) = (Vault::read(&self.registry)?, self.own_store()?);
        let Checked { value, mut faults } =
            self.check(source, &vault, |catalog| (catalog.settings.currency.clone(), compile(catalog)));
        let Some((currency, compiled)) = value else { return Ok(Checked { value: None, faults }) };
        if let Some(newest) =
            store.newest()?.filter(|newest| newest.currency != currency && self.ledger.has_billed_money())
        {
            let billed = newest.currency;
            let message = format!(
                "`currency` is {currency}, but spend here is in {billed}; keep {billed}, or use a new data folder"
            );
            faults.push(Fault { severity: Severity::Error, line: 1, column: 1, message });
            return Ok(Checked { value: None, faults });
        }
        let snapshot = self.map(compiled, source, &vault)?;
        outgoing.map(|old| self.retire(old, &snapshot)).transpose()?;
        let mut staged = self.stage(0, &source.name, snapshot)?;
        let edits = &new.edits[..new.edits.len().min(MAX_LISTED_EDITS + 1)];
        staged.live.version = store.add(&source.name, Some(source), &currency, NewVersion { edits, ..new }, now())?;
        Ok(Checked { value: Some(staged), faults })
    }

    /// Stores a version as only its edits, and lays the campaigns in `edited` over `live`. `None` if that will not do.
    pub(super) fn overlay(
        &self,
        live: &Live,
        (objects, edited): (&Objects, &[String]),
        new: NewVersion<'_>,
    ) -> Result<Option<Checked<Live>>> {
        let newest = self.store().newest()?.context("there is a live version")?;
        let (text, vault) = (objects.with_only(edited).to_text(Format::Json), Vault::read(&self.registry)?);
        let surroundings = Surroundings {
            secret: &|name| vault.values(name),
            probe: &|file_use, name| self.probe_asset(file_use, name),
        };
        let Checked { value, faults } = catalog::check_in(&text, Format::Json, now(), surroundings, input::compile);
        let Some(small) = value else { return Ok(Some(Checked { value: None, faults })) };
        let Some(snapshot) = live.snapshot.overlaid(small, edited) else { return Ok(None) };
        let version = self.store().add(&newest.name, None, &newest.currency, new, now())?;
        Ok(Some(Checked { value: Some(Live { version, snapshot: snapshot.into(), ..live.clone() }), faults }))
    }

    /// Compiles a stored version whole with the secrets of now, and keeps its text if it had none.
    pub(super) fn compile_again(
        &self,
        version: &CatalogVersion,
        source: &CatalogSource,
        vault: &Vault,
    ) -> Result<Snapshot> {
        let surroundings = Surroundings { secret: &|name| vault.values(name), ..Surroundings::default() };
        let Checked { value, faults } = catalog::check_in(&source.text, source.format(), now(), surroundings, compile);
        let first_error =
            || faults.iter().find(|fault| fault.severity == Severity::Error).map_or("", |fault| &fault.message);
        let compiled =
            value.with_context(|| format!("version {} does not compile: {}", version.number, first_error()))?;
        self.own_store()?.keep_text(version, source)?;
        self.map(compiled, source, vault)
    }

    pub(super) fn retire(&self, old: &Snapshot, new: &Snapshot) -> Result<()> {
        let until = now().plus(old.root().settings.token_seconds.to_native() + RETIREMENT_SLACK_SECONDS);
        let limits = RetiredLimits::between(old, new);
        Ok(self.store().retire(&limits, until)?)
    }

    pub(super) fn retired(&self) -> Result<Arc<RetiredLimits>> {
        Ok(self.store().retired(now())?.into())
    }

    fn stage(&self, version: u32, name: &str, snapshot: Snapshot) -> Result<Staged> {
        let (retired, declared) = (self.retired()?, Declarations::of(snapshot.root(), name));
        let (geo, knowledge) = (declared.read_geo()?, Arc::default());
        Ok(Staged {
            live: Live { version, snapshot: Arc::new(snapshot), retired, knowledge, is_ready: false },
            declared,
            geo,
        })
    }

    fn resume_quietly(&self, version: &CatalogVersion) -> Result<Snapshot> {
        Ok(snapshot_file::open(&self.folder, version.digest ^ Vault::read(&self.registry)?.digest())?)
    }

    /// A snapshot is only ever a product of its catalog and its secrets, so one that is refused can be made again.
    fn resume(&self, version: &CatalogVersion, name: &str) -> Result<Staged> {
        let snapshot = self.resume_quietly(version).or_else(|refusal| {
            tracing::warn!(
                "the snapshot is out of date or refused, and version {} is compiled again: {refusal}",
                version.number
            );
            let source = self.store().source(version)?;
            self.compile_again(version, &source, &Vault::read(&self.registry)?)
        })?;
        self.stage(version.number, name, snapshot)
    }

    fn map(&self, compiled: Compiled, source: &CatalogSource, vault: &Vault) -> Result<Snapshot> {
        let (digest, _turn) = (source.digest() ^ vault.digest(), self.mapping.lock());
        snapshot_file::write(&self.folder, &compiled, digest)?;
        drop(compiled);
        Ok(snapshot_file::open(&self.folder, digest)?)
    }
}
