//! What operators run: the `adshard` commands, the control plane and the replay tool.

mod admin_client;
mod audiences;
mod commands;
mod control;
mod doctor;
mod explain;
mod haproxy;
mod input;
mod lines;
mod mock_dsp;
mod open_files;
mod output;
pub mod replay;
mod report;
mod spare_time;
mod spreadsheet;
mod topology;

pub use commands::Cli;
pub use open_files::raise_open_files;
pub use output::warn;
