//! The URLs of a served ad's events, with all that counting them needs sealed inside.

use std::net::{IpAddr, SocketAddr};

use adshard_engine::auction::Auction;
use adshard_engine::budget::Limit;
use adshard_engine::decision::{Ad, Winner};
use adshard_engine::event::{AdId, Claims, EventKind, PackedLabels};
use adshard_engine::frequency::Cap;
use adshard_engine::preload::Shelving;
use adshard_engine::time::Second;
use adshard_net::event_url::{self, Kind};

use super::State;
use super::ads::Settled;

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

    pub(super) fn seen_from(&mut self, local_ip: IpAddr) -> &str {
        if let UrlBase::Local(address, _) = *self
            && address.ip() != local_ip
        {
            *self = UrlBase::local(SocketAddr::new(local_ip, address.port()));
        }
        self.as_str()
    }
}

/// Which ad an event is of, and for how long it counts.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub ad: AdId,
    pub expires: Second,
    pub held_until: Second,
}

impl Settled<'_> {
    /// That of the decision's `nth` ad. One that is preloaded may be shown as late as it expires, or not at all.
    #[inline]
    pub(super) fn ticket(&self, nth: usize, shelving: Option<&Shelving>) -> Ticket {
        let ad = AdId { serial: self.first_ad.serial + nth as u64, ..self.first_ad };
        let expires =
            shelving.map_or(self.expires, |it| if it.is_offline { self.expires_after(it) } else { Claims::OF_A_TEST });
        Ticket { ad, expires, held_until: self.decision.held_until }
    }

    pub(super) fn expires_after(&self, shelving: &Shelving) -> Second {
        let shelved = shelving.expires.0.saturating_sub(self.at.second.0);
        if self.expires == Claims::OF_A_TEST { self.expires } else { self.expires.plus(shelved) }
    }
}

/// The impression's and the click's.
pub(super) fn texts(mut write_url: impl FnMut(&mut Vec<u8>, EventKind)) -> [String; 2] {
    EventKind::ALL.map(|kind| {
        let mut bytes = Vec::with_capacity(384);
        write_url(&mut bytes, kind);
        String::from_utf8(bytes).unwrap_or_default()
    })
}

/// The claims that differ from one event of an ad to the next.
#[derive(Default)]
pub(super) struct Terms<'a> {
    pub caps: &'a [Cap],
    pub limits: &'a [Limit],
    pub price: u64,
    pub window_seconds: u32,
    pub redirect: &'a str,
}

impl State {
    /// What appends the URL of each of its events. `redirect` has its macros filled.
    #[inline]
    pub(super) fn campaign_urls(
        &mut self,
        settled: &Settled<'_>,
        ticket: Ticket,
        ad: &Ad<'_>,
        redirect: &str,
    ) -> impl FnMut(&mut Vec<u8>, EventKind) {
        ad.place.labels(settled.snapshot, self.tally.cohorts.packed(settled.cohort), &mut self.labels);
        move |out, kind| {
            let terms = Terms {
                caps: &ad.caps_on(kind),
                limits: &ad.limits_on(kind),
                price: ad.price_of(kind),
                window_seconds: ad.campaign.window_seconds[kind as usize].to_native(),
                redirect: if kind == EventKind::Click { redirect } else { "" },
            };
            self.write_url(settled, ticket, Kind::Event(kind), terms, out);
        }
    }

    /// Likewise. `redirects` are the impression's billing notice, and the click's landing page.
    pub(super) fn bid_urls(
        &mut self,
        settled: &Settled<'_>,
        (ticket, winner): (Ticket, &Winner),
        auction: &Auction<'_>,
        redirects: [&str; 2],
    ) -> impl FnMut(&mut Vec<u8>, EventKind) {
        let (root, candidate) = (settled.root, &auction.candidates[winner.candidate]);
        let invitation = &auction.invitations[candidate.invitation];
        auction.labels(root, winner.candidate, self.tally.cohorts.packed(settled.cohort), &mut self.labels);
        move |out, kind| {
            let caps = root.slots[winner.slot as usize].caps().iter().chain(candidate.caps());
            let price = match (kind, root.exchange.dsps[invitation.dsp].click_rate.is_some()) {
                (EventKind::Impression, false) => candidate.paid().nanos() / 1000,
                (EventKind::Click, true) => candidate.paid().nanos(),
                _ => 0,
            };
            let terms = Terms {
                caps: &Vec::from_iter(caps.filter(|cap| cap.kind() == kind).copied()),
                limits: candidate
                    .deal
                    .filter(|_| kind == EventKind::Impression)
                    .map_or(&[], |deal| root.exchange.deals[deal].limits()),
                price: price as u64,
                window_seconds: 0,
                redirect: redirects[kind as usize],
            };
            self.write_url(settled, ticket, Kind::Event(kind), terms, out);
        }
    }

    /// With the labels that were packed last.
    #[inline]
    pub(super) fn write_url(
        &mut self,
        settled: &Settled<'_>,
        ticket: Ticket,
        kind: Kind,
        terms: Terms<'_>,
        out: &mut Vec<u8>,
    ) {
        let (&Settled { at, user, is_refused, local_ip, .. }, Ticket { ad, expires, held_until }) = (settled, ticket);
        let Terms { caps, limits, price, window_seconds, redirect } = terms;
        let claims = Claims {
            ad,
            expires,
            held_until,
            user,
            is_refused,
            caps,
            labels: PackedLabels(&self.labels),
            price,
            limits,
            served: at.day(),
            served_at: at.second,
            window_seconds,
            redirect,
        };
        event_url::write_up_to_token(out, self.setup.url_base.seen_from(local_ip), kind, ad.partition);
        let (keys, purpose) = (&self.setup.secrets.keyring, kind.purpose(ad.partition));
        self.tokens[0].seal(keys, purpose, |bytes| claims.write(bytes), &mut self.rng, out);
    }
}
