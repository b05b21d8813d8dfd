//! Looking at the running server, and rearranging it.

use std::time::Duration;

use adshard_engine::partition::{PARTITIONS, Partition, ShardId};
use adshard_net::ports;
use adshard_shards::ShardStats;
use anyhow::Context;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::access::Caller;
use super::{Answer, Named, Params, Refusal, Shared, parsed};
use crate::control::api::{LiveQuery, MoveQuery, Moved, RebalanceQuery, Routing};
use crate::control::monitor::pulse::MAX_MINUTES;
use crate::control::routing::{Plan, rearrange};
use crate::control::{Conflict, Control, monitor, now};
use crate::input;
use crate::report::local_time;

/// For the reply to leave before the program does.
const BEFORE_UPGRADE: Duration = Duration::from_millis(200);

pub(super) async fn metrics(State(control): Shared) -> Result<impl IntoResponse, Refusal> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], monitor::metrics::text(&control).await?))
}

pub(super) async fn status(State(control): Shared, Extension(caller): Extension<Caller>) -> Json<Value> {
    let snapshot = control.snapshot();
    Json(json!({
        "program": env!("CARGO_PKG_VERSION"),
        "start": control.started.0,
        "uptime_seconds": control.started.1.elapsed().as_secs(),
        "catalog_version": control.live.borrow().version,
        "caller": caller,
        "public_url": control.fleet.url_base(),
        "currency": &*snapshot.root().settings.currency,
        "timezone": snapshot.calendar().name(),
        "time": local_time(snapshot.calendar().moment(now())),
    }))
}

pub(super) async fn live(State(control): Shared, Params(LiveQuery { minutes }): Params<LiveQuery>) -> Answer<Value> {
    let minutes = Some(minutes.unwrap_or(5)).filter(|minutes| (1..=MAX_MINUTES).contains(minutes));
    let minutes = minutes.ok_or_else(|| Refusal::bad_request(format!("`minutes` is from 1 to {MAX_MINUTES}")))?;
    Ok(Json(control.recent.lock().await.of_last(minutes)))
}

pub(super) async fn shards(State(control): Shared) -> Answer<Vec<ShardStats>> {
    Ok(Json(control.fleet.stats().await?))
}

pub(super) async fn routing(State(control): Shared) -> Json<Routing> {
    let shared = control.fleet.address();
    let shards = control.fleet.ids().filter_map(|shard| ports::shard_address(shared, shard.index())).collect();
    Json(Routing { shared, shards, owners: control.fleet.table().owners().into() })
}

async fn moved(control: &Control, plan: Plan) -> Answer<Moved> {
    Ok(Json(Moved { partitions: rearrange(control, plan).await? }))
}

pub(super) async fn drain(State(control): Shared, Named(shard): Named<u16>) -> Answer<Moved> {
    moved(&control, Plan::Drain(ShardId(shard))).await
}

pub(super) async fn resume(State(control): Shared, Named(shard): Named<u16>) -> Answer<Moved> {
    moved(&control, Plan::Resume(ShardId(shard))).await
}

pub(super) async fn relocate(
    State(control): Shared,
    Params(MoveQuery { partitions, to }): Params<MoveQuery>,
) -> Answer<Moved> {
    let numbers = input::numbers(&partitions, PARTITIONS)
        .map_err(|cause| Refusal::bad_request(format!("`partitions`: {cause}")))?;
    moved(
        &control,
        Plan::Move(numbers.into_iter().filter_map(|number| Partition::new(number as u16)).collect(), ShardId(to)),
    )
    .await
}

/// How long something is watched while its caller waits.
pub(super) fn watch_time(name: &str, text: Option<&str>) -> Result<Duration, Refusal> {
    let within = |text: &str| {
        Some(input::duration(text)?).filter(|time| *time <= Duration::from_mins(10)).ok_or("the most is 10m".to_owned())
    };
    Ok(parsed(name, text, within)?.unwrap_or(Duration::from_secs(10)))
}

pub(super) async fn rebalance(
    State(control): Shared,
    Params(RebalanceQuery { measure }): Params<RebalanceQuery>,
) -> Answer<Moved> {
    moved(&control, Plan::Rebalance(watch_time("measure", measure.as_deref())?)).await
}

pub(super) async fn checkpoint(State(control): Shared) -> Answer<Value> {
    control.fleet.close_segments().await?;
    let (done, written) = oneshot::channel();
    control.checkpoints.send(done).ok().context("checkpoints have stopped")?;
    written.await??;
    Ok(Json(json!({})))
}

pub(super) async fn upgrade(State(control): Shared) -> Answer<Value> {
    let program = control.settings.program.clone().context(Conflict("this server cannot be upgraded".into()))?;
    if control.canary.borrow().is_some() {
        return Err(
            Conflict("a canary is running; end it first with `adshard change promote` or `reject`".into()).into()
        );
    }
    // So that the next program has little to read while connections wait.
    control.whole().await?;
    spawn_blocking(move || program.rehearse()).await??;
    let Json(_) = checkpoint(State(control.clone())).await?;
    let start = control.started.0;
    tokio::spawn(async move {
        tokio::time::sleep(BEFORE_UPGRADE).await;
        control.upgrade.notify_one();
    });
    Ok(Json(json!({ "start": start })))
}
