//! The `adshard` binary as its users meet it: commands, and real sockets on loopback.

mod admin;
mod ads;
mod audiences;
mod commands;
mod conversions;
mod downloads;
mod durability;
mod events;
mod harness;
mod limits;
mod logs;
mod money;
mod people;
mod publishing;
mod replay;
mod screening;
mod shards;
