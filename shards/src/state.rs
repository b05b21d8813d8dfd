//! All that one shard owns, and what a request does to it. There is no I/O here.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use adshard_engine::decision::Decider;
use adshard_engine::device::User;
use adshard_engine::event::{AdId, Claims, Epoch, EventKind, SeenEvents, Token};
use adshard_engine::frequency::{Confirmation, Record, Users};
use adshard_engine::partition::{PARTITIONS, Partition, PartitionTable, ShardId};
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::time::Second;
use adshard_net::ads::Unread;
use adshard_net::server::Reply;
use adshard_net::{ads, event_url};
use adshard_storage::Secrets;
use bytes::Bytes;
use http::{StatusCode, Uri};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::stats::Counters;

const SWEPT_ENTRIES: usize = 8192;
const SWEPT_PARTITIONS: usize = 4;
/// Events are remembered this long past their tokens' expiry, in case the clock is set back.
const CLOCK_SLACK_SECONDS: u32 = 3600;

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
}

pub(crate) struct State {
    id: ShardId,
    setup: Setup,
    pub owned: Vec<Partition>,
    pub live: Live,
    pub counters: Counters,
    pub users: Users,
    /// By partition.
    next_serials: Vec<u64>,
    seen: Vec<SeenEvents>,
    swept_partition: usize,
    rng: StdRng,
    decider: Decider,
    record: Record,
    token: Token,
}

impl State {
    pub(crate) fn new(id: ShardId, setup: Setup, live: Live, rng: StdRng) -> State {
        State {
            id,
            owned: setup.table.owned_by(id).collect(),
            live,
            counters: Counters::default(),
            users: Users::new(setup.user_bytes),
            next_serials: vec![0; PARTITIONS],
            seen: (0..PARTITIONS).map(|_| SeenEvents::default()).collect(),
            swept_partition: 0,
            rng,
            decider: Decider::default(),
            record: Record::default(),
            token: Token::default(),
            setup,
        }
    }

    pub(crate) fn run(&mut self, job: &Job, now: Second) -> Result<Reply, Elsewhere> {
        match job {
            Job::Ads { body, local_ip } => {
                let (mut request, mut user) = (AdRequest::default(), None);
                let read = ads::read_routed(body, &mut request, |device| {
                    let user = *user.insert(device.user(&self.setup.secrets.salt));
                    self.expect_owned(user.partition).map(|()| self.users.prefetch_place(user))
                });
                match read {
                    Ok(()) => Ok(self.serve(&request, user, *local_ip, now)),
                    Err(Unread::Bad(error)) => Ok(Reply::error(StatusCode::BAD_REQUEST, &error.to_string())),
                    Err(Unread::Stopped(elsewhere)) => Err(elsewhere),
                }
            }
            Job::Event { kind, partition, uri } => {
                self.expect_owned(*partition)?;
                Ok(self.count(*kind, *partition, uri.query().and_then(event_url::read_token).unwrap_or_default(), now))
            }
        }
    }

    fn expect_owned(&self, partition: Partition) -> Result<(), Elsewhere> {
        let owner = self.setup.table.owner(partition);
        if owner == self.id { Ok(()) } else { Err(Elsewhere(owner)) }
    }

    fn serve(&mut self, request: &AdRequest<'_>, user: Option<User>, local_ip: IpAddr, now: Second) -> Reply {
        // Without an ID there is no owner. One partition takes all such ads, which keeps its serials dense.
        let partition = user.map_or(self.owned[0], |user| user.partition);
        let snapshot = &*self.live.snapshot;
        let user = user.filter(|_| snapshot.root().has_caps).inspect(|&user| self.users.prefetch_record(user));
        let resolved = self.decider.resolve(snapshot, request);
        if let Some(user) = user {
            self.users.load(user, now, &mut self.record);
            self.counters.user_state_full += u64::from(!self.record.has_room());
        }
        let decision = self.decider.decide(resolved, user.and(Some(&mut self.record)), now, &mut self.rng);
        if let Some(user) = user.filter(|_| decision.ads.iter().any(|ad| ad.caps().next().is_some())) {
            self.users.store(user, &self.record);
        }
        self.counters.decisions += 1;
        self.counters.filled += u64::from(!decision.ads.is_empty());

        let first_serial = self.next_serials[partition.index()];
        self.next_serials[partition.index()] += decision.ads.len() as u64;
        let expires = now.plus(snapshot.root().settings.token_seconds.to_native() + 1);
        let base = self.setup.url_base.seen_from(local_ip);
        let body = ads::write_response(self.rng.random(), request, &decision, |out, (nth, ad), kind| {
            let caps = ad.caps_on(kind);
            let claims = Claims {
                ad: AdId { partition, epoch: self.setup.epoch, serial: first_serial + nth as u64 },
                expires,
                held_until: decision.held_until,
                counted: user.map(|user| (user.key, &*caps)),
                redirect: if kind == EventKind::Click { &ad.creative.redirect } else { "" },
            };
            event_url::write_up_to_token(out, base, kind, partition);
            self.token.seal(&self.setup.secrets.keyring, kind, &claims, &mut self.rng, out);
        });
        Reply::Json(StatusCode::OK, body)
    }

    fn count(&mut self, kind: EventKind, partition: Partition, token: &str, now: Second) -> Reply {
        let Some(claims) = self.token.open(&self.setup.secrets.keyring, kind, partition, token.as_bytes()) else {
            self.counters.forged_events += 1;
            return Reply::error(StatusCode::BAD_REQUEST, "this URL was altered, or is not from this server");
        };
        let has_expired = now >= claims.expires;
        if has_expired {
            self.counters.expired_events += 1;
        } else if !self.seen[partition.index()].insert(claims.ad, kind, claims.expires) {
            self.counters.repeated_events += 1;
        } else {
            match kind {
                EventKind::Impression => self.counters.impressions += 1,
                EventKind::Click => self.counters.clicks += 1,
            }
            if let Some((key, caps)) = claims.counted {
                let user = User { partition, key };
                self.users.load(user, now, &mut self.record);
                let confirmation = self.record.confirm(caps, claims.held_until, now, self.live.snapshot.calendar());
                self.counters.caps_exceeded += u64::from(confirmation == Confirmation::ExceededCap);
                self.counters.user_state_full += u64::from(!self.users.store_if_room(user, &self.record));
            }
        }
        match kind {
            // Whoever clicked should arrive, counted or not.
            EventKind::Click => Reply::redirect(claims.redirect),
            EventKind::Impression if has_expired => Reply::error(StatusCode::GONE, "this impression URL has expired"),
            EventKind::Impression => Reply::NoContent,
        }
    }

    pub(crate) fn record_of(&self, user: User, now: Second) -> Record {
        let mut record = Record::default();
        self.users.load(user, now, &mut record);
        record
    }

    /// Reclaims a little of what has expired. It is too little to delay a request, so call it often.
    pub(crate) fn sweep(&mut self, now: Second) {
        self.users.sweep(now, SWEPT_ENTRIES);
        for _ in 0..SWEPT_PARTITIONS {
            self.swept_partition = (self.swept_partition + 1) % PARTITIONS;
            self.seen[self.swept_partition].forget_expired(Second(now.0.saturating_sub(CLOCK_SLACK_SECONDS)));
        }
    }
}
