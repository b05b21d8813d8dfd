//! The mock DSP's bids. It takes the first format, size and deal that each imp offers.

use std::borrow::Cow;

use adshard_engine::money::Money;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Behaviour;

const NATIVE: &str = r#"{"ver":"1.2","link":{"url":"https://advertiser.example/"},"assets":[{"id":1,"title":{"text":"A mock ad"}},{"id":2,"img":{"url":"https://advertiser.example/ad.png"}}]}"#;
const VAST: &str = r#"<VAST version="4.2"><Ad id="mock"><InLine><AdSystem>mock</AdSystem><AdTitle>A mock ad</AdTitle><Impression>https://advertiser.example/shown</Impression><Creatives><Creative><Linear><Duration>00:00:15</Duration><MediaFiles><MediaFile delivery="progressive" type="video/mp4" width="640" height="360">https://advertiser.example/ad.mp4</MediaFile></MediaFiles></Linear></Creative></Creatives></InLine></Ad></VAST>"#;
const BANNER: &str = r#"<a href="https://advertiser.example/" target="_blank" style="display:block;height:100%;background:#fd5">A mock ad</a>"#;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    imp: Vec<Imp<'a>>,
    #[serde(default)]
    cur: Vec<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct Imp<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    banner: Option<Banner>,
    video: Option<IgnoredAny>,
    pmp: Option<Deals>,
}

#[derive(Deserialize)]
struct Banner {
    #[serde(default)]
    format: Vec<Size>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Size {
    w: u32,
    h: u32,
}

#[derive(Deserialize)]
struct Deals {
    #[serde(default)]
    deals: Vec<Deal>,
}

#[derive(Deserialize)]
struct Deal {
    id: String,
}

#[derive(Serialize)]
struct Response<'a> {
    id: &'a str,
    cur: &'a str,
    seatbid: [Seat<'a>; 1],
}

#[derive(Serialize)]
struct Seat<'a> {
    bid: Vec<Bid<'a>>,
}

#[derive(Serialize)]
struct Bid<'a> {
    id: &'a str,
    impid: &'a str,
    price: Box<RawValue>,
    mtype: u8,
    adm: &'a str,
    crid: &'a str,
    adomain: [&'a str; 1],
    #[serde(flatten)]
    size: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dealid: Option<&'a str>,
    #[serde(flatten)]
    notices: Option<Notices>,
}

#[derive(Serialize)]
struct Notices {
    nurl: String,
    burl: String,
    lurl: String,
}

/// `None` for no bid. `host` is the mock's own.
pub(super) fn answer(request: &[u8], behaviour: &Behaviour, host: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let (request, mut bids) = (serde_json::from_slice::<Request<'_>>(request)?, Vec::new());
    for imp in request.imp.iter().filter(|_| rand::random_bool(behaviour.bid_rate)) {
        let (mtype, crid, adm) = match (&imp.banner, imp.video) {
            (Some(_), _) => (1, "banner", BANNER),
            (_, Some(_)) => (2, "video", VAST),
            _ => (4, "native", NATIVE),
        };
        let (least, most) = (behaviour.price.0.nanos(), behaviour.price.1.nanos());
        let cent = Money::ONE.nanos() / 100;
        let price = Money::from_nanos(least + rand::random_range(0..=(most - least) / cent) * cent);
        let notice = |kind| format!("http://{host}/{kind}?price=${{AUCTION_PRICE}}&loss=${{AUCTION_LOSS}}");
        bids.push(Bid {
            id: &imp.id,
            impid: &imp.id,
            price: RawValue::from_string(price.to_string())?,
            mtype,
            adm,
            crid,
            adomain: ["advertiser.example"],
            size: imp.banner.as_ref().and_then(|banner| banner.format.first().copied()),
            dealid: imp.pmp.as_ref().and_then(|offered| offered.deals.first()).map(|deal| &*deal.id),
            notices: behaviour.notices.then(|| Notices {
                nurl: notice("win"),
                burl: notice("billing"),
                lurl: notice("loss"),
            }),
        });
    }
    let (has_bids, cur) = (!bids.is_empty(), request.cur.first().map_or("USD", |code| code));
    Ok(has_bids
        .then(|| serde_json::to_vec(&Response { id: &request.id, cur, seatbid: [Seat { bid: bids }] }))
        .transpose()?)
}
