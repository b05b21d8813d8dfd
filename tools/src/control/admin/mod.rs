//! The admin port. Nothing on it answers without the token.

mod delivery;
mod keys;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use adshard_engine::catalog::MAX_CATALOG_BYTES;
use adshard_engine::decision::{self, Explanation, Standing};
use adshard_engine::device::DeviceId;
use adshard_engine::partition::Partition;
use adshard_net::server::{MAX_BODY_BYTES, MAX_HEAD_BYTES};
use adshard_net::{ads, ports};
use adshard_shards::ShardStats;
use adshard_storage::{CatalogSource, Origin, StorageError, text};
use axum::extract::{DefaultBodyLimit, FromRequestParts, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use http::header::{AUTHORIZATION, CONNECTION, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::Control;
use super::api::{self, CampaignQuery, Failure, PublishQuery, Published, Routing};

const MAX_CONNECTIONS: usize = 128;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(50);

pub(super) async fn serve(listener: std::net::TcpListener, token: String, control: Arc<Control>) -> anyhow::Result<()> {
    let routes = Router::new()
        .route(api::SHARDS, get(shards))
        .route(api::REPORT, get(report))
        .route(api::DELIVERY, get(delivery::list))
        .route(api::KEYS, get(keys::list))
        .route(api::ROTATE_KEYS, post(keys::rotate))
        .route(api::REVOKE_KEY, post(keys::revoke))
        .route(api::POSTBACK_URL, post(keys::postback_url))
        .route(api::ROUTING, get(routing))
        .route(api::CATALOG, post(publish).layer(DefaultBodyLimit::max(MAX_CATALOG_BYTES)))
        .route(api::EXPLAIN, post(explain).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)));
    let app = Router::new()
        .nest(api::PREFIX, routes)
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "no such path".into()))
        .layer(middleware::from_fn_with_state(Arc::<str>::from(token), authorise))
        .with_state(control);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await?;
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACK_OFF).await;
            continue;
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_header_size(MAX_HEAD_BYTES);
        let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(app.clone()));
        tokio::spawn(async move { (connection.await, drop(place)) });
    }
}

struct Refusal(StatusCode, String);

impl Refusal {
    fn bad_request(cause: impl std::fmt::Display) -> Refusal {
        Refusal(StatusCode::BAD_REQUEST, format!("{cause:#}"))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Refusal {
        let error = error.into();
        let is_callers = matches!(error.downcast_ref(), Some(StorageError::ReportTooLarge | StorageError::Keys(_)));
        Refusal(
            if is_callers { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
            format!("{error:#}"),
        )
    }
}

/// A request's query. Unlike axum's, its errors are JSON as all others are.
struct Params<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut http::request::Parts, _: &S) -> Result<Params<T>, Refusal> {
        serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).map(Params).map_err(Refusal::bad_request)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}

async fn authorise(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let is_ours = |(scheme, given): (&str, &str)| {
        scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    };
    if credentials.is_some_and(is_ours) {
        return next.run(request).await;
    }
    let remedy = "send `Authorization: Bearer TOKEN`, with the token from admin.token in the data folder";
    ([(WWW_AUTHENTICATE, "Bearer"), (CONNECTION, "close")], Refusal(StatusCode::UNAUTHORIZED, remedy.into()))
        .into_response()
}

async fn shards(State(control): State<Arc<Control>>) -> Result<Json<Vec<ShardStats>>, Refusal> {
    Ok(Json(control.fleet.stats().await?))
}

async fn routing(State(control): State<Arc<Control>>) -> Json<Routing> {
    let shared = control.fleet.address();
    let owners = Partition::all().map(|partition| control.fleet.table().owner(partition)).collect();
    let shards = control.fleet.ids().filter_map(|shard| ports::shard_address(shared, shard.index())).collect();
    Json(Routing { shared, shards, owners })
}

async fn report(
    State(control): State<Arc<Control>>,
    Params(query): Params<crate::report::Query>,
) -> Result<Response, Refusal> {
    let report = query.check().map_err(Refusal::bad_request)?;
    spawn_blocking(move || Ok(Json(report.run(&control.folder)?).into_response())).await?
}

async fn publish(
    State(control): State<Arc<Control>>,
    Params(query): Params<PublishQuery>,
    body: Bytes,
) -> Result<(StatusCode, Json<Published>), Refusal> {
    // A task of its own: a client that hangs up must not leave a version stored and not served.
    tokio::spawn(async move {
        let catalogs = control.catalogs.clone().lock_owned().await;
        let outgoing = control.snapshot();
        let (checked, _turn) = spawn_blocking(move || {
            let text = text::read(&body[..], MAX_CATALOG_BYTES).map_err(Refusal::bad_request)?;
            drop(body);
            let source = CatalogSource { name: query.name.unwrap_or_else(|| "catalog.yaml".into()), text };
            Ok::<_, Refusal>((catalogs.add(&source, Origin::Publish, Some(&outgoing))?, catalogs))
        })
        .await??;
        let published = Published { version: checked.value.as_ref().map(|live| live.version), faults: checked.faults };
        let Some(live) = checked.value else { return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(published))) };
        control.fleet.serve(&live).await?;
        tracing::info!("serving catalog version {}", live.version);
        // The old snapshot's last owner is here, so that no shard pays for unmapping it.
        control.live.send_replace(live);
        Ok((StatusCode::OK, Json(published)))
    })
    .await?
}

async fn explain(
    State(control): State<Arc<Control>>,
    Params(query): Params<CampaignQuery>,
    body: Bytes,
) -> Result<Json<Explanation>, Refusal> {
    let device = ads::read_request(&body).map_err(Refusal::bad_request)?.device_id;
    let (user, billing) =
        control.fleet.inspect(DeviceId::new(&device).map(|device| control.fleet.user(&device))).await?;
    let snapshot = control.snapshot();
    spawn_blocking(move || {
        let (request, now) = (ads::read_request(&body)?, SystemTime::now().into());
        let standing = Standing { user, ledger: &control.ledger, billing, now };
        let explanation = decision::explain(&snapshot, &request, standing, query.campaign.as_deref(), &mut rand::rng());
        explanation.map(Json).map_err(Refusal::bad_request)
    })
    .await?
}
