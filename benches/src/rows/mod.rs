//! The rows of the result table.

pub(crate) mod frequency;
pub(crate) mod latency;
pub(crate) mod matching;
pub(crate) mod serving;
