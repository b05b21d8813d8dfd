//! The attributes that targeting may name.

use hashbrown::HashMap;

use super::Kind;
use crate::names::folded_digest;

/// Names the lists that a user is on. No catalog declares it, and no request sets it.
pub(crate) const AUDIENCE: &str = "audience";

const BUILT_IN: [(&str, Kind); 6] = [
    ("country", Kind::String),
    ("region", Kind::String),
    ("city", Kind::String),
    ("os", Kind::String),
    ("os_version", Kind::Version),
    ("device_type", Kind::String),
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
}

impl Schema {
    pub fn new(declared: impl IntoIterator<Item = Attribute>) -> Schema {
        let mut schema = Schema { attributes: Vec::new(), ids: HashMap::new(), declared: 0, unchecked: Vec::new() };
        declared.into_iter().for_each(|attribute| schema.add(attribute));
        schema.declared = schema.attributes.len();
        BUILT_IN.into_iter().for_each(|(name, kind)| schema.add(Attribute { name: name.into(), kind }));
        schema
    }

    fn add(&mut self, attribute: Attribute) {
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
        attribute.kind != Kind::String || BUILT_IN.iter().any(|(name, _)| attribute.name.eq_ignore_ascii_case(name))
    }
}

impl std::ops::Index<AttributeId> for Schema {
    type Output = Attribute;

    fn index(&self, id: AttributeId) -> &Attribute {
        &self.attributes[id.index()]
    }
}
