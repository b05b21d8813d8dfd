//! What a shard writes to its journal. Restarts, checkpoints and reports are all worked out from these.

use serde::{Deserialize, Serialize};

use super::{AdId, EventKind};
use crate::budget::{Charge, Hold};
use crate::device::{User, UserKey};
use crate::time::{Moment, Second};

/// The order of the variants and of their fields is the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// How many times an ad was served since the last such entry.
    Served {
        at: Moment,
        #[serde(borrow)]
        labels: PackedLabels<'a>,
        count: u64,
    },
    Event(Event<'a>),
    /// How many times a slot was asked for and filled, since the last such entry.
    Requests {
        at: Moment,
        slot: &'a str,
        requests: u64,
        filled: u64,
    },
    /// Written when a server stops: all of one user's holds.
    UserHolds {
        user: User,
        entries: &'a [u8],
    },
    /// Likewise.
    BudgetHold(Hold),
}

/// An impression or click that was counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event<'a> {
    pub ad: AdId,
    pub kind: EventKind,
    pub at: Moment,
    #[serde(borrow)]
    pub labels: PackedLabels<'a>,
    /// In billionths. Zero for the kind of event that the campaign does not pay for.
    pub price: u64,
    /// False if it was beyond a budget or goal.
    pub is_billed: bool,
    pub expires: Second,
    pub held_until: Second,
    /// The user, and the packed caps that it counts against.
    pub counted: Option<(UserKey, &'a [u8])>,
}

impl Event<'_> {
    pub fn charge(&self) -> Charge {
        Charge::new(self.labels.unpack(), self.kind, self.price, self.at)
    }
}

/// The IDs that an ad is billed and reported under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Labels<'a> {
    pub campaign: &'a str,
    pub advertiser: &'a str,
    pub creative: &'a str,
    pub slot: &'a str,
}

impl Labels<'_> {
    /// No ID has a control character, so line breaks can separate them.
    pub fn pack(self) -> Vec<u8> {
        [self.campaign, self.advertiser, self.creative, self.slot].join("\n").into()
    }
}

/// Labels in one piece, so that passing them on is one copy. The slot comes last, and can be appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackedLabels<'a>(#[serde(with = "serde_bytes")] pub &'a [u8]);

impl<'a> PackedLabels<'a> {
    pub fn unpack(self) -> Labels<'a> {
        let mut ids = str::from_utf8(self.0).unwrap_or_default().split(['\n']);
        let [campaign, advertiser, creative, slot] = std::array::from_fn(|_| ids.next().unwrap_or_default());
        Labels { campaign, advertiser, creative, slot }
    }
}
