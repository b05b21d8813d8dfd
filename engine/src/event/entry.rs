//! What a shard writes to its journal. Restarts, checkpoints and reports are all worked out from these.
//!
//! In this file, the order of variants and of fields is the stored format.

use serde::{Deserialize, Serialize};

use super::{AdId, Beacon, EventKind, PackedLabels};
use crate::auction::notices::Delivery;
use crate::budget::{Charge, Hold};
use crate::device::{User, UserKey};
use crate::partition::Partition;
use crate::reason::Reason;
use crate::time::{Moment, Second};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// How many times something happened that no one waits for, since the last such entry.
    Tally {
        at: Moment,
        #[serde(borrow)]
        labels: PackedLabels<'a>,
        metric: Metric,
        count: u64,
    },
    Event(Event<'a>),
    Conversion(Conversion<'a>),
    /// Written when a server stops: all of one user's holds.
    UserHolds {
        user: User,
        #[serde(with = "serde_bytes")]
        entries: &'a [u8],
    },
    /// Likewise.
    BudgetHold(Hold),
    /// All of one user's notes, after a change.
    Notes {
        user: User,
        #[serde(with = "serde_bytes")]
        notes: &'a [u8],
    },
    /// An impression on a device that is linked to the user's counts against these packed caps.
    LinkedImpression {
        user: User,
        at: Second,
        #[serde(with = "serde_bytes")]
        caps: &'a [u8],
    },
    /// All that a shard knows of the user is forgotten.
    Erasure(User),
    /// One attempt to deliver an impression's billing notice. `status` is 0 if there was no answer.
    Notice {
        ad: AdId,
        at: Moment,
        labels: PackedLabels<'a>,
        delivery: Delivery,
        status: u16,
    },
    /// A reward was earned, and its callback is owed as a notice is. It has a serial of its own.
    Reward {
        ad: AdId,
        at: Moment,
        labels: PackedLabels<'a>,
        expires: Second,
        notice: &'a str,
    },
    /// The user's frequency counts begin again.
    Reset(User),
}

/// What reports add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Metric {
    /// Ads that were first in their slots, so also the requests for a slot that were filled.
    Filled,
    /// The other ads that were served.
    FurtherAds,
    /// Requests for a slot that got no ad. They have no campaign.
    NoFill(Reason),
    /// Billed or not.
    Impressions,
    Clicks,
    UnbilledImpressions,
    UnbilledClicks,
    /// In billionths.
    Spend,
    ClickConversions,
    ViewConversions,
    /// In billionths.
    ConversionValue,
    Beacon(Beacon),
    /// Calls to a DSP. One may be for several placements.
    Calls,
    /// How often a placement was in a call, and how often that got a bid for it.
    Asked,
    Answered,
    Bids,
    /// Why a placement was not asked, or gave no bid.
    Silent(Reason),
    /// Why a bid did not win.
    Lost(Reason),
    Notices(Delivery),
    /// The same as `Asked`, `Answered` and a timeout, of a deal. One request may offer several.
    Offered,
    Taken,
    OfferTimedOut,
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
    pub user: Option<UserKey>,
    /// The packed caps that it counts against.
    #[serde(with = "serde_bytes")]
    pub caps: &'a [u8],
    /// For how long a conversion can be attributed to it. Zero if its advertiser has none.
    pub window_seconds: u32,
    /// The billing notice that is owed for it, if any.
    pub notice: &'a str,
}

/// A conversion that was attributed to an event of one ad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversion<'a> {
    pub ad: AdId,
    pub user: Option<UserKey>,
    pub after: EventKind,
    pub at: Moment,
    #[serde(borrow)]
    pub labels: PackedLabels<'a>,
    /// The advertiser's own, such as an order number. It may be empty.
    pub id: &'a str,
    /// In billionths.
    pub value: u128,
}

impl Metric {
    pub fn is_of_bidding(self) -> bool {
        matches!(
            self,
            Metric::Calls
                | Metric::Asked
                | Metric::Answered
                | Metric::Bids
                | Metric::Silent(_)
                | Metric::Lost(_)
                | Metric::Notices(_)
                | Metric::Offered
                | Metric::Taken
                | Metric::OfferTimedOut
        )
    }
}

impl Entry<'_> {
    /// The one whose state it changes.
    pub fn partition(&self) -> Option<Partition> {
        match self {
            Entry::Tally { .. } | Entry::BudgetHold(_) => None,
            Entry::Event(Event { ad, .. })
            | Entry::Conversion(Conversion { ad, .. })
            | Entry::Notice { ad, .. }
            | Entry::Reward { ad, .. } => Some(ad.partition),
            Entry::UserHolds { user, .. }
            | Entry::Notes { user, .. }
            | Entry::LinkedImpression { user, .. }
            | Entry::Reset(user)
            | Entry::Erasure(user) => Some(user.partition),
        }
    }
}

impl Event<'_> {
    pub fn charge(&self) -> Charge {
        Charge::new(self.labels.unpack(), self.kind, self.price, self.at)
    }
}
