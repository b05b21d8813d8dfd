//! All that one shard owns, and what a request does to it.
//!
//! There is no socket, disk or clock here. A shard's loop and the simulator both drive it: they hand it jobs and the
//! time, and carry its batches to the journal.

mod ads;
mod auction;
mod batches;
mod beacons;
mod cache;
mod conversions;
mod cookies;
mod door;
mod events;
mod feedback;
mod job;
mod moving;
mod notices;
mod people;
mod render;
mod rewards;
mod shedder;
mod tally;
mod totals;
mod turnstile;
mod urls;
mod web;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use adshard_engine::budget::{Ledger, RetiredLimits, Wallet};
use adshard_engine::counts::Counts;
use adshard_engine::decision::Decider;
use adshard_engine::enrich::{Enricher, Knowledge};
use adshard_engine::event::{AdId, Entry, Epoch, Keyring, Metric, PackedLabels, Token};
use adshard_engine::frequency::Record;
use adshard_engine::log::LogEntry;
use adshard_engine::partition::{PARTITIONS, Partition, PartitionTable, ShardId};
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_net::event_url::{self, Kind};
use adshard_net::server::Reply;
use adshard_storage::assets::AssetFiles;
use adshard_storage::journal::Batch;
use adshard_storage::{History, Secrets, StorageError, encode};
use http::StatusCode;
use rand::rngs::StdRng;

pub(crate) use ads::{Asking, Traffic};
pub use auction::Resumed;
pub use auction::Solicited;
pub(crate) use auction::{Called, Shape};
pub use batches::{BatchNumber, Batches, SegmentLimits};
pub use job::{Answer, Elsewhere, Job, Route, Web};
pub use moving::Parcel;
pub use people::{Change, Known, Unchanged};
pub use totals::{ByName, Totals};
pub use turnstile::Turnstile;
pub use urls::UrlBase;

use crate::stats::Counters;
use crate::timing::{Histogram, Timings};
use cache::Cache;
use tally::Tally;

const SWEPT_POCKETS: usize = 1024;

/// The catalog version and the audiences that are being served.
#[derive(Clone)]
pub struct Live {
    pub version: u32,
    pub snapshot: Arc<Snapshot>,
    pub retired: Arc<RetiredLimits>,
    pub knowledge: Arc<Knowledge>,
    /// False while the audiences that the server started with are still loading.
    pub is_ready: bool,
}

/// What every shard of a server starts from.
#[derive(Clone)]
pub struct Setup {
    pub table: PartitionTable,
    pub epoch: Epoch,
    pub secrets: Secrets,
    pub url_base: UrlBase,
    pub user_bytes: usize,
    pub shards: usize,
    pub segments: SegmentLimits,
    pub turnstile: Arc<Turnstile>,
    /// The HTML at `/`, which only the demo has.
    pub home_page: Option<&'static str>,
    pub assets: AssetFiles,
}

/// Entries for the log.
#[derive(Default)]
pub struct LogBatch {
    pub bytes: Vec<u8>,
    pub entries: u64,
}

impl LogBatch {
    #[inline]
    fn append(&mut self, entry: &LogEntry<'_>) {
        encode(entry, &mut self.bytes);
        self.entries += 1;
    }
}

#[derive(Clone, Copy, Default)]
struct Use {
    next_serial: u64,
    decisions: u64,
}

pub struct State {
    id: ShardId,
    setup: Setup,
    pub(crate) owned: Vec<Partition>,
    /// Counted on this shard alone, since each request takes a reference.
    pub(crate) live: Rc<Live>,
    pub counters: Counters,
    pub(crate) counts: Counts,
    pub(crate) ledger: Arc<Ledger>,
    wallet: Wallet,
    tally: Tally,
    pub batches: Batches,
    /// Whoever drives the state takes this away, now and then.
    pub log: LogBatch,
    /// Likewise these jobs for other shards. No one waits for their answers.
    pub outbox: Vec<(ShardId, Job)>,
    /// And these ads, whose billing notices may go once their batches are durable.
    pub owed: VecDeque<(BatchNumber, AdId)>,
    /// What we put there, and what callers did. They are apart, so that no caller can push ours out.
    caches: [Cache; 2],
    /// How many beacons came in this second.
    beacons: (Second, u32),
    /// By partition.
    uses: Vec<Use>,
    door: door::Door,
    pub(crate) shedder: shedder::Shedder,
    pub(crate) timings: Timings,
    rng: StdRng,
    enricher: Enricher,
    pub(crate) decider: Decider,
    record: Record,
    /// Two, since a click's ID is sealed from its open token.
    tokens: [Token; 2],
    labels: Vec<u8>,
}

