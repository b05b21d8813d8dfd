//! Every decision that adshard makes.
//!
//! This crate is synchronous, and is handed its time and randomness. It opens no socket or file, and starts no thread.

pub mod attribution;
pub mod auction;
pub mod audience;
pub mod blocks;
pub mod budget;
pub mod catalog;
pub mod counts;
pub mod creative;
pub mod decision;
pub mod device;
pub mod dictionary;
pub mod enrich;
pub mod event;
pub mod exchange;
pub mod frequency;
pub mod identity;
pub mod index;
pub mod inventory;
pub mod json;
pub mod log;
pub mod marks;
pub mod money;
mod names;
pub mod notes;
pub mod partition;
mod prefetch;
pub mod preload;
pub mod preview;
pub mod privacy;
pub mod reason;
pub mod request;
pub mod sample;
pub mod schedule;
pub mod screen;
pub mod signature;
pub mod snapshot;
mod spelling;
pub mod targeting;
pub mod time;

pub use names::fold;
