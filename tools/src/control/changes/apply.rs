//! Makes a proposal a version, and puts that live.

use std::sync::Arc;

use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_engine::catalog::{Checked, Fault, Format, Severity};
use adshard_shards::Live;
use adshard_storage::{CatalogSource, NewVersion, Origin};
use anyhow::{Context, Result, anyhow, ensure};
use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Proposal, canary, store};
use crate::audiences::status::{Standing, Status};
use crate::control::api::{Change, ChangeState, Published};
use crate::control::catalogs::{MAX_LISTED_EDITS, Staged};
use crate::control::vault::Vault;
use crate::control::{Conflict, Control, LIST_PATIENCE};

/// A smaller catalog compiles whole in a moment.
const MIN_CAMPAIGNS_FOR_OVERLAY: usize = 2000;
const MAX_OVERLAID: usize = 1000;

/// The right to change the catalog, so that versions go live in the order of their numbers.
pub(in crate::control) struct Turn {
    control: Arc<Control>,
    pub version: u32,
    pub objects: Objects,
    /// The IDs of the campaigns in the live snapshot's overlay.
    overlaid: OwnedMutexGuard<Vec<String>>,
}

enum Made {
    Whole(Staged),
    /// With the IDs of all campaigns that are then overlaid.
    Overlaid(Live, Vec<String>),
}

/// The lines of a text that we wrote would mean nothing to anyone, and so would warnings about what was not touched.
fn about(edits: &[Edit], faults: Vec<Fault>) -> Vec<Fault> {
    let names = Vec::from_iter(
        edits.iter().take(MAX_LISTED_EDITS).map(|edit| format!("`{}`", edit.id.as_ref().unwrap_or(&edit.kind))),
    );
    let is_news =
        |fault: &Fault| fault.severity == Severity::Error || names.iter().any(|name| fault.message.contains(name));
    faults.into_iter().filter(is_news).map(|fault| Fault { line: 0, column: 0, ..fault }).collect()
}

impl Turn {
    pub(in crate::control) async fn take(control: &Arc<Control>) -> Result<Turn> {
        let overlaid = control.turn.clone().lock_owned().await;
        let (version, objects) = control.objects().await?;
        Ok(Turn { control: control.clone(), version, objects, overlaid })
    }

