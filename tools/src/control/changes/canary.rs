//! Tries a version on some shards, and compares them with the others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use adshard_engine::catalog::objects::Objects;
use adshard_engine::partition::ShardId;
use adshard_shards::ShardStats;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Turn, find, store};
use crate::control::api::{CanaryPlan, Change, ChangeState};
use crate::control::catalogs::Staged;
use crate::control::vault::Vault;
use crate::control::{Conflict, Control, Mistake};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// On each side, before anything is concluded.
const MIN_DECISIONS: f64 = 200.0;
/// It is looked at many times, so chance must be very unlikely each time.
const MIN_DEVIATIONS: f64 = 4.0;
const MIN_ERRORS: f64 = 5.0;
const TOLERATED_ERROR_RATE: f64 = 0.001;

pub(in crate::control) struct Canary {
    pub change: u64,
    pub shards: Vec<ShardId>,
    pub staged: Staged,
    objects: Objects,
    vault: Vault,
    /// How it compares so far.
    evidence: Value,
}

impl Canary {
    pub(in crate::control) fn evidence_of(&self, change: u64) -> Option<Value> {
        (self.change == change).then(|| self.evidence.clone())
    }
}

/// Sums over some shards.
#[derive(Clone, Copy, Default)]
struct Side {
    decisions: f64,
    errors: f64,
    filled: f64,
    /// And of its squares.
    worth: [f64; 2],
}

impl Side {
    fn since(before: &[ShardStats], now: &[ShardStats], is_meant: impl Fn(ShardId) -> bool) -> Side {
        let pairs = before.iter().zip(now).filter(|(stats, _)| is_meant(stats.shard));
        pairs.map(|(before, now)| (before.counters, now.counters)).fold(Side::default(), |sum, (before, now)| Side {
            decisions: sum.decisions + (now.decisions - before.decisions) as f64,
            errors: sum.errors + (now.errors - before.errors) as f64,
            filled: sum.filled + (now.filled - before.filled) as f64,
            worth: [sum.worth[0] + now.worth - before.worth, sum.worth[1] + now.worth_squared - before.worth_squared],
        })
    }

    fn shown(self) -> Value {
        let [fill_rate, worth] = [self.filled, self.worth[0]].map(|sum| sum / self.decisions);
        json!({ "requests": self.decisions, "errors": self.errors, "fill_rate": fill_rate, "rpm": worth * 1e3 })
    }

    /// For each decision, with the variance of that.
    fn mean(&self, [sum, squares]: [f64; 2]) -> [f64; 2] {
        let mean = sum / self.decisions;
        [mean, (squares / self.decisions - mean * mean).max(0.0) / self.decisions]
    }
}

/// The error says what is worse. `Ok(false)` is that there has been too little traffic to tell.
fn judge(canary: Side, others: Side, tolerance: f64) -> Result<bool, String> {
    let [ours, theirs] = [canary, others].map(|side| side.errors / (side.errors + side.decisions).max(1.0));
    if canary.errors >= MIN_ERRORS && ours > theirs * 2.0 + TOLERATED_ERROR_RATE {
        return Err(format!("{:.1}% of its requests failed, against {:.1}%", ours * 100.0, theirs * 100.0));
    }
    if canary.decisions.min(others.decisions) < MIN_DECISIONS {
        return Ok(false);
    }
    let fill = [canary, others].map(|side| side.mean([side.filled; 2]));
    for (what, [[ours, of_ours], [theirs, of_theirs]]) in
        [("fill rate", fill), ("revenue for each request", [canary, others].map(|side| side.mean(side.worth)))]
    {
        if theirs - ours > (theirs * tolerance).max(MIN_DEVIATIONS * (of_ours + of_theirs).sqrt()) {
            return Err(format!("its {what} was {:.1}% below the other shards'", (1.0 - ours / theirs) * 100.0));
        }
    }
    Ok(true)
}

pub(super) fn shards(control: &Control, plan: CanaryPlan) -> Result<Vec<ShardId>> {
    let table = control.fleet.table();
    let working = Vec::from_iter(control.fleet.ids().filter(|&shard| table.owned_by(shard).next().is_some()));
    ensure!(
        plan.shards < working.len(),
        Mistake::new("a canary needs other shards to be compared with, and drained ones do not count")
    );
    Ok(working[working.len() - plan.shards..].into())
}

