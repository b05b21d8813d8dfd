//! Plays clients against a server while its disk fails, its messages are reordered, and it is killed and restarted.
//!
//! Each step is one thing that some thread could do next, drawn at random. Each seed draws its own mix of faults.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use adshard_engine::event::{Epoch, EventKind};
use adshard_engine::time::{SECONDS_PER_DAY, Second};
use adshard_net::server::Reply;
use adshard_shards::state::{Answer, BatchNumber, Elsewhere, Live, SegmentLimits};
use adshard_storage::DataFolder;
use anyhow::{Context, Result, anyhow, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::clients::{Call, Clients, HOLD_SECONDS, SMALL_GOAL, catalog};
use crate::disk::{Faults, FaultyDisk, Syncs};
use crate::invariants::Report;
use crate::server::{Plan, Server, live};

const STEPS: usize = 1500;
/// Ten minutes before midnight in the catalog's time zone.
const START: Second = Second(20_000 * SECONDS_PER_DAY + 3 * 3600 - 600);
const MAX_SHARDS: usize = 4;

pub struct Run {
    /// What happened, in words. A seed always gives the same.
    pub steps: Vec<String>,
    pub outcome: Result<()>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Call,
    Deliver,
    Commit,
    KeepHouse,
    Wait,
    Tend,
    Check,
    Publish,
    BreakDisk,
    MendDisk,
    LightFuse,
    Stop,
}

/// The most weight that a seed may give each.
const WEIGHTS: [(Step, u32); 12] = [
    (Step::Call, 300),
    (Step::Deliver, 600),
    (Step::Commit, 700),
    (Step::KeepHouse, 60),
    (Step::Wait, 30),
    (Step::Tend, 8),
    (Step::Check, 4),
    (Step::Publish, 5),
    (Step::BreakDisk, 6),
    (Step::MendDisk, 40),
    (Step::LightFuse, 8),
    (Step::Stop, 2),
];

#[derive(Clone, Copy, Debug)]
enum Message {
    Job(Call),
    /// Serve the version that was published last.
    Switch,
}

struct Simulation {
    rng: StdRng,
    now: Second,
    disk: FaultyDisk,
    folder: DataFolder,
    versions: [Live; 2],
    published: usize,
    server: Server,
    epoch: Epoch,
    /// Each is on its way to a shard, in no order.
    messages: Vec<(usize, Message)>,
    waiting: Vec<(usize, BatchNumber, Call, Reply)>,
    clients: Clients,
    steps: Vec<String>,
}

pub fn run(seed: u64, syncs: Syncs) -> Run {
    let mut simulation = match Simulation::new(seed, syncs) {
        Ok(simulation) => simulation,
        Err(error) => return Run { steps: Vec::new(), outcome: Err(error) },
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| simulation.play().and_then(|()| simulation.finish())));
    Run { steps: simulation.steps, outcome: outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) }
}

fn plan(epoch: Epoch, rng: &mut StdRng) -> Plan {
    let segments = SegmentLimits { bytes: 1 << rng.random_range(8..15), seconds: rng.random_range(1..600) };
    let retention = Duration::from_secs([0, 100, 100_000][rng.random_range(0..3)]);
    Plan { epoch, shards: rng.random_range(1..=MAX_SHARDS), segments, retention }
}

impl Simulation {
    fn new(seed: u64, syncs: Syncs) -> Result<Simulation> {
        let (mut rng, disk) = (StdRng::seed_from_u64(seed), FaultyDisk::new(!seed, syncs)?);
        let (folder, lifetime) =
            (DataFolder::on(Arc::new(disk.clone()), "data"), ["5m", "48h", "48h"][rng.random_range(0..3)]);
        let versions = [live(&catalog(false, lifetime))?, Live { version: 2, ..live(&catalog(true, lifetime))? }];
        let (epoch, clients) = (Epoch(0).next(START), Clients::new(&versions[0], &mut rng)?);
        let server = Server::start(&folder, &versions[0], &plan(epoch, &mut rng), &mut rng)?;
        let (published, messages, waiting, steps) = Default::default();
        Ok(Simulation {
            rng,
            now: START,
            disk,
            folder,
            versions,
            published,
            server,
            epoch,
            messages,
            waiting,
            clients,
            steps,
        })
    }

