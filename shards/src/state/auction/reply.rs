//! Decides an auction whose bids are in, and writes its reply and its notices.

use adshard_engine::auction::macros::Macros;
use adshard_engine::auction::{Auction, Format};
use adshard_engine::creative::client_macros;
use adshard_engine::decision::{Ad, Served};
use adshard_engine::time::Second;
use adshard_net::openrtb::inbound;
use adshard_net::placed::{Creative, Placed, Source};
use adshard_net::server::{Body, Page, Reply};
use adshard_net::{ads, cache, vast};
use http::StatusCode;
use rand::RngExt;

use super::Shape;
use crate::state::ads::Settled;
use crate::state::{Asking, State};
use crate::timing::Stopwatch;

/// What a bid's URLs are made from.
#[derive(Clone, Copy)]
pub(super) struct Outcome<'a, 's> {
    pub settled: &'a Settled<'s>,
    pub auction: &'a Auction<'a>,
    id: &'a str,
    pub is_click_tracked: bool,
    /// Gives the name of a DSP's own origin.
    pub origin_of: &'a dyn Fn(usize) -> String,
}

impl<'a> Outcome<'a, '_> {
    pub(super) fn macros(self, candidate: usize) -> Macros<'a> {
        let candidate = &self.auction.candidates[candidate];
        let dsp = &self.settled.root.exchange.dsps[self.auction.invitations[candidate.invitation].dsp];
        Macros { auction: self.id, dsp, candidate, now: self.settled.at.second }
    }
}

impl State {
    /// With the reply come the win and loss notices, each as its DSP and its URL.
    pub(crate) fn conclude(
        &mut self,
        asking: Asking<'_, '_>,
        shape: &Shape<'_>,
        (auction, id): (&mut Auction<'_>, &str),
        origin_of: &dyn Fn(usize) -> String,
        watch: &mut Stopwatch,
        now: Second,
    ) -> (Reply, Vec<(usize, String)>) {
        self.enter_standbys(asking, auction, now);
        let settled = self.decide(asking, Some(auction), watch, now);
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
        asking @ Asking { request, id, local_ip, .. }: Asking<'_, '_>,
        shape: &Shape<'_>,
        outcome: Outcome<'_, '_>,
    ) -> Reply {
        let (settled, decision) = (outcome.settled, &outcome.settled.decision);
        let Some(context) = request.context.as_deref().filter(|_| !matches!(shape, Shape::Ads)) else {
            let body =
                ads::write_response(id.to_be_bytes(), request, decision, |nth, served, seat, out| match served {
                    Served::Campaign(ad) => self.write_ad(asking, settled, (nth, ad), seat, out),
                    Served::Bid(winner) => self.write_bid(asking, outcome, (nth, winner), seat, out),
                });
            return Reply::Json(StatusCode::OK, body);
        };
        let placed = Vec::from_iter(decision.served().enumerate().map(|(nth, served)| match served {
            Served::Campaign(ad) => {
                let style = ad.place.style.map(|style| asking.live.snapshot.style(style));
                self.place_ad(
                    asking,
                    settled,
                    (nth, ad),
                    Format::of_creative(ad.creative, &context.imps[ad.requested], style),
                )
            }
            Served::Bid(winner) => self.place_bid(outcome, (settled.ticket(nth, None), winner), None).0,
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

    fn place_ad(
        &mut self,
        asking: Asking<'_, '_>,
        settled: &Settled<'_>,
        (nth, ad): (usize, &Ad<'_>),
        format: Option<Format>,
    ) -> Placed<'static> {
        let (rendered, [impression_url, click_url]) = self.fill_ad(asking, settled, settled.ticket(nth, None), ad);
        // No client of ours will fill these.
        let rendered = client_macros::fill(&rendered, "", settled.at.second);
        let (worth, source) = (ad.campaign.effective_cpm.get(), Source::Campaign(Creative::of_rendered(&rendered)));
        Placed { requested: ad.requested, format: format.unwrap_or_default(), worth, impression_url, click_url, source }
    }
}
