//! All that one shard owns, and what a request does to it. There is no I/O here.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use adshard_engine::budget::{Ledger, Wallet};
use adshard_engine::counts::Counts;
use adshard_engine::decision::{Billing, Circumstances, Decider};
use adshard_engine::device::User;
use adshard_engine::event::{AdId, Claims, Entry, Epoch, Event, EventKind, Token};
use adshard_engine::frequency::Record;
use adshard_engine::partition::{PARTITIONS, Partition, PartitionTable, ShardId};
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_net::ads::Unread;
use adshard_net::server::Reply;
use adshard_net::{ads, event_url};
use adshard_storage::{Secrets, journal};
use bytes::Bytes;
use http::{StatusCode, Uri};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::commit::FULL_BATCH_BYTES;
use crate::stats::Counters;
use crate::tally::Tally;

const SWEPT_POCKETS: usize = 1024;

/// The catalog version that is being served.
#[derive(Clone)]
pub struct Live {
    pub version: u32,
    pub snapshot: Arc<Snapshot>,
}

/// A request, in a form that can be passed to its owner.
pub(crate) enum Job {
    Ads { body: Bytes, local_ip: IpAddr },
    Event { kind: EventKind, partition: Partition, uri: Uri },
}

/// The job belongs to this other shard.
pub(crate) struct Elsewhere(pub ShardId);

pub(crate) enum Answer {
    Now(Reply),
    /// To be given once the journal is durable as far as it has been written.
    Committed(Reply),
}

impl Answer {
    /// What is answered in place of `reply` if the disk fails. Whoever clicked should still arrive.
    pub(crate) fn uncommitted(reply: Reply) -> Reply {
        match reply {
            Reply::Redirect(_) => reply,
            _ => Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the event cannot be recorded now; send it again later"),
        }
    }
}

/// What a job is given besides the state.
pub(crate) struct Surroundings<'a> {
    pub now: Second,
    pub billing: Billing,
    /// Journal entries are appended here.
    pub batch: &'a mut Vec<u8>,
}

/// What event URLs begin with.
#[derive(Clone)]
pub(crate) enum UrlBase {
    Public(String),
    /// The shared port, at the address that the request came to. The URL is kept for the address seen last.
    Local(SocketAddr, String),
}

impl UrlBase {
    pub(crate) fn local(address: SocketAddr) -> UrlBase {
        UrlBase::Local(address, format!("http://{address}"))
    }

    fn seen_from(&mut self, local_ip: IpAddr) -> &str {
        if let UrlBase::Local(address, _) = *self
            && address.ip() != local_ip
        {
            *self = UrlBase::local(SocketAddr::new(local_ip, address.port()));
        }
        let (UrlBase::Public(url) | UrlBase::Local(_, url)) = self;
        url
    }
}

/// What every shard of a server starts from.
#[derive(Clone)]
pub(crate) struct Setup {
    pub table: PartitionTable,
    pub epoch: Epoch,
    pub secrets: Secrets,
    pub url_base: UrlBase,
    pub user_bytes: usize,
    pub shards: usize,
    pub ledger: Arc<Ledger>,
}

pub(crate) struct State {
    id: ShardId,
    setup: Setup,
    pub owned: Vec<Partition>,
    live: Live,
    pub counters: Counters,
    pub counts: Counts,
    wallet: Wallet,
    tally: Tally,
    /// By partition.
    next_serials: Vec<u64>,
    rng: StdRng,
    decider: Decider,
    record: Record,
    token: Token,
    labels: Vec<u8>,
}

impl State {
    pub(crate) fn new(id: ShardId, setup: Setup, live: Live, mut counts: Counts, rng: StdRng) -> State {
        counts.users.set_limit(setup.user_bytes);
        State {
            id,
            owned: setup.table.owned_by(id).collect(),
            live,
            counters: Counters::default(),
            counts,
            tally: Tally::default(),
            wallet: Wallet::new(setup.ledger.clone(), setup.shards),
            next_serials: vec![0; PARTITIONS],
            rng,
            decider: Decider::default(),
            record: Record::default(),
            token: Token::default(),
            labels: Vec::new(),
            setup,
        }
    }

