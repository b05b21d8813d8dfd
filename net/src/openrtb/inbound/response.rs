//! Writes our bids for an upstream caller. Each one's `burl` is its impression URL, so a DSP's own goes out once.

use std::borrow::Cow;

use adshard_engine::auction::{Context, Conversion, Format, Imp, OUR_SEAT};
use adshard_engine::exchange::filter::domain;
use adshard_engine::money::Money;

use super::{Caller, NoBid, markup};
use crate::json::Json;
use crate::placed::{Placed, Source};
use crate::vast::{self, Store};

/// It is JSON even then, which Prebid.js needs.
pub fn write_refusal(context: &Context<'_>, code: NoBid, cause: &str) -> Vec<u8> {
    let mut out = Vec::new();
    Json(&mut out).object("", |json| {
        warn(json.text("id", &context.id).raw("seatbid", "[]").number("nbr", code as u32), &[cause])
    });
    out
}

fn warn(json: &mut Json<'_>, warnings: &[impl AsRef<str>]) {
    json.section("ext", |json| {
        json.section("warnings", |json| {
            _ = json.list("general", warnings, |json, text| {
                _ = json.object("", |json| _ = json.text("message", text.as_ref()))
            })
        });
    });
}

/// `currency` comes with what one unit of it is worth.
pub fn write_response(
    caller: &Caller<'_>,
    context: &Context<'_>,
    (currency, rate): (&str, Money),
    ads: &[Placed<'_>],
    warnings: &[String],
    store: Store<'_>,
) -> Vec<u8> {
    let (mut out, mut offers) = (Vec::with_capacity(2048), Vec::new());
    for (ad, number) in ads.iter().zip(1..) {
        let (imp, bidders) = (&context.imps[ad.requested], &caller.bidders[ad.requested]);
        let own = if let Source::Bid { dsp, .. } = ad.source { dsp } else { OUR_SEAT };
        let seat = if bidders.is_empty() || bidders.iter().any(|bidder| bidder == own) { own } else { &bidders[0] };
        let markup = match (&ad.source, ad.format) {
            (_, Format::Video | Format::Audio) => vast::document([ad], &imp.protocols, &[], store).into(),
            (Source::Campaign(creative), Format::Banner) => markup::banner(creative, &ad.click_url).into(),
            (Source::Campaign(creative), Format::Native) => markup::native(creative, ad, &imp.native_request).into(),
            (Source::Bid { markup, .. }, Format::Native) => {
                markup::tracked(markup, &ad.click_url).map_or_else(|| ad.markup_of_bid(), Cow::from)
            }
            (Source::Bid { .. }, Format::Banner) => ad.markup_of_bid(),
        };
        let price = Conversion::of_rate(rate).price_within(ad.worth);
        offers.push(Offer { ad, imp, number, seat, markup, price });
    }
    offers.sort_by_key(|offer| offer.seat);
    Json(&mut out).object("", |json| {
        json.text("id", &context.id).text("cur", currency).raw("seatbid", if offers.is_empty() { "[]" } else { "" });
        json.list("seatbid", offers.chunk_by(|a, b| a.seat == b.seat), |json, offers| {
            json.object("", |json| {
                _ = json
                    .text("seat", offers[0].seat)
                    .list("bid", offers, |json, offer| _ = json.object("", |json| offer.write(json, caller, store)))
            });
        });
        warn(json, warnings);
    });
    out
}

struct Offer<'o> {
    ad: &'o Placed<'o>,
    imp: &'o Imp<'o>,
    number: u32,
    seat: &'o str,
    markup: Cow<'o, str>,
    price: Money,
}

