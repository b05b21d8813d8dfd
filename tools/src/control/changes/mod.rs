//! Every change to the catalog goes this way: it is proposed, perhaps waits for approval or its time, and becomes a version.

mod apply;
mod canary;
mod whole;

use std::sync::Arc;

use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_engine::time::Second;
use adshard_storage::CatalogSource;
use adshard_storage::registry::{Record, numbered};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) use apply::Turn;
pub(super) use canary::Canary;
pub(super) use whole::{compile_whole, keep_whole};

use super::api::{CanaryPlan, Change, ChangeState, Policy, Published, Risk};
use super::monitor::webhooks;
use super::{Conflict, Control, Missing, now};

/// What a trafficker may edit, and what is of low risk.
pub(super) const DAILY_KINDS: [&str; 3] = ["campaigns", "advertisers", "categories"];
const MAX_LOW_RISK_EDITS: usize = 50;
const MAX_WAITING: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct Proposal {
    pub author: String,
    pub note: String,
    /// Of a whole catalog, perhaps only the first.
    pub edits: Vec<Edit>,
    pub whole: Option<Whole>,
    pub at: Option<Second>,
    pub canary: Option<CanaryPlan>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Whole {
    pub source: CatalogSource,
    pub digest: u64,
    /// The version that its edits are against. If another is live by then, only they are made.
    pub base: u32,
    /// Then it fails instead.
    pub is_exact: bool,
    #[serde(skip)]
    pub objects: Option<Objects>,
}

/// It is kept under its change's number while that waits.
impl Record for Proposal {
    const KIND: &str = "proposal";
}

/// The edits of a change that made no version.
#[derive(Serialize, Deserialize)]
pub(super) struct Unmade(pub Vec<Edit>);

impl Record for Unmade {
    const KIND: &str = "unmade";
}

impl Record for Change {
    const KIND: &str = "change";
}

impl Record for Policy {
    const KIND: &str = "policy";
}

fn risk(edits: &[Edit]) -> Risk {
    let is_daily = |edit: &Edit| DAILY_KINDS.contains(&edit.kind.as_str()) && edit.id.is_some();
    if edits.len() <= MAX_LOW_RISK_EDITS && edits.iter().all(is_daily) { Risk::Low } else { Risk::High }
}

impl Proposal {
    fn change(&self, id: u64, state: ChangeState, approvals_needed: usize) -> Change {
        Change {
            id,
            state,
            author: self.author.clone(),
            note: self.note.clone(),
            proposed: now().timestamp().to_string(),
            at: self.at.map(|at| at.timestamp().to_string()),
            risk: risk(&self.edits),
            touches: self.edits.iter().take(MAX_LOW_RISK_EDITS).map(Edit::name).collect(),
            approvals_needed,
            approved_by: Vec::new(),
            version: None,
            cause: None,
        }
    }
}

/// `make` is given the live objects and their version, while no other change can come between.
pub(super) async fn propose<E: From<anyhow::Error> + Send + 'static>(
    control: &Arc<Control>,
    make: impl FnOnce(&Objects, u32) -> Result<Proposal, E> + Send + 'static,
) -> Result<Published, E> {
    let turn = Turn::take(control).await?;
    let (version, objects) = (turn.version, turn.objects.clone());
    let proposal =
        tokio::task::spawn_blocking(move || make(&objects, version)).await.map_err(anyhow::Error::from)??;
    Ok(submit(control, turn, proposal).await?)
}

async fn submit(control: &Arc<Control>, turn: Turn, proposal: Proposal) -> Result<Published> {
    proposal.canary.map(|plan| canary::shards(control, plan)).transpose()?;
    let policy = control.registry.get::<Policy>("")?.unwrap_or_default();
    let needed = if risk(&proposal.edits) == Risk::Low { policy.low } else { policy.high };
    if needed == 0 && proposal.at.is_none_or(|at| at <= now()) {
        return turn.apply(proposal, None).await;
    }
    let remedy = "approve or reject some with `adshard change`";
    ensure!(
        control.registry.page::<Change>(None, MAX_WAITING)?.iter().filter(|it| it.state.is_open()).count()
            < MAX_WAITING,
        Conflict(format!("{MAX_WAITING} changes are waiting; {remedy}"))
    );
    let (proposal, checked) = turn.check(proposal).await?;
    let mut published = Published { faults: checked.faults, ..Published::default() };
    if checked.value.is_some() {
        let state = if needed > 0 { ChangeState::Waiting } else { ChangeState::Scheduled };
        let change = published.change.insert(control.registry.append(|id| proposal.change(id, state, needed))?);
        control.registry.put(&numbered(change.id), &proposal)?;
        (needed > 0).then(|| webhooks::raise(control, "approval_waiting", &change.id.to_string(), json!(change)));
    }
    Ok(published)
}

fn find(control: &Control, id: u64) -> Result<Change> {
    control.registry.get(&numbered(id))?.context(Missing(format!("change {id}")))
}

