//! The per-core loop: pinning, routing, mailboxes, user state, and driving a request through the engine.

mod commit;
mod exchange;
mod fleet;
mod launch;
mod logging;
mod mailbox;
mod shard;
pub mod state;
mod stats;

pub use fleet::{Fleet, FleetError, Options, Past, allowed_cpus};
pub use state::{Live, Solicited};
pub use stats::{Counters, ShardStats};
