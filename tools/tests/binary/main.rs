//! The `adshard` binary as its users meet it: commands, and real sockets on loopback.

mod admin;
mod ads;
mod commands;
mod durability;
mod events;
mod harness;
mod limits;
mod money;
mod publishing;
mod replay;
mod shards;
