//! The `adshard` binary as its users meet it: commands, and real sockets on loopback.

mod admin;
mod ads;
mod commands;
mod events;
mod harness;
mod limits;
mod publishing;
mod replay;
mod shards;
