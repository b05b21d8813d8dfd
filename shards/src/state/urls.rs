//! The URLs of a served ad's events, with all that counting them needs sealed inside.

use std::net::{IpAddr, SocketAddr};

use adshard_engine::auction::Auction;
use adshard_engine::budget::Limit;
use adshard_engine::decision::{Ad, Winner};
use adshard_engine::event::{AdId, Claims, EventKind, PackedLabels, Purpose};
use adshard_engine::frequency::Cap;
use adshard_net::event_url;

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

/// The claims that differ from one ad or event to the next.
struct Terms<'a> {
    caps: &'a [Cap],
    limits: &'a [Limit],
    price: u64,
    window_seconds: u32,
    redirect: &'a str,
}

impl State {
    /// What appends the URL of each of its events. The ad is the decision's `nth`.
    #[inline]
    pub(super) fn campaign_urls(
        &mut self,
        settled: &Settled<'_>,
        nth: usize,
        ad: &Ad<'_>,
    ) -> impl FnMut(&mut Vec<u8>, EventKind) {
        ad.place.labels(settled.root, self.tally.cohorts.packed(settled.cohort), &mut self.labels);
        move |out, kind| {
            let terms = Terms {
                caps: &ad.caps_on(kind),
                limits: &ad.limits_on(kind),
                price: ad.price_of(kind),
                window_seconds: ad.campaign.window_seconds[kind as usize].to_native(),
                redirect: if kind == EventKind::Click { &ad.creative.redirect } else { "" },
            };
            self.write_url(settled, nth, kind, terms, out);
        }
    }

    /// Likewise. `redirects` are the impression's billing notice, and the click's landing page.
    pub(super) fn bid_urls(
        &mut self,
        settled: &Settled<'_>,
        (nth, winner): (usize, &Winner),
        auction: &Auction<'_>,
        redirects: [&str; 2],
    ) -> impl FnMut(&mut Vec<u8>, EventKind) {
        let (root, candidate) = (settled.root, &auction.candidates[winner.candidate]);
        let invitation = &auction.invitations[candidate.invitation];
        PackedLabels::of_bid(
            invitation.names(root, candidate.deal),
            self.tally.cohorts.packed(settled.cohort),
            &mut self.labels,
        );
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
            self.write_url(settled, nth, kind, terms, out);
        }
    }

    /// With the labels that were packed last.
    #[inline]
    fn write_url(&mut self, settled: &Settled<'_>, nth: usize, kind: EventKind, terms: Terms<'_>, out: &mut Vec<u8>) {
        let (
            &Settled { first_ad, at, user, is_refused, expires, local_ip, .. },
            Terms { caps, limits, price, window_seconds, redirect },
        ) = (settled, terms);
        let claims = Claims {
            ad: AdId { serial: first_ad.serial + nth as u64, ..first_ad },
            expires,
            held_until: settled.decision.held_until,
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
        event_url::write_up_to_token(out, self.setup.url_base.seen_from(local_ip), kind, first_ad.partition);
        let (keys, purpose) = (&self.setup.secrets.keyring, Purpose::Event(kind, first_ad.partition));
        self.tokens[0].seal(keys, purpose, |bytes| claims.write(bytes), &mut self.rng, out);
    }
}
