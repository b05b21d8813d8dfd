//! Decides an auction whose bids are in, and writes its reply and its notices.

use adshard_engine::auction::macros::Macros;
use adshard_engine::auction::notices::Notice;
use adshard_engine::auction::{Auction, Format};
use adshard_engine::decision::{Ad, Served, Winner};
use adshard_engine::event::EventKind;
use adshard_engine::time::Second;
use adshard_net::openrtb::inbound;
use adshard_net::placed::{self, Creative, Placed, Source};
use adshard_net::server::{Body, Page, Reply};
use adshard_net::{ads, cache, vast};
use http::StatusCode;
use rand::RngExt;

use super::Shape;
use crate::state::ads::Settled;
use crate::state::{Asking, State};

/// What a bid's URLs are made from.
#[derive(Clone, Copy)]
struct Outcome<'a, 's> {
    settled: &'a Settled<'s>,
    auction: &'a Auction<'a>,
    id: &'a str,
    is_click_tracked: bool,
    /// Gives the name of a DSP's own origin.
    origin_of: &'a dyn Fn(usize) -> String,
}

impl<'a> Outcome<'a, '_> {
    fn macros(self, candidate: usize) -> Macros<'a> {
        let candidate = &self.auction.candidates[candidate];
        let dsp = &self.settled.root.exchange.dsps[self.auction.invitations[candidate.invitation].dsp];
        Macros { auction: self.id, dsp, candidate, now: self.settled.at.second }
    }
}

/// The impression's and the click's.
fn texts(mut write_url: impl FnMut(&mut Vec<u8>, EventKind)) -> [String; 2] {
    EventKind::ALL.map(|kind| {
        let mut bytes = Vec::with_capacity(384);
        write_url(&mut bytes, kind);
        String::from_utf8(bytes).unwrap_or_default()
    })
}

impl State {
    /// With the reply come the win and loss notices, each as its DSP and its URL.
    pub(crate) fn conclude(
        &mut self,
        asking: Asking<'_, '_>,
        shape: &Shape<'_>,
        (auction, id): (&mut Auction<'_>, &str),
        origin_of: &dyn Fn(usize) -> String,
        now: Second,
    ) -> (Reply, Vec<(usize, String)>) {
        let settled = self.decide(asking, Some(auction), now);
        let outcome =
            Outcome { settled: &settled, auction, id, is_click_tracked: !matches!(shape, Shape::Ads), origin_of };
        let notices = auction.candidates.iter().enumerate().filter_map(|(at, candidate)| {
            let bid = &candidate.bid;
            // Where the markup comes from the win notice, whoever shows the ad fetches that.
            let url = if candidate.refusal.is_some() {
                &bid.loss_url
            } else {
                Some(&bid.win_url).filter(|_| !bid.markup.is_empty())?
            };
            (!url.is_empty()).then(|| {
                (
                    auction.invitations[candidate.invitation].dsp,
                    outcome.macros(at).fill(url, &mut self.rng).into_owned(),
                )
            })
        });
        let notices = notices.collect();
        (self.write_reply(asking, shape, outcome), notices)
    }

    fn write_reply(
        &mut self,
        Asking { request, id, local_ip, .. }: Asking<'_, '_>,
        shape: &Shape<'_>,
        outcome: Outcome<'_, '_>,
    ) -> Reply {
        let (settled, decision) = (outcome.settled, &outcome.settled.decision);
        let Some(context) = request.context.as_deref().filter(|_| !matches!(shape, Shape::Ads)) else {
            let body = ads::write_response(id.to_be_bytes(), request, decision, |nth, served, out| match served {
                Served::Campaign(ad) => ads::write_urls(out, self.campaign_urls(settled, nth, ad)),
                Served::Bid(winner) => self.place_bid(outcome, nth, winner).write(out),
            });
            return Reply::Json(StatusCode::OK, body);
        };
        let placed = Vec::from_iter(decision.served().enumerate().map(|(nth, served)| match served {
            Served::Campaign(ad) => {
                self.place_ad(settled, nth, ad, Format::of_creative(ad.creative, &context.imps[ad.requested]))
            }
            Served::Bid(winner) => self.place_bid(outcome, nth, winner),
        }));
        let store = &mut |text: &str| {
            let id = self.caches[0].put(text, self.rng.random(), settled.first_ad.partition, settled.at.second);
            cache::url(self.setup.url_base.seen_from(local_ip), id)
        };
        match shape {
            Shape::OpenRtb(caller, (currency, rate)) => Reply::Json(
                StatusCode::OK,
                Body(inbound::write_response(caller, context, (currency, *rate), &placed, &decision.warnings.0, store)),
            ),
            _ => Reply::Page(Page::new(
                StatusCode::OK,
                "application/xml",
                Body(vast::document(&placed, &[], &decision.warnings.0, store).into()),
            )),
        }
    }

    fn place_ad(&mut self, settled: &Settled<'_>, nth: usize, ad: &Ad<'_>, format: Option<Format>) -> Placed<'static> {
        let [impression_url, click_url] = texts(self.campaign_urls(settled, nth, ad));
        let (worth, source) =
            (ad.campaign.effective_cpm.get(), Source::Campaign(Creative::of_rendered(&ad.creative.rendered)));
        Placed { requested: ad.requested, format: format.unwrap_or_default(), worth, impression_url, click_url, source }
    }

    fn place_bid<'a>(&mut self, outcome: Outcome<'a, '_>, nth: usize, winner: &Winner) -> Placed<'a> {
        let (Outcome { settled, auction, origin_of, .. }, macros) = (outcome, outcome.macros(winner.candidate));
        let (candidate, bid) = (macros.candidate, &macros.candidate.bid);
        let unfetched = if bid.markup.is_empty() { &bid.win_url } else { "" };
        let [markup, win_url, landing_url] =
            [&bid.markup, unfetched, &bid.content.landing_url].map(|text| macros.fill(text, &mut self.rng));
        let notice = match macros.fill_for_later(&bid.billing_url, &mut self.rng) {
            url if url.is_empty() => String::new(),
            url => Notice::text(&origin_of(auction.invitations[candidate.invitation].dsp), &url),
        };
        // In OpenRTB and VAST our URL is a tracker beside the bid's own link, and must not visit that again.
        let redirect = placed::redirect(if outcome.is_click_tracked { "" } else { &landing_url });
        let [impression_url, click_url] = texts(self.bid_urls(settled, (nth, winner), auction, [&notice, &redirect]));
        let source = Source::Bid { dsp: &macros.dsp.id, bid, markup, win_url, landing_url };
        Placed {
            requested: winner.requested,
            format: bid.format.unwrap_or_default(),
            worth: candidate.settled_worth(),
            impression_url,
            click_url,
            source,
        }
    }
}
