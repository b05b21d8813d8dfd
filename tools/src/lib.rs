//! What operators run: the `adshard` commands, the control plane and the replay tool.

mod admin_client;
mod commands;
mod control;
mod input;
mod output;
pub mod replay;
mod report;

pub use commands::Cli;
pub use output::warn;
