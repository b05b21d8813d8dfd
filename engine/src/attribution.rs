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
/// A postback without an ID that comes again for a device within this time is taken for a retry.
const RETRY_SECONDS: u32 = 3600;
/// About what one entry takes in its table, besides a touch's labels.
const TOUCH_BYTES: usize = 112;
const CONVERSION_BYTES: usize = 48;

/// An impression or click that conversions can be credited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch<'a> {
    pub ad: AdId,
    pub user: Option<UserKey>,
    /// The end of its window.
    pub until: Second,
    pub labels: PackedLabels<'a>,
}

impl<'a> Touch<'a> {
    pub fn new(
        ad: AdId,
        user: Option<UserKey>,
        labels: PackedLabels<'a>,
        at: Second,
        window_seconds: u32,
    ) -> Touch<'a> {
        // The event may have come at the very end of its second.
        Touch { ad, user, until: at.plus(window_seconds + 1), labels }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.ad.write(out);
        out.put_u32_le(self.until.0);
        out.put_u8(self.user.is_some().into());
        self.user.iter().for_each(|user| out.put_slice(&user.0));
        out.put_u16_le(self.labels.0.len() as u16);
        out.put_slice(self.labels.0);
    }

    pub fn read(partition: Partition, bytes: &mut &'a [u8]) -> Option<Touch<'a>> {
        let (ad, until) = (AdId::read(partition, bytes)?, Second(bytes.try_get_u32_le().ok()?));
        let users = usize::from(bytes.try_get_u8().ok()?);
        let user = bytes.split_off(..users * UserKey::BYTES)?.try_into().ok().map(UserKey);
        let length = bytes.try_get_u16_le().ok()?;
        Some(Touch { ad, user, until, labels: PackedLabels(bytes.split_off(..usize::from(length))?) })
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
    fn touch(&self, user: UserKey) -> Touch<'_> {
        Touch { ad: self.ad, user: Some(user), until: self.until, labels: PackedLabels(&self.labels) }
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
    touch_bytes: usize,
    conversions: usize,
    /// For each of the two.
    max_bytes: usize,
}

impl Default for Attribution {
    fn default() -> Attribution {
        Attribution {
            parts: (0..PARTITIONS).map(|_| Part::default()).collect(),
            touch_bytes: 0,
            conversions: 0,
            max_bytes: usize::MAX,
        }
    }
}

/// What makes another conversion a repeat of this one, and for how many seconds.
fn identities(&Conversion { ad, user, labels, id, .. }: &Conversion<'_>) -> impl Iterator<Item = (u128, u32)> {
    let (advertiser, long) =
        (Owner::advertiser(labels.unpack().advertiser).0 as u64, (MAX_WINDOW_DAYS + 1) * SECONDS_PER_DAY);
    let of_ad = (digest(advertiser, &format!("{ad} {id}")), long);
    let of_user = user
        .map(|user| (digest(advertiser, &format!("{user} {id}")), if id.is_empty() { RETRY_SECONDS } else { long }));
    of_user.into_iter().chain((user.is_none() || id.is_empty()).then_some(of_ad))
}

impl Attribution {
    /// Touches that are over it are dropped, also as they are restored. Conversions that are over it are refused.
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    pub fn bytes(&self) -> usize {
        self.touch_bytes + self.conversions * CONVERSION_BYTES
    }

    /// Makes the event its user's last of its kind. Returns false if there was no room to.
    pub(crate) fn touch(&mut self, event: &Event<'_>) -> bool {
        let touch = Touch::new(event.ad, event.user, event.labels, event.at.second, event.window_seconds);
        event.window_seconds == 0 || self.store(event.kind, touch)
    }

    fn store(&mut self, kind: EventKind, touch @ Touch { ad, user, until, labels }: Touch<'_>) -> bool {
        let Some(key) = user.map(|user| (user, touch.advertiser().0 as u64, kind)) else { return true };
        let touches = &mut self.parts[ad.partition.index()].touches;
        let fits = self.touch_bytes < self.max_bytes || touches.contains_key(&key);
        if fits {
            let stored = Stored { ad, until, labels: labels.0.into() };
            self.touch_bytes += stored.bytes();
            self.touch_bytes -= touches.insert(key, stored).map_or(0, |old| old.bytes());
        }
        fits
    }

    /// The last click whose window is open, or else the last impression.
    pub fn last_touch(&self, user: User, advertiser: Owner, now: Second) -> Option<(EventKind, Touch<'_>)> {
        [EventKind::Click, EventKind::Impression].into_iter().find_map(|kind| {
            let stored = self.parts[user.partition.index()].touches.get(&(user.key, advertiser.0 as u64, kind))?;
            (stored.until > now).then(|| (kind, stored.touch(user.key)))
        })
    }

    pub fn touches_of(&self, user: User) -> impl Iterator<Item = (EventKind, Touch<'_>)> {
        let touches = self.parts[user.partition.index()].touches.iter().filter(move |((key, ..), _)| *key == user.key);
        touches.map(|(&(key, _, kind), stored)| (kind, stored.touch(key)))
    }

    pub(crate) fn erase(&mut self, user: User) {
        let erased = self.parts[user.partition.index()].touches.extract_if(|(key, ..), _| *key == user.key);
        self.touch_bytes -= erased.map(|(_, old)| old.bytes()).sum::<usize>();
    }

    pub fn is_repeat(&self, conversion: &Conversion<'_>) -> bool {
        let known = &self.parts[conversion.ad.partition.index()].conversions;
        identities(conversion)
            .any(|(identity, _)| known.get(&identity).is_some_and(|&until| until > conversion.at.second))
    }

    pub fn has_room_for_conversions(&self) -> bool {
        self.conversions * CONVERSION_BYTES < self.max_bytes
    }

    pub fn remember(&mut self, conversion: &Conversion<'_>) {
        for (identity, seconds) in identities(conversion) {
            self.remember_until(conversion.ad.partition, identity, conversion.at.second.plus(seconds));
        }
    }

    fn remember_until(&mut self, partition: Partition, identity: u128, until: Second) {
        self.conversions += usize::from(self.parts[partition.index()].conversions.insert(identity, until).is_none());
    }

    pub(crate) fn forget_expired(&mut self, partition: usize, now: Second) {
        let Part { touches, conversions } = &mut self.parts[partition];
        self.touch_bytes -=
            touches.extract_if(|_, stored| stored.until <= now).map(|(_, old)| old.bytes()).sum::<usize>();
        self.conversions -= conversions.extract_if(|_, until| *until <= now).count();
    }

    /// Appends all of the partition that has not expired, and forgets it.
    pub(crate) fn drain(&mut self, partition: Partition, now: Second, out: &mut Vec<u8>) {
        self.forget_expired(partition.index(), now);
        let Part { touches, conversions } = std::mem::take(&mut self.parts[partition.index()]);
        self.touch_bytes -= touches.values().map(Stored::bytes).sum::<usize>();
        self.conversions -= conversions.len();
        out.put_u32_le(touches.len() as u32);
        for ((user, _, kind), stored) in touches {
            out.put_u8(kind as u8);
            stored.touch(user).write(out);
        }
        out.put_u32_le(conversions.len() as u32);
        for (identity, until) in conversions {
            out.put_u128_le(identity);
            out.put_u32_le(until.0);
        }
    }

    pub(crate) fn restore(&mut self, partition: Partition, bytes: &mut &[u8]) -> Option<()> {
        for _ in 0..bytes.try_get_u32_le().ok()? {
            let kind = *EventKind::ALL.get(usize::from(bytes.try_get_u8().ok()?))?;
            self.store(kind, Touch::read(partition, bytes)?);
        }
        for _ in 0..bytes.try_get_u32_le().ok()? {
            self.remember_until(partition, bytes.try_get_u128_le().ok()?, Second(bytes.try_get_u32_le().ok()?));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Epoch;
    use crate::time::Moment;

    const LABELS: PackedLabels<'_> = PackedLabels(b"c\na\nr\ns");

    fn ad(serial: u64) -> AdId {
        AdId { partition: Partition::new(0).unwrap(), epoch: Epoch(1), serial }
    }

    #[test]
    fn an_id_counts_once_for_a_device_and_a_postback_without_one_once_for_an_ad_or_in_an_hour() {
        let mut attribution = Attribution::default();
        let mut is_new = |serial, user, id, second| {
            let (user, at) = (Some(UserKey([user; 12])), Moment::utc(Second(second)));
            let conversion =
                Conversion { ad: ad(serial), user, after: EventKind::Click, at, labels: LABELS, id, value: 0 };
            (!attribution.is_repeat(&conversion)).then(|| attribution.remember(&conversion)).is_some()
        };
        assert_eq!(
            [is_new(1, 1, "signup", 0), is_new(2, 2, "signup", 0), is_new(3, 1, "signup", 9999)],
            [true, true, false]
        );
        assert_eq!(
            [is_new(1, 1, "", 0), is_new(3, 1, "", 60), is_new(1, 1, "", 9999), is_new(3, 1, "", 9999)],
            [true, false, false, true]
        );
    }

    #[test]
    fn touches_stay_within_their_limit_and_leave_conversions_their_room() {
        let mut attribution = Attribution::default();
        attribution.set_limit(1000);
        let touch = |user: u8| Touch::new(ad(user.into()), Some(UserKey([user; 12])), LABELS, Second(0), 60);
        assert_eq!((0..100).filter(|&user| attribution.store(EventKind::Click, touch(user))).count(), 9);
        assert!(attribution.has_room_for_conversions());
    }
}
