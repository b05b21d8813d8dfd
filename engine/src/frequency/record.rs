//! All that is counted for one user.

use std::ops::Range;

use super::cap::{Cap, Counter, Window};
use crate::event::EventKind;
use crate::time::{Calendar, Second};

/// No capped ad is served to a user with this many entries.
const MAX_RESERVED_ENTRIES: usize = 2048;
/// Events whose holds have lapsed may still add entries up to here.
pub(super) const MAX_ENTRIES: usize = 2 * MAX_RESERVED_ENTRIES;

const HELD: u8 = 0x80;
const MAX_COUNT: u8 = 0x7f;

/// Some events that count against one counter until the same second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    counter: Counter,
    until: [u8; 4],
    /// With [`HELD`] set if these are served ads whose impressions are awaited.
    count: u8,
}

impl Entry {
    pub(super) fn is_live(&self, now: Second) -> bool {
        u32::from_le_bytes(self.until) > now.0
    }
}

/// A number for a counter, which compares in one instruction.
fn order([a, b, c, d, e, f]: Counter) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, 0, 0])
}

/// A working copy of one user's live entries, sorted by counter.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub(super) entries: Vec<Entry>,
    /// Whether the store that it came from has no memory for more reservations.
    pub(super) store_is_full: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    WithinCaps,
    /// An impression came after its hold had lapsed, and another had taken its place.
    ExceededCap,
}

impl Record {
    /// The events and holds that count against the cap.
    #[inline]
    pub fn used(&self, cap: &Cap) -> u32 {
        self.entries[self.range(cap)].iter().map(|entry| u32::from(entry.count & MAX_COUNT)).sum()
    }

    /// Like [`Record::used`], but a day counts only once it is over.
    pub(crate) fn completed(&self, cap: &Cap, now: Second, calendar: &Calendar) -> u32 {
        let used = self.used(cap);
        let is_by_day = used > 0 && matches!(cap.window(), Window::DaysSeen(_));
        used - u32::from(is_by_day && self.has(cap, cap.window().expiry(now, calendar)))
    }

    fn has(&self, cap: &Cap, until: Second) -> bool {
        self.entries[self.range(cap)].iter().any(|entry| entry.until == until.0.to_le_bytes())
    }

    /// For each entry, how many events or holds it has, and until when they count.
    pub fn counts(&self) -> impl Iterator<Item = (u8, Second)> {
        self.entries.iter().map(|entry| (entry.count & MAX_COUNT, Second(u32::from_le_bytes(entry.until))))
    }

    /// Whether ads may reserve more.
    pub fn has_room(&self) -> bool {
        !self.store_is_full && self.entries.len() < MAX_RESERVED_ENTRIES
    }

    /// Holds a place under an impression cap for a served ad. Most ads are never clicked, so clicks are not held.
    pub fn reserve(&mut self, cap: &Cap, until: Second) {
        if cap.kind() == EventKind::Impression {
            self.add(cap, until, HELD);
        }
    }

    /// Counts an event against its caps, in place of its holds if they still stand.
    pub fn confirm(&mut self, caps: &[Cap], held_until: Second, now: Second, calendar: &Calendar) -> Confirmation {
        let mut confirmation = Confirmation::WithinCaps;
        for cap in caps {
            self.release(cap, held_until);
            let until = cap.window().expiry(now, calendar);
            match cap.window() {
                Window::Lifetime => {
                    let range = self.range(cap);
                    let counted = self.entries[range].iter_mut().filter(|entry| entry.count & HELD == 0);
                    counted.for_each(|entry| entry.until = until.0.to_le_bytes());
                }
                Window::DaysSeen(_) => {
                    (!self.has(cap, until)).then(|| self.add(cap, until, 0));
                    continue;
                }
                Window::Clearing => {
                    self.entries.drain(self.range(cap));
                    continue;
                }
                _ => {}
            }
            self.add(cap, until, 0);
            if cap.kind() == EventKind::Impression && self.used(cap) > cap.limit() {
                confirmation = Confirmation::ExceededCap;
            }
        }
        confirmation
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.entries)
    }

    pub(crate) fn set_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        self.entries.clear();
        self.entries
            .extend_from_slice(bytemuck::try_cast_slice(bytes).ok().filter(|all: &&[Entry]| all.len() <= MAX_ENTRIES)?);
        Some(())
    }

    pub(crate) fn write_holds(&self, out: &mut Vec<u8>) {
        self.entries
            .iter()
            .filter(|entry| entry.count & HELD != 0)
            .for_each(|hold| out.extend(bytemuck::bytes_of(hold)));
    }

    /// Replaces, so that a hold that is kept over several restarts is still one.
    pub(crate) fn replace_holds(&mut self, holds: &[u8]) {
        self.entries.retain(|entry| entry.count & HELD == 0);
        self.entries.extend_from_slice(bytemuck::cast_slice(holds));
        self.entries.sort_by_key(|entry| order(entry.counter));
    }

    #[inline]
    fn range(&self, cap: &Cap) -> Range<usize> {
        let start = self.entries.partition_point(|entry| order(entry.counter) < order(cap.counter));
        start..start + self.entries[start..].iter().take_while(|entry| entry.counter == cap.counter).count()
    }

    fn add(&mut self, cap: &Cap, until: Second, held: u8) {
        let (range, until) = (self.range(cap), until.0.to_le_bytes());
        let joins = |entry: &&mut Entry| entry.until == until && (held..held | MAX_COUNT).contains(&entry.count);
        match self.entries[range.clone()].iter_mut().find(joins) {
            Some(entry) => entry.count += 1,
            None => self.entries.insert(range.end, Entry { counter: cap.counter, until, count: held | 1 }),
        }
    }

    /// Holds that lapse in the same second are interchangeable, so any one of them will do.
    fn release(&mut self, cap: &Cap, held_until: Second) {
        let is_hold = |entry: &Entry| entry.count & HELD != 0 && entry.until == held_until.0.to_le_bytes();
        let Some(at) = self.range(cap).find(|&at| is_hold(&self.entries[at])) else { return };
        self.entries[at].count -= 1;
        if self.entries[at].count == HELD {
            self.entries.remove(at);
        }
    }
}
