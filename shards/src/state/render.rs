//! Writes a served ad for the ads API: its content with its macros filled, its URLs, and how it is to be shown.

use std::borrow::Cow;

use adshard_engine::auction::notices::Notice;
use adshard_engine::creative::macros::Values;
use adshard_engine::decision::{Ad, Seat};
use adshard_engine::event::{AdId, Claims, Metric, PackedLabels};
use adshard_engine::inventory::style::Shape;
use adshard_engine::preload::Shelving;
use adshard_net::ads::{self, Dress};
use adshard_net::client::origin_name;
use adshard_net::event_url::Kind;
use adshard_net::reward;
use rand::RngExt;

use super::ads::Settled;
use super::urls::{Terms, Ticket, texts};
use super::{Asking, State, Traffic};

/// For an ad that does not say how long it is.
const USUAL_REWARD_SECONDS: u32 = 5;

/// What [`State::dress`] needs to know of a campaign's ad or of a bid.
pub(super) struct Look<'a> {
    pub ticket: Ticket,
    pub style: Option<u16>,
    pub shape: Shape,
    pub position: Option<u8>,
    pub shelving: Option<&'a Shelving>,
    pub cache_key: String,
    /// Of the ad, its advertiser and its category.
    pub names: &'a dyn Fn() -> [Cow<'a, str>; 3],
}

impl Settled<'_> {
    /// Whether an ad of the seat has anything but its content and its two URLs.
    #[inline]
    pub(super) fn needs_dress(&self, seat: &Seat<'_>) -> bool {
        seat.slot.settings.as_ref().is_some_and(|settings| settings.is_dressed)
            || self.root.inventory.feedback_seconds.is_some()
    }
}

/// Whether the client may show it, and so gets its URLs.
pub(super) fn is_showable(shelving: Option<&Shelving>) -> bool {
    shelving.is_none_or(|shelving| shelving.is_offline)
}

impl State {
    /// Without its closing brace.
    #[inline]
    pub(super) fn write_ad(
        &mut self,
        asking: Asking<'_, '_>,
        settled: &Settled<'_>,
        (nth, ad): (usize, &Ad<'_>),
        seat: &Seat<'_>,
        out: &mut Vec<u8>,
    ) {
        let shelving = asking.request.wishes().is_preload.then(|| ad.shelving(seat, settled.at.second)).flatten();
        let ticket = settled.ticket(nth, shelving.as_ref());
        if ad.creative.holes().is_empty() && shelving.is_none() {
            out.extend_from_slice(ad.creative.rendered.as_bytes());
            ads::write_urls(out, self.campaign_urls(settled, ticket, ad, &ad.creative.redirect));
        } else {
            let (rendered, urls) = self.fill_ad(asking, settled, ticket, ad);
            out.extend_from_slice(rendered.as_bytes());
            is_showable(shelving.as_ref())
                .then(|| ads::write_urls(out, |out, kind| out.extend(urls[kind as usize].bytes())));
        }
        if settled.needs_dress(seat) || ad.campaign.arrangement.is_some() {
            let names = || {
                let (labels, source) =
                    (PackedLabels(&ad.creative.labels).unpack(), settled.snapshot.source(ad.place.campaign));
                [labels.campaign, labels.advertiser, &source.category].map(Cow::from)
            };
            let has_key = shelving.is_some() || asking.request.wishes().cached_in(seat.requested).is_some();
            let look = Look {
                ticket,
                style: ad.place.style,
                shape: ad.creative.shape.get(),
                position: ad.fixed_position(),
                shelving: shelving.as_ref(),
                cache_key: if has_key { ad.creative.cache_key() } else { String::new() },
                names: &names,
            };
            self.dress(asking, settled, seat, look, out);
        }
    }

    /// Its JSON without the closing brace, and the URLs of its impression and its click.
    pub(super) fn fill_ad<'a>(
        &mut self,
        asking: Asking<'_, '_>,
        settled: &Settled<'_>,
        ticket: Ticket,
        ad: &Ad<'a>,
    ) -> (Cow<'a, str>, [String; 2]) {
        let (ids, cache_buster) =
            ([&ad.campaign.id, &ad.creative.id, &ad.slot.id].map(|id| id.as_str()), self.rng.random());
        let values =
            Values { request: asking.request, request_id: asking.id, ids, cache_buster, click_url: "", server_url: "" };
        let redirect = values.fill(&ad.creative.redirect, ad.creative.holes());
        let urls = texts(self.campaign_urls(settled, ticket, ad, &redirect));
        let server_url = self.setup.url_base.seen_from(asking.local_ip);
        (Values { click_url: &urls[1], server_url, ..values }.fill(&ad.creative.rendered, ad.creative.holes()), urls)
    }

    /// Of the ad whose labels were packed last.
    pub(super) fn dress(
        &mut self,
        asking: Asking<'_, '_>,
        settled: &Settled<'_>,
        seat: &Seat<'_>,
        look: Look<'_>,
        out: &mut Vec<u8>,
    ) {
        let (root, now, style) =
            (settled.root, settled.at.second, look.style.map(|style| asking.live.snapshot.style(style)));
        let dress = Dress {
            style: style.map_or("", |style| &style.id),
            crop: style.and_then(|style| style.crop(&look.shape)),
            position: look.position,
            cache_key: look.cache_key,
            expires_in: look.shelving.map(|shelving| shelving.expires.0.saturating_sub(now.0)),
        };
        dress.write(settled.decision.interaction(root, seat, look.style), out);
        if !is_showable(look.shelving) {
            return;
        }
        if asking.traffic == Traffic::Preload {
            self.tally.count_labels(PackedLabels(&self.labels), Metric::FurtherAds, 1);
        }
        if root.inventory.feedback_seconds.is_some() && settled.user.is_some() {
            let names = (look.names)().map(|name| name.replace(char::is_control, "\t")).join("\n");
            let terms = Terms { redirect: &names, ..Terms::default() };
            ads::write_link(out, "feedback_url", |out| {
                self.write_url(settled, look.ticket, Kind::Feedback, terms, out)
            });
        }
        if let Some(reward) = seat.slot.settings.as_ref().and_then(|settings| settings.reward.as_ref()) {
            let ad = self.next_serial(settled.first_ad, look.ticket);
            let [user, custom] = asking.request.wishes().reward.each_ref().map(|text| &**text);
            let url = reward::callback_url(reward, (ad, &seat.slot.id), [user, custom], now);
            let length = Some(look.shape.seconds).filter(|&seconds| seconds > 0).unwrap_or(USUAL_REWARD_SECONDS);
            let watched = now.plus(reward.after_seconds.as_ref().map_or(length, |seconds| seconds.to_native()));
            let (notice, ticket) =
                (Notice::text(&origin_name(&url), &url), Ticket { ad, held_until: watched, ..look.ticket });
            let terms = Terms { redirect: &notice, ..Terms::default() };
            ads::write_link(out, "reward_url", |out| self.write_url(settled, ticket, Kind::Reward, terms, out));
        }
    }

    /// One that no ad has. A test uses up none.
    fn next_serial(&mut self, first_ad: AdId, ticket: Ticket) -> AdId {
        let next = &mut self.uses[first_ad.partition.index()].next_serial;
        AdId { serial: std::mem::replace(next, *next + u64::from(ticket.expires != Claims::OF_A_TEST)), ..first_ad }
    }
}
