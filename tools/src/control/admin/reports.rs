//! Reports, within what the caller may see.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::task::spawn_blocking;

use super::access::Caller;
use super::{Params, Refusal, Shared};
use crate::output::Rows;
use crate::report::Query;

async fn run<T: Send + 'static>(
    State(control): Shared,
    caller: Caller,
    mut query: Query,
    write: fn(Rows) -> anyhow::Result<T>,
) -> Result<T, Refusal> {
    if let Some((scope, id)) = caller.scope
        && query.filter_of(scope).replace(id.clone()).is_some_and(|asked| asked != id)
    {
        return Err(Refusal(StatusCode::FORBIDDEN, format!("this token sees only `{id}`")));
    }
    let report = query.check().map_err(Refusal::bad_request)?;
    Ok(spawn_blocking(move || write(report.run(&control.folder)?)).await??)
}

pub(super) async fn json(
    control: Shared,
    Extension(caller): Extension<Caller>,
    Params(query): Params<Query>,
) -> Result<impl IntoResponse, Refusal> {
    run(control, caller, query, |rows| Ok(Json(rows).into_response())).await
}

pub(super) async fn csv(
    control: Shared,
    Extension(caller): Extension<Caller>,
    Params(query): Params<Query>,
) -> Result<impl IntoResponse, Refusal> {
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], run(control, caller, query, |rows| rows.csv()).await?))
}
