//! Plays a whole day of traffic against one evenly paced campaign, on two shards.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use adshard_engine::budget::TrafficShape;
use adshard_engine::event::Epoch;
use adshard_engine::time::{SECONDS_PER_DAY, Second};
use adshard_net::ads;
use adshard_net::server::Reply;
use adshard_shards::state::{Answer, Elsewhere, Job, SegmentLimits};
use adshard_storage::DataFolder;
use anyhow::{Result, bail};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Poisson, Zipf};

use crate::disk::{FaultyDisk, Syncs};
use crate::server::{Plan, Server, job, live};

/// Requests in each local hour, in proportion.
const HOURS: [u64; 24] =
    [30, 18, 11, 8, 8, 14, 32, 58, 72, 76, 78, 84, 92, 86, 80, 80, 84, 90, 98, 112, 124, 118, 92, 56];
const QUARTERS: usize = 96;
const QUARTER_SECONDS: u32 = 900;
const SHOWN: f64 = 0.7;
const USERS: usize = 20_000;
const MIDNIGHT: Second = Second(20_000 * SECONDS_PER_DAY);

#[derive(Clone, Copy)]
pub enum Knowledge {
    Learned,
    /// It is told the true shape of a day.
    Oracle,
}

/// All but the error are shares of the goal.
#[derive(Debug)]
pub struct Outcome {
    /// Root mean square of each quarter's distance from the plan, over the plan's mean.
    pub error: f64,
    pub delivered: f64,
    pub overspent: f64,
    pub unbilled: f64,
}

/// The share of a usual day's requests that falls in a quarter of an hour.
fn usual(quarter: usize) -> f64 {
    HOURS[quarter / 4] as f64 / HOURS.iter().sum::<u64>() as f64 / 4.0
}

/// A day's requests by quarter, as shares of a usual day's. One day in five has two hours at triple or at a fifth.
fn traffic(rng: &mut StdRng) -> Result<[f64; QUARTERS]> {
    let (scale, noise) = (rng.sample(LogNormal::new(0.0, 0.15)?), LogNormal::new(0.0, 0.10)?);
    let mut quarters = std::array::from_fn(|quarter| usual(quarter) * scale * rng.sample(noise));
    if rng.random_bool(0.2) {
        let (first, factor) = (rng.random_range(0..=QUARTERS - 8), if rng.random() { 3.0 } else { 0.2 });
        quarters[first..first + 8].iter_mut().for_each(|quarter| *quarter *= factor);
    }
    Ok(quarters)
}

fn start(goal: u32, rng: &mut StdRng) -> Result<Server> {
    let live = live(&format!(
        "{{slots: {{id: s}}, campaigns: {{id: c, advertiser: a, slots: s, tier: guaranteed, price: {{cpm: 2}},
          goal: {{daily: {{impressions: {goal}}}}}, creatives: {{id: r, landing_url: 'https://example.com/'}}}}}}"
    ))?;
    let plan = Plan { epoch: Epoch(1), shards: 2, segments: SegmentLimits::default(), retention: Duration::ZERO };
    Server::start(&DataFolder::on(Arc::new(FaultyDisk::new(0, Syncs::Honoured)?), "data"), &live, &plan, rng)
}

fn run(server: &mut Server, job: &Job, now: Second) -> Result<Reply> {
    let answer = server.shards[0]
        .state
        .run(job, now)
        .or_else(|Elsewhere(owner)| server.shards[owner.index()].state.run(job, now));
    let Ok(Answer::Now(reply) | Answer::Committed(_, reply)) = answer else { bail!("a job needs a second hop") };
    Ok(reply)
}

pub fn play(seed: u64, knowledge: Knowledge) -> Result<Outcome> {
    let mut rng = StdRng::seed_from_u64(seed);
    let goal = rng.random_range(10_000..=100_000_u32);
    let supply = f64::from(goal) / rng.random_range(0.05..0.40) / SHOWN;
    let by_hour =
        |day: [f64; QUARTERS]| std::array::from_fn(|hour| (day[hour * 4..][..4].iter().sum::<f64>() * supply) as u64);
    let past = (0..TrafficShape::DAYS).map(|_| traffic(&mut rng).map(by_hour)).collect::<Result<Vec<_>>>()?;
    let (today, mut server) = (traffic(&mut rng)?, start(goal, &mut rng)?);
    server.ledger.shape.learn(if let Knowledge::Learned = knowledge { &past } else { &[HOURS] });

    let ask = |user| job(ads::PATH, format!(r#"{{"device":{{"id":"{user}"}},"slots":[{{"id":"s"}}]}}"#));
    let (asks, activity) = ((0..USERS).map(ask).collect::<Result<Vec<_>>>()?, Zipf::new(USERS as f64, 0.8)?);
    let (delay, click_rate) = (LogNormal::new(2_f64.ln(), 1.5)?, rng.sample(LogNormal::new(0.01_f64.ln(), 0.7)?));
    let (mut awaited, mut billed, mut unbilled) = (BinaryHeap::new(), [0; QUARTERS], 0);
    for second in 0..SECONDS_PER_DAY {
        let (now, quarter) = (MIDNIGHT.plus(second), (second / QUARTER_SECONDS) as usize);
        for _ in 0..rng.sample(Poisson::new(today[quarter] * supply / f64::from(QUARTER_SECONDS))?) as u32 {
            let Reply::Json(_, body) = run(&mut server, &asks[rng.sample(activity) as usize - 1], now)? else {
                continue;
            };
            let urls = str::from_utf8(&body.0)?.split('"').filter(|text| text.starts_with("/v1/"));
            let events = if rng.random_bool(SHOWN) { 1 + usize::from(rng.random_bool(click_rate)) } else { 0 };
            for url in urls.take(events) {
                awaited.push(Reverse((second.saturating_add(rng.sample(delay).round() as u32), url.to_owned())));
            }
        }
        while awaited.peek().is_some_and(|Reverse((due, _))| *due <= second) {
            let Some(Reverse((_, url))) = awaited.pop() else { break };
            let refused =
                |server: &Server| server.shards.iter().map(|shard| shard.state.counters.unbilled_events).sum::<u64>();
            let before = refused(&server);
            if run(&mut server, &job(&url, String::new())?, now)? == Reply::NoContent {
                *(if refused(&server) == before { &mut billed[quarter] } else { &mut unbilled }) += 1;
            }
        }
        for state in server.shards.iter_mut().map(|shard| &mut shard.state) {
            state.sweep(now);
            state.log = Default::default();
            // The disk is not on trial here.
            if let Some(batch) = state.take_batch(now) {
                state.batches.written(batch);
            }
        }
    }
    Ok(grade(goal.into(), billed.map(f64::from), unbilled.into()))
}

fn grade(goal: f64, billed: [f64; QUARTERS], unbilled: f64) -> Outcome {
    let total: f64 = billed.iter().sum();
    let squares: f64 =
        billed.iter().enumerate().map(|(quarter, billed)| (billed - goal * usual(quarter)).powi(2)).sum();
    Outcome {
        error: (squares / QUARTERS as f64).sqrt() / (goal / QUARTERS as f64),
        delivered: total / goal,
        overspent: (total - goal).max(0.0) / goal,
        unbilled: unbilled / goal,
    }
}
