//! One cap: what it counts, over what time, up to what limit.

use std::fmt;

use jiff::SignedDuration;
use xxhash_rust::xxh3::xxh3_64;

use crate::event::EventKind;
use crate::marks::Mark;
use crate::names::digest;
use crate::time::{Calendar, SECONDS_PER_DAY, Second};

pub const MAX_CAP_LIMIT: u16 = 1000;
/// A lifetime count is kept this long after its last event, which is also the longest life of a cookie.
const LIFETIME_SECONDS: u32 = 400 * SECONDS_PER_DAY;

/// Whose events a cap counts.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Creative {
        campaign: &'a str,
        creative: &'a str,
    },
    Campaign(&'a str),
    Advertiser(&'a str),
    Category(&'a str),
    Slot(&'a str),
    Dsp(&'a str),
    Deal {
        dsp: &'a str,
        deal: &'a str,
    },
    /// One of a DSP's creatives, by its fingerprint.
    Bid {
        dsp: &'a str,
        creative: u128,
    },
    Publisher(&'a str),
    App(&'a str),
    Scene(&'a str),
    Step {
        rotation: &'a str,
        step: Mark,
    },
}

const SCOPE_NAMES: [&str; 12] = [
    "creative",
    "campaign",
    "advertiser",
    "category",
    "slot",
    "DSP",
    "deal",
    "repeat",
    "publisher",
    "app",
    "scene",
    "rotation",
];

impl Scope<'_> {
    /// Its position in [`SCOPE_NAMES`], and a digest of its ID.
    fn identity(self) -> (u8, u128) {
        match self {
            Scope::Creative { campaign, creative } => (0, digest(digest(0, campaign) as u64, creative)),
            Scope::Campaign(id) => (1, digest(0, id)),
            Scope::Advertiser(id) => (2, digest(0, id)),
            Scope::Category(id) => (3, digest(0, id)),
            Scope::Slot(id) => (4, digest(0, id)),
            Scope::Dsp(id) => (5, digest(0, id)),
            Scope::Deal { dsp, deal } => (6, digest(digest(0, dsp) as u64, deal)),
            Scope::Bid { dsp, creative } => (7, digest(creative as u64, dsp)),
            Scope::Publisher(id) => (8, digest(0, id)),
            Scope::App(id) => (9, digest(0, id)),
            Scope::Scene(id) => (10, digest(0, id)),
            Scope::Step { rotation, step } => (11, digest(u64::from_le_bytes(step), rotation)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Hour,
    /// Today and the local days before it, this many in all.
    Days(u32),
    Week,
    Month,
    Lifetime,
    /// This many seconds before now.
    Rolling(u32),
    /// Like [`Window::Days`], but all of one day's events count as one, and none is held.
    DaysSeen(u32),
    /// An event counts nothing, and empties the counter.
    Clearing,
}

impl Window {
    /// When an event that happens `now` stops counting.
    pub(super) fn expiry(self, now: Second, calendar: &Calendar) -> Second {
        match self {
            Window::Hour => calendar.end_of_hour(now),
            Window::Days(days) | Window::DaysSeen(days) => calendar.end_of_days(now, days),
            Window::Clearing => now,
            Window::Week => calendar.end_of_week(now),
            Window::Month => calendar.end_of_month(now),
            Window::Lifetime => now.plus(LIFETIME_SECONDS),
            // The event may have come at the very end of its second.
            Window::Rolling(seconds) => now.plus(seconds + 1),
        }
    }
}

/// Names a scope, a kind of event and a window. It depends on IDs alone, so counts survive recompiling.
pub(super) type Counter = [u8; 6];

/// A cap as snapshots and tokens hold it.
pub type PackedCap = [u8; 12];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Cap {
    pub(super) counter: Counter,
    /// The limit in the low 11 bits, then the scope in 4 with its top bit first, then whether it counts clicks.
    /// Big-endian, so it sorts.
    limit: [u8; 2],
    /// The window's kind in the top 3 bits, and its length in the rest.
    window: [u8; 4],
}

impl Cap {
    pub fn new(scope: Scope<'_>, kind: EventKind, window: Window, limit: u16) -> Cap {
        let (scope, id) = scope.identity();
        let counted =
            u16::from(kind == EventKind::Click) << 15 | u16::from(scope & 7) << 12 | u16::from(scope >> 3) << 11;
        let (window_kind, length) = match window {
            Window::Hour => (0, 0),
            Window::Days(days) => (1, days),
            Window::Week => (2, 0),
            Window::Month => (3, 0),
            Window::Lifetime => (4, 0),
            Window::Rolling(seconds) => (5, seconds),
            Window::DaysSeen(days) => (6, days),
            Window::Clearing => (7, 0),
        };
        let window = (window_kind << 29 | length).to_le_bytes();
        let hash = xxh3_64(&[&id.to_le_bytes()[..], &counted.to_le_bytes(), &window].concat()).to_le_bytes();
        Cap { counter: std::array::from_fn(|at| hash[at]), limit: (counted | limit).to_be_bytes(), window }
    }

    /// What makes an impression empty its counter.
    pub(crate) fn clearing(&self) -> Cap {
        Cap { counter: self.counter, ..Cap::new(Scope::Slot(""), EventKind::Impression, Window::Clearing, 0) }
    }

    pub(crate) fn is_for_life(&self) -> bool {
        self.window() == Window::Lifetime
    }

    /// Of caps that share a counter, keeps the one with the lowest limit. Two would count each event twice.
    pub(crate) fn strictest(mut caps: Vec<Cap>) -> Vec<Cap> {
        caps.sort_unstable();
        caps.dedup_by_key(|cap| cap.counter);
        caps
    }

    pub(crate) fn pack(caps: &[Cap]) -> Vec<PackedCap> {
        bytemuck::cast_slice(caps).to_vec()
    }

    pub(crate) fn unpack(packed: &[PackedCap]) -> &[Cap] {
        bytemuck::cast_slice(packed)
    }

    pub fn limit(&self) -> u32 {
        u32::from(u16::from_be_bytes(self.limit) & 0x7ff)
    }

    pub fn kind(&self) -> EventKind {
        if self.limit[0] & 0x80 == 0 { EventKind::Impression } else { EventKind::Click }
    }

    pub(super) fn window(&self) -> Window {
        let bits = u32::from_le_bytes(self.window);
        let length = bits & ((1 << 29) - 1);
        match bits >> 29 {
            0 => Window::Hour,
            1 => Window::Days(length),
            2 => Window::Week,
            3 => Window::Month,
            4 => Window::Lifetime,
            5 => Window::Rolling(length),
            6 => Window::DaysSeen(length),
            _ => Window::Clearing,
        }
    }
}

/// Such as "campaign cap of 3 impressions per day".
impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = SCOPE_NAMES[usize::from(self.limit[0] >> 4 & 7 | self.limit[0] & 8)];
        let plural = if self.limit() == 1 { "" } else { "s" };
        write!(f, "{scope} cap of {} {}{plural} ", self.limit(), self.kind().name())?;
        match self.window() {
            Window::Hour => write!(f, "per hour"),
            Window::Days(1) => write!(f, "per day"),
            Window::Days(days) | Window::DaysSeen(days) => write!(f, "per {days} days"),
            Window::Week => write!(f, "per week"),
            Window::Month => write!(f, "per month"),
            Window::Lifetime | Window::Clearing => write!(f, "per lifetime"),
            Window::Rolling(seconds) => write!(f, "within {:#}", SignedDuration::from_secs(seconds.into())),
        }
    }
}
