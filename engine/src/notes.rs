//! What is set for one user at a time, on the user's own shard: tags, memberships of lists, buyer IDs and hidden ads.

use bytes::{Buf, BufMut};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::audience::Version;
use crate::device::{User, UserKey};
use crate::marks::Facet;
use crate::partition::{PARTITIONS, Partition};
use crate::time::Second;

pub const MAX_BYTES_PER_USER: usize = 16 * 1024;
/// About what a user takes in the table.
const USER_BYTES: usize = 56;

/// The order of variants and of fields is the stored format. Names are folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject<'a> {
    /// With no weight it hides the same tag of a bulk profile.
    Tag {
        attribute: &'a str,
        value: &'a str,
        weight: u8,
    },
    /// It stands until the list has a version later than `after`.
    Member {
        list: &'a str,
        is_in: bool,
        after: Version,
    },
    BuyerId {
        dsp: &'a str,
        id: &'a str,
    },
    /// By the user's own feedback. Its name is as [`Facet::mark`] takes it.
    Hidden {
        facet: Facet,
        name: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note<'a> {
    #[serde(borrow)]
    pub subject: Subject<'a>,
    pub until: Second,
}

impl<'a> Note<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        *out = postcard::to_extend(self, std::mem::take(out)).expect("a note always serialises");
    }

    /// Those that have not expired.
    pub fn read_all(mut bytes: &'a [u8], now: Second) -> impl Iterator<Item = Note<'a>> + Clone {
        let all = std::iter::from_fn(move || {
            let note: Note<'a>;
            (note, bytes) = postcard::take_from_bytes(bytes).ok()?;
            Some(note)
        });
        all.filter(move |note| note.until > now)
    }

    /// A later note replaces an earlier one about the same.
    fn topic(&self) -> (u8, &'a str, &'a str) {
        match self.subject {
            Subject::Tag { attribute, value, .. } => (0, attribute, value),
            Subject::Member { list, .. } => (1, list, ""),
            Subject::BuyerId { dsp, .. } => (2, dsp, ""),
            Subject::Hidden { facet, name } => (3 + facet as u8, name, ""),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRoom {
    #[error("a user's tags, single memberships and buyer IDs may take {MAX_BYTES_PER_USER} bytes")]
    ForUser,
    #[error("the user's shard has no room for more; raise --user-memory")]
    OnShard,
}

struct Stored {
    notes: Box<[u8]>,
    /// When the first of them expires.
    first_expiry: Second,
}

pub struct Notes {
    /// One for each partition, so that growing or sweeping one is too small a job to be a pause.
    parts: Vec<HashMap<UserKey, Stored>>,
    bytes: usize,
    max_bytes: usize,
}

impl Default for Notes {
    fn default() -> Notes {
        Notes { parts: (0..PARTITIONS).map(|_| HashMap::new()).collect(), bytes: 0, max_bytes: usize::MAX }
    }
}

impl Notes {
    /// What is stored already stays, even if it is more.
    pub fn set_limit(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// For [`Note::read_all`].
    #[inline]
    pub fn of(&self, user: User) -> &[u8] {
        if self.bytes == 0 {
            &[]
        } else {
            self.parts[user.partition.index()].get(&user.key).map_or(&[], |stored| &stored.notes)
        }
    }

    pub fn of_partition(&self, partition: Partition) -> impl Iterator<Item = (UserKey, &[u8])> {
        self.parts[partition.index()].iter().map(|(&key, stored)| (key, &*stored.notes))
    }

    /// All the user's notes once `new` ones are added, for [`Notes::set`]. One that has expired only removes.
    pub fn with(&self, user: User, new: &[u8], now: Second) -> Result<Vec<u8>, NoRoom> {
        let (old, mut all) = (self.of(user), Vec::<Note<'_>>::new());
        for note in Note::read_all(old, now).chain(Note::read_all(new, Second(0))) {
            all.retain(|other| other.topic() != note.topic());
            all.extend((note.until > now).then_some(note));
        }
        let mut bytes = Vec::new();
        all.iter().for_each(|note| note.write(&mut bytes));
        match bytes.len() {
            length if length > MAX_BYTES_PER_USER => Err(NoRoom::ForUser),
            length if length > old.len() && self.bytes >= self.max_bytes => Err(NoRoom::OnShard),
            _ => Ok(bytes),
        }
    }

    pub fn set(&mut self, user: User, notes: &[u8]) {
        let part = &mut self.parts[user.partition.index()];
        let old = match Note::read_all(notes, Second(0)).map(|note| note.until).min() {
            Some(first_expiry) => {
                self.bytes += USER_BYTES + notes.len();
                part.insert(user.key, Stored { notes: notes.into(), first_expiry })
            }
            None => part.remove(&user.key),
        };
        self.bytes -= old.map_or(0, |old| USER_BYTES + old.notes.len());
    }

    pub(crate) fn forget_expired(&mut self, partition: Partition, now: Second) {
        let stale = self.parts[partition.index()].iter().filter(|(_, stored)| stored.first_expiry <= now);
        for user in Vec::from_iter(stale.map(|(&key, _)| User { partition, key })) {
            self.set(user, &self.with(user, &[], now).unwrap_or_default());
        }
    }

    /// Appends all of the partition that has not expired, and forgets it.
    pub(crate) fn drain(&mut self, partition: Partition, now: Second, out: &mut Vec<u8>) {
        self.forget_expired(partition, now);
        let part = std::mem::take(&mut self.parts[partition.index()]);
        out.put_u32_le(part.len() as u32);
        for (key, Stored { notes, .. }) in part {
            self.bytes -= USER_BYTES + notes.len();
            out.put_slice(&key.0);
            out.put_u16_le(notes.len() as u16);
            out.put_slice(&notes);
        }
    }

    pub(crate) fn restore(&mut self, partition: Partition, bytes: &mut &[u8]) -> Option<()> {
        for _ in 0..bytes.try_get_u32_le().ok()? {
            let key = UserKey(bytes.split_off(..UserKey::BYTES)?.try_into().ok()?);
            let length = bytes.try_get_u16_le().ok()?;
            self.set(User { partition, key }, bytes.split_off(..usize::from(length))?);
        }
        Some(())
    }
}
