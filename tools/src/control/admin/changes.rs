//! Proposing changes, and deciding on those that wait.

use std::sync::Arc;

use adshard_engine::catalog;
use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_storage::registry::numbered;
use anyhow::Context;
use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::{Value, json};

use super::access::{Caller, Made};
use super::{Answer, Named, Params, Refusal, Shared, parsed};
use crate::control::api::{CanaryPlan, Change, ChangeQuery, Page, PageQuery, Policy, PolicyQuery, Published, Role};
use crate::control::catalogs::{Given, edits_between};
use crate::control::changes::{self, Proposal, Whole};
use crate::control::{Conflict, Control, now};
use crate::input;

const MAX_NOTE_BYTES: usize = 2000;

/// A caller, with how they want their change to be made.
pub(super) struct Proposer {
    pub control: Arc<Control>,
    pub caller: Caller,
    /// It has no edits yet.
    pub proposal: Proposal,
}

impl FromRequestParts<Arc<Control>> for Proposer {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut http::request::Parts, control: &Arc<Control>) -> Result<Proposer, Refusal> {
        let Params(ChangeQuery { note, at, canary, canary_for, tolerance }) =
            Params::from_request_parts(parts, control).await?;
        let caller: Caller = parts.extensions.get().cloned().context("every caller is identified")?;
        let at = parsed("at", at.as_deref(), |at| catalog::moment(at, control.snapshot().calendar()))?
            .map(|(begins, _)| begins);
        let note = note.unwrap_or_default();
        let checks = [
            (note.len() <= MAX_NOTE_BYTES, format!("`note` may have {MAX_NOTE_BYTES} bytes")),
            (at.is_none_or(|at| at.plus(60) >= now()), "`at` has passed; leave it out to make the change now".into()),
            (
                canary.map_or(canary_for.is_none() && tolerance.is_none(), |shards| shards > 0),
                "`canary` is a number of shards, from 1".into(),
            ),
        ];
        checks
            .into_iter()
            .try_for_each(|(holds, cause)| holds.then_some(()).ok_or_else(|| Refusal::bad_request(cause)))?;
        let seconds = parsed("canary_for", canary_for.as_deref(), catalog::seconds)?.unwrap_or(600);
        let tolerance = parsed("tolerance", tolerance.as_deref(), input::share)?.unwrap_or(0.1);
        let canary = canary.map(|shards| CanaryPlan { shards, seconds, tolerance });
        let proposal = Proposal { author: caller.name.clone(), note, edits: Vec::new(), whole: None, at, canary };
        Ok(Proposer { control: control.clone(), caller, proposal })
    }
}

impl Proposer {
    /// `make` is given the live objects.
    pub(super) async fn edit(
        self,
        make: impl FnOnce(&Objects, &Caller) -> Result<Vec<Edit>, Refusal> + Send + 'static,
    ) -> Result<Published, Refusal> {
        let Proposer { control, caller, proposal } = self;
        changes::propose(&control.clone(), move |objects, _| {
            let mut edits = make(objects, &caller)?;
            control.catalogs.take_secrets(&mut edits)?;
            Ok(Proposal { edits, ..proposal })
        })
        .await
    }

    /// With `expected`, only in place of that version.
    pub(super) async fn replace(
        self,
        Given { source, objects, digest }: Given,
        expected: Option<u32>,
    ) -> Result<Published, Refusal> {
        changes::propose(&self.control, move |live, base| {
            if expected.is_some_and(|expected| expected != base) {
                return Err(Conflict(format!("version {base} is live by now; look at that first")).into());
            }
            Ok(Proposal {
                edits: edits_between(live, &objects),
                whole: Some(Whole { source, digest, base, is_exact: expected.is_some(), objects: Some(objects) }),
                ..self.proposal
            })
        })
        .await
    }
}

impl IntoResponse for Published {
    fn into_response(self) -> Response {
        let (status, made) = match (&self.change, self.version) {
            (Some(change), _) => (StatusCode::ACCEPTED, format!("change {}", change.id)),
            (None, Some(version)) => (StatusCode::OK, format!("version {version}")),
            (None, None) => return (StatusCode::UNPROCESSABLE_ENTITY, Json(self)).into_response(),
        };
        (status, Extension(Made(made)), Json(self)).into_response()
    }
}

pub(super) async fn list(State(control): Shared, Params(query): Params<PageQuery>) -> Answer<Page<Change>> {
    query.page(control.registry.page(query.before()?, query.limit()?)?, |change: &Change| change.id.to_string())
}

pub(super) async fn show(State(control): Shared, Named(id): Named<u64>) -> Answer<Value> {
    let change: Change =
        control.registry.get(&numbered(id))?.ok_or_else(|| Refusal::not_found(format!("change {id}")))?;
    let (mut shown, store) = (json!(change), control.catalogs.store());
    shown["canary"] = json!(control.canary.borrow().as_ref().and_then(|canary| canary.evidence_of(id)));
    shown["edits"] = json!(match change.version.map(|number| store.version(number)).transpose()?.flatten() {
        Some(version) => store.edits(&version)?,
        None => match control.registry.get::<Proposal>(&numbered(id))? {
            Some(proposal) => proposal.edits,
            None => control.registry.get(&numbered(id))?.map(|changes::Unmade(edits)| edits).unwrap_or_default(),
        },
    });
    Ok(Json(shown))
}

pub(super) async fn approve(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(id): Named<u64>,
) -> Answer<Change> {
    Ok(Json(changes::approve(&control, id, &caller.name).await?))
}

pub(super) async fn reject(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(id): Named<u64>,
) -> Answer<Change> {
    if control.registry.get::<Change>(&numbered(id))?.is_none_or(|change| change.author != caller.name) {
        caller.expect(Role::Manager)?;
    }
    Ok(Json(changes::reject(&control, id, &caller.name).await?))
}

pub(super) async fn promote(State(control): Shared, Named(id): Named<u64>) -> Answer<Change> {
    Ok(Json(changes::promote(&control, id).await?))
}

pub(super) async fn policy(State(control): Shared) -> Answer<Policy> {
    Ok(Json(control.registry.get("")?.unwrap_or_default()))
}

pub(super) async fn set_policy(
    State(control): Shared,
    Params(PolicyQuery { low, high }): Params<PolicyQuery>,
) -> Answer<Policy> {
    let old: Policy = control.registry.get("")?.unwrap_or_default();
    let new = Policy { low: low.map_or(old.low, usize::from), high: high.map_or(old.high, usize::from) };
    if new.high < new.low {
        return Err(Refusal::bad_request("`high` needs at least as many approvals as `low`"));
    }
    control.registry.put("", &new)?;
    Ok(Json(new))
}
