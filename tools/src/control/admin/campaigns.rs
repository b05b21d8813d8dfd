//! Campaigns with how they stand, read from the ledger alone so that it stays quick for any catalog.

use adshard_engine::blocks::Blocks;
use adshard_engine::budget::{Pace, Progress};
use adshard_engine::snapshot::Snapshot;
use adshard_engine::snapshot::layout::ArchivedCampaign;
use adshard_engine::time::Second;
use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::access::Caller;
use super::{Answer, Named, Params, Refusal, Shared, objects};
use crate::control::api::{Page, PageQuery, SearchQuery, Stand, StandQuery};
use crate::control::{Control, now};
use crate::report::{local_time, rounded};

/// Every campaign is without impressions for a while after midnight.
const QUIET_MINUTES: u16 = 60;

struct Standing<'s> {
    progress: Progress<'s>,
    stand: Stand,
    attention: Option<&'static str>,
}

impl<'s> Standing<'s> {
    fn of(
        control: &Control,
        (snapshot, blocks): (&Snapshot, Option<&Blocks>),
        campaign: &'s ArchivedCampaign,
    ) -> Standing<'s> {
        let (calendar, now) = (snapshot.calendar(), now());
        let (progress, at) = (control.ledger.progress(campaign, calendar, now), calendar.moment(now));
        let is_for_today = progress.limit.is_some_and(|gauge| gauge.limit.meter().is_daily());
        let stand = match progress.pace {
            _ if campaign.is_draft => Stand::Draft,
            _ if now >= campaign.schedule.end.get() => Stand::Ended,
            _ if campaign.paused => Stand::Paused,
            _ if blocks.is_some_and(|blocks| blocks.stop(campaign)) => Stand::Blocked,
            Pace::NotStarted => Stand::Scheduled,
            Pace::Complete if !is_for_today => Stand::Complete,
            _ => Stand::Running,
        };
        let is_idle =
            || at.minute_of_week() % (24 * 60) >= QUIET_MINUTES && !control.ledger.has_shown(campaign, at.day());
        let attention = match (stand, progress.pace) {
            (Stand::Blocked, _) => Some("blocked"),
            (Stand::Running, Pace::Behind) => Some("behind"),
            (Stand::Running, Pace::Complete) => Some("spent_today"),
            (Stand::Running, _) if is_idle() => Some("idle"),
            (Stand::Complete, _) if campaign.schedule.end.get() != Second::NEVER => Some("spent"),
            _ => None,
        };
        Standing { progress, stand, attention }
    }

    fn is(&self, wanted: Stand) -> bool {
        self.stand == wanted || wanted == Stand::Attention && self.attention.is_some()
    }

    fn shown(&self) -> Value {
        let gauge = self.progress.limit;
        json!({
            "state": self.stand,
            "attention": self.attention,
            "pace": self.progress.pace,
            "limit": gauge.map(|gauge| gauge.limit.to_string()),
            "delivered": gauge.map(|gauge| rounded(gauge.delivered)),
            "due": gauge.and_then(|gauge| gauge.due).map(rounded),
        })
    }
}

pub(super) async fn list(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Params(query): Params<PageQuery>,
    Params(SearchQuery { search }): Params<SearchQuery>,
    Params(StandQuery { state, advertiser, slot }): Params<StandQuery>,
) -> Answer<Page<Value>> {
    let ((_, all), snapshot) = (control.objects().await?, control.snapshot());
    let blocks = control.blocks.lock().await.clone();
    spawn_blocking(move || {
        let standing = |campaign| Standing::of(&control, (&snapshot, blocks.as_deref()), campaign);
        let exactly =
            [("advertiser", advertiser), ("slots", slot)].into_iter().filter_map(|(key, it)| Some((key, it?)));
        let found = objects::search(&all, "campaigns", &caller, search.as_deref(), exactly);
        let is_in = |id: &str, state| snapshot.find_campaign(id).is_some_and(|it| standing(it).is(state));
        query.page_by_id(found.filter(|id| state.is_none_or(|state| is_in(id, state))), |id| {
            let campaign = snapshot.find_campaign(id);
            let (impressions, clicks, spend) = campaign.map(|it| control.ledger.totals(it)).unwrap_or_default();
            json!({
                "id": id,
                "object": all.get("campaigns", Some(id)),
                "standing": campaign.map(|it| standing(it).shown()),
                "billed": { "impressions": impressions, "clicks": clicks, "spend": spend.to_string() },
            })
        })
    })
    .await?
}

pub(super) async fn pacing(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(id): Named<String>,
) -> Answer<Value> {
    let is_own = control.objects().await?.1.get("campaigns", Some(&id)).is_some_and(|object| caller.owns(&object));
    let (blocks, snapshot) = (control.blocks.lock().await.clone(), control.snapshot());
    let campaign = snapshot.find_campaign(&id).filter(|_| is_own);
    let campaign = campaign.ok_or_else(|| Refusal::not_found(format!("campaign `{id:.64}`")))?;
    let lines = control.ledger.lines(campaign, snapshot.calendar(), now()).into_iter().map(|line| {
        let point = |&(at, share)| json!({ "time": local_time(snapshot.calendar().moment(at)), "due": rounded(share) });
        json!({
            "limit": line.limit.to_string(),
            "measure": line.limit.column(),
            "amount": line.limit.amount() as f64 / 1e9,
            "due": rounded(line.due_now),
            "is_daily": line.limit.meter().is_daily(),
            "points": Value::from_iter(line.points.iter().map(point)),
        })
    });
    let lines = Value::from_iter(lines);
    Ok(Json(
        json!({ "standing": Standing::of(&control, (&snapshot, blocks.as_deref()), campaign).shown(), "lines": lines }),
    ))
}
