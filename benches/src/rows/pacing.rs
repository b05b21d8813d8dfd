//! Even pacing on simulated days, through the real decision and the real wallets, on virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use adshard_engine::budget::{Charge, Ledger, TrafficShape, Wallet};
use adshard_engine::catalog::{Format, check};
use adshard_engine::decision::{Billing, Circumstances, Decider};
use adshard_engine::event::EventKind;
use adshard_engine::snapshot::{Snapshot, compile};
use adshard_engine::time::{Moment, SECONDS_PER_DAY, Second};
use adshard_net::ads;
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Poisson};

use crate::Settings;
use crate::results::{Figure, Results, Target};

/// Requests in each local hour, in proportion.
const HOURS: [u64; 24] =
    [30, 18, 11, 8, 8, 14, 32, 58, 72, 76, 78, 84, 92, 86, 80, 80, 84, 90, 98, 112, 124, 118, 92, 56];
const QUARTERS: usize = 96;
const QUARTER_SECONDS: u32 = 900;
const SHOWN: f64 = 0.7;
const CAMPAIGN_DAYS: u64 = 200;
const MIDNIGHT: Second = Second(20_000 * SECONDS_PER_DAY);

/// The share of a usual day's requests that falls in a quarter of an hour.
fn usual(quarter: usize) -> f64 {
    HOURS[quarter / 4] as f64 / HOURS.iter().sum::<u64>() as f64 / 4.0
}

/// A day's requests by quarter, as shares of a usual day's. One day in five has two hours at triple or at a fifth.
fn day(rng: &mut StdRng) -> Result<[f64; QUARTERS]> {
    let (scale, noise) = (rng.sample(LogNormal::new(0.0, 0.15)?), LogNormal::new(0.0, 0.10)?);
    let mut quarters = std::array::from_fn(|quarter| usual(quarter) * scale * rng.sample(noise));
    if rng.random_bool(0.2) {
        let (first, factor) = (rng.random_range(0..=QUARTERS - 8), if rng.random() { 3.0 } else { 0.2 });
        quarters[first..first + 8].iter_mut().for_each(|quarter| *quarter *= factor);
    }
    Ok(quarters)
}

#[derive(Clone, Copy)]
enum Knowledge {
    Learned,
    /// It is told the true shape.
    Oracle,
}

struct Outcome {
    /// Root mean square of each quarter's distance from the plan, over the plan's mean.
    error: f64,
    delivered: f64,
    overspent: f64,
    unbilled: f64,
}

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let days = |knowledge| {
        (0..CAMPAIGN_DAYS).map(|day| simulate(settings.seed << 32 | day, knowledge)).collect::<Result<Vec<_>>>()
    };
    let (ours, oracle) = (days(Knowledge::Learned)?, days(Knowledge::Oracle)?);
    let mut add = |work: &str, figure: fn(&Outcome) -> f64, target| {
        let [ours, oracle] =
            [&ours, &oracle].map(|days| 100.0 * days.iter().map(figure).sum::<f64>() / days.len() as f64);
        let (peer, note) = (format!("oracle: {oracle:.2}%"), format!("mean of {CAMPAIGN_DAYS} simulated days"));
        results.add(Figure { work: work.into(), ours: format!("{ours:.2}%"), peer, result: (ours, "%"), target, note });
    };
    add("Even pacing, RMS error per 15 minutes", |day| day.error, Target::AtMost(2.8));
    add("Even pacing, delivered", |day| day.delivered, Target::AtLeast(99.5));
    add("Billed overspend", |day| day.overspent, Target::AtMost(0.0));
    add("Unbilled over-delivery", |day| day.unbilled, Target::AtMost(0.5));
    Ok(())
}

