//! The one list of reasons why an ad was not served.

use serde::{Deserialize, Serialize};

/// The order is a stored format, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The campaign is not booked on the slot.
    NotBooked,
    Targeting,
    Paused,
    NotStarted,
    Ended,
    OutsideDaypart,
    BelowFloor,
    /// The campaign already has an ad in this response.
    AlreadyInResponse,
    /// It or another ad of its category in this response is exclusive.
    CategoryExclusion,
    /// A cap applies, and the request has no usable device ID to count it by.
    NoDeviceId,
    FrequencyCap,
    /// A cap applies, and there is no room left to count it.
    UserStateFull,
    /// A budget or goal is used up, or held by ads whose events are awaited.
    BudgetReached,
    /// It is paced, and has had its share for now.
    AheadOfPace,
    /// It is a sponsorship with a share, and this request is not in it.
    OutsideShare,
    /// The journal cannot be written, so nothing that costs money is served.
    JournalFailing,
    /// Every creative has weight 0.
    NoCreative,
    /// It could have served, but better ads filled the slot.
    Outranked,
    /// Of a slot: no running campaign's targeting is true.
    NoMatch,
    /// Of a slot: no ad was asked for, or the response has all that it may have.
    NoRoom,
    /// Of a campaign over time: its slots are not asked for enough.
    NoTraffic,
    /// By a block list, the campaign's or the catalog's.
    Blocked,
    NotAllowed,
    /// It excludes a list, and there is no consent to look whether the user is on it.
    NoConsent,
    /// It excludes or blocks a list that is not loaded.
    AudienceUnavailable,
    /// The slot takes no ad of its format, or it lacks a part that is needed.
    WrongFormat,
    /// In pixels, or in seconds.
    WrongSize,
    /// From here on they are of DSPs, which were not asked.
    RateLimit,
    DailyLimit,
    BreakerOpen,
    TooManyCalls,
    /// They were asked, and gave no bid.
    NoBid,
    Timeout,
    ConnectionFailed,
    HttpError,
    /// It found fault with the request, which may be the caller's.
    RequestRefused,
    UnreadableReply,
    /// Their bids were not let in.
    InvalidBid,
    WrongAuction,
    NoPrice,
    NoMarkup,
    UnknownCurrency,
    UnknownDeal,
    Unreviewed,
    BlockedSeat,
    BlockedCreative,
    BlockedCategory,
    BlockedAdvertiser,
    BlockedApp,
    BlockedAttribute,
    /// A download's ad lacks what an app must disclose.
    Undisclosed,
    SensitiveWord,
    /// Of a slot: the request's supply chain has a seller that the site's or app's ads.txt does not list.
    UnauthorisedSeller,
    TrafficRule,
    /// It fits none of the slot's styles that the client can show.
    NoStyle,
    /// By a page rule: an ad with the same advertiser, product or title is on the page, or a competitor's.
    Duplicate,
    Competitor,
    /// It must have several slots at once, and cannot.
    IncompleteRoadblock,
    /// Its fixed position is taken, or was not asked for.
    PositionTaken,
    /// It is a fallback, and the slot has an ad.
    NotNeeded,
    /// It is in a rotation that is at another step for this user.
    OutOfTurn,
    /// The user has been through a rotation that then leaves its slot empty.
    RotationEnded,
    /// By the user's own feedback.
    Hidden,
    Draft,
    /// The client can show only what it has preloaded.
    NotCached,
    /// By an outside check, or because that gave no answer.
    Ineligible,
    CheckFailed,
    EmergencyBlock,
    /// The slot is only compared with another server, for this device.
    Shadow,
}

impl Reason {
    /// Whether a call that ended so counts against the DSP's breaker.
    pub fn is_failure(self) -> bool {
        matches!(self, Reason::Timeout | Reason::ConnectionFailed | Reason::HttpError | Reason::UnreadableReply)
    }
}

/// The code, as JSON has it.
impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
