//! What is sent to and from `POST /v1/ads`.

pub(crate) mod person;
pub mod protobuf;
mod request;
mod response;
#[rustfmt::skip]
mod schema;
pub mod sealed;
mod wishes;

pub use request::{BadRequest, MAX_SLOTS, Unread, read_request, read_routed};
pub use response::{Dress, write_link, write_response, write_urls};

pub const PATH: &str = "/v1/ads";
