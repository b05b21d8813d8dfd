//! Writes an ad response around the creatives that the snapshot has already rendered.

use adshard_engine::decision::{Decision, Served};
use adshard_engine::event::EventKind;
use adshard_engine::request::AdRequest;
use hex_simd::AsciiCase;

use crate::server::Body;

/// `write_ad` is given the decision's nth ad. For a campaign's it must call [`write_urls`], and for a bid write it all.
pub fn write_response(
    request_id: [u8; 16],
    request: &AdRequest<'_>,
    decision: &Decision<'_>,
    mut write_ad: impl FnMut(usize, Served<'_, '_>, &mut Vec<u8>),
) -> Body {
    let mut body = Body::spare();
    let out = &mut body.0;
    out.extend_from_slice(b"{\"request_id\":\"");
    hex_simd::encode_append(request_id, &mut *out, AsciiCase::Lower);
    out.extend_from_slice(b"\",\"slots\":[");
    let mut ads = decision.served().enumerate().peekable();
    for (requested, slot) in request.slots.iter().enumerate() {
        separate(out);
        out.extend_from_slice(b"{\"id\":");
        serde_json::to_writer(&mut *out, &*slot.id).expect("a string always serialises");
        out.extend_from_slice(b",\"ads\":[");
        while let Some((nth, ad)) = ads.next_if(|(_, ad)| ad.requested() == requested) {
            if let Served::Campaign(ad) = ad {
                separate(out);
                out.extend_from_slice(ad.creative.rendered.as_bytes());
            }
            write_ad(nth, ad, out);
        }
        out.extend_from_slice(b"]}");
    }
    out.push(b']');
    if !decision.warnings.0.is_empty() {
        out.extend_from_slice(b",\"warnings\":");
        serde_json::to_writer(&mut *out, &decision.warnings.0).expect("strings always serialise");
    }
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
    out.extend_from_slice(b"\"}");
}

/// Puts a comma before every item of an array but the first.
fn separate(out: &mut Vec<u8>) {
    if out.last() != Some(&b'[') {
        out.push(b',');
    }
}
