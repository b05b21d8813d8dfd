//! The runtime, the HTTP server and client, and the wire formats.

pub mod ads;
pub mod beacons;
pub mod client;
pub mod event_url;
pub mod ports;
pub mod postback;
pub mod runtime;
pub mod server;