impl Offer<'_> {
    fn size(&self) -> [u16; 2] {
        let own = match &self.ad.source {
            Source::Bid { bid, .. } => Some(bid.size),
            Source::Campaign(creative) => creative
                .content
                .video
                .as_ref()
                .filter(|_| self.ad.format == Format::Video)
                .map(|video| [video.width, video.height])
                .or_else(|| {
                    creative
                        .content
                        .rich
                        .as_ref()
                        .and_then(|rich| Some([rich.width?, rich.height?]))
                        .filter(|size| self.imp.sizes.contains(size))
                }),
        };
        let asked = self.imp.sizes.first().copied().filter(|_| self.ad.format == Format::Banner);
        own.filter(|size| !size.contains(&0)).or(asked).unwrap_or_default()
    }

    fn write_standard(&self, json: &mut Json<'_>, caller: &Caller<'_>) {
        let (ad, [width, height]) = (self.ad, self.size());
        json.text("id", &self.number.to_string())
            .text("impid", &self.imp.id)
            .money("price", self.price)
            .text("adm", &self.markup);
        json.text("burl", &ad.impression_url)
            .text("crid", Some(ad.creative()).filter(|id| !id.is_empty()).unwrap_or("0"));
        json.positive("w", width).positive("h", height).number("mtype", ad.format as u32 + 1);
        match &ad.source {
            Source::Campaign(creative) => {
                json.text("cid", &creative.campaign).texts("adomain", [domain(&creative.content.landing_url)]);
                json.number(
                    "dur",
                    creative.content.video.as_ref().filter(|_| ad.format == Format::Video).map(|video| video.seconds),
                );
            }
            Source::Bid { bid, .. } => {
                json.texts("adomain", bid.advertisers.iter().map(|text| domain(text)))
                    .texts("cat", &bid.categories)
                    .numbers("attr", bid.attributes.iter().copied());
                // An exchange would take our DSP's deal for one of its own.
                json.text("bundle", &bid.bundle)
                    .positive("dur", bid.seconds)
                    .text("dealid", if caller.prebid.is_some() { &bid.deal } else { "" });
            }
        }
    }

    fn write(&self, json: &mut Json<'_>, caller: &Caller<'_>, store: Store<'_>) {
        self.write_standard(json, caller);
        let bid = if let Source::Bid { bid, .. } = &self.ad.source { Some(bid) } else { None };
        json.section("ext", |json| {
            bid.map(|bid| json.members(&bid.passed_on));
            let Some(options) = &caller.prebid else { return };
            let whole = options.caches_bids.then(|| {
                let mut whole = Vec::new();
                Json(&mut whole).object("", |json| self.write_standard(json, caller));
                store(&String::from_utf8_lossy(&whole))
            });
            let vast = (options.caches_vast && self.ad.format == Format::Video).then(|| store(&self.markup));
            let cached = [("bids", "hb_cache_id", whole), ("vastXml", "hb_uuid", vast)];
            let cached =
                Vec::from_iter(cached.iter().filter_map(|(name, key, url)| {
                    Some((name, key, url.as_ref()?, url.as_ref()?.split_once("?uuid=")?))
                }));
            json.object("prebid", |json| {
                json.text("type", self.ad.format.name()).object("targeting", |json| {
                    let [width, height] = self.size();
                    json.text("hb_pb", &options.bucket(self.price))
                        .text("hb_bidder", self.seat)
                        .text("hb_format", self.ad.format.name());
                    json.text("hb_size", &if width > 0 { format!("{width}x{height}") } else { String::new() })
                        .text("hb_deal", bid.map_or("", |bid| &bid.deal));
                    cached.iter().for_each(|(_, key, _, (_, id))| _ = json.text(key, id));
                    if let Some((host, path)) =
                        cached.first().and_then(|(.., (address, _))| address.split_once("://")?.1.split_once('/'))
                    {
                        json.text("hb_cache_host", host).text("hb_cache_path", &format!("/{path}"));
                    }
                });
                json.section("cache", |json| {
                    cached.iter().for_each(|(name, _, url, (_, id))| {
                        _ = json.object(name, |json| _ = json.text("url", url).text("cacheId", id))
                    })
                });
                json.object("events", |json| _ = json.text("imp", &self.ad.impression_url));
            });
        });
    }
}
