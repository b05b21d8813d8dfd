//! Reads publishers, apps, scenes and slots. Each inherits the settings of the one above it, key by key.

use hashbrown::HashMap;

use super::super::exchange::supply;
use super::super::reader::{Fields, Reader};
use super::super::{caps, scalar};
use super::{door, slot_settings, styles};
use crate::catalog::Slot;
use crate::event::PackedLabels;
use crate::exchange::Supply;
use crate::frequency::Scope;
use crate::inventory::SlotSettings;
use crate::inventory::style::Style;
use crate::money::Money;
use crate::spelling::suggest;

/// From the top down: the key of each one's list, and the key that names one.
const LEVELS: [(&str, &str); 4] =
    [("publishers", "publisher"), ("apps", "app"), ("scenes", "scene"), ("slots", "slot")];
const SETTINGS: [&str; 18] = [
    "id",
    "max_ads",
    "floor_cpm",
    "sizes",
    "native",
    "video",
    "caps",
    "styles",
    "interaction",
    "priority",
    "paused",
    "preload",
    "reward",
    "client_fallback",
    "signing_secret",
    "rate_limit",
    "device_rate_limit",
    "shadow",
];
const MAX_ADS: u32 = 100;
/// The catalog itself, which is above all others.
const TOP: usize = 0;

/// The keys of a thing that is for some places, or with none of them for all.
pub(super) fn with_scope(keys: &[&'static str]) -> Vec<&'static str> {
    keys.iter().copied().chain(LEVELS.map(|(list, _)| list)).collect()
}

pub(super) struct Place<'a> {
    pub kind: &'static str,
    pub id: &'a str,
    pub fields: Fields<'a>,
    parent: Option<usize>,
    /// Positions among the slots: those at it or below it.
    slots: Vec<u32>,
}

#[derive(Clone)]
struct Inherited<'a> {
    slot: Slot<'a>,
    settings: SlotSettings,
    /// Its publisher, its app and its scene.
    path: [&'a str; 3],
}

pub(in super::super) struct Places<'a> {
    /// Each comes after its parent.
    all: Vec<Place<'a>>,
    positions: HashMap<(usize, &'a str), usize>,
    /// Parallel to the slots.
    pub(super) settings: Vec<SlotSettings>,
}

pub(in super::super) fn read<'a>(
    reader: &mut Reader<'_>,
    catalog: Fields<'a>,
    styles: &[Style],
) -> (Vec<Slot<'a>>, Places<'a>) {
    let top = Place { kind: "catalog", id: "", fields: catalog, parent: None, slots: Vec::new() };
    let mut places = Places { all: vec![top], positions: HashMap::new(), settings: Vec::new() };
    let slot = Slot {
        id: "",
        label: String::new(),
        max_ads: 1,
        floor_cpm: reader.optional(catalog, "floor_cpm", Money::parse).unwrap_or_default(),
        supply: Supply::default(),
        caps: Vec::new(),
    };
    let mut above = vec![Inherited { slot, settings: SlotSettings::default(), path: [""; 3] }];
    let mut slots = Vec::new();
    for (level, (list, kind)) in LEVELS.into_iter().enumerate() {
        let known = Vec::from_iter(SETTINGS.into_iter().chain(LEVELS[..level].iter().map(|&(_, key)| key)));
        reader.objects(catalog.list(list), (kind, &known), |reader, id, fields| {
            let (parent, position) = (places.parent_of(reader, fields, level), places.all.len());
            let mut own = inherit(reader, (level, id), fields, above[parent].clone(), styles);
            places.all.push(Place { kind, id, fields, parent: Some(parent), slots: Vec::new() });
            places.positions.insert((level, id), position);
            if let Some(name) = own.path.get_mut(level) {
                *name = id;
                above.push(own);
                return Some(());
            }
            for place in Vec::from_iter(places.lineage(position)) {
                places.all[place].slots.push(slots.len() as u32);
            }
            let of_slot = own.settings.styles.iter().map(|&style| &styles[usize::from(style)]);
            styles::offer(&Vec::from_iter(of_slot), &mut own.slot.supply);
            slots.push(Slot { id, label: PackedLabels::of_slot(id, own.path), ..own.slot });
            places.settings.push(own.settings);
            Some(())
        });
    }
    for place in places.all.iter().skip(1).filter(|place| place.slots.is_empty()) {
        let Place { kind, id, fields, .. } = place;
        reader
            .faults
            .warning(fields.at, format!("{kind} `{id}` has no slot; give a slot `{kind}: {id}`, or remove it"));
    }
    (slots, places)
}

