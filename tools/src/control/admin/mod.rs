//! The admin port. Nothing on it but the console's files answers without a token.

mod access;
mod algebra;
mod assets;
mod audiences;
pub(super) mod blocks;
mod campaigns;
mod catalog;
mod changes;
mod console;
mod delivery;
mod keys;
mod objects;
mod openapi;
mod preview;
mod reports;
mod routes;
mod secrets;
mod server;
mod targeting;
mod traffic;
mod upload;
mod users;
mod versions;
mod workbench;

use std::sync::Arc;
use std::time::Duration;

use adshard_engine::notes::NoRoom;
use adshard_net::server::MAX_HEAD_BYTES;
use adshard_shards::FleetError;
use adshard_shards::state::Unchanged;
use adshard_storage::StorageError;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, middleware};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::api::{Failure, Page, PageQuery};
use super::{Conflict, Control, Missing, Mistake};

type Shared = State<Arc<Control>>;
type Answer<T> = Result<Json<T>, Refusal>;

const MAX_PAGE: usize = 1000;
const MAX_DOCUMENT_BYTES: usize = 16 << 20;
const MAX_CONNECTIONS: usize = 128;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(50);

pub(super) async fn serve(listener: std::net::TcpListener, token: String, control: Arc<Control>) -> anyhow::Result<()> {
    let guarded = |app: Router<_>, routes::Route { path, handler, guard, .. }| {
        app.route(
            &path,
            handler.route_layer(middleware::from_fn_with_state((control.clone(), Arc::new(guard)), access::authorise)),
        )
    };
    let app = routes::all()
        .into_iter()
        .fold(Router::new(), guarded)
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "no such path".into()))
        .method_not_allowed_fallback(async || {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method".into())
        })
        .layer(middleware::from_fn_with_state((control.clone(), Arc::<str>::from(token)), access::identify))
        .with_state(control);
    let app = console::files().fallback_service(app);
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

    fn not_found(what: impl std::fmt::Display) -> Refusal {
        Missing(what.to_string()).into()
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
            _ if error.is::<Conflict>() => StatusCode::CONFLICT,
            _ if error.is::<Missing>() => StatusCode::NOT_FOUND,
            _ if is_callers => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal(status, format!("{error:#}"))
    }
}

/// An optional parameter, read with `parse`.
fn parsed<T, E: std::fmt::Display>(
    name: &str,
    text: Option<&str>,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, Refusal> {
    text.map(parse).transpose().map_err(|cause| Refusal::bad_request(format!("`{name}`: {cause}")))
}

impl PageQuery {
    fn limit(&self) -> Result<usize, Refusal> {
        let limit = Some(self.limit.unwrap_or(100)).filter(|limit| (1..=MAX_PAGE).contains(limit));
        limit.ok_or_else(|| Refusal::bad_request(format!("`limit` is from 1 to {MAX_PAGE}")))
    }

    /// Of numbered things, which come newest first.
    fn before<N: std::str::FromStr<Err: std::fmt::Display>>(&self) -> Result<Option<N>, Refusal> {
        parsed("after", self.after.as_deref(), str::parse)
    }

    fn page<T>(&self, items: Vec<T>, key: impl Fn(&T) -> String) -> Answer<Page<T>> {
        let is_full = items.len() == self.limit()?;
        Ok(Json(Page { next: items.last().filter(|_| is_full).map(key), items, total: None }))
    }

    /// `ids` come in any order.
    fn page_by_id<'i, T>(&self, ids: impl Iterator<Item = &'i str>, item: impl Fn(&str) -> T) -> Answer<Page<T>> {
        let (mut ids, limit) = (Vec::from_iter(ids), self.limit()?);
        let total = Some(ids.len());
        ids.retain(|&id| Some(id) > self.after.as_deref());
        let has_more = ids.len() > limit;
        has_more.then(|| ids.select_nth_unstable(limit));
        ids.truncate(limit);
        ids.sort_unstable();
        let next = ids.last().filter(|_| has_more).map(|&id| id.into());
        Ok(Json(Page { items: ids.into_iter().map(item).collect(), next, total }))
    }
}

async fn whole_body(body: axum::body::Body, max_bytes: usize, remedy: &str) -> Result<bytes::Bytes, Refusal> {
    let too_large =
        |_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB; {remedy}", max_bytes >> 20));
    axum::body::to_bytes(body, max_bytes).await.map_err(too_large)
}

/// A request's JSON, whatever its content type.
struct Document<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Document<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Document<T>, Refusal> {
        let body = whole_body(request.into_body(), MAX_DOCUMENT_BYTES, "send it in parts").await?;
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

/// The parameters in its path, likewise.
struct Named<T>(T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut http::request::Parts, state: &S) -> Result<Named<T>, Refusal> {
        axum::extract::Path::from_request_parts(parts, state)
            .await
            .map(|path| Named(path.0))
            .map_err(Refusal::bad_request)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}