impl State {
    /// With all that `history` has for the shard's partitions.
    pub fn restore(
        id: ShardId,
        setup: Setup,
        live: Live,
        history: &History,
        rng: StdRng,
    ) -> Result<State, StorageError> {
        let (owned, mut counts) = (Vec::from_iter(setup.table.owned_by(id)), Counts::default());
        counts.attribution.set_limit(setup.user_bytes / 2);
        owned.iter().try_for_each(|&partition| history.restore(partition, &mut counts, live.snapshot.calendar()))?;
        let owed = counts.notices.ads().map(|ad| (BatchNumber::default(), ad)).collect();
        let mut state = State {
            id,
            owned,
            live: live.into(),
            counters: Counters::default(),
            counts,
            ledger: history.ledger.clone(),
            wallet: Wallet::new(history.ledger.clone(), setup.shards),
            tally: Tally::default(),
            batches: Batches::new(setup.segments),
            log: LogBatch::default(),
            outbox: Vec::new(),
            owed,
            caches: [setup.user_bytes, setup.user_bytes / 16].map(Cache::new),
            beacons: (Second(0), 0),
            uses: vec![Use::default(); PARTITIONS],
            door: Default::default(),
            shedder: Default::default(),
            timings: Timings::default(),
            rng,
            enricher: Enricher::default(),
            decider: Decider::for_epoch(setup.epoch),
            record: Record::default(),
            tokens: Default::default(),
            labels: Vec::new(),
            setup,
        };
        state.limit_memory(state.setup.user_bytes);
        Ok(state)
    }

    pub fn version(&self) -> u32 {
        self.live.version
    }

    /// Returns whether its catalog is another.
    pub fn switch_to(&mut self, live: Live) -> bool {
        let is_new =
            live.version != self.live.version || live.snapshot.bytes().as_ptr() != self.live.snapshot.bytes().as_ptr();
        if is_new {
            self.write_tally();
            self.tally.totals.name_slots(self.live.snapshot.root());
            self.wallet.return_leases();
        }
        self.live = live.into();
        is_new
    }

    pub(crate) fn totals(&mut self) -> (Totals, [Histogram; 5]) {
        self.write_tally();
        self.tally.totals.name_slots(self.live.snapshot.root());
        (self.tally.totals.clone(), self.timings.stages)
    }

    /// In billionths, since the start.
    pub(crate) fn spend(&self) -> u128 {
        self.tally.totals.spend
    }

    /// So that the next checkpoint can have all that has happened.
    pub fn close_segment(&mut self) -> BatchNumber {
        self.write_tally();
        self.batches.close()
    }

    pub fn set_keys(&mut self, keyring: Keyring) {
        self.setup.secrets.keyring = keyring;
    }

    #[inline]
    pub fn run(&mut self, job: &Job, now: Second) -> Result<Answer, Elsewhere> {
        match *job {
            Job::Ads { .. } if self.live.snapshot.root().makes_calls() => Ok(Answer::Auction),
            Job::Web(ref web) => self.browse(web, now),
            Job::Ads { ref body, local_ip, client, ref envelope } => {
                self.serve(body, [local_ip, client], envelope.as_deref(), now)
            }
            Job::Resumed(_) => Ok(Answer::Auction),
            Job::Ready if self.live.is_ready => Ok(Answer::Now(Reply::ok(&serde_json::json!({ "ready": true })))),
            Job::Ready => Ok(Answer::Now(Reply::error(StatusCode::SERVICE_UNAVAILABLE, "audiences are still loading"))),
            Job::LinkedImpression(user, ref caps) => {
                self.expect_owned(user.partition).map(|()| self.count_linked(user, caps, now))?;
                Ok(Answer::Now(Reply::NoContent))
            }
            Job::Event { kind: Kind::Beacon(beacon), partition, ref uri } => {
                Ok(self.take_beacon(beacon, partition, event_url::read_token(uri.query().unwrap_or_default()), now))
            }
            Job::Event { kind, partition, ref uri } => {
                self.expect_owned(partition)?;
                Ok(self.take_event(kind, partition, uri.query().unwrap_or_default(), now))
            }
            Job::Beacons { ref body } => Ok(self.take_beacons(body, now)),
            Job::Conversion(ref request) => self.convert(request.0.query(), &request.1, now),
        }
    }

    fn tally_now(&mut self, labels: PackedLabels<'_>, metric: Metric, count: u64, now: Second) {
        self.tally.prepare(self.live.snapshot.calendar().moment(now), &self.live.snapshot, &mut self.batches);
        self.tally.count_labels(labels, metric, count);
    }

    fn write_tally(&mut self) {
        self.tally.write(&self.live.snapshot, &mut self.batches);
    }

    /// The next batch for the journal, if one is due. Tell `batches` how writing it goes.
    pub fn take_batch(&mut self, now: Second) -> Option<Batch> {
        self.batches.is_due().then(|| {
            self.write_tally();
            self.batches.take(now)
        })
    }

    /// Call this a few times a second. It makes what no one waits for due.
    pub fn flush(&mut self, now: Second) {
        self.write_tally();
        self.batches.commit();
        self.batches.watch(now);
    }

    /// Journals every hold for the next start, and returns the last batch. No job may come after this.
    pub fn stop(&mut self, now: Second) -> BatchNumber {
        self.write_tally();
        self.counts.for_each_hold(now, |entry| self.batches.append_in_parts(entry));
        let inherited = if self.id == ShardId(0) { self.ledger.take_inherited(now) } else { Vec::new() };
        let holds = self.wallet.holds(now).chain(inherited);
        holds.for_each(|hold| self.batches.append_in_parts(&Entry::BudgetHold(hold)));
        self.batches.close()
    }

    /// Reclaims a little of what has expired, and returns whether much more is waiting.
    pub fn sweep(&mut self, now: Second) -> bool {
        self.wallet.sweep(now, SWEPT_POCKETS);
        self.caches.iter_mut().for_each(|cache| cache.sweep(now));
        self.counts.sweep(now)
    }
}
