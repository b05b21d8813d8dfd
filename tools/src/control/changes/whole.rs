//! Compiles the live version whole: after edits were laid over its snapshot, and when a secret has changed.

use std::sync::Arc;
use std::time::Duration;

use adshard_engine::catalog::Format;
use adshard_storage::CatalogSource;
use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use crate::audiences::sources::Declarations;
use crate::control::vault::Vault;
use crate::control::{Control, TEND_EVERY};

/// So that edits that come together are compiled together.
const AFTER_AN_EDIT: Duration = Duration::from_millis(300);

/// Call this again and again. `served` stands for the overlapping secrets that the live snapshot has.
pub(in crate::control) async fn keep_whole(control: &Arc<Control>, served: &mut Option<u64>) -> Result<()> {
    let mut live = control.live.subscribe();
    let _is_time_to_look =
        tokio::time::timeout(TEND_EVERY, live.wait_for(|live| live.snapshot.is_overlaid())).await.map(drop);
    let digest = Vault::read(&control.registry)?.overlaps();
    if served.is_some_and(|served| served != digest) || control.snapshot().is_overlaid() {
        tokio::time::sleep(AFTER_AN_EDIT).await;
        if !compile_whole(control).await? {
            return Ok(());
        }
    }
    *served = Some(digest);
    Ok(())
}

/// Edits go on meanwhile. Returns false if one came, or a secret changed, and it is to be done again.
pub(in crate::control) async fn compile_whole(control: &Arc<Control>) -> Result<bool> {
    let ((number, objects), vault, owned) =
        (control.objects().await?, Vault::read(&control.registry)?, control.clone());
    let (declared, snapshot, vault) = spawn_blocking(move || {
        let store = owned.catalogs.own_store()?;
        let version = store.version(number)?.context("the live version is stored")?;
        let written =
            || CatalogSource { name: version.name.clone(), text: objects.to_text(Format::of_file_name(&version.name)) };
        let source = if version.has_text() { store.source(&version)? } else { written() };
        let snapshot = owned.catalogs.compile_again(&version, &source, &vault)?;
        owned
            .catalogs
            .retire(&owned.snapshot(), &snapshot)
            .map(|()| (Declarations::of(snapshot.root(), &version.name), snapshot, vault))
    })
    .await??;
    let (mut overlaid, retired) = (control.turn.lock().await, control.catalogs.retired()?);
    let is_current = control.live.borrow().version == number && vault == Vault::read(&control.registry)?;
    if is_current {
        control.switch(|live, _| (live.snapshot, live.retired) = (snapshot.into(), retired)).await?;
        overlaid.clear();
        control.declare(declared).await?;
    }
    Ok(is_current)
}
