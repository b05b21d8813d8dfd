//! Which impression or click a conversion is credited to, and counting each conversion once.

use bytes::{Buf, BufMut};
use hashbrown::HashMap;

use crate::budget::Owner;
use crate::device::{User, UserKey};
use crate::event::{AdId, Conversion, Event, EventKind, PackedLabels};
use crate::names::digest;
use crate::partition::{PARTITIONS, Partition};
use crate::time::{SECONDS_PER_DAY, Second};

/// Conversions are remembered for as long, so one cannot count twice within its window.
pub const MAX_WINDOW_DAYS: u32 = 90;
/// About what one entry takes in its table, besides a touch's labels.
const TOUCH_BYTES: usize = 112;
const CONVERSION_BYTES: usize = 48;

/// An impression or click that conversions can be credited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch<'a> {
    pub ad: AdId,
    /// The end of its window.
    pub until: Second,
    pub labels: PackedLabels<'a>,
}

impl<'a> Touch<'a> {
    pub fn new(ad: AdId, labels: PackedLabels<'a>, at: Second, window_seconds: u32) -> Touch<'a> {
        // The event may have come at the very end of its second.
        Touch { ad, until: at.plus(window_seconds + 1), labels }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.ad.write(out);
        out.put_u32_le(self.until.0);
        out.put_u16_le(self.labels.0.len() as u16);
        out.put_slice(self.labels.0);
    }

    pub fn read(partition: Partition, bytes: &mut &'a [u8]) -> Option<Touch<'a>> {
        let (ad, until) = (AdId::read(partition, bytes)?, Second(bytes.try_get_u32_le().ok()?));
        let length = bytes.try_get_u16_le().ok()?;
        Some(Touch { ad, until, labels: PackedLabels(bytes.split_off(..usize::from(length))?) })
    }

    pub fn advertiser(&self) -> Owner {
        Owner::advertiser(self.labels.unpack().advertiser)
    }
}

/// A user, half of an advertiser's digest, and a kind of event.
type TouchKey = (UserKey, u64, EventKind);

struct Stored {
    ad: AdId,
    until: Second,
    labels: Box<[u8]>,
}

impl Stored {
    fn touch(&self) -> Touch<'_> {
        Touch { ad: self.ad, until: self.until, labels: PackedLabels(&self.labels) }
    }

    fn bytes(&self) -> usize {
        TOUCH_BYTES + self.labels.len()
    }
}

/// One for each partition, so that growing or sweeping one is too small a job to be a pause.
#[derive(Default)]
struct Part {
    touches: HashMap<TouchKey, Stored>,
    /// By their identities, until when they are remembered.
    conversions: HashMap<u128, Second>,
}

/// Each user's last impression and last click of each advertiser that reports conversions.
pub struct Attribution {
    parts: Vec<Part>,
    bytes: usize,
    max_bytes: usize,
}

impl Default for Attribution {
    fn default() -> Attribution {
        Attribution { parts: (0..PARTITIONS).map(|_| Part::default()).collect(), bytes: 0, max_bytes: usize::MAX }
    }
}

/// A conversion that has no ID is told from others by its ad alone.
fn identity(&Conversion { ad, labels, id, .. }: &Conversion<'_>) -> u128 {
    let of_ad = u128::from(ad.epoch.0) << 64 | u128::from(ad.serial);
    if id.is_empty() { of_ad } else { digest(Owner::advertiser(labels.unpack().advertiser).0 as u64, id) }
}

impl Attribution {
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the event its user's last of its kind. Returns false if there was no room to.
    pub(crate) fn touch(&mut self, event: &Event<'_>) -> bool {
        let Some(user) = event.user.filter(|_| event.window_seconds > 0) else { return true };
        let touch = Touch::new(event.ad, event.labels, event.at.second, event.window_seconds);
        let key = (user, touch.advertiser().0 as u64, event.kind);
        // The last eighth is kept for conversions.
        let fits = self.bytes < self.max_bytes - self.max_bytes / 8
            || self.parts[event.ad.partition.index()].touches.contains_key(&key);
        if fits {
            self.store(key, touch);
        }
        fits
    }

