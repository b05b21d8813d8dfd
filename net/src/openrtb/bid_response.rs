//! Reads a bid response as bidders really write it. A bid that makes no sense is dropped alone, with its reason.

use std::borrow::Cow;

use adshard_engine::auction::{Auction, Bid, Format, Refusal};
use adshard_engine::creative::DISCLOSED;
use adshard_engine::json::JsonReader;
use adshard_engine::money::Money;
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;

use super::{bounds, markup};
use crate::json::{Lenient, Parsed, embedded};

/// Further ones are passed over.
const MAX_BIDS: usize = 256;

#[derive(Default)]
pub struct BidResponse<'a> {
    pub id: Cow<'a, str>,
    pub no_bid_reason: Option<u32>,
    pub bids: Vec<Bid<'a>>,
}

/// An empty body is no bid.
pub fn read_response(body: &[u8]) -> Result<BidResponse<'_>, String> {
    let text = str::from_utf8(body).map_err(|_| "it is not UTF-8")?.trim_start_matches('\u{feff}').trim_ascii();
    let (mut json, mut response, mut currency, mut bid_id) =
        (JsonReader::new(text), BidResponse::default(), Cow::from(""), Cow::from(""));
    match text.as_bytes() {
        [] | b"null" => return Ok(response),
        [b'{', ..] => {}
        _ => return Err("it is not a JSON object".into()),
    }
    let read = json.object(|json, key| match &*key {
        "id" => json.text().map(|id| response.id = id),
        "bidid" => json.text().map(|id| bid_id = bounds::clipped(id)),
        "cur" => json.each(|json| json.text().map(|code| currency = bounds::clipped(code))),
        "nbr" => json.number().map(|code| response.no_bid_reason = code),
        "seatbid" => json.each(|json| seat(json, &mut response.bids)),
        _ => json.skip(),
    });
    read.and_then(|()| json.finish()).map_err(|error| format!("it is not JSON: {error}"))?;
    for bid in &mut response.bids {
        bid.currency.clone_from(&currency);
        (!bid_id.is_empty()).then(|| bid.id.clone_from(&bid_id));
        markup::inspect(bid);
        bid.fault = bounds::check(bid).err().map(|cause| Refusal::new(Reason::InvalidBid, cause)).or(bid.fault.take());
    }
    Ok(response)
}

fn seat<'a>(json: &mut JsonReader<'a>, bids: &mut Vec<Bid<'a>>) -> Parsed {
    let (first, mut seat) = (bids.len(), Cow::from(""));
    json.object(|json, key| match &*key {
        "seat" => json.text().map(|text| seat = bounds::clipped(text)),
        "bid" => {
            json.each(|json| if bids.len() < MAX_BIDS { bid(json, bids.push_mut(Bid::default())) } else { json.skip() })
        }
        _ => json.skip(),
    })?;
    bids[first..].iter_mut().for_each(|bid| bid.seat.clone_from(&seat));
    Ok(())
}

fn bid<'a>(json: &mut JsonReader<'a>, bid: &mut Bid<'a>) -> Parsed {
    json.object(|json, key| {
        let field = match &*key {
            "id" => &mut bid.id,
            "impid" => &mut bid.imp,
            "adid" => &mut bid.ad_id,
            "crid" => &mut bid.creative,
            "dealid" => &mut bid.deal,
            "bundle" => &mut bid.bundle,
            "nurl" => &mut bid.win_url,
            "burl" => &mut bid.billing_url,
            "lurl" => &mut bid.loss_url,
            _ => return other_member(json, &key, bid),
        };
        json.text().map(|text| *field = text)
    })
}

