//! Takes an ad request through the engine, and logs it.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};

use adshard_engine::decision::Circumstances;
use adshard_engine::device::{DeviceId, User};
use adshard_engine::enrich::Sources;
use adshard_engine::event::{AdId, Claims, EventKind, Purpose};
use adshard_engine::log::{LogEntry, LoggedDecision};
use adshard_engine::request::AdRequest;
use adshard_engine::sample::Sample;
use adshard_engine::time::Second;
use adshard_net::ads::{self, Unread};
use adshard_net::event_url;
use adshard_net::server::Reply;
use http::StatusCode;
use rand::RngExt;

use super::{Answer, Elsewhere, Live, State};

/// What event URLs begin with.
#[derive(Clone)]
pub enum UrlBase {
    Public(String),
    /// The shared port, at the address that the request came to. The URL is kept for the address seen last.
    Local(SocketAddr, String),
}

impl UrlBase {
    pub(crate) fn local(address: SocketAddr) -> UrlBase {
        UrlBase::Local(address, format!("http://{address}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        let (UrlBase::Public(url) | UrlBase::Local(_, url)) = self;
        url
    }

    fn seen_from(&mut self, local_ip: IpAddr) -> &str {
        if let UrlBase::Local(address, _) = *self
            && address.ip() != local_ip
        {
            *self = UrlBase::local(SocketAddr::new(local_ip, address.port()));
        }
        self.as_str()
    }
}

impl State {
    pub(super) fn serve(
        &mut self,
        body: &[u8],
        local_ip: IpAddr,
        client: IpAddr,
        now: Second,
    ) -> Result<Answer, Elsewhere> {
        let live = self.live.clone();
        let (mut request, user) = (AdRequest::default(), Cell::new(None));
        request.client = Some(client);
        let on_device = |device: DeviceId<'_>| {
            let found = device.user(&self.setup.secrets.salt);
            self.expect_owned(found.partition)?;
            self.counts.users.prefetch_place(found);
            live.knowledge.prefetch(&found.key);
            user.set(Some(found));
            Ok(())
        };
        let midway = || user.get().iter().for_each(|user: &User| live.knowledge.prefetch_further(&user.key));
        let (read, user) = (ads::read_routed(body, &mut request, on_device, midway), user.get());
        match read {
            Ok(()) => Ok(Answer::Now(self.decide(&live, &mut request, user, local_ip, now))),
            Err(Unread::Bad(error)) => Ok(Answer::bad_request(&error.to_string())),
            Err(Unread::Stopped(elsewhere)) => Err(elsewhere),
        }
    }

    fn decide<'a>(
        &mut self,
        live: &'a Live,
        request: &mut AdRequest<'a>,
        user: Option<User>,
        local_ip: IpAddr,
        now: Second,
    ) -> Reply {
        let (snapshot, knowledge) = (&*live.snapshot, &*live.knowledge);
        let (root, at) = (snapshot.root(), snapshot.calendar().moment(now));
        let capped = user.filter(|_| root.has_caps).inspect(|&user| self.counts.users.prefetch_record(user));
        self.tally.prepare(at, snapshot, &mut self.batches);
        let notes = user.map_or(&[][..], |user| self.counts.notes.of(user));
        self.enricher.enrich(request, Sources { root, knowledge, salt: &self.setup.secrets.salt, user, notes, now });
        let (request, is_refused) = (&*request, request.visitor.is_refused);
        let resolved = self.decider.resolve(snapshot, request);
        let cohort = self.tally.cohorts.id(&resolved.cohort);
        if let Some(user) = capped {
            self.counts.users.load(user, now, &mut self.record);
            self.counters.user_state_full += u64::from(!self.record.has_room());
        }
        let (record, billing) = (capped.and(Some(&mut self.record)), self.batches.billing());
        let circumstances = Circumstances { user: record, funds: &mut self.wallet, billing, now: at };
        let decision = self.decider.decide(resolved, circumstances, &mut self.rng);
        if let Some(user) = capped.filter(|_| decision.ads.iter().any(|ad| ad.caps().next().is_some())) {
            self.counts.users.store(user, &self.record);
        }
        self.counts.users.keep_up(now);
        self.tally.count(&decision, cohort);
        self.counters.decisions += 1;
        self.counters.filled += u64::from(!decision.ads.is_empty());

        // Without an ID there is no owner. One partition takes all such ads, which keeps its serials dense.
        let partition = user.map_or(self.owned[0], |user| user.partition);
        let first_ad = AdId { partition, epoch: self.setup.epoch, serial: self.next_serials[partition.index()] };
        self.next_serials[partition.index()] += decision.ads.len() as u64;
        let (request_id, user) = (self.rng.random::<u128>(), user.map(|user| user.key));
        // The log is what IDs are linked from.
        let is_linkable = !request.visitor.identities.is_empty();
        self.counters.linkable += u64::from(is_linkable);
        let sample =
            if decision.ads.is_empty() && !is_linkable { root.settings.no_fill_sample.get() } else { Sample::ALL };
        if sample.keeps(request_id as u32) {
            self.log.append(&LogEntry::Decision(LoggedDecision {
                at,
                request_id: request_id.to_be_bytes(),
                catalog_version: self.live.version,
                first_ad,
                user,
                identities: request.visitor.identities[..].into(),
                is_refused,
                sample,
                attributes: self.decider.logged_attributes(request).collect(),
                slots: decision.logged_slots(request).collect(),
            }));
        }

        let expires = now.plus(root.settings.token_seconds.to_native() + 1);
        let (base, keys) = (self.setup.url_base.seen_from(local_ip), &self.setup.secrets.keyring);
        let body = ads::write_response(request_id.to_be_bytes(), request, &decision, |nth, ad, out| {
            let labels = ad.place.labels(root, self.tally.cohorts.packed(cohort), &mut self.labels);
            ads::write_urls(out, |out, kind| {
                let claims = Claims {
                    ad: AdId { serial: first_ad.serial + nth as u64, ..first_ad },
                    expires,
                    held_until: decision.held_until,
                    user,
                    is_refused,
                    caps: &ad.caps_on(kind),
                    labels,
                    price: ad.price_of(kind),
                    limits: &ad.limits_on(kind),
                    served: at.day(),
                    served_at: now,
                    window_seconds: ad.campaign.window_seconds[kind as usize].to_native(),
                    redirect: if kind == EventKind::Click { &ad.creative.redirect } else { "" },
                };
                event_url::write_up_to_token(out, base, kind, partition);
                self.tokens[0].seal(
                    keys,
                    Purpose::Event(kind, partition),
                    |bytes| claims.write(bytes),
                    &mut self.rng,
                    out,
                );
            });
        });
        Reply::Json(StatusCode::OK, body)
    }
}
