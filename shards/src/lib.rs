//! The per-core loop: pinning, routing, mailboxes, user state, and driving a request through the engine.

mod fleet;
mod mailbox;
mod shard;
mod state;
mod stats;

pub use fleet::{Fleet, FleetError, Options, allowed_cpus};
pub use state::Live;
pub use stats::{Counters, ShardStats};