    fn note(&mut self, what: std::fmt::Arguments<'_>) {
        self.steps.push(format!("{:>5} s  {what}", self.now.0 - START.0));
    }

    fn any_shard(&mut self) -> usize {
        self.rng.random_range(0..self.server.shards.len())
    }

    fn play(&mut self) -> Result<()> {
        let weights =
            WEIGHTS.map(|(step, most)| (step, self.rng.random_range(if most > 10 { most / 3 } else { 0 }..=most)));
        for _ in 0..STEPS {
            let step = weights.choose_weighted(&mut self.rng, |&(_, weight)| weight)?.0;
            self.take(step)?;
            if self.disk.lock().is_dead {
                self.clients.crashed();
                self.restart()?;
            }
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result<()> {
        let (shard, now) = (self.any_shard(), self.now);
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(now.0.into());
        self.disk.lock().now = time;
        match step {
            Step::Call => self.messages.push((shard, Message::Job(self.clients.invent(&mut self.rng)))),
            Step::Deliver => self.deliver()?,
            Step::Commit => self.server.shards[shard].commit(now),
            Step::KeepHouse => {
                self.server.shards[shard].state.sweep(now);
                self.server.shards[shard].state.flush(now);
            }
            Step::Wait => self.now = now.plus([1, 1, 2, 9, 30, 200][self.rng.random_range(0..6)]),
            Step::Tend => {
                let outcome = self.server.archive.tend(self.versions[0].snapshot.calendar(), time);
                self.note(format_args!("reports, checkpoint and retention: {outcome:?}"));
            }
            Step::Check => Report::read(&self.folder)?.check(&self.clients)?,
            Step::Publish => {
                self.published = 1 - self.published;
                self.messages.extend((0..self.server.shards.len()).map(|shard| (shard, Message::Switch)));
            }
            Step::BreakDisk | Step::MendDisk | Step::LightFuse => self.change_faults(step),
            Step::Stop => self.stop().and_then(|()| self.restart())?,
        }
        self.answer_waiting()
    }

    fn change_faults(&mut self, step: Step) {
        let (old, rng) = (self.disk.lock().faults, &mut self.rng);
        let faults = match step {
            Step::BreakDisk if rng.random() => Faults { is_full: true, ..old },
            Step::BreakDisk => Faults { failing_syncs: rng.random_range(0.2..=1.0), ..old },
            Step::LightFuse => Faults { fuse: Some(rng.random_range(0..20)), ..old },
            _ => Faults { fuse: old.fuse, ..Faults::default() },
        };
        self.disk.lock().faults = faults;
        self.note(format_args!("{faults:?}"));
    }

    fn deliver(&mut self) -> Result<()> {
        if self.messages.is_empty() {
            return Ok(());
        }
        let (shard, message) = self.messages.swap_remove(self.rng.random_range(0..self.messages.len()));
        let state = &mut self.server.shards[shard].state;
        let Message::Job(call) = message else {
            state.switch_to(self.versions[self.published].clone());
            self.note(format_args!("shard {shard} serves version {}", 1 + self.published));
            return Ok(());
        };
        match state.run(&self.clients.job(call)?, self.now) {
            Err(Elsewhere(owner)) => self.messages.push((owner.index(), message)),
            Ok(Answer::Now(reply)) => self.answer(shard, call, reply, false)?,
            Ok(Answer::Auction) => anyhow::bail!("the catalog has no DSPs"),
            Ok(Answer::Committed(batch, reply)) => {
                self.note(format_args!("shard {shard} puts {call:?} in {batch:?}"));
                self.clients.taken(call);
                self.waiting.push((shard, batch, call, reply));
            }
        }
        Ok(())
    }

    fn answer(&mut self, shard: usize, call: Call, reply: Reply, is_durable: bool) -> Result<()> {
        let (version, ads) = (self.server.shards[shard].state.version(), self.clients.ads.len());
        let outcome = self.clients.answered(call, reply, is_durable, self.now, version.into());
        let served =
            self.clients.ads.get(ads).map(|ad| format!(" with ad {ads} of {}", ad.campaign)).unwrap_or_default();
        self.note(format_args!("shard {shard} answers {call:?}{served}{}", if is_durable { ", durably" } else { "" }));
        outcome
    }

    fn answer_waiting(&mut self) -> Result<()> {
        for (shard, batch, call, reply) in std::mem::take(&mut self.waiting) {
            match self.server.shards[shard].state.batches.outcome(batch) {
                Some(is_durable) => self.answer(shard, call, Answer::settled(reply, is_durable), is_durable)?,
                None => self.waiting.push((shard, batch, call, reply)),
            }
        }
        Ok(())
    }

    /// As on SIGTERM. If the disk fails meanwhile, that is as good as a crash.
    fn stop(&mut self) -> Result<()> {
        self.note(format_args!("stopping"));
        let mut is_whole = true;
        for shard in &mut self.server.shards {
            let last = shard.state.stop(self.now);
            while shard.state.batches.outcome(last).is_none() {
                shard.commit(self.now);
            }
            is_whole &= shard.state.batches.outcome(last) == Some(true);
        }
        if !is_whole {
            self.clients.crashed();
        }
        self.answer_waiting()
    }

    /// A start may fail on a faulty disk, and die too. On a sound one it must work.
    fn restart(&mut self) -> Result<()> {
        self.messages.clear();
        self.waiting.clear();
        loop {
            let (is_power_cut, mut platter) = (self.rng.random(), self.disk.lock());
            if is_power_cut {
                platter.cut_power();
            }
            if platter.is_dead && self.rng.random_ratio(1, 3) {
                platter.faults.fuse = Some(self.rng.random_range(0..10));
            }
            platter.is_dead = false;
            let faults = platter.faults;
            drop(platter);
            self.epoch = self.epoch.next(self.now);
            let plan = plan(self.epoch, &mut self.rng);
            self.note(format_args!("power cut: {is_power_cut}; starting {} shards with {faults:?}", plan.shards));
            match Server::start(&self.folder, &self.versions[self.published], &plan, &mut self.rng) {
                Ok(server) => {
                    self.server = server;
                    return Report::read(&self.folder)?.check(&self.clients);
                }
                Err(_) if faults.is_full || faults.failing_syncs > 0.0 || self.disk.lock().is_dead => {
                    self.disk.lock().faults = Faults::default();
                }
                Err(error) => return Err(error.context("the server cannot start")),
            }
        }
    }

    /// Runs until every call has been answered.
    fn settle(&mut self, calls: Vec<Call>) -> Result<()> {
        self.messages.extend(calls.into_iter().map(|call| (0, Message::Job(call))));
        for _ in 0..100 * STEPS {
            if self.messages.is_empty() && self.waiting.is_empty() {
                return Ok(());
            }
            self.take(Step::Deliver).and_then(|()| self.take(Step::Commit))?;
        }
        Err(anyhow!("calls are left unanswered on a sound disk"))
    }

    /// With the disk mended, clients send everything again, and one user asks for all that is left of a small goal.
    fn finish(&mut self) -> Result<()> {
        self.disk.lock().faults = Faults::default();
        self.note(format_args!("the disk is sound for good"));
        self.server.shards.iter_mut().for_each(|shard| (0..3).for_each(|_| shard.commit(self.now)));
        self.settle(self.clients.retries())?;
        self.now = self.now.plus(3 * HOLD_SECONDS);
        self.server.shards.iter_mut().for_each(|shard| _ = shard.state.sweep(self.now));
        for _ in 0..SMALL_GOAL {
            self.settle(vec![Call::Ask { user: 0, slot: "small" }])?;
            let ad = self.clients.ads.len().checked_sub(1).context("nothing was served")?;
            self.settle(vec![Call::Fire { ad, kind: EventKind::Impression }])?;
        }
        self.stop().and_then(|()| self.restart())?;
        let report = Report::read(&self.folder)?;
        ensure!(report.billed_impressions("small") == SMALL_GOAL, "part of a goal is stranded");
        report.check_served(&self.clients)
    }
}
