//! What happens to a served ad: the events' identity and labels, their sealed tokens, and counting each once.

mod beacon;
mod claims;
mod entry;
mod labels;
mod seen;
mod token;

use bytes::{Buf, BufMut};

pub use beacon::Beacon;
pub use claims::{CLICK_ID_PLACE, Claims};
pub use entry::{Conversion, Entry, Event, Metric};
pub use labels::{COHORT_ATTRIBUTES, Cohort, CohortId, Cohorts, Labels, PackedLabels};
pub use seen::SeenEvents;
pub use token::{Keyring, Purpose, SealingKey, Token};

use crate::partition::Partition;
use crate::time::Second;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum EventKind {
    Impression,
    Click,
}

impl EventKind {
    pub const ALL: [EventKind; 2] = [EventKind::Impression, EventKind::Click];

    /// What it is called where a conversion is credited to it.
    pub fn as_touch(self) -> &'static str {
        match self {
            EventKind::Impression => "view",
            EventKind::Click => "click",
        }
    }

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

impl Epoch {
    /// It is named after a second that is still to come, so it is new even after a backup was restored.
    pub fn next(self, now: Second) -> Epoch {
        Epoch(self.0.max(now.0) + 1)
    }
}

/// Names one served ad. With an [`EventKind`] it names an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct AdId {
    pub partition: Partition,
    pub epoch: Epoch,
    /// Dense within the partition and epoch.
    pub serial: u64,
}

impl AdId {
    /// Without the partition, which whoever reads it knows.
    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.put_u32_le(self.epoch.0);
        out.put_u64_le(self.serial);
    }

    pub(crate) fn read(partition: Partition, bytes: &mut &[u8]) -> Option<AdId> {
        Some(AdId { partition, epoch: Epoch(bytes.try_get_u32_le().ok()?), serial: bytes.try_get_u64_le().ok()? })
    }

    /// A number that is evenly spread over ads, and always the same for one.
    pub fn draw(&self) -> u32 {
        let tenure = u64::from(self.epoch.0) << 16 | u64::from(self.partition.number());
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.serial.to_le_bytes(), tenure) as u32
    }
}

impl std::fmt::Display for AdId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}-{}", self.partition.number(), self.epoch.0, self.serial)
    }
}
