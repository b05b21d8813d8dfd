//! The last hour of the server's traffic, kept in memory for live charts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use adshard_engine::money::Money;
use adshard_engine::time::Second;
use adshard_shards::{Histogram, Pulse};
use anyhow::Result;
use serde_json::{Value, json};

use super::alerts::{self, Alert, Condition};
use crate::control::{Control, now};

pub(in crate::control) const EVERY: Duration = Duration::from_secs(2);
pub(in crate::control) const MAX_MINUTES: usize = 60;
const IN_A_MINUTE: usize = 60 / EVERY.as_secs() as usize;
const MAX_POINTS: usize = 90;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub requests: u64,
    filled: u64,
    impressions: u64,
    clicks: u64,
    pub refused: u64,
    pub errors: u64,
    pub user_state_full: u64,
    spend: u128,
    times: Histogram,
}

impl Counts {
    fn of(shards: &[Pulse]) -> Counts {
        let mut all = Counts::default();
        for Pulse { stats, spend, times, .. } in shards {
            all.requests += stats.counters.decisions;
            all.filled += stats.counters.filled;
            all.impressions += stats.counters.impressions;
            all.clicks += stats.counters.clicks;
            all.refused += stats.counters.overloaded + stats.counters.shed;
            all.errors += stats.counters.errors;
            all.user_state_full += stats.counters.user_state_full;
            all.spend += spend;
            all.times.add(times);
        }
        all
    }

    fn since(&self, old: &Counts) -> Counts {
        Counts {
            requests: self.requests - old.requests,
            filled: self.filled - old.filled,
            impressions: self.impressions - old.impressions,
            clicks: self.clicks - old.clicks,
            refused: self.refused - old.refused,
            errors: self.errors - old.errors,
            user_state_full: self.user_state_full - old.user_state_full,
            spend: self.spend - old.spend,
            times: self.times.since(&old.times),
        }
    }

    pub(super) fn fill(&self) -> Option<f64> {
        (self.requests > 0).then(|| self.filled as f64 / self.requests as f64)
    }
}

struct Sample {
    /// The clock may be set, so lengths of time are from the instant.
    at: (Second, Instant),
    /// Since the start.
    counts: Counts,
    alerts: usize,
}

#[derive(Default)]
pub(in crate::control) struct Recent {
    samples: VecDeque<Sample>,
    alerts: Vec<Alert>,
    dsps: BTreeMap<String, Line>,
}

/// One DSP's, over all shards.
#[derive(Default)]
struct Line {
    times: Histogram,
    in_flight: usize,
    open_breakers: usize,
}

/// Call this [`EVERY`] so often.
pub(in crate::control) async fn take(control: &Arc<Control>) -> Result<()> {
    let (shards, at, owned) = (control.fleet.pulse().await?, (now(), Instant::now()), control.clone());
    let condition = tokio::task::spawn_blocking(move || Condition::of(&owned)).await??;
    let (counts, recent) = (Counts::of(&shards), &mut *control.recent.lock().await);
    let before = |nth: usize| recent.samples.get(nth).map_or(counts, |sample| sample.counts);
    let minute_ago = before(recent.samples.len().saturating_sub(IN_A_MINUTE));
    recent.alerts = alerts::of(&condition, &shards, &counts.since(&minute_ago), &minute_ago.since(&before(0)));
    recent.samples.push_back(Sample { at, counts, alerts: recent.alerts.len() });
    recent.samples.drain(..recent.samples.len().saturating_sub(MAX_MINUTES * IN_A_MINUTE + 1));
    recent.dsps.clear();
    for dsp in shards.into_iter().flat_map(|shard| shard.dsps) {
        let line = recent.dsps.entry(dsp.id).or_default();
        line.times.add(&dsp.times);
        line.in_flight += dsp.in_flight;
        line.open_breakers += usize::from(dsp.is_cut_off);
    }
    Ok(())
}

fn quantiles(times: &Histogram) -> Value {
    json!({ "p50": times.quantile(0.5), "p99": times.quantile(0.99) })
}

impl Recent {
    pub(in crate::control) fn of_last(&self, minutes: usize) -> Value {
        let samples = Vec::from_iter(self.samples.iter().rev().take(minutes * IN_A_MINUTE + 1));
        let step = samples.len().div_ceil(MAX_POINTS + 1).max(1);
        let point = |newest: usize| {
            let (new, old) = (samples[newest], samples.get(newest + step)?);
            let counts = new.counts.since(&old.counts);
            Some(json!({
                "time": new.at.0.timestamp().to_string(),
                "seconds": (new.at.1 - old.at.1).as_secs_f64(),
                "requests": counts.requests,
                "filled": counts.filled,
                "impressions": counts.impressions,
                "clicks": counts.clicks,
                "spend": Money::from_nanos(counts.spend).to_string(),
                "latency": quantiles(&counts.times),
                "alerts": samples[newest..newest + step].iter().map(|sample| sample.alerts).max(),
            }))
        };
        let dsps = self.dsps.iter().map(|(id, Line { times, in_flight, open_breakers })| {
            json!({ "id": id, "in_flight": in_flight, "open_breakers": open_breakers, "latency": quantiles(times) })
        });
        let points = (0..samples.len()).step_by(step).rev().filter_map(point);
        json!({ "points": Value::from_iter(points), "alerts": self.alerts, "dsps": Value::from_iter(dsps) })
    }
}
