//! All that is known about users in bulk: lists, profiles and links.

pub mod algebra;
mod forms;
pub mod lookalike;
mod profiles;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use forms::Forms;
pub use profiles::{MAX_TAGS_PER_USER, Profiles, StoredTag, WHOLE_WEIGHT, weight};

use crate::device::UserKey;
use crate::dictionary::{Dictionary, numbers};
use crate::identity::Links;

/// Orders all changes to lists. It follows the clock, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Version(pub u64);

/// What is stored, at one moment. It never changes, so a list switches from one version to the next in one step.
#[derive(Clone, Default)]
pub struct Library {
    /// By folded ID.
    pub lists: BTreeMap<String, List>,
    pub segments: Vec<Segment>,
    pub profiles: BTreeMap<String, Arc<Profiles>>,
    pub links: Option<Links>,
}

#[derive(Clone, Copy, Debug)]
pub struct List {
    /// The last change that took effect.
    pub version: Version,
    /// Whether that was a withdrawal, or the list has outlived its retention.
    pub is_withdrawn: bool,
    pub forms: Forms,
    /// Those that more than a few have.
    pub main_forms: Forms,
}

/// The members of some versions of some lists. A payload is numbers of columns.
#[derive(Clone)]
pub struct Segment {
    pub dictionary: Dictionary,
    /// Those that are no longer a list's version are passed over.
    pub columns: Vec<Version>,
}

impl Library {
    /// In order. Single IDs are not among them.
    pub fn members(&self, list: &List) -> impl Iterator<Item = UserKey> {
        let place = self.segments.iter().find_map(|segment| {
            Some((&segment.dictionary, segment.columns.iter().position(|&version| version == list.version)? as u32))
        });
        place.into_iter().flat_map(|(dictionary, column)| {
            dictionary
                .iter()
                .filter(move |(_, payload)| numbers(payload).any(|number| number == column))
                .map(|(key, _)| key)
        })
    }

    /// The lists that have any of these keys.
    pub fn lists_with(&self, keys: &[UserKey]) -> impl Iterator<Item = &str> {
        let versions = Vec::from_iter(self.segments.iter().flat_map(|Segment { dictionary, columns }| {
            keys.iter()
                .filter_map(|key| dictionary.get(key))
                .flat_map(numbers)
                .filter_map(|column| columns.get(column as usize))
        }));
        self.lists.iter().filter(move |(_, list)| versions.contains(&&list.version)).map(|(id, _)| id.as_str())
    }
}
