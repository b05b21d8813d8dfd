//! Changes to single users that no ad request makes: notes, erasure, and impressions on linked devices.

use adshard_engine::decision::Billing;
use adshard_engine::device::{User, UserKey};
use adshard_engine::event::{Entry, EventKind};
use adshard_engine::frequency::Record;
use adshard_engine::notes::{NoRoom, Note, Subject};
use adshard_engine::partition::Partition;
use adshard_engine::time::Second;

use super::{BatchNumber, State};

pub enum Change {
    /// Written with [`Note::write`].
    Notes(Vec<u8>),
    Erase,
    /// Only the frequency counts.
    Reset,
}

#[derive(Debug, thiserror::Error)]
pub enum Unchanged {
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error("the journal cannot be written now; send it again later")]
    JournalFailing,
}

/// A copy of all that a shard has about one user.
#[derive(Default)]
pub struct Known {
    pub record: Record,
    pub notes: Vec<u8>,
    /// Each with its campaign, and the end of its window.
    pub touches: Vec<(EventKind, String, Second)>,
}

impl State {
    /// Those before one that is refused stand. Making one again does no harm.
    pub fn change(&mut self, changes: &[(User, Change)], now: Second) -> Result<BatchNumber, Unchanged> {
        if self.batches.billing() == Billing::Stopped {
            return Err(Unchanged::JournalFailing);
        }
        for &(user, ref change) in changes {
            match change {
                Change::Notes(new) => {
                    self.apply(&Entry::Notes { user, notes: &self.counts.notes.with(user, new, now)? })
                }
                Change::Reset => self.apply(&Entry::Reset(user)),
                Change::Erase => self.apply(&Entry::Erasure(user)),
            }
        }
        Ok(self.batches.commit())
    }

    pub(super) fn count_linked(&mut self, user: User, caps: &[u8], now: Second) {
        if self.batches.billing() == Billing::Open {
            self.apply(&Entry::LinkedImpression { user, at: now, caps });
        }
    }

    pub(super) fn apply(&mut self, entry: &Entry<'_>) {
        self.counts.apply(entry, self.live.snapshot.calendar());
        self.batches.append(entry);
    }

    pub(crate) fn known_of(&self, user: User, now: Second) -> Known {
        let mut known = Known { notes: self.counts.notes.of(user).into(), ..Known::default() };
        self.counts.users.load(user, now, &mut known.record);
        let touches = self.counts.attribution.touches_of(user).filter(|(_, touch)| touch.until > now);
        known.touches.extend(touches.map(|(kind, touch)| (kind, touch.labels.unpack().campaign.into(), touch.until)));
        known
    }

    /// Each user's notes of single additions to lists and removals from them.
    pub(crate) fn singles(&self, partition: Partition, now: Second) -> impl Iterator<Item = (UserKey, Vec<u8>)> {
        self.counts.notes.of_partition(partition).filter_map(move |(key, notes)| {
            let mut kept = Vec::new();
            Note::read_all(notes, now)
                .filter(|note| matches!(note.subject, Subject::Member { .. }))
                .for_each(|note| note.write(&mut kept));
            (!kept.is_empty()).then_some((key, kept))
        })
    }
}
