//! The per-core loop: pinning, routing, mailboxes, user state, and driving a request through the engine.

mod commit;
mod fleet;
mod launch;
mod mailbox;
mod shard;
mod state;
mod stats;
mod tally;

pub use fleet::{Fleet, FleetError, Options, Past, allowed_cpus};
pub use state::Live;
pub use stats::{Counters, ShardStats};
