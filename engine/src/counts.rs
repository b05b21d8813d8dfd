//! What is counted for each partition: its users' records and touches, and which events it has seen.
//!
//! A shard, a restart and a checkpoint all apply events through here, so they cannot come to different counts.

use bytes::{Buf, BufMut};

use crate::attribution::Attribution;
use crate::auction::notices::{Delivery, Notices};
use crate::device::{User, UserKey};
use crate::event::{AdId, Entry, Event, EventKind, SeenEvents};
use crate::frequency::{Confirmation, Record, Users};
use crate::notes::Notes;
use crate::partition::{PARTITIONS, Partition};
use crate::time::{Calendar, Second};

const SWEPT_ENTRIES: usize = 8192;
const SWEPT_PARTITIONS: usize = 4;
/// Events are remembered this long past their tokens' expiry, in case the clock is set back.
const CLOCK_SLACK_SECONDS: u32 = 3600;

pub struct Counts {
    pub users: Users,
    pub attribution: Attribution,
    pub notes: Notes,
    pub notices: Notices,
    seen: Vec<SeenEvents>,
    record: Record,
    swept_partition: usize,
}

/// Without a memory limit, since what is restored must not be forgotten. Set them before serving.
impl Default for Counts {
    fn default() -> Counts {
        let seen = (0..PARTITIONS).map(|_| SeenEvents::default()).collect();
        let (users, attribution) = (Users::new(usize::MAX), Attribution::default());
        Counts {
            users,
            attribution,
            notes: Notes::default(),
            notices: Notices::default(),
            seen,
            record: Record::default(),
            swept_partition: 0,
        }
    }
}

fn forgettable(now: Second) -> Second {
    Second(now.0.saturating_sub(CLOCK_SLACK_SECONDS))
}

impl Counts {
    /// Returns whether the event is new, and remembers it.
    pub fn see(&mut self, ad: AdId, kind: EventKind, expires: Second) -> bool {
        self.seen[ad.partition.index()].insert(ad, kind, expires)
    }

    pub fn has_seen_impression(&self, ad: AdId) -> bool {
        self.seen[ad.partition.index()].has_impression(ad)
    }

    /// Counts an event against its caps, and keeps it for conversions. `None` if there was no room for either.
    pub fn confirm(&mut self, event: &Event<'_>, calendar: &Calendar) -> Option<Confirmation> {
        self.notices.add(event.ad, event.notice, event.labels, event.at.second);
        let is_kept = self.attribution.touch(event);
        let Some(key) = event.user.filter(|_| !event.caps.is_empty()) else {
            return is_kept.then_some(Confirmation::WithinCaps);
        };
        let user = User { partition: event.ad.partition, key };
        self.count_against_caps(user, event.caps, event.held_until, event.at.second, calendar).filter(|_| is_kept)
    }

    fn count_against_caps(
        &mut self,
        user: User,
        caps: &[u8],
        held_until: Second,
        at: Second,
        calendar: &Calendar,
    ) -> Option<Confirmation> {
        self.users.load(user, at, &mut self.record);
        let confirmation = self.record.confirm(bytemuck::cast_slice(caps), held_until, at, calendar);
        self.users.store_if_room(user, &self.record).then_some(confirmation)
    }

    pub fn apply(&mut self, entry: &Entry<'_>, calendar: &Calendar) {
        match *entry {
            Entry::Event(event) => {
                self.see(event.ad, event.kind, event.expires);
                self.confirm(&event, calendar);
            }
            Entry::UserHolds { user, entries } => {
                self.users.load(user, Second(0), &mut self.record);
                self.record.replace_holds(entries);
                self.users.store_if_room(user, &self.record);
            }
            Entry::Conversion(conversion) => self.attribution.remember(&conversion),
            Entry::Notes { user, notes } => self.notes.set(user, notes),
            Entry::LinkedImpression { user, at, caps } => {
                self.count_against_caps(user, caps, Second(0), at, calendar);
            }
            Entry::Reset(user) => self.users.store(user, &Record::default()),
            Entry::Erasure(user) => {
                self.users.store(user, &Record::default());
                self.attribution.erase(user);
                self.notes.set(user, &[]);
            }
            Entry::Tally { .. } | Entry::BudgetHold(_) | Entry::Notice { delivery: Delivery::Failed, .. } => {}
            Entry::Notice { ad, .. } => self.notices.remove(ad),
            Entry::Reward { ad, at, labels, expires, notice } => {
                self.see(ad, EventKind::Impression, expires);
                self.notices.add(ad, notice, labels, at.second);
            }
        }
    }

    /// Calls `write` with an entry for each user who has holds.
    pub fn for_each_hold(&self, now: Second, mut write: impl FnMut(&Entry<'_>)) {
        let mut holds = Vec::new();
        self.users.for_each(now, |user, record| {
            record.write_holds(&mut holds);
            if !holds.is_empty() {
                write(&Entry::UserHolds { user, entries: &holds });
            }
            holds.clear();
        });
    }

    /// Appends all that has not expired, of a partition, and forgets it.
    pub fn drain(&mut self, partition: Partition, now: Second, out: &mut Vec<u8>) {
        let mut seen = std::mem::take(&mut self.seen[partition.index()]);
        seen.forget_expired(forgettable(now));
        seen.write(out);
        self.attribution.drain(partition, now, out);
        self.notes.drain(partition, now, out);
        self.notices.drain(partition, out);
        self.users.drain(partition, now, |key, record| {
            out.put_slice(&key.0);
            out.put_u16_le(record.as_bytes().len() as u16);
            out.put_slice(record.as_bytes());
        });
    }

    /// Reads what [`Counts::drain`] wrote. `None` if it is something else.
    pub fn restore(&mut self, partition: Partition, mut bytes: &[u8]) -> Option<()> {
        self.seen[partition.index()] = SeenEvents::read(&mut bytes)?;
        self.attribution.restore(partition, &mut bytes)?;
        self.notes.restore(partition, &mut bytes)?;
        self.notices.restore(&mut bytes)?;
        while !bytes.is_empty() {
            let key = UserKey(bytes.split_off(..UserKey::BYTES)?.try_into().ok()?);
            let length = bytes.try_get_u16_le().ok()?;
            self.record.set_bytes(bytes.split_off(..usize::from(length))?)?;
            self.users.store(User { partition, key }, &self.record);
        }
        Some(())
    }

    /// Reclaims a little of what has expired. It is too little to delay a request, so call it often, and
    /// again soon if it returns true.
    pub fn sweep(&mut self, now: Second) -> bool {
        for _ in 0..SWEPT_PARTITIONS {
            self.swept_partition = (self.swept_partition + 1) % PARTITIONS;
            self.seen[self.swept_partition].forget_expired(forgettable(now));
            self.attribution.forget_expired(self.swept_partition, now);
            Partition::new(self.swept_partition as u16)
                .into_iter()
                .for_each(|partition| self.notes.forget_expired(partition, now));
        }
        self.users.sweep(now, SWEPT_ENTRIES)
    }
}
