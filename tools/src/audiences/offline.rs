//! A catalog with its audiences, for commands that have no server.

use std::path::Path;
use std::time::SystemTime;

use adshard_engine::audience::Library;
use adshard_engine::device::Salt;
use adshard_engine::enrich::{Enricher, Extras, Knowledge, Sources};
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_storage::DataFolder;
use anyhow::{Context, Result};

use super::sources::{Declarations, Source};
use super::{Asked, Keeper};
use crate::{input, output};

/// Nothing that is keyed by it outlives the command.
pub(crate) const SALT: Salt = Salt([0; 16]);

pub(crate) struct Offline {
    pub snapshot: Snapshot,
    knowledge: Knowledge,
}

impl Offline {
    /// Compiles the catalog in memory, prints its faults, and reads its sources.
    pub(crate) fn load(path: &Path) -> Result<Offline> {
        let source = input::read_catalog(path)?;
        let snapshot: Snapshot = output::accept(path, input::check_at(&source, Second(0), input::compile))?;
        let declared = Declarations::of(snapshot.root(), &source.name);
        let library = if declared.lists.is_empty() { Library::default() } else { read_lists(&declared)? };
        Ok(Offline {
            knowledge: Knowledge::new(snapshot.root(), &library, Extras { geo: declared.read_geo()?, singles: None }),
            snapshot,
        })
    }

    pub(crate) fn enrich<'a>(&'a self, enricher: &mut Enricher, request: &mut AdRequest<'a>) {
        let (user, now) = (request.device_id().map(|id| id.user(&SALT)), SystemTime::now().into());
        enricher.enrich(
            request,
            Sources { root: self.snapshot.root(), knowledge: &self.knowledge, salt: &SALT, user, notes: &[], now },
        );
    }
}

/// The files stay mapped after their folder is gone.
fn read_lists(declared: &Declarations) -> Result<Library> {
    let folder = tempfile::tempdir()?;
    let keeper = Keeper::open(&DataFolder::at(folder.path()), SALT)?;
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let mut loads = Vec::new();
        for (id, list) in &declared.lists {
            match list.source {
                Source::File(_) | Source::Url(_) => loads.push((id, keeper.load(id, list, Asked::ByCatalog))),
                Source::Upload => output::warn(format_args!("warning: `{id}` is an upload, which only a server has")),
                Source::None => {}
            }
        }
        for (id, load) in loads {
            load.await?.with_context(|| format!("`{id}` cannot be loaded"))?;
        }
        anyhow::Ok(())
    })?;
    while keeper.merge()? {}
    Ok(keeper.store.library())
}
