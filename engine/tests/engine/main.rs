//! The engine through its public interface, on virtual time.

mod budgets;
mod caps;
mod check;
mod decisions;
mod delivery;
mod explain;
mod fixture;
mod index;
mod pacing;
mod targeting;
