//! Writes an ad response around the creatives that the snapshot has already rendered.

use adshard_engine::decision::{Decision, Seat, Served};
use adshard_engine::event::EventKind;
use adshard_engine::request::AdRequest;
use hex_simd::AsciiCase;

use crate::json::Json;
use crate::server::Body;

/// `write_ad` is given the decision's nth ad, and writes its object but for the closing brace.
#[inline]
pub fn write_response<'s>(
    request_id: [u8; 16],
    request: &AdRequest<'_>,
    decision: &Decision<'s>,
    mut write_ad: impl FnMut(usize, Served<'_, 's>, &Seat<'s>, &mut Vec<u8>),
) -> Body {
    let mut body = Body::spare();
    let out = &mut body.0;
    out.extend_from_slice(b"{\"request_id\":\"");
    hex_simd::encode_append(request_id, &mut *out, AsciiCase::Lower);
    out.extend_from_slice(b"\",\"slots\":[");
    let (mut ads, mut seats) = (decision.served().enumerate().peekable(), decision.slots.iter().peekable());
    for (requested, slot) in request.slots.iter().enumerate() {
        let seat = seats.next_if(|outcome| outcome.seat.requested == requested).map(|outcome| &outcome.seat);
        Json(out).key("").0.extend_from_slice(b"{\"id\":");
        Json(out).quoted(&slot.id);
        out.extend_from_slice(b",\"ads\":[");
        while let Some(((nth, ad), seat)) = ads.next_if(|(_, ad)| ad.requested() == requested).zip(seat) {
            write_ad(nth, ad, seat, Json(out).key("").0);
            out.push(b'}');
        }
        out.push(b']');
        if let Some(settings) = seat.and_then(|seat| seat.slot.settings.as_ref()) {
            let is_shadowed = request.visitor.shadowed.contains(&requested);
            Json(out).raw("fallback", &settings.client_fallback).raw("shadow", if is_shadowed { "true" } else { "" });
        }
        out.push(b'}');
    }
    out.push(b']');
    Json(out).texts("warnings", &decision.warnings.0).raw("test", if request.visitor.is_test { "true" } else { "" });
    out.push(b'}');
    body
}

/// `write_url` appends the URL of one kind of event. It must need no escaping.
#[inline]
pub fn write_urls(out: &mut Vec<u8>, mut write_url: impl FnMut(&mut Vec<u8>, EventKind)) {
    out.extend_from_slice(b",\"impression_url\":\"");
    write_url(out, EventKind::Impression);
    out.extend_from_slice(b"\",\"click_url\":\"");
    write_url(out, EventKind::Click);
    out.push(b'"');
}

/// How an ad is to be shown, besides its content. What does not apply is empty.
#[derive(Default)]
pub struct Dress<'a> {
    pub style: &'a str,
    pub crop: Option<[u16; 4]>,
    pub position: Option<u8>,
    pub cache_key: String,
    pub expires_in: Option<u32>,
}

impl Dress<'_> {
    /// `interaction` is each setting's name and JSON.
    pub fn write<'i>(&self, interaction: impl Iterator<Item = (&'static str, &'i str)>, out: &mut Vec<u8>) {
        let json = &mut Json(out);
        json.text("style", self.style).number("position", self.position.map(u32::from));
        if let Some(crop) = self.crop {
            let sides = ["left", "top", "width", "height"].into_iter().zip(crop);
            json.object("crop", |json| sides.for_each(|(name, pixels)| _ = json.number(name, u32::from(pixels))));
        }
        json.section("interaction", |json| interaction.for_each(|(name, value)| _ = json.raw(name, value)));
        json.text("cache_key", &self.cache_key).number("expires_in", self.expires_in);
    }
}

/// Adds a member that is a URL. `write_url` appends that, and it must need no escaping.
pub fn write_link(out: &mut Vec<u8>, key: &'static str, write_url: impl FnOnce(&mut Vec<u8>)) {
    Json(out).key(key).0.push(b'"');
    write_url(out);
    out.push(b'"');
}