    /// The catalog that it leads to, and its text if that was given.
    fn outcome<'p>(&self, proposal: &'p Proposal) -> Result<(Objects, Option<&'p CatalogSource>)> {
        match &proposal.whole {
            Some(whole) if whole.base == self.version => {
                let read =
                    || Objects::read(&whole.source.text, whole.source.format()).ok().context("it was read before");
                return Ok((whole.objects.clone().map_or_else(read, Ok)?, Some(&whole.source)));
            }
            Some(whole) => ensure!(
                !whole.is_exact && proposal.edits.len() <= MAX_LISTED_EDITS,
                Conflict("the catalog has changed since; look at what has, and try again".into())
            ),
            None => {}
        }
        let changed =
            |edit: &Edit| anyhow!(Conflict(format!("`{}` has changed since it was read; read it again", edit.name())));
        Ok((self.objects.with(&proposal.edits).map_err(changed)?, None))
    }

    /// Under the name of the live version, which its files are relative to.
    fn written(&self, objects: &Objects) -> Result<CatalogSource> {
        let name = self.control.catalogs.store().newest()?.context("there is a live version")?.name;
        Ok(CatalogSource { text: objects.to_text(Format::of_file_name(&name)), name })
    }

    pub(super) async fn check(self, proposal: Proposal) -> Result<(Proposal, Checked<()>)> {
        spawn_blocking(move || {
            let ((objects, given), vault) = (self.outcome(&proposal)?, Vault::read(&self.control.registry)?);
            let checked = match given {
                Some(source) => self.control.catalogs.check(source, &vault, |_| ()),
                None => {
                    let checked = self.control.catalogs.check(&self.written(&objects)?, &vault, |_| ());
                    Checked { faults: about(&proposal.edits, checked.faults), ..checked }
                }
            };
            Ok((proposal, checked))
        })
        .await?
    }

    fn make(&self, proposal: &Proposal) -> Result<(Objects, Checked<Made>)> {
        let ((objects, given), Proposal { author, note, edits, whole, canary, .. }) =
            (self.outcome(proposal)?, proposal);
        let digest = whole.as_ref().filter(|_| given.is_some()).map_or(0, |whole| whole.digest);
        let origin = if digest == 0 { Origin::Edit } else { Origin::Publish };
        let new = NewVersion { origin, author, note, given: digest, edits, is_trial: canary.is_some() };
        let (catalogs, live) = (&self.control.catalogs, self.control.live.borrow().clone());
        if given.is_none()
            && canary.is_none()
            && live.snapshot.root().campaigns.len() >= MIN_CAMPAIGNS_FOR_OVERLAY
            && self.overlaid.len() + edits.len() <= MAX_OVERLAID
            && edits.iter().all(|edit| self.objects.is_local(edit))
        {
            let mut ids =
                Vec::from_iter(self.overlaid.iter().cloned().chain(edits.iter().filter_map(|edit| edit.id.clone())));
            ids.sort_unstable();
            ids.dedup();
            if let Some(Checked { value, faults }) = catalogs.overlay(&live, (&objects, &ids), new)? {
                return Ok((
                    objects,
                    Checked { value: value.map(|live| Made::Overlaid(live, ids)), faults: about(edits, faults) },
                ));
            }
        }
        let Checked { value, faults } = match given {
            Some(source) => catalogs.add(source, new, Some(&live.snapshot))?,
            None => catalogs.add(&self.written(&objects)?, new, Some(&live.snapshot))?,
        };
        let faults = if given.is_some() { faults } else { about(edits, faults) };
        Ok((objects, Checked { value: value.map(Made::Whole), faults }))
    }

    /// `change` is what the proposal has waited as, if it has.
    pub(super) async fn apply(self, proposal: Proposal, change: Option<Change>) -> Result<Published> {
        let control = self.control.clone();
        if let Some(canary) = &*control.canary.borrow() {
            let remedy = "wait for it, or promote or reject that change";
            return Err(Conflict(format!("change {} is running as a canary; {remedy}", canary.change)).into());
        }
        let trial =
            proposal.canary.map(|plan| canary::shards(&control, plan).map(|shards| (plan, shards))).transpose()?;
        let (made, mut turn, proposal) = spawn_blocking(move || (self.make(&proposal), self, proposal)).await?;
        let (objects, Checked { value, faults }) = made?;
        let version = value.as_ref().map(|(Made::Whole(Staged { live, .. }) | Made::Overlaid(live, _))| live.version);
        let mut published = Published { version, faults, ..Published::default() };
        match (value, trial) {
            (None, _) => return Ok(published),
            (Some(Made::Whole(staged)), Some(trial)) => {
                let new = || control.registry.append(|id| proposal.change(id, ChangeState::Canary, 0));
                let change = Change { state: ChangeState::Canary, version, ..change.map_or_else(new, Ok)? };
                store(&control, &change)?;
                canary::begin(&control, change.id, (staged, objects), trial).await?;
                return Ok(Published { change: Some(change), ..published });
            }
            (Some(Made::Whole(staged)), None) => published.audiences = turn.go_live(staged, objects).await?,
            (Some(Made::Overlaid(live, ids)), _) => {
                control.switch(|old, _| (old.version, old.snapshot) = (live.version, live.snapshot)).await?;
                *turn.overlaid = ids;
                turn.announce(live.version, objects);
            }
        }
        published.change = change.map(|change| Change { state: ChangeState::Live, version, ..change });
        published.change.iter().try_for_each(|change| store(&control, change))?;
        Ok(published)
    }

    fn announce(&self, version: u32, objects: Objects) {
        let old = self.control.objects.send_replace(Some((version, objects)));
        drop(spawn_blocking(move || drop(old)));
        tracing::info!(version, "serving catalog version {version}");
    }

    /// On every shard. Returns its lists that are still loading, have failed, or are not loaded.
    pub(super) async fn go_live(
        mut self,
        Staged { live, declared, geo }: Staged,
        objects: Objects,
    ) -> Result<Vec<Status>> {
        let (control, version, snapshot) = (self.control.clone(), live.version, live.snapshot.clone());
        control.switch(|old, extras| (*old, extras.geo) = (Live { is_ready: old.is_ready, ..live }, geo)).await?;
        self.overlaid.clear();
        self.announce(version, objects);
        let loads = control.declare(declared).await?;
        drop(self);
        let _still_loading = timeout(LIST_PATIENCE, control.keeper.settled(&loads)).await;
        let (mut audiences, declared) = (control.keeper.statuses(snapshot.root(), None), control.keeper.declared());
        control.switch(|_, _| ()).await?;
        audiences.retain(|list| {
            declared.lists.contains_key(&list.id) && (list.state != Standing::Ready || list.note().is_some())
        });
        Ok(audiences)
    }
}
