//! The JSON of `POST /v1/ads`.

pub(crate) mod person;
mod request;
mod response;

pub use request::{BadRequest, MAX_SLOTS, Unread, read_request, read_routed};
pub use response::{write_response, write_urls};

pub const PATH: &str = "/v1/ads";