    fn store(&mut self, key: TouchKey, Touch { ad, until, labels }: Touch<'_>) {
        let stored = Stored { ad, until, labels: labels.0.into() };
        self.bytes += stored.bytes();
        self.bytes -= self.parts[ad.partition.index()].touches.insert(key, stored).map_or(0, |old| old.bytes());
    }

    /// The last click whose window is open, or else the last impression.
    pub fn last_touch(&self, user: User, advertiser: Owner, now: Second) -> Option<(EventKind, Touch<'_>)> {
        [EventKind::Click, EventKind::Impression].into_iter().find_map(|kind| {
            let stored = self.parts[user.partition.index()].touches.get(&(user.key, advertiser.0 as u64, kind))?;
            (stored.until > now).then(|| (kind, stored.touch()))
        })
    }

    pub fn is_repeat(&self, conversion: &Conversion<'_>) -> bool {
        self.parts[conversion.ad.partition.index()].conversions.contains_key(&identity(conversion))
    }

    pub fn has_room(&self) -> bool {
        self.bytes < self.max_bytes
    }

    pub fn remember(&mut self, conversion: &Conversion<'_>) {
        let until = conversion.at.second.plus((MAX_WINDOW_DAYS + 1) * SECONDS_PER_DAY);
        self.remember_until(conversion.ad.partition, identity(conversion), until);
    }

    fn remember_until(&mut self, partition: Partition, identity: u128, until: Second) {
        let is_new = self.parts[partition.index()].conversions.insert(identity, until).is_none();
        self.bytes += usize::from(is_new) * CONVERSION_BYTES;
    }

    pub(crate) fn forget_expired(&mut self, partition: usize, now: Second) {
        let Part { touches, conversions } = &mut self.parts[partition];
        self.bytes -= touches.extract_if(|_, stored| stored.until <= now).map(|(_, old)| old.bytes()).sum::<usize>();
        self.bytes -= conversions.extract_if(|_, until| *until <= now).count() * CONVERSION_BYTES;
    }

    /// Appends all of the partition that has not expired, and forgets it.
    pub(crate) fn drain(&mut self, partition: Partition, now: Second, out: &mut Vec<u8>) {
        self.forget_expired(partition.index(), now);
        let Part { touches, conversions } = std::mem::take(&mut self.parts[partition.index()]);
        self.bytes -= touches.values().map(Stored::bytes).sum::<usize>() + conversions.len() * CONVERSION_BYTES;
        out.put_u32_le(touches.len() as u32);
        for ((user, advertiser, kind), stored) in touches {
            out.put_slice(&user.0);
            out.put_u64_le(advertiser);
            out.put_u8(kind as u8);
            stored.touch().write(out);
        }
        out.put_u32_le(conversions.len() as u32);
        for (identity, until) in conversions {
            out.put_u128_le(identity);
            out.put_u32_le(until.0);
        }
    }

    pub(crate) fn restore(&mut self, partition: Partition, bytes: &mut &[u8]) -> Option<()> {
        for _ in 0..bytes.try_get_u32_le().ok()? {
            let user = UserKey(bytes.split_off(..UserKey::BYTES)?.try_into().ok()?);
            let (advertiser, kind) = (bytes.try_get_u64_le().ok()?, usize::from(bytes.try_get_u8().ok()?));
            self.store((user, advertiser, *EventKind::ALL.get(kind)?), Touch::read(partition, bytes)?);
        }
        for _ in 0..bytes.try_get_u32_le().ok()? {
            self.remember_until(partition, bytes.try_get_u128_le().ok()?, Second(bytes.try_get_u32_le().ok()?));
        }
        Some(())
    }
}
