//! The library as one catalog sees it. It is worked out once for each change of either.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Geo, agent};
use crate::audience::{Forms, Library, Profiles, Version};
use crate::device::UserKey;
use crate::dictionary::Dictionary;
use crate::identity::Links;
use crate::snapshot::layout::ArchivedRoot;

#[derive(Default)]
pub struct Knowledge {
    /// Each column's position among the catalog's audiences, if it is the version of one that is in use.
    pub(super) segments: Vec<(Dictionary, Vec<Option<u32>>)>,
    /// By audience.
    pub(super) versions: Vec<Version>,
    pub(crate) unavailable: Vec<bool>,
    pub(super) profiles: Vec<Arc<Profiles>>,
    /// Of the lists and profiles that are in use, and of all that are stored.
    pub(super) forms: Forms,
    pub(super) stored_forms: Forms,
    pub links: Option<Links>,
    pub extras: Extras,
}

/// What is known besides the library.
#[derive(Clone, Default)]
pub struct Extras {
    pub geo: Option<Arc<Geo>>,
    /// A recent copy of all shards' notes of single memberships, for a request's further IDs.
    pub singles: Option<Dictionary>,
}

impl Knowledge {
    pub fn new(root: &ArchivedRoot, library: &Library, extras: Extras) -> Knowledge {
        let mut knowledge = Knowledge { links: library.links.clone(), extras, ..Knowledge::default() };
        let mut positions = HashMap::new();
        for (audience, position) in root.audiences.iter().zip(0..) {
            let list = library.lists.get(audience.id.as_str());
            knowledge.versions.push(list.map(|list| list.version).unwrap_or_default());
            knowledge.unavailable.push(list.map_or(audience.source.is_some(), |list| list.is_withdrawn));
            if let Some(list) = list.filter(|_| audience.is_used) {
                positions.insert(list.version, position);
                knowledge.forms = knowledge.forms.with(list.forms);
            }
        }
        for segment in &library.segments {
            let columns = Vec::from_iter(segment.columns.iter().map(|version| positions.get(version).copied()));
            knowledge
                .segments
                .extend(columns.iter().any(Option::is_some).then(|| (segment.dictionary.clone(), columns)));
        }
        for profiles in root.profiles.iter().filter_map(|declared| library.profiles.get(declared.id.as_str())) {
            knowledge.forms = knowledge.forms.with(profiles.forms);
            knowledge.profiles.push(profiles.clone());
        }
        let stored = library
            .lists
            .values()
            .map(|list| list.forms)
            .chain(library.profiles.values().map(|profiles| profiles.forms));
        knowledge.stored_forms = stored.fold(Forms::default(), Forms::with);
        root.needs.agent.then(agent::warm_up);
        knowledge
    }

    pub(super) fn dictionaries(&self) -> impl Iterator<Item = &Dictionary> {
        let profiles = self.profiles.iter().map(|profiles| &profiles.dictionary);
        self.segments
            .iter()
            .map(|(dictionary, _)| dictionary)
            .chain(profiles)
            .chain(self.links.iter().map(|links| &links.0))
    }

    /// Call this as soon as a request's device is known.
    #[inline]
    pub fn prefetch(&self, key: &UserKey) {
        self.dictionaries().for_each(|dictionary| dictionary.prefetch_offset(key));
    }

    /// Call this a little later, and a little before enriching.
    #[inline]
    pub fn prefetch_further(&self, key: &UserKey) {
        self.dictionaries().for_each(|dictionary| dictionary.prefetch_bucket(key));
    }
}