/// Call this with the turn.
pub(super) async fn begin(
    control: &Arc<Control>,
    change: u64,
    (staged, objects): (Staged, Objects),
    (plan, shards): (CanaryPlan, Vec<ShardId>),
) -> Result<()> {
    control.canary.send_replace(Some(Canary {
        change,
        shards: shards.clone(),
        staged,
        objects,
        vault: Vault::read(&control.registry)?,
        evidence: Value::Null,
    }));
    control.switch(|_, _| ()).await?;
    tracing::info!(
        change,
        "change {change} is running as a canary on {}",
        crate::output::counted(shards.len(), "shard")
    );
    let (control, before, began) = (control.clone(), control.fleet.stats().await?, Instant::now());
    let watch = async move {
        while control.canary.borrow().as_ref().is_some_and(|canary| canary.change == change) {
            tokio::time::sleep(LOOK_EVERY).await;
            let now = control.fleet.stats().await?;
            let [canary, others] =
                [true, false].map(|is| Side::since(&before, &now, |shard| shards.contains(&shard) == is));
            let seconds_left = u64::from(plan.seconds).saturating_sub(began.elapsed().as_secs());
            let sides = [canary, others].map(Side::shown);
            control.canary.send_modify(|running| {
                let evidence = || json!({ "shards": shards, "seconds_left": seconds_left, "canary": sides[0], "others": sides[1] });
                running.iter_mut().filter(|it| it.change == change).for_each(|it| it.evidence = evidence());
            });
            match judge(canary, others, plan.tolerance) {
                Ok(has_passed) if !has_passed || seconds_left > 0 => {}
                verdict => drop(end(&control, change, verdict.map(drop)).await?),
            }
        }
        anyhow::Ok(())
    };
    tokio::spawn(async { watch.await.inspect_err(|error| tracing::error!("a canary cannot be watched: {error:#}")) });
    Ok(())
}

/// Puts it on every shard, or on none for the cause that is given.
pub(super) fn end(
    control: &Arc<Control>,
    id: u64,
    verdict: Result<(), String>,
) -> futures_util::future::BoxFuture<'_, Result<Change>> {
    Box::pin(async move {
        let (turn, mut change, mut taken) = (Turn::take(control).await?, find(control, id)?, None);
        control.canary.send_modify(|canary| taken = canary.take_if(|canary| canary.change == id));
        let Canary { staged, objects, vault, .. } =
            taken.context(Conflict(format!("change {id} is not running as a canary")))?;
        let accept = || control.catalogs.store().accept_trial(staged.live.version).map_err(|error| error.to_string());
        change.cause = verdict.and_then(|()| accept()).err();
        change.state = if change.cause.is_none() { ChangeState::Live } else { ChangeState::RolledBack };
        match change.cause {
            None => drop(turn.go_live(staged, objects).await?),
            Some(_) => control.switch(|_, _| ()).await?,
        }
        store(control, &change)?;
        // An overlap may have ended meanwhile.
        while change.cause.is_none()
            && vault != Vault::read(&control.registry)?
            && !super::compile_whole(control).await?
        {}
        Ok(change)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loss_that_is_both_large_and_beyond_chance_fails() {
        let side = |decisions: f64, errors, fill: f64, price: f64| {
            let filled = decisions * fill;
            Side { decisions, errors, filled, worth: [filled * price, filled * price * price] }
        };
        let verdict = |canary| judge(canary, side(1e6, 10.0, 0.5, 2.0), 0.1).map_err(|cause| cause[..12].to_owned());
        assert_eq!(verdict(side(100.0, 0.0, 0.0, 2.0)), Ok(false));
        assert_eq!([side(300.0, 1.0, 0.42, 2.0), side(1e6, 10.0, 0.47, 2.0)].map(verdict), [Ok(true), Ok(true)]);
        let failing = [side(1e4, 0.0, 0.42, 9.0), side(1e4, 0.0, 0.5, 1.5), side(0.0, 9.0, 0.0, 0.0)];
        assert_eq!(
            failing.map(verdict),
            ["its fill rat", "its revenue ", "100.0% of it"].map(|cause| Err(cause.into()))
        );
    }
}
