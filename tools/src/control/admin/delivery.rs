//! Whether each campaign is on pace, and what holds it back in the traffic of the last few minutes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::budget::{Pace, Progress};
use adshard_engine::decision::{self, Funnels, Standing};
use adshard_engine::reason::Reason;
use adshard_engine::time::Second;
use adshard_shards::Live;
use adshard_storage::log::Log;
use adshard_storage::reports::{Dimension, Reports, Selection, Value};
use axum::Json;
use axum::extract::State;
use futures_util::future::try_join_all;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::{Params, Refusal};
use crate::control::Control;
use crate::control::api::{CampaignQuery, Delivery};
use crate::report::rounded;

/// The newest decisions in the log are explained, up to this many and this age.
const MAX_DECISIONS: usize = 5000;
const MAX_AGE_SECONDS: u32 = 3600;
/// Few enough that fetching them is no pause for a shard.
const USERS_AT_ONCE: usize = 32;

pub(super) async fn list(
    State(control): State<Arc<Control>>,
    Params(query): Params<CampaignQuery>,
) -> Result<Json<Vec<Delivery>>, Refusal> {
    let (Live { snapshot, knowledge, .. }, blocks) = (control.whole().await?, control.blocks.lock().await.clone());
    spawn_blocking(move || {
        let entries = decision::entries(snapshot.root(), query.campaign.as_deref()).map_err(Refusal::bad_request)?;
        let only = query.campaign.and(entries.first().copied());
        let (mut empty, now) = (Funnels::new(&snapshot, &knowledge, only), SystemTime::now().into());
        empty.block(blocks);
        let funnels = funnels(&control, empty, now)?;
        let today = snapshot.calendar().moment(now).day();
        let selection = Selection { days: today..=today, ..Selection::by(&[Dimension::Slot]) };
        let asked =
            Reports::open(&control.folder)?.groups(&selection)?.into_iter().filter(|group| group.totals.requests() > 0);
        let asked: HashSet<_> = asked
            .filter_map(
                |group| if let [Value::Label(id)] = &group.values[..] { snapshot.root().find_slot(id) } else { None },
            )
            .collect();
        let delivery = |entry: u32| {
            let campaign = &snapshot.root().campaigns[entry as usize];
            let mut slots = snapshot.root().sources[entry as usize].slots.iter();
            let has_traffic = slots.any(|slot| asked.contains(&(slot.to_native() as usize)));
            delivery(
                &campaign.id,
                &control.ledger.progress(campaign, snapshot.calendar(), now),
                funnels.of(entry),
                has_traffic,
            )
        };
        let mut all: Vec<_> = entries.into_iter().map(delivery).collect();
        all.sort_unstable_by(|a, b| a.campaign.cmp(&b.campaign));
        Ok(Json(all))
    })
    .await?
}

fn funnels<'s>(control: &Control, mut funnels: Funnels<'s>, now: Second) -> anyhow::Result<Funnels<'s>> {
    let mut left = MAX_DECISIONS;
    for file in Log::of(&control.folder).files()?.rev() {
        let (file, mut is_done) = (file?, false);
        let recent = file.decisions_backwards().take_while(|logged| {
            is_done = logged.at.second.plus(MAX_AGE_SECONDS) < now;
            !is_done
        });
        let mut recent: Vec<_> = recent.take(left).collect();
        left -= recent.len();
        recent.retain(|logged| funnels.wants(logged));
        for some in recent.chunks(USERS_AT_ONCE) {
            let users = try_join_all(some.iter().map(|logged| control.fleet.inspect(logged.user())));
            for (logged, (user, billing)) in some.iter().zip(Handle::current().block_on(users)?) {
                funnels.add(
                    logged,
                    Standing { user: user.map(|known| known.record), ledger: &control.ledger, billing, now },
                );
            }
        }
        if is_done || left == 0 {
            break;
        }
    }
    Ok(funnels)
}

fn delivery(
    campaign: &str,
    progress: &Progress<'_>,
    (sampled, outcomes): (u32, BTreeMap<Option<Reason>, f64>),
    has_traffic: bool,
) -> Delivery {
    // Most requests fail most campaigns' targeting. That is to blame only where nothing else is.
    let losses = outcomes
        .iter()
        .filter_map(|(&reason, &weight)| Some((reason.filter(|&reason| reason != Reason::Targeting)?, weight)));
    let worst = losses.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(reason, _)| reason);
    let is_unknown = sampled == 0 && has_traffic;
    let wants_more = !is_unknown && (progress.pace == Pace::Behind || !outcomes.contains_key(&None));
    let supply = if outcomes.contains_key(&Some(Reason::Targeting)) { Reason::Targeting } else { Reason::NoTraffic };
    let requests: f64 = outcomes.values().sum();
    let share = |(reason, weight): (Option<Reason>, f64)| {
        (reason.map_or("served".into(), |reason| reason.to_string()), rounded(weight / requests))
    };
    Delivery {
        campaign: campaign.into(),
        pace: progress.pace,
        limit: progress.limit.map(|gauge| gauge.limit.to_string()),
        delivered: progress.limit.map(|gauge| rounded(gauge.delivered)),
        due: progress.limit.and_then(|gauge| gauge.due).map(rounded),
        held_back_by: progress.stop().or(worst).or(wants_more.then_some(supply)),
        sampled,
        outcomes: outcomes.into_iter().map(share).collect(),
    }
}
