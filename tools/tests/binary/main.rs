//! The `adshard` binary as its users meet it: commands, and real sockets on loopback.

mod admin;
mod ads;
mod commands;
mod conversions;
mod durability;
mod events;
mod harness;
mod limits;
mod logs;
mod money;
mod publishing;
mod replay;
mod shards;
