//! From a call to an HTTP request, and from the reply to an OpenRTB response. None of it does I/O.
//!
//! A protocol that a mapping cannot reach gets an [`Adapter`], a name in `Protocol`, and golden files.

mod vast;

use adshard_engine::auction::Refusal;
use adshard_engine::exchange::mapping::{self, ArchivedRule};
use adshard_engine::exchange::{ArchivedProtocol, ArchivedWire};
use adshard_engine::reason::Reason;
use http::{Method, StatusCode};

use crate::client::Outgoing;
use crate::gzip;
use crate::openrtb::{Call, schema};
use crate::protobuf;
use crate::server::Body;

pub trait Adapter {
    fn request<'c>(&self, call: &Call<'c, '_>) -> Outgoing<'c>;

    /// Turns the body of a successful reply, which is not empty, into OpenRTB's JSON. Imps are numbered from 1.
    fn response(&self, wire: &ArchivedWire, body: Vec<u8>) -> Result<Vec<u8>, String>;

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

pub fn request<'c>(call: &Call<'c, '_>) -> Outgoing<'c> {
    let (wire, mut outgoing) = (&call.dsp.wire, of(&call.dsp.wire).request(call));
    outgoing.set("accept-encoding", "gzip");
    if wire.is_gzip {
        outgoing.set("content-encoding", "gzip").body = Body(gzip::packed(&outgoing.body.0));
    }
    wire.headers.iter().for_each(|header| _ = outgoing.set(&header.0, header.1.as_str()));
    outgoing
}

/// OpenRTB's JSON, or nothing for no bid.
pub fn response(wire: &ArchivedWire, status: StatusCode, body: Vec<u8>) -> Result<Vec<u8>, Refusal> {
    if !status.is_success() {
        let is_refused = matches!(status.as_u16(), 400 | 413 | 414 | 422 | 431);
        let reason = if is_refused { Reason::RequestRefused } else { Reason::HttpError };
        return Err(Refusal::new(reason, format!("it answered {status}")));
    }
    let body = gzip::unpacked(body, wire.max_reply_bytes.to_native() as usize).map_err(|error| error.to_string());
    let json =
        body.and_then(|body| if body.trim_ascii().is_empty() { Ok(Vec::new()) } else { of(wire).response(wire, body) });
    json.map_err(|cause| Refusal::new(Reason::UnreadableReply, cause))
}

/// For people to read: unpacked, and in JSON if it is protobuf.
fn as_text(wire: &ArchivedWire, message: protobuf::Message, body: &[u8]) -> String {
    let body = gzip::unpacked(body.to_vec(), wire.max_reply_bytes.to_native() as usize).unwrap_or(body.into());
    let json = wire.is_protobuf.then(|| protobuf::decode(message, &body)).flatten();
    String::from_utf8_lossy(&json.unwrap_or(body)).into()
}

pub fn request_as_text(wire: &ArchivedWire, body: &[u8]) -> String {
    as_text(wire, schema::BID_REQUEST, body)
}

pub fn reply_as_text(wire: &ArchivedWire, body: &[u8]) -> String {
    as_text(wire, schema::BID_RESPONSE, body)
}

/// As the DSP would send it.
pub fn reply_from_text(wire: &ArchivedWire, text: &str) -> Vec<u8> {
    wire.is_protobuf.then(|| protobuf::encode(schema::BID_RESPONSE, text.as_bytes())).flatten().unwrap_or(text.into())
}

struct OpenRtb;

fn mapped(rules: &[ArchivedRule], json: &[u8]) -> Result<Vec<u8>, String> {
    let document = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
    Ok(mapping::apply(rules, &document).map_err(|error| error.to_string())?.to_string().into())
}

impl Adapter for OpenRtb {
    fn request<'c>(&self, call: &Call<'c, '_>) -> Outgoing<'c> {
        let (wire, mut body) = (&call.dsp.wire, Body::spare());
        call.write(&mut body.0);
        if !wire.mapping.request.is_empty() {
            body = Body(mapped(&wire.mapping.request, &body.0).unwrap_or_default());
        }
        if wire.is_protobuf {
            body = Body(protobuf::encode(schema::BID_REQUEST, &body.0).unwrap_or_default());
        }
        let mut outgoing = Outgoing::new(Method::POST, body);
        outgoing.set("content-type", if wire.is_protobuf { protobuf::CONTENT_TYPE } else { "application/json" });
        outgoing.set("x-openrtb-version", if call.is_old() { "2.5" } else { "2.6" });
        outgoing
    }

    fn response(&self, wire: &ArchivedWire, mut body: Vec<u8>) -> Result<Vec<u8>, String> {
        if wire.is_protobuf {
            body = protobuf::decode(schema::BID_RESPONSE, &body).ok_or("it is not a bid response in protobuf")?;
        }
        if wire.mapping.response.is_empty() { Ok(body) } else { mapped(&wire.mapping.response, &body) }
    }
}
