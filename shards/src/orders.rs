//! Carries out what the control plane asks of a shard.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use adshard_engine::blocks::Blocks;
use adshard_engine::decision::Billing;
use adshard_engine::device::{User, UserKey};
use adshard_engine::event::{Epoch, Keyring};
use adshard_engine::partition::{Partition, ShardId};
use adshard_net::runtime;
use adshard_net::server::Leaving;
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::oneshot::Sender;

use crate::exchange::{Comparisons, DebugTrace, Echo, Sounding};
use crate::shard::{Capture, Shard, now};
use crate::state::{BatchNumber, Change, Job, Known, Live, Parcel, Solicited, Unchanged};
use crate::stats::{Pulse, ShardMetrics, ShardStats};
use crate::timing::Trace;

/// Each is carried out between two requests.
pub(crate) enum Command {
    Serve(Live, Sender<()>),
    UseKeys(Keyring, Sender<()>),
    Block(Option<Arc<Blocks>>, Sender<()>),
    Ping(Sender<()>),
    Stats(Sender<ShardStats>),
    Metrics(Sender<ShardMetrics>),
    Pulse(Sender<Pulse>),
    /// Decisions by partition.
    Loads(Sender<Vec<u64>>),
    TakeTraces(Sender<Vec<Trace>>),
    DebugTrace(u128, Sender<Option<DebugTrace>>),
    Comparisons(Sender<Comparisons>),
    /// Hand over the ad requests that were captured, and go on as this says.
    Capture(Option<Capture>, Sender<Vec<Bytes>>),
    Inspect(Option<User>, Sender<(Option<Known>, Billing)>),
    /// The answer comes once they are durable.
    Change(Vec<(User, Change)>, Sender<Result<(), Unchanged>>),
    /// The notes of single memberships in some partitions.
    Singles(Vec<Partition>, Sender<Vec<(UserKey, Vec<u8>)>>),
    /// Ask for an ad request's bids, as a test.
    Rehearse(Job, Sender<Option<(Live, Solicited)>>),
    /// The same of one DSP, by its ID.
    Sound(Box<(Job, String, Echo)>, Sender<Result<Sounding, String>>),
    FlushLog(Sender<()>),
    /// The answer is whether the disk took it.
    CloseSegment(Sender<bool>),
    /// Send no more notices of these partitions, and answer when none is under way.
    Settle(Vec<Partition>, Sender<()>),
    Route(Vec<Partition>, ShardId, Sender<()>),
    /// With whether all that the journal has of them is durable.
    Release(Vec<Partition>, ShardId, Sender<(Parcel, bool)>),
    Acquire(Parcel, Epoch, Sender<()>),
    /// Finish the requests under way, and keep answering other shards.
    Leave(Leaving, Sender<()>),
    /// Write the holds in this epoch, close the journal and end. The answer is whether the disk took it all.
    Stop(Option<Epoch>, Sender<bool>),
}

/// An answer that cannot be sent is one that no one waits for any more.
fn tell<T>(answer: Sender<T>, value: T) {
    drop(answer.send(value));
}

