//! Counts and bills impressions and clicks, each once.

use adshard_engine::attribution::Touch;
use adshard_engine::auction::macros::fill_impression_time;
use adshard_engine::decision::Billing;
use adshard_engine::device::User;
use adshard_engine::event::{CLICK_ID_PLACE, Claims, Entry, Event, EventKind, Keyring, Purpose, Token};
use adshard_engine::partition::Partition;
use adshard_engine::time::Second;
use adshard_net::event_url::{self, Kind};
use adshard_net::server::Reply;
use adshard_net::{click, postback};
use http::StatusCode;
use rand::rngs::StdRng;

use super::{Answer, Job, State};

pub(super) const FORGED: &str = "this URL was altered, is not from this server, or its key was revoked";

impl State {
    /// Of any kind but a beacon, on the shard that owns the partition.
    pub(super) fn take_event(&mut self, kind: Kind, partition: Partition, query: &str, now: Second) -> Answer {
        // Out of the state, which is then free to change.
        let mut token = std::mem::take(&mut self.tokens[0]);
        let bytes = token.open(&self.setup.secrets.keyring, kind.purpose(partition), event_url::read_token(query));
        let answer = match (bytes.and_then(|bytes| Claims::read(partition, bytes)), kind) {
            (Some(claims), Kind::Event(kind)) => self.count(kind, claims, query, now),
            (Some(claims), Kind::Feedback) => self.hide(&claims, query, now),
            (Some(claims), Kind::Reward) => self.reward(&claims, now),
            _ => {
                self.counters.forged_events += 1;
                Answer::bad_request(FORGED)
            }
        };
        self.tokens[0] = token;
        answer
    }

    fn count(&mut self, kind: EventKind, claims: Claims<'_>, query: &str, now: Second) -> Answer {
        let ([_, spare], keys) = (&mut self.tokens, &self.setup.secrets.keyring);
        let Claims { ad, expires, held_until, user, caps, labels, price, limits, served, is_refused, .. } = claims;
        let window_seconds = if is_refused { 0 } else { claims.window_seconds };
        let is_open = self.batches.billing() == Billing::Open;
        let is_new = now < expires && is_open && self.counts.see(ad, kind, expires);
        // Only a click that counts opens a window. Any other has the one that began when its ad was served.
        let window_from = (now < expires).then_some(if is_new { now } else { claims.served_at });
        let reply = match kind {
            EventKind::Click if claims.redirect.is_empty() => Reply::NoContent,
            EventKind::Click => {
                let claims = Claims { redirect: &click::destination(claims.redirect, query, now), ..claims };
                redirect(&claims, window_from, spare, keys, &mut self.rng)
            }
            EventKind::Impression if now < expires || expires == Claims::OF_A_TEST => Reply::NoContent,
            EventKind::Impression => Reply::error(StatusCode::GONE, "this impression URL has expired"),
        };
        if now >= expires {
            self.counters.expired_events += u64::from(expires != Claims::OF_A_TEST);
            return Answer::Now(reply);
        }
        if !is_open {
            self.counters.refused_events += 1;
            return Answer::Now(Answer::settled(reply, false));
        }
        if !is_new {
            self.counters.repeated_events += 1;
            // The first may still be on its way to the disk.
            return Answer::Committed(self.batches.commit(), reply);
        }

        let (root, calendar) = (self.live.snapshot.root(), self.live.snapshot.calendar());
        let (at, caps) = (calendar.moment(now), bytemuck::cast_slice(caps));
        let mut event = Event {
            ad,
            kind,
            at,
            labels,
            price,
            is_billed: false,
            expires,
            held_until,
            user,
            caps,
            window_seconds,
            notice: "",
        };
        let limit_of = |owner, meter| self.live.retired.in_force(&self.live.snapshot, owner, meter, limits);
        event.is_billed = self.wallet.bill(&event.charge(), now, limit_of);
        self.wallet.release(limits, served, held_until, now);
        let is_owed = kind == EventKind::Impression && event.is_billed && !claims.redirect.is_empty();
        let notice = is_owed.then(|| fill_impression_time(claims.redirect, now));
        event.notice = notice.as_deref().unwrap_or_default();
        self.counters.count(&event, self.counts.confirm(&event, calendar));
        self.batches.append(&Entry::Event(event));
        self.tally.totals.add_event(&event);
        if let Some((links, key)) = self.live.knowledge.links.as_ref().zip(user)
            && kind == EventKind::Impression
            && !caps.is_empty()
            && !is_refused
        {
            let message =
                |linked: User| (self.setup.table.owner(linked.partition), Job::LinkedImpression(linked, caps.into()));
            self.outbox.extend(links.of(&key, root.retained_since(now)).map(|linked| message(linked.user)));
        }
        if is_owed {
            self.owe(ad, now);
        }
        Answer::Committed(self.batches.commit(), reply)
    }
}

/// To the landing page, with an ID for the click if it has a place for one. An expired click gets an empty one.
fn redirect(
    claims: &Claims<'_>,
    window_from: Option<Second>,
    token: &mut Token,
    keys: &Keyring,
    rng: &mut StdRng,
) -> Reply {
    let Some((before, after)) = claims.redirect.split_once(CLICK_ID_PLACE) else {
        return Reply::redirect(claims.redirect.as_bytes());
    };
    let (mut url, partition) = (before.as_bytes().to_vec(), claims.ad.partition);
    if let Some(from) = window_from {
        let touch = Touch::new(claims.ad, claims.user, claims.labels, from, claims.window_seconds);
        postback::write_click_id_up_to_token(&mut url, partition);
        token.seal(keys, Purpose::ClickId(partition), |bytes| touch.write(bytes), rng, &mut url);
    }
    url.extend_from_slice(after.as_bytes());
    Reply::redirect(&url)
}
