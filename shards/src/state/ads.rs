//! Takes an ad request through the engine, and logs it.

use std::cell::Cell;
use std::net::IpAddr;

use adshard_engine::auction::Auction;
use adshard_engine::budget::{Funds, Trial};
use adshard_engine::decision::{Circumstances, Decision, Served};
use adshard_engine::device::{DeviceId, User, UserKey};
use adshard_engine::enrich::Sources;
use adshard_engine::event::{AdId, Claims, CohortId};
use adshard_engine::log::{LogEntry, LoggedDecision};
use adshard_engine::preview::Preview;
use adshard_engine::request::AdRequest;
use adshard_engine::sample::Sample;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::{Moment, Second};
use adshard_net::ads::{self, BadRequest, Unread};
use adshard_net::server::Reply;
use http::StatusCode;
use rand::RngExt;

use super::{Answer, Elsewhere, Live, State};
use crate::timing::{Stage, Stopwatch};
use adshard_engine::snapshot::Snapshot;
use adshard_net::envelope::Envelope;

/// A request that has been enriched, on the shard that owns it.
#[derive(Clone, Copy)]
pub(crate) struct Asking<'s, 'r> {
    /// What was live when it came, which may be no longer.
    pub live: &'s Live,
    pub request: &'s AdRequest<'r>,
    pub id: u128,
    pub user: Option<User>,
    pub local_ip: IpAddr,
    pub traffic: Traffic,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    Real,
    /// It holds, bills and reports nothing.
    Test,
    /// It holds nothing, and is no request for a slot in the reports.
    Preload,
}

impl Traffic {
    #[inline]
    pub(crate) fn of(request: &AdRequest<'_>) -> Traffic {
        match request.wishes().is_preload {
            _ if request.visitor.is_test => Traffic::Test,
            true => Traffic::Preload,
            false => Traffic::Real,
        }
    }
}

/// A decision, and what its ads' URLs say.
pub(super) struct Settled<'s> {
    pub snapshot: &'s Snapshot,
    pub root: &'s ArchivedRoot,
    pub decision: Decision<'s>,
    pub first_ad: AdId,
    pub cohort: CohortId,
    pub at: Moment,
    pub expires: Second,
    pub user: Option<UserKey>,
    pub is_refused: bool,
    pub local_ip: IpAddr,
}

impl State {
    /// Without DSPs and checks.
    pub(super) fn serve(
        &mut self,
        body: &[u8],
        [local_ip, client]: [IpAddr; 2],
        envelope: Option<&Envelope>,
        now: Second,
    ) -> Result<Answer, Elsewhere> {
        let (live, mut request, mut watch) = (self.live.clone(), AdRequest::default(), self.timings.start(envelope));
        let user = match self.read(body, &mut request)? {
            Ok(user) => user,
            Err(error) => return Ok(Answer::bad_request(&error.to_string())),
        };
        watch.lap(Stage::Read);
        let id = self.enrich(&live, &mut request, (user, client), now);
        if request.visitor.is_debug {
            return Ok(Answer::Auction);
        }
        if let Err(refusal) = self.admit(live.snapshot.root(), (&request, user), envelope, now) {
            return Ok(Answer::Now(refusal));
        }
        watch.lap(Stage::Enrich);
        let asking = Asking { live: &live, request: &request, id, user, local_ip, traffic: Traffic::of(&request) };
        let settled = self.decide(asking, None, &mut watch, now);
        let body = ads::write_response(id.to_be_bytes(), &request, &settled.decision, |nth, served, seat, out| {
            if let Served::Campaign(ad) = served {
                self.write_ad(asking, &settled, (nth, ad), seat, out);
            }
        });
        self.timings.finish(watch);
        Ok(Answer::Now(Reply::Json(StatusCode::OK, body)))
    }

