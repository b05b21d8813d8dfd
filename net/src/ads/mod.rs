//! The JSON of `POST /v1/ads`.

mod request;
mod response;

pub use request::{BadRequest, MAX_SLOTS, read_request};
pub use response::write_response;

pub const PATH: &str = "/v1/ads";