    pub(crate) fn version(&self) -> u32 {
        self.live.version
    }

    /// Appends the requests and ads that have been counted since the last time.
    pub(crate) fn write_tally(&mut self, batch: &mut Vec<u8>) {
        self.tally.write(&self.live.snapshot, batch);
    }

    pub(crate) fn switch_to(&mut self, live: Live, batch: &mut Vec<u8>) {
        self.write_tally(batch);
        self.live = live;
        self.wallet.return_leases();
    }

    pub(crate) fn run(&mut self, job: &Job, around: Surroundings<'_>) -> Result<Answer, Elsewhere> {
        match job {
            Job::Ads { body, local_ip } => {
                let (mut request, mut user) = (AdRequest::default(), None);
                let read = ads::read_routed(body, &mut request, |device| {
                    let user = *user.insert(device.user(&self.setup.secrets.salt));
                    self.expect_owned(user.partition).map(|()| self.counts.users.prefetch_place(user))
                });
                match read {
                    Ok(()) => Ok(Answer::Now(self.serve(&request, user, *local_ip, around))),
                    Err(Unread::Bad(error)) => {
                        Ok(Answer::Now(Reply::error(StatusCode::BAD_REQUEST, &error.to_string())))
                    }
                    Err(Unread::Stopped(elsewhere)) => Err(elsewhere),
                }
            }
            Job::Event { kind, partition, uri } => {
                self.expect_owned(*partition)?;
                Ok(self.count(
                    *kind,
                    *partition,
                    uri.query().and_then(event_url::read_token).unwrap_or_default(),
                    around,
                ))
            }
        }
    }

    fn expect_owned(&self, partition: Partition) -> Result<(), Elsewhere> {
        let owner = self.setup.table.owner(partition);
        if owner == self.id { Ok(()) } else { Err(Elsewhere(owner)) }
    }

    fn serve(
        &mut self,
        request: &AdRequest<'_>,
        user: Option<User>,
        local_ip: IpAddr,
        around: Surroundings<'_>,
    ) -> Reply {
        let Surroundings { now, billing, batch } = around;
        // Without an ID there is no owner. One partition takes all such ads, which keeps its serials dense.
        let partition = user.map_or(self.owned[0], |user| user.partition);
        let snapshot = &*self.live.snapshot;
        let user = user.filter(|_| snapshot.root().has_caps).inspect(|&user| self.counts.users.prefetch_record(user));
        let resolved = self.decider.resolve(snapshot, request);
        if let Some(user) = user {
            self.counts.users.load(user, now, &mut self.record);
            self.counters.user_state_full += u64::from(!self.record.has_room());
        }
        let at = snapshot.calendar().moment(now);
        let circumstances =
            Circumstances { user: user.and(Some(&mut self.record)), funds: &mut self.wallet, billing, now: at };
        let decision = self.decider.decide(resolved, circumstances, &mut self.rng);
        if let Some(user) = user.filter(|_| decision.ads.iter().any(|ad| ad.caps().next().is_some())) {
            self.counts.users.store(user, &self.record);
        }
        self.counts.users.keep_up(now);
        self.tally.count(&decision, at, snapshot, batch);
        self.counters.decisions += 1;
        self.counters.filled += u64::from(!decision.ads.is_empty());

        let first_serial = self.next_serials[partition.index()];
        self.next_serials[partition.index()] += decision.ads.len() as u64;
        let expires = now.plus(snapshot.root().settings.token_seconds.to_native() + 1);
        let base = self.setup.url_base.seen_from(local_ip);
        let body = ads::write_response(self.rng.random(), request, &decision, |out, (nth, ad), kind| {
            let (caps, limits) = (ad.caps_on(kind), ad.limits_on(kind));
            let claims = Claims {
                ad: AdId { partition, epoch: self.setup.epoch, serial: first_serial + nth as u64 },
                expires,
                held_until: decision.held_until,
                counted: user.map(|user| (user.key, &*caps)),
                labels: ad.place.labels(snapshot.root(), &mut self.labels),
                price: ad.price_of(kind),
                limits: &limits,
                served: at.day(),
                redirect: if kind == EventKind::Click { &ad.creative.redirect } else { "" },
            };
            event_url::write_up_to_token(out, base, kind, partition);
            self.token.seal(&self.setup.secrets.keyring, kind, &claims, &mut self.rng, out);
        });
        Reply::Json(StatusCode::OK, body)
    }