impl Shard {
    fn tell_later<T: 'static>(self: &Rc<Self>, answer: Sender<T>, work: impl AsyncFnOnce(&Shard) -> T + 'static) {
        let shard = self.clone();
        drop(runtime::spawn(async move { tell(answer, work(&shard).await) }));
    }

    pub(crate) async fn is_durable(&self, batch: BatchNumber) -> bool {
        self.committer.send_soon(&self.state.borrow().batches);
        self.committer.outcome(&self.state, batch).await
    }

    pub(crate) fn obey(self: &Rc<Self>, command: Command) {
        let state = || self.state.borrow_mut();
        match command {
            Command::Serve(live, done) => {
                let is_new_catalog = state().switch_to(live);
                is_new_catalog.then(|| self.follow_catalog());
                tell(done, ());
            }
            Command::UseKeys(keyring, done) => {
                state().set_keys(keyring);
                tell(done, ());
            }
            Command::Block(blocks, done) => {
                state().decider.block(blocks);
                tell(done, ());
            }
            Command::Ping(done) => tell(done, ()),
            Command::Stats(answer) => tell(answer, self.stats()),
            Command::Metrics(answer) => {
                let (totals, stages) = state().totals();
                tell(answer, ShardMetrics { stats: self.stats(), totals, stages, dsps: self.exchange.dsp_health() });
            }
            Command::Pulse(answer) => {
                let (spend, dsps) = (state().spend(), self.exchange.dsp_health());
                let times = state().timings.pulse();
                tell(answer, Pulse { stats: self.stats(), spend, times, dsps });
            }
            Command::Loads(answer) => tell(answer, state().loads()),
            Command::TakeTraces(answer) => tell(answer, std::mem::take(&mut state().timings.traces)),
            Command::DebugTrace(id, answer) => tell(answer, self.exchange.watched.borrow().trace(id)),
            Command::Comparisons(answer) => tell(answer, self.exchange.watched.borrow().comparisons.clone()),
            Command::Capture(next, answer) => {
                tell(answer, self.capture.replace(next).map(|it| it.bodies).unwrap_or_default())
            }
            Command::Inspect(user, answer) => {
                let known = user.map(|user| state().known_of(user, now()));
                tell(answer, (known, state().batches.billing()));
            }
            Command::Change(changes, answer) => {
                let batch = state().change(&changes, now());
                self.tell_later(answer, async move |shard| {
                    shard.is_durable(batch?).await.then_some(()).ok_or(Unchanged::JournalFailing)
                });
            }
            Command::Singles(partitions, answer) => {
                let state = self.state.borrow();
                tell(answer, partitions.into_iter().flat_map(|partition| state.singles(partition, now())).collect());
            }
            Command::Rehearse(job, answer) => self.tell_later(answer, async move |shard| {
                AssertUnwindSafe(shard.exchange.rehearse(&job)).catch_unwind().await.ok().flatten()
            }),
            Command::Sound(asked, answer) => self.tell_later(answer, async move |shard| {
                let (job, dsp, echo) = *asked;
                let sounding = AssertUnwindSafe(shard.exchange.sound(&job, &dsp, echo)).catch_unwind().await;
                sounding.unwrap_or_else(|_| Err("internal error; the server's log has the cause".into()))
            }),
            Command::FlushLog(done) => {
                self.logger.send(&mut state().log);
                tell(done, ());
            }
            Command::CloseSegment(answer) => {
                let batch = state().close_segment();
                self.tell_later(answer, async move |shard| shard.is_durable(batch).await);
            }
            Command::Settle(partitions, done) => {
                self.tell_later(done, async |shard| shard.exchange.courier.settle(partitions).await)
            }
            Command::Route(partitions, owner, done) => {
                state().route(&partitions, owner);
                self.run_parked();
                tell(done, ());
            }
            Command::Release(partitions, to, answer) => {
                let (parcel, batch) = state().release(&partitions, to, now());
                self.exchange.courier.forget_settled();
                self.tell_later(answer, async move |shard| (parcel, shard.is_durable(batch).await));
            }
            Command::Acquire(parcel, epoch, done) => {
                state().acquire(parcel, epoch);
                self.run_parked();
                tell(done, ());
            }
            Command::Leave(leaving, done) => {
                self.tell_later(done, async move |shard| shard.server.drain(leaving).await)
            }
            Command::Stop(epoch, done) => self.stop.set(Some((epoch, done))),
        }
    }

    fn stats(&self) -> ShardStats {
        let (state, connections) = (self.state.borrow(), self.server.counts());
        ShardStats {
            shard: self.placement.id,
            cpu: self.placement.cpu,
            node: self.placement.node,
            partitions: state.owned.len(),
            counters: state.counters,
            cpu_seconds: runtime::thread_cpu_time().as_secs_f64(),
            queue_delay_seconds: state.shedder.delay.as_secs_f64(),
            shed_share: state.shedder.share,
            address: self.placement.address,
            io: self.placement.driver.to_string(),
            catalog_version: state.version(),
            journal_failing: state.batches.billing() == Billing::Stopped,
            users: state.counts.users.count(),
            user_bytes: state.counts.users.bytes(),
            attribution_bytes: state.counts.attribution.bytes(),
            note_bytes: state.counts.notes.bytes(),
            owed_notices: state.counts.notices.ads().len(),
            lost_log_entries: self.logger.lost(),
            checks: self.exchange.check_counts(),
            connections: connections.open,
            connections_refused: connections.refused,
            connections_timed_out: connections.timed_out,
        }
    }
}
