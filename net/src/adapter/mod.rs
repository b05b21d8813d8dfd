//! From a call to an HTTP request, and from the reply to an OpenRTB response. None of it does I/O.
//!
//! A protocol that a mapping cannot reach gets an [`Adapter`], a name in `Protocol`, and golden files.

mod vast;

use adshard_engine::auction::Refusal;
use adshard_engine::exchange::mapping::{self, ArchivedRule};
use adshard_engine::exchange::{ArchivedProtocol, ArchivedWire};
use adshard_engine::reason::Reason;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::gzip;
use crate::openrtb::{Call, protobuf};

pub struct Outgoing {
    pub method: Method,
    /// In place of the endpoint's own path and query.
    pub path: Option<String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub trait Adapter {
    fn request(&self, call: &Call<'_, '_>) -> Outgoing;

    /// Turns the body of a successful reply, which is not empty, into OpenRTB's JSON. Imps are numbered from 1.
    fn response(&self, wire: &ArchivedWire, body: Bytes) -> Result<Bytes, String>;

    /// Whether one call can be for several placements.
    fn takes_several(&self) -> bool {
        true
    }
}

pub fn of(wire: &ArchivedWire) -> &'static dyn Adapter {
    match wire.protocol {
        ArchivedProtocol::OpenRtb25 | ArchivedProtocol::OpenRtb26 => &OpenRtb,
        ArchivedProtocol::Vast => &vast::VastTag,
    }
}

pub fn request(call: &Call<'_, '_>) -> Outgoing {
    let (wire, mut outgoing) = (&call.dsp.wire, of(&call.dsp.wire).request(call));
    outgoing.headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip") });
    if wire.is_gzip {
        outgoing.body = gzip::packed(&outgoing.body);
        outgoing.headers.insert(CONTENT_ENCODING, const { HeaderValue::from_static("gzip") });
    }
    for (name, value) in
        wire.headers.iter().filter_map(|header| header.0.parse::<HeaderName>().ok().zip(header.1.parse().ok()))
    {
        outgoing.headers.insert(name, value);
    }
    outgoing
}

/// OpenRTB's JSON, or nothing for no bid.
pub fn response(wire: &ArchivedWire, status: StatusCode, body: Bytes) -> Result<Bytes, Refusal> {
    if !status.is_success() {
        return Err(Refusal::new(Reason::HttpError, format!("it answered {status}")));
    }
    let body = gzip::unpacked(body, wire.max_reply_bytes.to_native() as usize).map_err(|error| error.to_string());
    let json = body
        .and_then(|body| if body.trim_ascii().is_empty() { Ok(Bytes::new()) } else { of(wire).response(wire, body) });
    json.map_err(|cause| Refusal::new(Reason::UnreadableReply, cause))
}

struct OpenRtb;

fn mapped(rules: &[ArchivedRule], json: &[u8]) -> Result<Vec<u8>, String> {
    let document = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
    Ok(mapping::apply(rules, &document).to_string().into())
}

impl Adapter for OpenRtb {
    fn request(&self, call: &Call<'_, '_>) -> Outgoing {
        let (wire, mut body, mut headers) = (&call.dsp.wire, Vec::with_capacity(1024), HeaderMap::with_capacity(5));
        call.write(&mut body);
        if !wire.mapping.request.is_empty() {
            body = mapped(&wire.mapping.request, &body).unwrap_or_default();
        }
        if wire.is_protobuf {
            body = protobuf::encode(protobuf::BID_REQUEST, &body).unwrap_or_default();
        }
        let [json, binary] = const {
            [HeaderValue::from_static("application/json"), HeaderValue::from_static("application/x-protobuf")]
        };
        let [old, new] = const { [HeaderValue::from_static("2.5"), HeaderValue::from_static("2.6")] };
        headers.insert(CONTENT_TYPE, if wire.is_protobuf { binary } else { json });
        headers.insert(
            const { HeaderName::from_static("x-openrtb-version") },
            if matches!(wire.protocol, ArchivedProtocol::OpenRtb25) { old } else { new },
        );
        Outgoing { method: Method::POST, path: None, headers, body }
    }

    fn response(&self, wire: &ArchivedWire, mut body: Bytes) -> Result<Bytes, String> {
        if wire.is_protobuf {
            body =
                protobuf::decode(protobuf::BID_RESPONSE, &body).ok_or("it is not a bid response in protobuf")?.into();
        }
        if wire.mapping.response.is_empty() { Ok(body) } else { mapped(&wire.mapping.response, &body).map(Bytes::from) }
    }
}
