//! The runtime, the HTTP server and clients, and the wire formats.

pub mod adapter;
pub mod ads;
pub mod assets;
pub mod beacons;
pub mod browser;
pub mod cache;
pub mod click;
pub mod client;
pub mod cookie_sync;
pub mod eligibility;
pub mod envelope;
pub mod event_url;
pub mod gzip;
mod json;
pub mod openrtb;
pub mod placed;
pub mod ports;
pub mod postback;
pub mod protobuf;
pub mod reward;
pub mod runtime;
pub mod server;
pub mod tag;
pub mod vast;
