//! Adds to a request what we know and it does not say: its place, its device, and its user's lists and tags.
//!
//! Each part runs only if the catalog needs it. All become attributes, so matching, explaining and the log treat them
//! as any other.

mod agent;
mod geo;
mod individual;
mod knowledge;

use std::borrow::Cow;

use smallvec::SmallVec;

pub use geo::Geo;
pub use knowledge::{Extras, Knowledge};

use crate::device::{DeviceId, Salt, User, UserKey};
use crate::dictionary::numbers;
use crate::identity::Identity;
use crate::names::folded_digest;
use crate::notes::{Note, Subject};
use crate::privacy::Consent;
use crate::request::{AdRequest, address};
use crate::screen::device_digest;
use crate::snapshot::layout::ArchivedRoot;
use crate::targeting::AUDIENCE;
use crate::time::Second;
use agent::Agents;

/// What a catalog needs worked out.
#[derive(Clone, Copy, Debug, Default, rkyv::Archive, rkyv::Serialize)]
pub struct Needs {
    /// For each of [`DERIVED`].
    pub derived: [bool; 9],
    pub agent: bool,
    /// Some block or allow list is in force.
    pub screening: bool,
    /// There are experiments, test devices or feedback.
    pub personal: bool,
}

/// Those from the address, and then those from the user agent.
pub const DERIVED: [&str; 9] =
    ["country", "region", "city", "os", "os_version", "device_type", "make", "model", "crawler"];
pub(crate) const FROM_ADDRESS: usize = 3;

/// All that enriching looks at besides the request.
#[derive(Clone, Copy)]
pub struct Sources<'a, 'n> {
    pub root: &'a ArchivedRoot,
    pub knowledge: &'a Knowledge,
    pub salt: &'n Salt,
    /// Whom `device.id` names, and the notes about them.
    pub user: Option<User>,
    pub notes: &'n [u8],
    pub now: Second,
}

type Keys = SmallVec<[UserKey; 8]>;

#[derive(Default)]
pub struct Enricher {
    agents: Agents,
}

impl Enricher {
    #[inline]
    pub fn enrich<'a>(&mut self, request: &mut AdRequest<'a>, sources: Sources<'a, '_>) {
        let Sources { root, knowledge, .. } = sources;
        let (policy, visitor) = (&root.settings.privacy, &mut request.visitor);
        let consent = request.privacy.as_ref().map_or(Consent::Unstated, |signals| policy.consent(signals));
        (visitor.is_refused, visitor.unavailable) = (!policy.allows(consent), &knowledge.unavailable);
        request.faults.extend(
            (consent == Consent::Unreadable).then_some("a consent string cannot be read, and counts as a refusal"),
        );
        if !visitor.is_refused && !request.device.other_ids.is_empty() {
            request.visitor.identities = linkable(request, sources);
        }
        if knowledge.extras.geo.is_some() || root.needs.screening || root.exchange.has_dsps() {
            locate(request, sources);
        }
        if root.needs.agent && !request.device.agent.is_empty() {
            self.describe(request, root);
        }
        if !knowledge.segments.is_empty()
            || !knowledge.profiles.is_empty()
            || !sources.notes.is_empty()
            || knowledge.extras.singles.is_some()
        {
            recognise(request, sources);
        }
        if root.needs.screening {
            prepare_screening(request);
        }
        if root.needs.personal {
            individual::apply(request, sources);
        }
    }

    fn describe(&mut self, request: &mut AdRequest<'_>, root: &ArchivedRoot) {
        let agent = self.agents.read(&request.device.agent);
        let values = [agent.os, &agent.os_version, agent.device_type, agent.make, &agent.model, &agent.crawler];
        for (at, value) in
            (FROM_ADDRESS..).zip(values).filter(|&(at, value)| root.needs.derived[at] && !value.is_empty())
        {
            request.derive(DERIVED[at], [value.to_owned().into()]);
        }
    }
}

fn locate<'a>(request: &mut AdRequest<'a>, Sources { root, knowledge, .. }: Sources<'a, '_>) {
    let given =
        request.device.addresses.each_ref().map(|text| address(text).filter(|address| !address.is_unspecified()));
    let is_unreadable = request.device.addresses.iter().any(|text| !text.is_empty() && address(text).is_none());
    request.faults.extend(is_unreadable.then_some("the device's IP address cannot be read, and counts as missing"));
    request.visitor.addresses = if given == [None; 2] { [request.client, None] } else { given };
    let mut addresses = request.visitor.addresses.into_iter().flatten();
    let place = knowledge
        .extras
        .geo
        .as_ref()
        .and_then(|geo| addresses.find_map(|address| geo.find(address)))
        .unwrap_or_default();
    // A device's own position is precise, and so is personal.
    request.visitor.position = request.device.position.filter(|_| !request.visitor.is_refused).or(place.position());
    let (country, regions) = (place.country.iso_code, place.subdivisions.iter().map(|region| region.iso_code));
    let [has_country, has_region, has_city, ..] = root.needs.derived;
    has_country.then(|| request.derive(DERIVED[0], [country.into()]));
    let in_full = regions.clone().map(|region| format!("{country}-{region}").into());
    has_region.then(|| request.derive(DERIVED[1], regions.map(Cow::from).chain(in_full)));
    has_city.then(|| request.derive(DERIVED[2], [place.city.names.en.into()]));
}

