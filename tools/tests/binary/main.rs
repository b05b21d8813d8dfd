//! The `adshard` binary as its users meet it: commands, and real sockets on loopback.

mod admin;
mod ads;
mod auction;
mod audiences;
mod bidder;
mod calls;
mod clients;
mod commands;
mod conversions;
mod downloads;
mod durability;
mod events;
mod filters;
mod harness;
mod inbound;
mod limits;
mod logs;
mod money;
mod notices;
mod people;
mod prebid;
mod publishing;
mod replay;
mod screening;
mod shards;
