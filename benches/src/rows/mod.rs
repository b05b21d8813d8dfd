//! The rows of the result table.

pub(crate) mod auction;
pub(crate) mod audiences;
pub(crate) mod console;
pub(crate) mod events;
pub(crate) mod frequency;
pub(crate) mod growth;
pub(crate) mod latency;
pub(crate) mod matching;
pub(crate) mod operating;
pub(crate) mod pacing;
pub(crate) mod pages;
pub(crate) mod reports;
pub(crate) mod restart;
pub(crate) mod serving;
