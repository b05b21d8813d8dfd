//! Tells the catalog's webhooks of what needs a person. Each call is stored first, and tried for a day.

use std::sync::Arc;

use adshard_engine::budget::Pace;
use adshard_engine::signature;
use adshard_engine::time::{SECONDS_PER_DAY, Second};
use adshard_storage::registry::Record;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::control::{Control, now};

/// Under-delivery is told of once this much is due, and this share of that is missing.
const LEAST_DUE: f64 = 0.05;
const LEAST_MISSING: f64 = 0.1;
const LONGEST_WAIT_SECONDS: u32 = 600;
/// In one look. The rest follow in the next.
const MAX_RAISED: usize = 200;

/// Under its webhook, its event and what it is about, so that nothing is told twice.
#[derive(Serialize, Deserialize)]
struct Call {
    webhook: String,
    body: String,
    raised: Second,
    due: Second,
}

impl Record for Call {
    const KIND: &str = "call";
}

/// Under the key of its call: when it was last seen to be so.
#[derive(Serialize, Deserialize)]
struct Told(Second);

impl Record for Told {
    const KIND: &str = "told";
}

/// Returns whether it was news to any webhook.
pub(in crate::control) fn raise(control: &Control, event: &str, about: &str, details: Value) -> bool {
    let (snapshot, mut is_news) = (control.snapshot(), false);
    let webhooks = snapshot.root().inventory.entrance.webhooks.iter();
    for webhook in webhooks.filter(|it| it.events.is_empty() || it.events.iter().any(|known| known == event)) {
        let key = format!("{}/{event}/{about}", webhook.id);
        let mut store = || {
            let told = control.registry.get::<Told>(&key)?;
            if told.is_none() {
                let body =
                    json!({ "id": key, "event": event, "time": now().timestamp().to_string(), "details": details });
                control.registry.put(
                    &key,
                    &Call { webhook: webhook.id.to_string(), body: body.to_string(), raised: now(), due: now() },
                )?;
                is_news = true;
            }
            let is_stale = told.is_none_or(|Told(at)| at.plus(SECONDS_PER_DAY) < now());
            is_stale.then(|| control.registry.put(&key, &Told(now()))).transpose().map(drop)
        };
        store().unwrap_or_else(|error| tracing::error!("webhook `{}` cannot be told of {event}: {error}", webhook.id));
    }
    is_news
}

/// For what no event announces. It blocks.
pub(in crate::control) fn look(control: &Control) -> Result<()> {
    let (snapshot, now) = (control.snapshot(), now());
    let (root, today) = (snapshot.root(), snapshot.calendar().local(now).date());
    if root.inventory.entrance.webhooks.is_empty() || snapshot.is_overlaid() {
        return Ok(());
    }
    let of_campaigns = root.campaigns.iter().filter_map(|campaign| {
        let progress = control.ledger.progress(campaign, snapshot.calendar(), now);
        let (gauge, id) = (progress.limit?, campaign.id.as_str());
        let is_short = gauge.due.is_some_and(|due| due >= LEAST_DUE && gauge.delivered < due * (1.0 - LEAST_MISSING));
        let (event, is_daily) = match progress.pace {
            Pace::Behind if is_short => ("under_delivery", true),
            Pace::Complete if now < campaign.schedule.end.get() => ("budget_spent", gauge.limit.meter().is_daily()),
            _ => return None,
        };
        let about = format!("{id}/{}{}", gauge.limit, if is_daily { format!("/{today}") } else { String::new() });
        Some((
            event,
            about,
            json!({ "campaign": id, "limit": gauge.limit.to_string(), "delivered": gauge.delivered, "due": gauge.due }),
        ))
    });
    let failed = control.keeper.statuses(root, None).into_iter().filter(|list| list.error.is_some());
    let of_lists = failed.map(|list| {
        ("import_failed", format!("{}/{today}", list.id), json!({ "audience": list.id, "error": list.error }))
    });
    of_lists
        .chain(of_campaigns)
        .filter(|(event, about, details)| raise(control, event, about, details.clone()))
        .take(MAX_RAISED)
        .count();
    let old = control.registry.all::<Told>()?.into_iter().filter(|(_, Told(at))| at.plus(3 * SECONDS_PER_DAY) < now);
    Ok(old.into_iter().try_for_each(|(key, _)| control.registry.remove::<Told>(&key).map(drop))?)
}

/// Webhooks are called side by side. After a failure, that one's other calls wait for the next time.
pub(in crate::control) async fn deliver(control: &Arc<Control>) -> Result<()> {
    let (snapshot, calls) = (control.snapshot(), control.registry.all::<Call>()?);
    let webhooks = &snapshot.root().inventory.entrance.webhooks;
    for (key, call) in &calls {
        if call.raised.plus(SECONDS_PER_DAY) < now() || webhooks.iter().all(|webhook| webhook.id != call.webhook) {
            tracing::warn!("webhook call `{key}` is given up");
            control.registry.remove::<Call>(key)?;
        }
    }
    let calls = &calls;
    let of_webhooks = webhooks.iter().map(|webhook| async move {
        for (key, call) in calls.iter().filter(|(_, call)| webhook.id == call.webhook && call.due <= now()) {
            let signed = signature::header(webhook.secrets.iter().map(|it| it.as_str()), now(), call.body.as_bytes());
            if let Err(error) =
                super::post(webhook.url.to_string(), vec![(signature::HEADER, signed)], call.body.clone()).await
            {
                (call.due == call.raised)
                    .then(|| tracing::warn!("webhook `{}` fails, and is tried again: {error:#}", webhook.id));
                let due = now().plus(now().0.saturating_sub(call.raised.0).clamp(1, LONGEST_WAIT_SECONDS));
                return control
                    .registry
                    .put(key, &Call { webhook: call.webhook.clone(), body: call.body.clone(), due, ..*call });
            }
            control.registry.remove::<Call>(key)?;
        }
        Ok(())
    });
    Ok(futures_util::future::try_join_all(Vec::from_iter(of_webhooks)).await.map(drop)?)
}