fn other_member<'a>(json: &mut JsonReader<'a>, key: &str, bid: &mut Bid<'a>) -> Parsed {
    match key {
        "price" => json.text().map(|text| match Money::parse_rounded(text.trim()) {
            Ok(price) if price <= Money::MAX_PRICE => bid.price = Some(price),
            _ if text.is_empty() => {}
            _ => bid.fault = Some(Refusal::new(Reason::InvalidBid, format!("its price is `{text:.32}`"))),
        }),
        "adm" | "adm_native" => embedded(json).map(|markup| _ = (!markup.is_empty()).then(|| bid.markup = markup)),
        "mtype" => json
            .number()
            .map(|code| bid.format = code.and_then(|code| Some(Format::ALL.get(code.checked_sub(1)? as usize)?.0))),
        "w" | "h" => json.pixels().map(|pixels| bid.size[usize::from(key == "h")] = pixels),
        "dur" => json.number().map(|seconds| bid.seconds = seconds.unwrap_or(0)),
        "exp" => json.number().map(|seconds| bid.patience_seconds = seconds),
        "adomain" => json.texts(&mut bid.advertisers),
        "cat" => json.texts(&mut bid.categories),
        "attr" => json.numbers(&mut bid.attributes),
        "iurl" => json.texts(&mut bid.content.assets),
        "ext" => json.object(|json, key| match &*key {
            "skadn" | "dsa" => json.keep(key, &mut bid.passed_on),
            "md5" => json.texts(&mut bid.content.assets),
            "style" => json.text().map(|id| bid.extras.get_or_insert_default().style = id.into()),
            "deeplink" | "deep_link" => {
                json.text().map(|url| bid.extras.get_or_insert_default().deep_link = url.into())
            }
            "download_url" => json.text().map(|url| bid.extras.get_or_insert_default().download_url = url.into()),
            "mini_program" => json.object(|json, key| {
                let (text, at) = (json.text()?, ["id", "path"].iter().position(|known| *known == key));
                at.into_iter().for_each(|at| bid.extras.get_or_insert_default().mini_program[at] = text.to_string());
                Ok(())
            }),
            "app" => {
                let (start, app) = (json.peek().map(|_| json.position())?, &mut bid.extras.get_or_insert_default().app);
                json.object(|json, field| {
                    let text = json.text()?;
                    let is_given = DISCLOSED.contains(&&*field) && !text.trim().is_empty();
                    app.extend(is_given.then(|| (field.to_string(), text.to_string())));
                    bid.content.texts.extend((field == "name").then_some(text));
                    Ok(())
                })?;
                bid.discloses_app = app.len() == DISCLOSED.len();
                bid.passed_on.push((key, json.since(start)));
                Ok(())
            }
            _ => json.skip(),
        }),
        _ => json.skip(),
    }
}

/// Enters one call's bids, and gives each of its invitations that got none a reason.
pub fn enter_bids<'a>(
    auction: &mut Auction<'a>,
    snapshot: &Snapshot,
    request: &AdRequest<'_>,
    id: &str,
    invitations: &[usize],
    reply: &'a Result<Vec<u8>, Refusal>,
) {
    let read = reply
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|body| read_response(body).map_err(|cause| Refusal::new(Reason::UnreadableReply, cause)));
    let silence = match &read {
        Ok(response) => Refusal {
            reason: Reason::NoBid,
            detail: response.no_bid_reason.map(|code| format!("its reason is {code}")).unwrap_or_default(),
        },
        Err(refusal) => refusal.clone(),
    };
    invitations.iter().for_each(|&at| auction.invitations[at].refusal = Some(silence.clone()));
    let Ok(response) = read else { return };
    for mut bid in response.bids {
        let number = if bid.imp.is_empty() && invitations.len() == 1 { Some(1) } else { bid.imp.parse::<usize>().ok() };
        let invitation = number.and_then(|number| invitations.get(number.checked_sub(1)?));
        if !response.id.is_empty() && response.id != id {
            bid.fault = Some(Refusal::new(Reason::WrongAuction, &response.id));
        } else if invitation.is_none() {
            bid.fault = Some(Refusal::new(Reason::InvalidBid, format!("there is no imp `{}`", bid.imp)));
        }
        let invitation = *invitation.unwrap_or(&invitations[0]);
        auction.invitations[invitation].refusal = None;
        auction.enter(snapshot, request, invitation, bid);
    }
}
