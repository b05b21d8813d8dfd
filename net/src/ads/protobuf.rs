//! The ads API in protobuf, which is turned into its JSON and back.

use bytes::Bytes;
use http::StatusCode;

pub use super::schema::REQUEST;
use super::schema::RESPONSE;
use crate::protobuf::{self, CONTENT_TYPE};
use crate::server::{Body, Page, Reply};

/// The error is the whole reply.
pub fn request_as_json(body: &[u8]) -> Result<Bytes, Reply> {
    let refusal = || Reply::error(StatusCode::BAD_REQUEST, "the body is not an `AdRequest` of ads.proto");
    protobuf::decode(REQUEST, body).map(Bytes::from).ok_or_else(refusal)
}

/// An error stays JSON.
pub fn reply_from_json(reply: Reply) -> Reply {
    let Reply::Json(StatusCode::OK, json) = &reply else { return reply };
    let page = |bytes| Reply::Page(Page::new(StatusCode::OK, CONTENT_TYPE, Body(bytes)));
    protobuf::encode(RESPONSE, &json.0).map_or_else(Reply::internal_error, page)
}
