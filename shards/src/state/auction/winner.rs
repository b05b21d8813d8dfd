//! Writes a winning bid, with its macros filled and its URLs.

use std::borrow::Cow;

use adshard_engine::auction::notices::Notice;
use adshard_engine::creative::client_macros::Dictionary;
use adshard_engine::decision::{Seat, Winner};
use adshard_engine::preload::{Standby, Summary};
use adshard_net::placed::{Placed, Source};
use adshard_net::{ads, click};

use super::reply::Outcome;
use crate::state::render::{Look, is_showable};
use crate::state::urls::{Ticket, texts};
use crate::state::{Asking, State, Traffic};

fn in_our_words<'t>(text: Cow<'t, str>, dictionary: Option<&Dictionary>) -> Cow<'t, str> {
    match dictionary {
        Some(dictionary) => dictionary.rewrite(text),
        None => text,
    }
}

impl State {
    /// With its billing notice's URL. `dictionary` is given for our own clients.
    pub(super) fn place_bid<'a>(
        &mut self,
        outcome: Outcome<'a, '_>,
        (ticket, winner): (Ticket, &Winner),
        dictionary: Option<&Dictionary>,
    ) -> (Placed<'a>, Cow<'a, str>) {
        let (Outcome { settled, auction, origin_of, .. }, macros) = (outcome, outcome.macros(winner.candidate));
        let (candidate, bid) = (macros.candidate, &macros.candidate.bid);
        let unfetched = if bid.markup.is_empty() { &bid.win_url } else { "" };
        let [markup, win_url, landing_url] = [&bid.markup, unfetched, bid.landing_page()]
            .map(|text| in_our_words(macros.fill(text, &mut self.rng), dictionary));
        let billing_url = macros.fill_for_later(&bid.billing_url, &mut self.rng);
        let notice = match &*billing_url {
            "" => String::new(),
            url => Notice::text(&origin_of(auction.invitations[candidate.invitation].dsp), url),
        };
        // In OpenRTB and VAST our URL is a tracker beside the bid's own link, and must not visit that again.
        let redirect = click::redirect_to(if outcome.is_click_tracked { "" } else { &landing_url });
        let [impression_url, click_url] =
            texts(self.bid_urls(settled, (ticket, winner), auction, [&notice, &redirect]));
        let (format, worth) = (bid.format.unwrap_or_default(), candidate.settled_worth());
        let source = Source::Bid { dsp: &macros.dsp.id, bid, markup, win_url, landing_url };
        (Placed { requested: winner.requested, format, worth, impression_url, click_url, source }, billing_url)
    }

    /// For the ads API, without its closing brace.
    pub(super) fn write_bid(
        &mut self,
        asking: Asking<'_, '_>,
        outcome: Outcome<'_, '_>,
        (nth, winner): (usize, &Winner),
        seat: &Seat<'_>,
        out: &mut Vec<u8>,
    ) {
        let (settled, macros, wishes) = (outcome.settled, outcome.macros(winner.candidate), asking.request.wishes());
        let (candidate, bid, dsp, snapshot) =
            (macros.candidate, &macros.candidate.bid, macros.dsp, &asking.live.snapshot);
        let shelving = wishes.is_preload.then(|| candidate.shelving(seat, settled.at.second)).flatten();
        let mut ticket = settled.ticket(nth, shelving.as_ref());
        if let Some(shelved) = bid.shelved().filter(|_| asking.traffic == Traffic::Real) {
            (ticket.ad, ticket.expires) = (shelved.ad, shelved.events_expire);
        }
        let dictionary = snapshot.client_macros(outcome.auction.invitations[candidate.invitation].dsp);
        let (placed, billing_url) = self.place_bid(outcome, (ticket, winner), dictionary);
        let fill = |url: &str| in_our_words(macros.fill(url, &mut self.rng), dictionary).into_owned();
        placed.write(candidate.style.map(|style| snapshot.style(style)), fill, out);
        let urls = [&placed.impression_url, &placed.click_url];
        is_showable(shelving.as_ref())
            .then(|| ads::write_urls(out, |out, kind| out.extend(urls[kind as usize].bytes())));
        if !settled.needs_dress(seat) {
            return;
        }
        let cache_key = match (bid.shelved(), shelving.as_ref().zip(settled.user), &placed.source) {
            (Some(shelved), ..) => shelved.cache_key.clone(),
            (_, Some((shelving, user)), Source::Bid { landing_url, .. }) if dsp.is_preload_only => {
                self.seal_standby(&Standby {
                    ad: ticket.ad,
                    events_expire: settled.expires_after(shelving),
                    expires: shelving.expires,
                    user,
                    owners: [&seat.slot.id, &dsp.id],
                    price: candidate.clearing_price,
                    billing_url: &billing_url,
                    landing_url,
                    summary: Summary::of(bid),
                })
            }
            _ if shelving.is_some() || wishes.cached_in(seat.requested).is_some() => bid.cache_key(&dsp.id),
            _ => String::new(),
        };
        let names = || {
            let category = bid.categories.first().filter(|name| name.len() <= 256).map_or("", |name| name);
            [bid.name(&dsp.id).into(), bid.advertiser(&settled.root.inventory).into(), category.into()]
        };
        let (style, shape, shelving) = (candidate.style, bid.shape(), shelving.as_ref());
        self.dress(
            asking,
            settled,
            seat,
            Look { ticket, style, shape, position: None, shelving, cache_key, names: &names },
            out,
        );
    }
}