    fn count(&mut self, kind: EventKind, partition: Partition, token: &str, around: Surroundings<'_>) -> Answer {
        let Some(claims) = self.token.open(&self.setup.secrets.keyring, kind, partition, token.as_bytes()) else {
            self.counters.forged_events += 1;
            return Answer::Now(Reply::error(
                StatusCode::BAD_REQUEST,
                "this URL was altered, or is not from this server",
            ));
        };
        let Claims { ad, expires, held_until, labels, price, limits, .. } = claims;
        let reply = if kind == EventKind::Click { Reply::redirect(claims.redirect) } else { Reply::NoContent };
        if around.now >= expires {
            self.counters.expired_events += 1;
            let gone = || Reply::error(StatusCode::GONE, "this impression URL has expired");
            return Answer::Now(if kind == EventKind::Click { reply } else { gone() });
        }
        if around.billing == Billing::Stopped {
            self.counters.refused_events += 1;
            return Answer::Now(Answer::uncommitted(reply));
        }
        if !self.counts.see(ad, kind, expires) {
            self.counters.repeated_events += 1;
            // The first may still be on its way to the disk.
            return Answer::Committed(reply);
        }

        let snapshot = &*self.live.snapshot;
        let (at, counted) = (
            snapshot.calendar().moment(around.now),
            claims.counted.map(|(key, caps)| (key, bytemuck::cast_slice(caps))),
        );
        let mut event = Event { ad, kind, at, labels, price, is_billed: false, expires, held_until, counted };
        event.is_billed =
            self.wallet.bill(&event.charge(), around.now, |owner, meter| snapshot.root().limit(owner, meter, limits));
        self.wallet.release(limits, claims.served, held_until, around.now);
        self.counters.count(&event, self.counts.confirm(&event, snapshot.calendar()));
        self.tally.write(snapshot, around.batch);
        journal::encode(&Entry::Event(event), around.batch);
        Answer::Committed(reply)
    }

    /// Every hold, in batches of journal entries, for the next start.
    pub(crate) fn holds(&self, now: Second) -> Vec<Vec<u8>> {
        let (mut full, mut batch) = (Vec::new(), Vec::new());
        let mut write = |entry: &Entry<'_>| {
            journal::encode(entry, &mut batch);
            full.extend((batch.len() >= FULL_BATCH_BYTES).then(|| std::mem::take(&mut batch)));
        };
        self.counts.for_each_hold(now, &mut write);
        let inherited = if self.id == ShardId(0) { self.setup.ledger.take_inherited(now) } else { Vec::new() };
        self.wallet.holds(now).chain(inherited).for_each(|hold| write(&Entry::BudgetHold(hold)));
        full.push(batch);
        full
    }

    pub(crate) fn record_of(&self, user: User, now: Second) -> Record {
        let mut record = Record::default();
        self.counts.users.load(user, now, &mut record);
        record
    }

    /// Reclaims a little of what has expired, and returns whether much more is waiting.
    pub(crate) fn sweep(&mut self, now: Second) -> bool {
        self.wallet.sweep(now, SWEPT_POCKETS);
        self.counts.sweep(now)
    }
}
