//! Publishing a catalog, and explaining a request against the one that is live.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::catalog::MAX_CATALOG_BYTES;
use adshard_engine::decision::{self, Explanation, Standing};
use adshard_engine::enrich::{Enricher, Sources};
use adshard_engine::preview::Preview;
use adshard_net::ads;
use adshard_shards::Live;
use adshard_storage::{CatalogSource, Origin, text};
use anyhow::Context;
use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Params, Refusal, detached};
use crate::audiences::status;
use crate::control::api::{CampaignQuery, PublishQuery, Published};
use crate::control::catalogs::Staged;
use crate::control::{Control, LIST_PATIENCE};

pub(super) async fn publish(
    State(control): State<Arc<Control>>,
    Params(query): Params<PublishQuery>,
    body: Bytes,
) -> Result<(StatusCode, Json<Published>), Refusal> {
    detached(async move {
        let catalogs = control.catalogs.clone().lock_owned().await;
        let outgoing = control.snapshot();
        let (checked, turn) = spawn_blocking(move || {
            let text = text::read(&body[..], MAX_CATALOG_BYTES).map_err(Refusal::bad_request)?;
            drop(body);
            // Its lists must be found again after a restart in another folder.
            let name =
                std::path::absolute(query.name.as_deref().unwrap_or("catalog.yaml")).map_err(Refusal::bad_request)?;
            let source = CatalogSource { name: name.to_string_lossy().into(), text };
            Ok::<_, Refusal>((catalogs.add(&source, Origin::Publish, Some(&outgoing))?, catalogs))
        })
        .await??;
        let mut published = Published { version: None, faults: checked.faults, audiences: Vec::new() };
        let Some(Staged { live, declared, geo }) = checked.value else {
            return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(published)));
        };
        let (version, snapshot) = (*published.version.insert(live.version), live.snapshot.clone());
        control.switch(|old, extras| (*old, extras.geo) = (Live { is_ready: old.is_ready, ..live }, geo)).await?;
        tracing::info!("serving catalog version {version}");
        let loads = control.declare(declared).await?;
        drop(turn);
        let _still_loading = timeout(LIST_PATIENCE, control.keeper.settled(&loads)).await;
        let (mut audiences, declared) = (control.keeper.statuses(snapshot.root(), None), control.keeper.declared());
        control.switch(|_, _| ()).await?;
        audiences.retain(|list| {
            declared.lists.contains_key(&list.id) && (list.state != status::Standing::Ready || list.note().is_some())
        });
        Ok((StatusCode::OK, Json(Published { audiences, ..published })))
    })
    .await
}

pub(super) async fn explain(
    State(control): State<Arc<Control>>,
    Params(query): Params<CampaignQuery>,
    body: Bytes,
) -> Result<Json<Explanation>, Refusal> {
    let user =
        ads::read_request(&body).map_err(Refusal::bad_request)?.device_id().map(|device| control.fleet.user(&device));
    let (known, billing) = control.fleet.inspect(user).await?;
    let rehearsal = control.fleet.rehearse(user, body.clone()).await?;
    let (Live { snapshot, knowledge, .. }, mut solicited) =
        rehearsal.context("the user's shard could not read the request")?;
    spawn_blocking(move || {
        let (mut request, now) = (ads::read_request(&body)?, SystemTime::now().into());
        let notes = known.as_ref().map_or(&[][..], |known| &known.notes);
        let sources =
            Sources { root: snapshot.root(), knowledge: &knowledge, salt: control.fleet.salt(), user, notes, now };
        Enricher::default().enrich(&mut request, sources);
        if !request.wishes().preview.is_empty() {
            Preview::apply(&control.folder.secrets()?.keyring, snapshot.root(), &mut request, now);
        }
        let standing = Standing { user: known.map(|known| known.record), ledger: &control.ledger, billing, now };
        let (mut auction, _) = solicited.open(&snapshot, &request, &control.ledger);
        let explanation = decision::explain(
            &snapshot,
            &request,
            standing,
            query.campaign.as_deref(),
            Some(&mut auction),
            &mut rand::rng(),
        );
        explanation.map(Json).map_err(Refusal::bad_request)
    })
    .await?
}
