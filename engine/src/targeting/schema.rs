//! The attributes that targeting may name.

use hashbrown::HashMap;

use super::spelling::Spelling;
use super::{Kind, Value};
use crate::inventory::experiment::EXPERIMENT;
use crate::names::folded_digest;
use crate::spelling::suggest;

/// Names the lists that a user is on. No catalog declares it, and no request sets it.
pub(crate) const AUDIENCE: &str = "audience";

/// What styles are gated by.
pub(crate) const SDK_VERSION: &str = "sdk_version";

/// The strings among them that a real request has only one value for.
const SINGLE_VALUED: [&str; 4] = ["country", "city", "os", "device_type"];
const BUILT_IN: [(&str, Kind); 16] = [
    ("country", Kind::String),
    ("region", Kind::String),
    ("city", Kind::String),
    ("os", Kind::String),
    ("os_version", Kind::Version),
    ("device_type", Kind::String),
    ("make", Kind::String),
    ("model", Kind::String),
    ("carrier", Kind::String),
    ("network", Kind::String),
    ("crawler", Kind::String),
    ("channel", Kind::String),
    (AUDIENCE, Kind::String),
    ("app_version", Kind::Version),
    (SDK_VERSION, Kind::Version),
    (EXPERIMENT, Kind::String),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributeId(pub u32);

impl AttributeId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, rkyv::Archive, rkyv::Serialize)]
pub struct Attribute {
    pub name: String,
    pub kind: Kind,
}

/// A catalog's attributes, then the built-in ones that it does not declare. Names ignore letter case.
#[derive(Debug)]
pub struct Schema {
    attributes: Vec<Attribute>,
    ids: HashMap<u128, AttributeId>,
    declared: usize,
    unchecked: Vec<AttributeId>,
    /// The position and ID of each list, by its value for `audience`.
    audiences: HashMap<Value, (u32, String)>,
}

impl Schema {
    pub fn new(declared: impl IntoIterator<Item = Attribute>) -> Schema {
        let mut schema = Schema {
            attributes: Vec::new(),
            ids: HashMap::new(),
            declared: 0,
            unchecked: Vec::new(),
            audiences: HashMap::new(),
        };
        declared.into_iter().for_each(|attribute| schema.add(attribute));
        schema.declared = schema.attributes.len();
        BUILT_IN.into_iter().for_each(|(name, kind)| schema.add(Attribute { name: name.into(), kind }));
        schema
    }

    pub(crate) fn with_audiences<'i>(mut self, ids: impl Iterator<Item = &'i str>) -> Schema {
        let value = |id| Kind::String.read(self.find(AUDIENCE)?, id);
        self.audiences = ids.zip(0..).filter_map(|(id, position)| Some((value(id)?, (position, id.into())))).collect();
        self
    }

    pub(crate) fn audience(&self, value: Value) -> Option<u32> {
        self.audiences.get(&value).map(|&(position, _)| position)
    }

    pub(crate) fn unknown_audience(&self, id: &str) -> String {
        let known = self.audiences.values().map(|(_, id)| id.as_str());
        format!("unknown audience `{id}`; {}", suggest(id, known, "declare it under `audiences`"))
    }

    /// Whether we can derive it, which is only with the type that it is built in with.
    pub(crate) fn is_as_built_in(&self, id: AttributeId) -> bool {
        let Attribute { name, kind } = &self[id];
        BUILT_IN.iter().any(|(known, built_in)| known == name && (kind == built_in || kind.is_text()))
    }

    fn add(&mut self, mut attribute: Attribute) {
        if let Some(spelling) = Spelling::of_attribute(&attribute.name).filter(|_| attribute.kind == Kind::String) {
            attribute.kind = Kind::Spelled(spelling);
        }
        self.ids.entry(Schema::digest(&attribute.name)).or_insert_with(|| {
            self.attributes.push(attribute);
            AttributeId(self.attributes.len() as u32 - 1)
        });
    }

    #[inline]
    pub(crate) fn digest(name: &str) -> u128 {
        folded_digest(0, name)
    }

    pub fn find(&self, name: &str) -> Option<AttributeId> {
        self.ids.get(&Schema::digest(name)).copied()
    }

    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// For an attribute whose declaration is at fault, so that its uses are not reported too.
    pub(crate) fn leave_unchecked(&mut self, name: &str) {
        self.unchecked.extend(self.find(name));
    }

    pub(super) fn is_checked(&self, id: AttributeId) -> bool {
        !self.unchecked.contains(&id)
    }

    pub(crate) fn is_declared(&self, id: AttributeId) -> bool {
        id.index() < self.declared
    }

    /// Whether a real request has at most one value for it, as with a country or an age.
    pub(crate) fn is_single_valued(&self, id: AttributeId) -> bool {
        let attribute = &self[id];
        !attribute.kind.is_text() || SINGLE_VALUED.contains(&attribute.name.as_str())
    }
}

impl std::ops::Index<AttributeId> for Schema {
    type Output = Attribute;

    fn index(&self, id: AttributeId) -> &Attribute {
        &self.attributes[id.index()]
    }
}