fn expect_open(change: &Change) -> Result<()> {
    ensure!(change.state.is_open(), Conflict(format!("change {} is {} already", change.id, json!(change.state))));
    Ok(())
}

fn store(control: &Control, change: &Change) -> Result<()> {
    control.registry.put(&numbered(change.id), change)?;
    if !change.state.is_open() {
        if let Some(proposal) =
            control.registry.get::<Proposal>(&numbered(change.id))?.filter(|_| change.version.is_none())
        {
            control.registry.put(&numbered(change.id), &Unmade(proposal.edits))?;
        }
        control.registry.remove::<Proposal>(&numbered(change.id))?;
    }
    if matches!(change.state, ChangeState::Failed | ChangeState::RolledBack) {
        tracing::warn!(
            change = change.id,
            "change {} did not go live: {}",
            change.id,
            change.cause.as_deref().unwrap_or_default()
        );
        webhooks::raise(control, "change_failed", &change.id.to_string(), json!(change));
    }
    Ok(())
}

pub(super) async fn approve(control: &Arc<Control>, id: u64, by: &str) -> Result<Change> {
    {
        let (_turn, mut change) = (control.turn.lock().await, find(control, id)?);
        expect_open(&change)?;
        ensure!(change.author != by, Conflict("no one approves their own change".into()));
        change.approved_by.extend(Some(by.to_owned()).filter(|by| !change.approved_by.contains(by)));
        if change.approved_by.len() >= change.approvals_needed {
            change.state = ChangeState::Scheduled;
        }
        store(control, &change)?;
    }
    apply_due(control).await.and_then(|()| find(control, id))
}

/// Of a canary, this is a rollback.
pub(super) async fn reject(control: &Arc<Control>, id: u64, by: &str) -> Result<Change> {
    if find(control, id)?.state == ChangeState::Canary {
        return canary::end(control, id, Err(format!("`{by}` rolled it back"))).await;
    }
    let (_turn, change) = (control.turn.lock().await, find(control, id)?);
    expect_open(&change)?;
    let change = Change { state: ChangeState::Rejected, cause: Some(format!("by `{by}`")), ..change };
    store(control, &change).map(|()| change)
}

/// For an author who has lost their token.
pub(super) async fn reject_all_of(control: &Arc<Control>, author: &str, by: &str) -> Result<()> {
    for key in control.registry.keys::<Proposal>()? {
        if let Some(change) = control.registry.get::<Change>(&key)?.filter(|change| change.author == author) {
            reject(control, change.id, by).await?;
        }
    }
    Ok(())
}

/// Whether a change that waits has this text anywhere.
pub(super) fn any_mentions(control: &Control, text: &str) -> Result<bool> {
    Ok(control.registry.all::<Proposal>()?.iter().any(|(_, proposal)| json!(proposal).to_string().contains(text)))
}

/// If one is running, also one that was being compiled.
pub(super) async fn end_canary(control: &Arc<Control>, cause: &str) -> Result<()> {
    let running = (control.turn.lock().await, control.canary.borrow().as_ref().map(|canary| canary.change)).1;
    match running {
        Some(id) => canary::end(control, id, Err(cause.into())).await.map(drop),
        None => Ok(()),
    }
}

pub(super) async fn promote(control: &Arc<Control>, id: u64) -> Result<Change> {
    canary::end(control, id, Ok(())).await
}

/// Call this often. While a canary runs, they go on waiting.
pub(super) async fn apply_due(control: &Arc<Control>) -> Result<()> {
    let is_due = |change: &Change| {
        let at = change.at.as_ref().and_then(|at| at.parse::<jiff::Timestamp>().ok());
        change.state == ChangeState::Scheduled && at.is_none_or(|at| Second::from(at) <= now())
    };
    for key in control.registry.keys::<Proposal>()? {
        if !control.registry.get(&key)?.is_some_and(|change| is_due(&change)) || control.canary.borrow().is_some() {
            continue;
        }
        let turn = Turn::take(control).await?;
        let (Some(change), Some(mut proposal)) =
            (control.registry.get(&key)?.filter(is_due), control.registry.get::<Proposal>(&key)?)
        else {
            continue;
        };
        proposal.edits = proposal.edits.into_iter().map(|edit| turn.objects.rebased(edit)).collect();
        let cause = match turn.apply(proposal, Some(change.clone())).await {
            Ok(published) => published.first_error(),
            Err(error) => Some(format!("{error:#}")),
        };
        cause
            .map(|cause| store(control, &Change { state: ChangeState::Failed, cause: Some(cause), ..change }))
            .transpose()?;
    }
    Ok(())
}

/// Call this at a start. A canary does not outlast its server.
pub(super) fn recover(control: &Control) -> Result<()> {
    let recent = control.registry.page::<Change>(None, MAX_WAITING)?;
    recent.into_iter().filter(|change| change.state == ChangeState::Canary).try_for_each(|change| {
        store(control, &Change { state: ChangeState::RolledBack, cause: Some("the server restarted".into()), ..change })
    })
}