/// Empty unless there are several.
fn linkable(request: &AdRequest<'_>, Sources { knowledge, salt, .. }: Sources<'_, '_>) -> Vec<Identity> {
    let mut all = Vec::<Identity>::new();
    for written in [&request.device.id].into_iter().chain(&request.device.other_ids) {
        if let Some(user) = DeviceId::linkable(written)
            .map(|id| id.user(salt))
            .filter(|&user| all.iter().all(|known| known.user != user))
        {
            let mut digests = SmallVec::new();
            knowledge.stored_forms.digest_keys(written, salt, |key| digests.push(key));
            all.push(Identity { user, digests });
        }
    }
    if all.len() > 1 { all } else { Vec::new() }
}

/// Those of the request's IDs in every form that is in use, and those of the IDs that are linked to them.
fn keys(request: &AdRequest<'_>, Sources { root, knowledge, salt, user, now, .. }: Sources<'_, '_>) -> Keys {
    let others =
        request.device.other_ids.iter().filter_map(|written| Some((written, DeviceId::linkable(written)?.key(salt))));
    let mut keys = Keys::new();
    for (written, key) in user.map(|user| (&request.device.id, user.key)).into_iter().chain(others) {
        keys.push(key);
        knowledge.forms.digest_keys(written, salt, |key| keys.push(key));
        if let Some(links) = &knowledge.links {
            keys.extend(links.of(&key, root.retained_since(now)).flat_map(|linked| linked.keys()));
        }
    }
    // The first was fetched while the request was being read.
    let further = keys.get(user.is_some().into()..).unwrap_or_default();
    further.iter().for_each(|key| knowledge.prefetch(key));
    further.iter().for_each(|key| knowledge.prefetch_further(key));
    keys
}

fn recognise<'a>(request: &mut AdRequest<'a>, sources: Sources<'a, '_>) {
    let Sources { root, knowledge, notes, now, .. } = sources;
    // Without consent only a block list may look.
    if request.visitor.is_refused && !root.needs.screening {
        return;
    }
    let (keys, notes) = (keys(request, sources), Note::read_all(notes, now));
    let lists = &mut request.visitor.lists;
    for (dictionary, columns) in &knowledge.segments {
        let found = keys.iter().filter_map(|key| dictionary.get(key)).flat_map(numbers);
        lists.extend(found.filter_map(|column| *columns.get(column as usize)?));
    }
    let further = keys.iter().skip(sources.user.is_some().into());
    let shared = further
        .filter_map(|key| knowledge.extras.singles.as_ref()?.get(key))
        .flat_map(|notes| Note::read_all(notes, now));
    let single = |note: Note<'_>| match note.subject {
        Subject::Member { list, is_in, after } => Some((after, root.find_audience(list)?, is_in)),
        _ => None,
    };
    let mut singles = Vec::from_iter(notes.clone().filter_map(single).chain(shared.filter_map(single)));
    singles.sort_unstable();
    for (_, position, is_in) in
        singles.into_iter().filter(|&(after, position, _)| after >= knowledge.versions[position as usize])
    {
        lists.retain(|other| *other != position);
        lists.extend(is_in.then_some(position));
    }
    lists.sort_unstable();
    lists.dedup();
    if !request.visitor.is_refused {
        let lists = request.visitor.lists.clone();
        request.derive(AUDIENCE, lists.iter().map(|&list| root.audiences[list as usize].id.as_str().into()));
        add_tags(request, sources, &keys, notes);
    }
}

fn add_tags<'a, 'n>(
    request: &mut AdRequest<'a>,
    sources: Sources<'a, '_>,
    keys: &Keys,
    notes: impl Iterator<Item = Note<'n>>,
) {
    let Sources { root, knowledge, now, .. } = sources;
    let mut tags = Vec::<(u32, Cow<'a, str>, u8)>::new();
    let position = |attribute: &str| root.find_attribute(attribute).map(|id| id.0).filter(|_| attribute != AUDIENCE);
    for note in notes {
        if let Subject::Tag { attribute, value, weight } = note.subject {
            tags.extend(position(attribute).map(|position| (position, value.to_owned().into(), weight)));
        }
    }
    let stored =
        knowledge.profiles.iter().flat_map(|profiles| keys.iter().flat_map(move |key| profiles.tags_of(key, now)));
    let live = tags.len();
    tags.extend(stored.filter_map(|(tag, (attribute, value))| Some((position(attribute)?, value.into(), tag.weight))));
    tags[live..].sort_by_key(|&(.., weight)| std::cmp::Reverse(weight));
    // The sort is stable, so a note stands in place of the same tag in bulk, and else the heaviest does.
    tags.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    tags.dedup_by(|later, first| (later.0, &later.1) == (first.0, &first.1));
    tags.retain(|&(.., weight)| weight >= root.settings.min_tag_weight.max(1));
    for same in tags.chunk_by_mut(|a, b| a.0 == b.0) {
        request.derive(
            &root.attributes[same[0].0 as usize].name,
            same.iter_mut().map(|(_, value, _)| std::mem::take(value)),
        );
    }
}

fn prepare_screening(request: &mut AdRequest<'_>) {
    let ids = [&request.device.id].into_iter().chain(&request.device.other_ids).filter_map(|id| DeviceId::new(id));
    request.visitor.devices.extend(ids.map(|id| device_digest(&id)));
    let channels = request.attributes.iter().filter(|given| given.name.eq_ignore_ascii_case("channel"));
    let channels =
        channels.flat_map(|given| request.values_of(given)).map(|channel| folded_digest(0, channel)).collect();
    (request.visitor.channels, request.visitor.is_screened) = (channels, true);
}