/// One campaign's day on two shards.
fn simulate(seed: u64, knowledge: Knowledge) -> Result<Outcome> {
    let (mut rng, ledger) = (StdRng::seed_from_u64(seed), Arc::<Ledger>::default());
    let goal = rng.random_range(10_000..=100_000_u32);
    let supply = f64::from(goal) / rng.random_range(0.05..0.40) / SHOWN;
    let by_hour =
        |day: [f64; QUARTERS]| std::array::from_fn(|hour| (day[hour * 4..][..4].iter().sum::<f64>() * supply) as u64);
    let past = (0..TrafficShape::DAYS).map(|_| day(&mut rng).map(by_hour)).collect::<Result<Vec<_>>>()?;
    ledger.shape.learn(if let Knowledge::Learned = knowledge { &past } else { &[HOURS] });

    let (snapshot, request) = (snapshot(goal)?, ads::read_request(br#"{"slots": [{"id": "s"}]}"#)?);
    let (mut wallets, mut decider) = ([(); 2].map(|()| Wallet::new(ledger.clone(), 2)), Decider::default());
    let (today, delay) = (day(&mut rng)?, LogNormal::new(2_f64.ln(), 1.5)?);
    let (mut awaited, mut sample, mut billed, mut unbilled) = (BinaryHeap::new(), None, [0.0; QUARTERS], 0.0);
    for second in 0..SECONDS_PER_DAY {
        let (now, quarter) = (Moment::utc(MIDNIGHT.plus(second)), (second / QUARTER_SECONDS) as usize);
        for _ in 0..rng.sample(Poisson::new(today[quarter] * supply / f64::from(QUARTER_SECONDS))?) as u32 {
            let (shard, resolved) = (rng.random_range(0..2), decider.resolve(&snapshot, &request));
            let circumstances = Circumstances { user: None, funds: &mut wallets[shard], billing: Billing::Open, now };
            let mut decision = decider.decide(resolved, circumstances, &mut rng);
            if let Some(ad) = decision.ads.pop().filter(|_| rng.random_bool(SHOWN)) {
                awaited.push((
                    Reverse(second.saturating_add(rng.sample(delay).round() as u32)),
                    shard,
                    decision.held_until,
                ));
                sample = Some(ad);
            }
        }
        while let Some((&(_, shard, held_until), ad)) =
            awaited.peek().filter(|(due, ..)| due.0 <= second).zip(sample.as_ref())
        {
            awaited.pop();
            let (kind, limits) = (EventKind::Impression, ad.limits_on(EventKind::Impression));
            let charge =
                Charge::new(ad.place.labels(snapshot.root(), &mut Vec::new()).unpack(), kind, ad.price_of(kind), now);
            let is_billed =
                wallets[shard].bill(&charge, now.second, |owner, meter| snapshot.root().limit(owner, meter, &limits));
            *(if is_billed { &mut billed[quarter] } else { &mut unbilled }) += 1.0;
            wallets[shard].release(&limits, now.day(), held_until, now.second);
        }
        wallets.iter_mut().for_each(|wallet| wallet.sweep(now.second, usize::MAX));
    }
    let (goal, total) = (f64::from(goal), billed.iter().sum::<f64>());
    let squares: f64 =
        billed.iter().enumerate().map(|(quarter, billed)| (billed - goal * usual(quarter)).powi(2)).sum();
    Ok(Outcome {
        error: (squares / QUARTERS as f64).sqrt() / (goal / QUARTERS as f64),
        delivered: total / goal,
        overspent: (total - goal).max(0.0) / goal,
        unbilled: unbilled / goal,
    })
}

fn snapshot(goal: u32) -> Result<Snapshot> {
    let catalog = format!(
        "{{slots: {{id: s}}, campaigns: {{id: c, advertiser: a, slots: s, tier: guaranteed, price: {{cpm: 2}},
          goal: {{daily: {{impressions: {goal}}}}}, creatives: {{id: r, landing_url: 'https://example.com/'}}}}}}"
    );
    check(&catalog, Format::Yaml, MIDNIGHT, compile).value.map(Snapshot::from).context("the catalog is refused")
}
