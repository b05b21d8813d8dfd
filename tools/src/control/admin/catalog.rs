//! Publishing a catalog, and explaining a request against the one that is live.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::catalog::MAX_CATALOG_BYTES;
use adshard_engine::decision::{self, Explanation, Focus, Standing};
use adshard_engine::device::User;
use adshard_engine::enrich::{Enricher, Sources};
use adshard_engine::preview::Preview;
use adshard_net::ads;
use adshard_shards::{Live, Solicited};
use adshard_storage::{CatalogSource, text};
use anyhow::Context;
use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::changes::Proposer;
use super::{Params, Refusal};
use crate::control::Control;
use crate::control::api::{CampaignQuery, ExplainQuery, PublishQuery, Published};

pub(super) async fn publish(
    proposer: Proposer,
    Params(PublishQuery { name, base }): Params<PublishQuery>,
    body: Bytes,
) -> Result<Published, Refusal> {
    let control = proposer.control.clone();
    let received = spawn_blocking(move || {
        let text = text::read(&body[..], MAX_CATALOG_BYTES).map_err(Refusal::bad_request)?;
        drop(body);
        // Its lists must be found again after a restart in another folder.
        let name = std::path::absolute(name.as_deref().unwrap_or("catalog.yaml")).map_err(Refusal::bad_request)?;
        Ok::<_, Refusal>(control.catalogs.receive(CatalogSource { name: name.to_string_lossy().into(), text })?)
    });
    let received = received.await??;
    let Some(given) = received.value else {
        return Ok(Published { faults: received.faults, ..Published::default() });
    };
    proposer.replace(given, base).await
}

pub(super) fn user_of(control: &Control, body: &[u8]) -> Result<Option<User>, Refusal> {
    Ok(ads::read_request(body).map_err(Refusal::bad_request)?.device_id().map(|device| control.fleet.user(&device)))
}

pub(super) async fn explain(
    State(control): State<Arc<Control>>,
    Params(CampaignQuery { campaign }): Params<CampaignQuery>,
    Params(ExplainQuery { most }): Params<ExplainQuery>,
    body: Bytes,
) -> Result<Json<Explanation>, Refusal> {
    let user = user_of(&control, &body)?;
    control.whole().await?;
    let rehearsal = control.fleet.rehearse(user, body.clone()).await?;
    let rehearsal = rehearsal.context("the user's shard could not read the request")?;
    explained(control, body, rehearsal, campaign, most).await.map(Json)
}

/// Decides the ad request in `body` with the bids that were solicited for it.
pub(super) async fn explained(
    control: Arc<Control>,
    body: Bytes,
    (Live { snapshot, knowledge, .. }, mut solicited): (Live, Solicited),
    campaign: Option<String>,
    most: Option<usize>,
) -> Result<Explanation, Refusal> {
    let (user, blocks) = (user_of(&control, &body)?, control.blocks.lock().await.clone());
    let (known, billing) = control.fleet.inspect(user).await?;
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
            Focus { campaign: campaign.as_deref(), most, blocks },
            Some(&mut auction),
            &mut rand::rng(),
        );
        explanation.map_err(Refusal::bad_request)
    })
    .await?
}
