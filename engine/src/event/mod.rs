//! Impressions and clicks: their identity, their sealed tokens, and counting each once.

mod entry;
mod seen;
mod token;

pub use entry::{Entry, Event, Labels, PackedLabels};
pub use seen::SeenEvents;
pub use token::{Claims, Keyring, SealingKey, Token};

use crate::partition::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum EventKind {
    Impression,
    Click,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            EventKind::Impression => "impression",
            EventKind::Click => "click",
        }
    }
}

/// One owner's tenure of a partition. No epoch is used twice, so serial numbers can start again in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Epoch(pub u32);

/// Names one served ad. With an [`EventKind`] it names an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct AdId {
    pub partition: Partition,
    pub epoch: Epoch,
    /// Dense within the partition and epoch.
    pub serial: u64,
}
