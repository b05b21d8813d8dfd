//! An impression, click, conversion or beacon, or an attempt to deliver a billing notice or a reward's callback.

use adshard_engine::auction::notices::Delivery;
use adshard_engine::device::UserKey;
use adshard_engine::event::{AdId, Conversion, Entry, Event, PackedLabels};
use adshard_engine::log::LoggedBeacon;
use adshard_engine::money::Money;
use adshard_engine::time::Moment;
use serde::Serialize;

use crate::output::{as_text, displayed};
use crate::report::local_time;

pub(crate) const HEADER: &str = "time,kind,ad,campaign,advertiser,creative,slot,os,country,region,user,price,billed,attributed_to,id,value,sample,\
     dsp,placement,deal,delivery,status,publisher,app,scene,style";

/// In the order of [`HEADER`]. What does not apply to a kind of event is null.
#[derive(Serialize)]
pub(crate) struct Line {
    time: String,
    kind: String,
    #[serde(serialize_with = "displayed")]
    ad: AdId,
    pub campaign: String,
    advertiser: String,
    creative: String,
    slot: String,
    os: String,
    country: String,
    region: String,
    user: Option<String>,
    price: Option<String>,
    billed: Option<bool>,
    attributed_to: Option<&'static str>,
    id: Option<String>,
    value: Option<String>,
    sample: Option<f64>,
    pub dsp: String,
    placement: String,
    deal: String,
    delivery: Option<Delivery>,
    status: Option<u16>,
    publisher: String,
    app: String,
    scene: String,
    style: String,
}

impl Line {
    fn new(at: Moment, kind: impl ToString, ad: AdId, labels: PackedLabels<'_>, user: Option<UserKey>) -> Line {
        let labels = labels.unpack();
        Line {
            time: local_time(at),
            kind: kind.to_string(),
            ad,
            campaign: labels.campaign.into(),
            advertiser: labels.advertiser.into(),
            creative: labels.creative.into(),
            slot: labels.slot.into(),
            os: labels.os.into(),
            country: labels.country.into(),
            region: labels.region.into(),
            user: user.map(|user| user.to_string()),
            price: None,
            billed: None,
            attributed_to: None,
            id: None,
            value: None,
            sample: None,
            dsp: labels.dsp.into(),
            placement: labels.placement.into(),
            deal: labels.deal.into(),
            delivery: None,
            status: None,
            publisher: labels.publisher.into(),
            app: labels.app.into(),
            scene: labels.scene.into(),
            style: labels.style.into(),
        }
    }

    pub(crate) fn of_entry(entry: Entry<'_>) -> Option<(Moment, Line)> {
        let money = |nanos| Some(Money::from_nanos(nanos).to_string());
        match entry {
            Entry::Event(Event { ad, kind, at, labels, price, is_billed, user, .. }) => {
                let line = Line::new(at, kind.name(), ad, labels, user);
                Some((at, Line { price: money(price.into()), billed: Some(is_billed), ..line }))
            }
            Entry::Conversion(Conversion { ad, user, after, at, labels, id, value }) => {
                let (line, attributed_to) = (Line::new(at, "conversion", ad, labels, user), Some(after.as_touch()));
                Some((at, Line { attributed_to, id: Some(id.into()), value: money(value), ..line }))
            }
            _ => None,
        }
    }

    pub(crate) fn of_notice(entry: Entry<'_>) -> Option<(Moment, Line)> {
        let Entry::Notice { ad, at, labels, delivery, status } = entry else { return None };
        let kind = if labels.unpack().dsp.is_empty() { "reward_callback" } else { "billing_notice" };
        let (delivery, status) = (Some(delivery), Some(status).filter(|&status| status > 0));
        Some((at, Line { delivery, status, ..Line::new(at, kind, ad, labels, None) }))
    }

    pub(crate) fn of_beacon(LoggedBeacon { at, beacon, ad, user, sample, labels }: LoggedBeacon<'_>) -> Line {
        Line { sample: Some(sample.share()), ..Line::new(at, beacon, ad, labels, user) }
    }

    pub(crate) fn for_spreadsheets(mut self) -> Line {
        let Line {
            campaign,
            advertiser,
            creative,
            slot,
            os,
            country,
            region,
            id,
            dsp,
            placement,
            deal,
            publisher,
            app,
            scene,
            style,
            ..
        } = &mut self;
        for text in [
            campaign, advertiser, creative, slot, os, country, region, dsp, placement, deal, publisher, app, scene,
            style,
        ]
        .into_iter()
        .chain(id)
        {
            *text = as_text(std::mem::take(text));
        }
        self
    }
}
