//! The engine through its public interface, on virtual time.

mod budgets;
mod caps;
mod check;
mod consent;
mod decisions;
mod delivery;
mod enrichment;
mod explain;
mod fixture;
mod index;
mod pacing;
mod rotation;
mod rules;
mod targeting;