fn inherit<'a>(
    reader: &mut Reader<'_>,
    (level, id): (usize, &str),
    fields: Fields<'_>,
    mut own: Inherited<'a>,
    styles: &[Style],
) -> Inherited<'a> {
    let slot = &mut own.slot;
    slot.max_ads = reader.optional(fields, "max_ads", scalar::number(1..=MAX_ADS)).unwrap_or(slot.max_ads);
    slot.floor_cpm = reader.optional(fields, "floor_cpm", Money::parse).unwrap_or(slot.floor_cpm);
    supply::read(reader, fields, &mut slot.supply);
    let scope = [Scope::Publisher, Scope::App, Scope::Scene, Scope::Slot][level](id);
    slot.caps.extend(caps::read(reader, fields, scope));
    slot_settings::read(reader, fields, styles, &mut own.settings);
    door::read(reader, fields, [LEVELS[level].1, id], &mut own.settings.door);
    own
}

impl<'a> Places<'a> {
    fn find(&self, level: usize, id: &str) -> Result<usize, String> {
        self.positions.get(&(level, id)).copied().ok_or_else(|| {
            let ((list, kind), known) = (LEVELS[level], self.positions.keys().filter(|(of, _)| *of == level));
            let remedy = suggest(id, known.map(|&(_, id)| id), &format!("declare it under the catalog's `{list}`"));
            format!("unknown {kind} `{id}`; {remedy}")
        })
    }

    /// The lowest that it names. Any other that it names must be above that.
    fn parent_of(&self, reader: &mut Reader<'_>, fields: Fields<'_>, level: usize) -> usize {
        let named = (0..level).filter_map(|level| reader.optional(fields, LEVELS[level].1, |id| self.find(level, id)));
        let named = Vec::from_iter(named);
        let parent = named.last().copied().unwrap_or(TOP);
        for &other in named.iter().filter(|&&other| !self.lineage(parent).any(|place| place == other)) {
            let [inner, outer] = [parent, other].map(|at| format!("{} `{}`", self.all[at].kind, self.all[at].id));
            reader.faults.error(fields.at, format!("{inner} is not in {outer}; name only one of them"));
        }
        parent
    }

    pub(super) fn lineage(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(place), |&place| self.all[place].parent)
    }

    /// Whether `inner` is one of `outer`, or below one.
    pub(super) fn is_within(&self, inner: usize, outer: &[usize]) -> bool {
        self.lineage(inner).any(|place| outer.binary_search(&place).is_ok())
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Place<'a>> {
        self.all.iter()
    }

    /// The places that a thing names, ascending, less those that are below another of them.
    pub(super) fn scope(&self, reader: &mut Reader<'_>, fields: Fields<'_>) -> Vec<usize> {
        let mut named = Vec::new();
        for (level, (list, _)) in LEVELS.into_iter().enumerate() {
            if let Some(node) = fields.get(list).filter(|_| fields.list(list).next().is_none()) {
                reader.faults.error(node.at, format!("`{list}` is empty; name one, or leave it out for all"));
            }
            named.extend(reader.sorted(fields, list, |id| self.find(level, id)));
        }
        let is_outermost = |&place: &usize| self.all[place].parent.is_none_or(|above| !self.is_within(above, &named));
        let is_unscoped = LEVELS.iter().all(|(list, _)| fields.get(list).is_none());
        if is_unscoped { vec![TOP] } else { named.iter().copied().filter(is_outermost).collect() }
    }

    /// Slots are the last of the places.
    pub(super) fn of_slot(&self, slot: u32) -> usize {
        self.all.len() - self.settings.len() + slot as usize
    }

    /// Positions among the slots.
    pub(super) fn slots_in(&self, scope: &[usize]) -> impl Iterator<Item = u32> {
        scope.iter().flat_map(|&place| self.all[place].slots.iter().copied())
    }

    pub(super) fn for_each_slot(&mut self, scope: &[usize], mut change: impl FnMut(&mut SlotSettings)) {
        for &slot in scope.iter().flat_map(|&place| &self.all[place].slots) {
            change(&mut self.settings[slot as usize]);
        }
    }
}