    #[inline]
    pub(super) fn read<'a>(
        &mut self,
        body: &'a [u8],
        request: &mut AdRequest<'a>,
    ) -> Result<Result<Option<User>, BadRequest>, Elsewhere> {
        let user = Cell::new(None);
        let on_device = |device: DeviceId<'_>| self.owned_user(&device).map(|found| user.set(Some(found)));
        let midway = || user.get().iter().for_each(|user: &User| self.live.knowledge.prefetch_further(&user.key));
        match ads::read_routed(body, request, on_device, midway) {
            Ok(()) if user.get().is_none() => self.expect_home(None).map(|()| Ok(None)),
            Ok(()) => Ok(Ok(user.get())),
            Err(Unread::Bad(error)) => Ok(Err(error)),
            Err(Unread::Stopped(elsewhere)) => Err(elsewhere),
        }
    }

    #[inline]
    pub(super) fn owned_user(&self, device: &DeviceId<'_>) -> Result<User, Elsewhere> {
        let user = device.user(&self.setup.secrets.salt);
        self.expect_owned(user.partition)?;
        self.counts.users.prefetch_place(user);
        self.live.knowledge.prefetch(&user.key);
        Ok(user)
    }

    /// Returns an ID for the request.
    #[inline]
    pub(super) fn enrich<'a>(
        &mut self,
        live: &'a Live,
        request: &mut AdRequest<'a>,
        (user, client): (Option<User>, IpAddr),
        now: Second,
    ) -> u128 {
        let (root, knowledge) = (live.snapshot.root(), &*live.knowledge);
        user.filter(|_| root.has_caps).into_iter().for_each(|user| self.counts.users.prefetch_record(user));
        let notes = user.map_or(&[][..], |user| self.counts.notes.of(user));
        request.client = Some(client);
        self.enricher.enrich(request, Sources { root, knowledge, salt: &self.setup.secrets.salt, user, notes, now });
        if !request.wishes().preview.is_empty() {
            Preview::apply(&self.setup.secrets.keyring, root, request, now);
        }
        self.rng.random()
    }

    #[inline(always)]
    pub(super) fn decide<'s>(
        &mut self,
        asking: Asking<'s, '_>,
        mut auction: Option<&mut Auction<'_>>,
        watch: &mut Stopwatch,
        now: Second,
    ) -> Settled<'s> {
        let (Asking { live, request, user, local_ip, traffic, .. }, snapshot) = (asking, &*asking.live.snapshot);
        let (root, at, is_real) = (snapshot.root(), snapshot.calendar().moment(now), traffic == Traffic::Real);
        self.tally.prepare(at, &self.live.snapshot, &mut self.batches);
        let resolved = self.decider.resolve(snapshot, request);
        let (cohort, capped) = (self.tally.cohorts.id(&resolved.cohort), user.filter(|_| root.has_caps));
        if let Some(user) = capped {
            self.counts.users.load(user, now, &mut self.record);
            self.counters.user_state_full += u64::from(!self.record.has_room());
        }
        let funds: &mut dyn Funds = if is_real { &mut self.wallet } else { &mut Trial::of(&self.ledger) };
        let circumstances =
            Circumstances { user: capped.and(Some(&mut self.record)), funds, billing: self.batches.billing(), now: at };
        let decision = self.decider.decide(resolved, circumstances, auction.as_deref_mut(), &mut self.rng);
        let has_reserved = || !decision.winners.is_empty() || decision.ads.iter().any(|ad| ad.caps().next().is_some());
        if let Some(user) = capped.filter(|_| is_real && has_reserved()) {
            self.counts.users.store(user, &self.record);
        }
        self.counts.users.keep_up(now);

        // Without an ID there is no owner. One partition takes all such ads, which keeps its serials dense.
        let partition = user.map_or(self.owned[0], |user| user.partition);
        let first_ad = AdId { partition, epoch: self.setup.epoch, serial: self.uses[partition.index()].next_serial };
        self.uses[partition.index()].decisions += 1;
        let expires = if traffic == Traffic::Test {
            Claims::OF_A_TEST
        } else {
            now.plus(root.settings.token_seconds.to_native() + 1)
        };
        let (user, is_refused) = (user.map(|user| user.key), request.visitor.is_refused);
        let settled = Settled { snapshot, root, decision, first_ad, cohort, at, expires, user, is_refused, local_ip };
        if traffic != Traffic::Test {
            self.uses[partition.index()].next_serial += settled.decision.count() as u64;
            auction.iter().for_each(|auction| self.tally.count_bidding(root, auction));
        }
        if is_real {
            match auction.as_deref() {
                None => self.tally.count(&settled.decision, cohort),
                Some(auction) => self.tally.count_auction(snapshot, &settled.decision, auction, cohort),
            }
            self.note_decision(live.version, asking, &settled, auction.as_deref());
        }
        watch.lap(Stage::Decide);
        watch.note(|trace| {
            (trace.request_id, trace.ads) = (asking.id, settled.decision.count());
            trace.slots.extend(settled.decision.slots.iter().map(|slot| slot.seat.slot.id.to_string()));
        });
        settled
    }

    #[inline]
    fn note_decision(
        &mut self,
        catalog_version: u32,
        Asking { request, id, .. }: Asking<'_, '_>,
        settled: &Settled<'_>,
        auction: Option<&Auction<'_>>,
    ) {
        let &Settled { root, ref decision, first_ad, at, user, is_refused, .. } = settled;
        // The log is what IDs are linked from.
        let (is_filled, is_linkable) = (decision.count() > 0, !request.visitor.identities.is_empty());
        self.counters.decisions += 1;
        self.counters.filled += u64::from(is_filled);
        let worth =
            decision.served().map(|served| Decision::worth(served, auction).nanos() as u64 as f64 / 1e12).sum::<f64>();
        self.counters.worth += worth;
        self.counters.worth_squared += worth * worth;
        self.shedder.learn(id, decision, auction);
        self.counters.linkable += u64::from(is_linkable);
        let sample = if is_filled || is_linkable { Sample::ALL } else { root.settings.no_fill_sample.get() };
        if sample.keeps(id as u32) {
            self.log.append(&LogEntry::Decision(LoggedDecision {
                at,
                request_id: id.to_be_bytes(),
                catalog_version,
                first_ad,
                user,
                identities: request.visitor.identities[..].into(),
                is_refused,
                sample,
                attributes: self.decider.logged_attributes(request).collect(),
                slots: decision.logged_slots(root, request, auction).collect(),
            }));
        }
    }
}
