//! The per-core loop: pinning, routing, mailboxes, user state, and driving a request through the engine.

mod commit;
mod exchange;
mod fleet;
mod launch;
mod logging;
mod mailbox;
mod orders;
mod shard;
pub mod state;
mod stats;
mod timing;

pub use exchange::{Comparisons, DebugTrace, Echo, Sounding};
pub use fleet::{Ending, Fleet, FleetError, Options, Past, Seat, allowed_cpus};
pub use state::{Live, Solicited};
pub use stats::{Counters, DspHealth, Pulse, ShardMetrics, ShardStats};
pub use timing::{Histogram, STAGES, Trace};
