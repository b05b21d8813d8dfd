//! OpenRTB 2.5 and 2.6: the requests that we send and their replies, and the auctions that others ask of us.

mod bid_request;
mod bid_response;
mod bounds;
pub mod inbound;
mod markup;
#[rustfmt::skip]
pub mod schema;

pub use bid_request::{Call, Common};
pub use bid_response::{BidResponse, enter_bids, read_response};
pub use markup::{VastSummary, summarise_vast};
