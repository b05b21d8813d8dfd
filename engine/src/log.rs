//! What a shard writes to its log: decisions and beacons. No one waits for these, and nothing is billed from them.
//!
//! In this file, the order of variants and of fields is the stored format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::device::{User, UserKey};
use crate::event::{AdId, Beacon, PackedLabels};
use crate::identity::Identity;
use crate::money::Money;
use crate::reason::Reason;
use crate::request::{AdRequest, SlotRequest};
use crate::sample::Sample;
use crate::time::Moment;

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one is built on the stack for each decision, and never kept")]
pub enum LogEntry<'a> {
    #[serde(borrow)]
    Decision(LoggedDecision<'a>),
    Beacon(LoggedBeacon<'a>),
}

impl<'a> LogEntry<'a> {
    pub fn is_about(&self, keys: &[UserKey]) -> bool {
        let (user, identities) = match self {
            LogEntry::Decision(decision) => (decision.user, &decision.identities[..]),
            LogEntry::Beacon(beacon) => (beacon.user, &[][..]),
        };
        identities.iter().map(|identity| identity.user.key).chain(user).any(|key| keys.contains(&key))
    }

    pub fn decision(self) -> Option<LoggedDecision<'a>> {
        if let LogEntry::Decision(decision) = self { Some(decision) } else { None }
    }
}

/// A name and its values, as the request wrote them.
pub type LoggedAttribute<'a> = (&'a str, Cow<'a, [Cow<'a, str>]>);

#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedDecision<'a> {
    pub at: Moment,
    #[serde(with = "serde_bytes")]
    pub request_id: [u8; 16],
    pub catalog_version: u32,
    /// That of its first ad, whether it had one or not. The others have the next serials.
    pub first_ad: AdId,
    pub user: Option<UserKey>,
    /// All its IDs, if it has several that may be linked.
    pub identities: Cow<'a, [Identity]>,
    /// Whether consent was lacking.
    pub is_refused: bool,
    /// The share of such decisions that were logged.
    pub sample: Sample,
    /// Only those that the catalog knew and could read, with those that we derived. Its lists are under `audience`.
    #[serde(borrow)]
    pub attributes: SmallVec<[LoggedAttribute<'a>; 12]>,
    /// Only those that the catalog knew.
    pub slots: SmallVec<[LoggedSlot<'a>; 1]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedSlot<'a> {
    pub id: &'a str,
    pub count: u32,
    pub no_fill: Option<Reason>,
    /// Without slot and cohort.
    pub ads: SmallVec<[PackedLabels<'a>; 2]>,
    /// Best first.
    pub bids: Vec<LoggedBid<'a>>,
}

impl LoggedSlot<'_> {
    /// In the order of its ads.
    pub fn winning_bids(&self) -> impl Iterator<Item = &LoggedBid<'_>> {
        self.bids.iter().take_while(|bid| bid.reason.is_none())
    }
}

/// A bid, or a placement that gave none. Amounts are in the catalog's currency.
#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedBid<'a> {
    pub dsp: &'a str,
    pub placement: &'a str,
    pub floor: Money,
    pub floor_source: &'a str,
    pub creative: &'a str,
    pub deal: &'a str,
    /// Its effective CPM, if it is a bid.
    pub worth: Option<Money>,
    /// If it won.
    pub paid: Option<Money>,
    pub reason: Option<Reason>,
    pub detail: &'a str,
    /// If it is a bid.
    pub offer: Option<LoggedOffer<'a>>,
}

/// Enough of a bid to judge it again by another catalog.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LoggedOffer<'a> {
    /// As it was bid.
    pub price: Option<Money>,
    pub currency: &'a str,
    /// The first of each.
    pub advertiser: &'a str,
    pub category: &'a str,
    pub format: u8,
    pub size: [u16; 2],
    pub seconds: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LoggedBeacon<'a> {
    pub at: Moment,
    pub beacon: Beacon,
    pub ad: AdId,
    pub user: Option<UserKey>,
    pub sample: Sample,
    #[serde(borrow)]
    pub labels: PackedLabels<'a>,
}

impl<'a> LoggedDecision<'a> {
    pub fn user(&self) -> Option<User> {
        self.user.map(|key| User { partition: self.first_ad.partition, key })
    }

    /// A request that resolves as the logged one did. It has no device ID.
    pub fn request<'r>(&self) -> AdRequest<'r>
    where
        'a: 'r,
    {
        let mut request = AdRequest::default();
        request.visitor.is_refused = self.is_refused;
        self.attributes.iter().for_each(|(name, values)| request.add(*name, values.iter().cloned()));
        request.slots.extend(self.slots.iter().map(|slot| SlotRequest { id: slot.id.into(), count: slot.count }));
        request
    }
}
