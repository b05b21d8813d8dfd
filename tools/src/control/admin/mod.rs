//! The admin port. Nothing on it answers without the token.

mod algebra;
mod audiences;
mod catalog;
mod delivery;
mod keys;
mod preview;
mod upload;
mod users;

use std::sync::Arc;
use std::time::Duration;

use adshard_engine::catalog::MAX_CATALOG_BYTES;
use adshard_engine::notes::NoRoom;
use adshard_engine::partition::Partition;
use adshard_net::ports;
use adshard_net::server::{MAX_BODY_BYTES, MAX_HEAD_BYTES};
use adshard_shards::state::Unchanged;
use adshard_shards::{FleetError, ShardStats};
use adshard_storage::StorageError;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONNECTION, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::api::{self, Failure, Routing};
use super::{Control, Mistake};

const MAX_DOCUMENT_BYTES: usize = 16 << 20;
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
        .route(api::PREVIEW, post(preview::link))
        .route(api::ROUTING, get(routing))
        .route(api::AUDIENCES, get(audiences::list))
        .route(api::UPLOAD, post(upload::receive))
        .route(api::REFRESH, post(audiences::refresh))
        .route(api::DELETE, post(audiences::delete))
        .route(api::CLEAR, post(audiences::clear))
        .route(api::MEMBERS, post(audiences::members))
        .route(api::DERIVE, post(algebra::derive))
        .route(api::OVERLAP, post(algebra::overlap))
        .route(api::NOTES, post(users::set_notes))
        .route(api::EXPORT, post(users::export))
        .route(api::ERASE, post(users::erase))
        .route(api::LINK, post(users::link))
        .route(api::CATALOG, post(catalog::publish).layer(DefaultBodyLimit::max(MAX_CATALOG_BYTES)))
        .route(api::EXPLAIN, post(catalog::explain).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)));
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
        let is_callers = error.is::<Mistake>()
            || matches!(
                error.downcast_ref(),
                Some(StorageError::ReportTooLarge | StorageError::Keys(_) | StorageError::Import(_))
            );
        let status = match error.downcast_ref() {
            Some(FleetError::Unchanged(Unchanged::NoRoom(NoRoom::ForUser))) => StatusCode::BAD_REQUEST,
            Some(FleetError::Unchanged(_)) => StatusCode::SERVICE_UNAVAILABLE,
            _ if is_callers => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal(status, format!("{error:#}"))
    }
}

/// Runs a change to its end, so that a client that hangs up does not leave it stored and not served.
async fn detached<T: Send + 'static>(
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::spawn(change).await?
}

/// A request's JSON, whatever its content type.
struct Document<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Document<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Document<T>, Refusal> {
        let too_large = || {
            Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over {} MiB; send it in parts", MAX_DOCUMENT_BYTES >> 20),
            )
        };
        let body = axum::body::to_bytes(request.into_body(), MAX_DOCUMENT_BYTES).await.map_err(|_| too_large())?;
        serde_json::from_slice(&body).map(Document).map_err(Refusal::bad_request)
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
