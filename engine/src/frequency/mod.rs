//! Frequency caps, and the per-user counts that they are checked against.
//!
//! Every cap comes down to one rule: an event counts against a *counter* until some second. A calendar cap's events
//! all stop counting when the period ends, a rolling cap's each after the window's length, and a hold when it lapses.

mod cap;
mod directory;
mod record;
mod shelves;
mod users;

pub use cap::{Cap, MAX_CAP_LIMIT, PackedCap, Scope, Window};
pub use record::{Confirmation, Record};
pub use users::{MAX_USER_BYTES, Users};
