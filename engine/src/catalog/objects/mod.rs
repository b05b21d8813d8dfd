//! A catalog as objects that can be read, compared and changed one at a time.

mod secrets;
mod write;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use secrets::{SECRET_OPENER, reference};

use super::document::{self, Format, Node};
use super::fault::{Fault, Faults};

/// The top-level keys that are lists of things with an `id`. All others are settings.
pub const KINDS: [&str; 19] = [
    "publishers",
    "apps",
    "scenes",
    "slots",
    "styles",
    "advertisers",
    "categories",
    "campaigns",
    "audiences",
    "profiles",
    "dsps",
    "floors",
    "filters",
    "rules",
    "page_rules",
    "rotations",
    "experiments",
    "checks",
    "webhooks",
];
/// What a campaign is read without. Some of them may name it.
const AROUND_CAMPAIGNS: [&str; 8] =
    ["rules", "page_rules", "rotations", "test_devices", "dsps", "floors", "filters", "webhooks"];

/// Each is compact JSON, in which a number is a whole one that any reader takes exactly.
#[derive(Clone, Debug, PartialEq)]
enum Section {
    Setting(Arc<str>),
    Objects(Arc<IndexMap<Arc<str>, Arc<str>>>),
}

#[derive(Clone, Debug, Default)]
pub struct Objects(IndexMap<String, Section>);

/// One object, or without an `id` a whole top-level key, before and after. `None` is that there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub kind: String,
    pub id: Option<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Edit {
    pub fn name(&self) -> String {
        self.id.as_ref().map_or_else(|| self.kind.clone(), |id| format!("{}/{id}", self.kind))
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).expect("it was written as JSON")
}

fn tree(text: &str, format: Format) -> Result<Node<'_>, Vec<Fault>> {
    document::parse(text, format).map_err(|(at, message)| {
        let mut faults = Faults::default();
        faults.error(at, message);
        faults.locate(text)
    })
}

/// One object or setting, as it would be kept.
pub fn read_value(text: &str, format: Format) -> Result<Value, Vec<Fault>> {
    tree(text, format).map(|node| parsed(&write::json(&node)))
}

impl Section {
    /// A list whose items have no IDs of their own stays a setting, which the check will refuse.
    fn of(key: &str, node: &Node<'_>) -> Section {
        let items = if let document::Value::List(items) = &node.value { items } else { std::slice::from_ref(node) };
        let items = items.iter().filter(|item| !matches!(item.value, document::Value::Null));
        let object = |item: &Node<'_>| {
            let document::Value::Map(members) = &item.value else { return None };
            let document::Value::Text(id) = &members.iter().find(|member| member.key == "id")?.node.value else {
                return None;
            };
            Some((id.trim().into(), write::json(item).into()))
        };
        match KINDS.contains(&key).then(|| items.clone().map(object).collect::<Option<IndexMap<_, _>>>()).flatten() {
            Some(objects) if objects.len() == items.count() => Section::Objects(objects.into()),
            _ => Section::Setting(write::json(node).into()),
        }
    }

    fn value(&self) -> Value {
        match self {
            Section::Setting(json) => parsed(json),
            Section::Objects(objects) => objects.values().map(|json| parsed(json)).collect(),
        }
    }
}

impl Objects {
    pub fn read(text: &str, format: Format) -> Result<Objects, Vec<Fault>> {
        let document::Value::Map(members) = tree(text, format)?.value else { return Ok(Objects::default()) };
        let given = members.iter().filter(|member| !matches!(member.node.value, document::Value::Null));
        Ok(Objects(given.map(|member| (member.key.to_string(), Section::of(&member.key, &member.node))).collect()))
    }

    fn objects(&self, kind: &str) -> Option<&IndexMap<Arc<str>, Arc<str>>> {
        if let Section::Objects(objects) = self.0.get(kind)? { Some(objects) } else { None }
    }

    pub fn get(&self, kind: &str, id: Option<&str>) -> Option<Value> {
        id.map_or_else(
            || self.0.get(kind).map(Section::value),
            |id| self.objects(kind)?.get(id).map(|json| parsed(json)),
        )
    }

    /// Each one's ID and JSON, in the catalog's order.
    pub fn list(&self, kind: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.objects(kind).into_iter().flatten().map(|(id, json)| (&**id, &**json))
    }

    pub fn settings(&self) -> impl Iterator<Item = (&str, Value)> {
        self.0.iter().filter(|(key, _)| !KINDS.contains(&key.as_str())).map(|(key, it)| (key.as_str(), it.value()))
    }

    /// An edit that has only some keys of its object, with the others as they stand.
    pub fn completed(&self, partial: Edit) -> Option<Edit> {
        let (Some(Value::Object(before)), Some(Value::Object(after))) = (&partial.before, &partial.after) else {
            return None;
        };
        let Value::Object(whole) = self.get(&partial.kind, partial.id.as_deref())? else { return None };
        let [before, after] = [before, after].map(|side| {
            let mut all = whole.clone();
            let is_named = |key: &String| before.contains_key(key) || after.contains_key(key);
            all.retain(|key, value| side.contains_key(key) || !is_named(key) || value.is_null());
            all.extend(side.clone());
            Some(all.into())
        });
        Some(Edit { before, after, ..partial })
    }

    /// The same change of keys, to the object as it now stands. A campaign must still be the same advertiser's.
    pub fn rebased(&self, edit: Edit) -> Edit {
        let mut partial = edit.clone();
        if let (Some(Value::Object(before)), Some(Value::Object(after))) = (&mut partial.before, &mut partial.after) {
            before.retain(|key, value| {
                key == "advertiser" || after.get(key) != Some(value) || after.shift_remove(key).is_none()
            });
        }
        self.completed(partial).filter(|_| edit.id.is_some()).unwrap_or(edit)
    }

    /// Their order decides which devices they get, and JavaScript moves keys that are numbers to the front.
    pub fn keep_order_of_arms(&self, Edit { kind, id, after, .. }: &mut Edit) {
        let arms = after.as_mut().filter(|_| kind == "experiments").and_then(|it| it.get_mut("arms")?.as_object_mut());
        if let Some(arms) = arms.filter(|arms| arms.keys().any(|arm| arm.parse::<u32>().is_ok())) {
            let live = self.get(kind, id.as_deref()).unwrap_or_default();
            let known = live["arms"].as_object().into_iter().flat_map(|known| known.keys());
            let mut ordered = serde_json::Map::from_iter(known.filter_map(|arm| arms.shift_remove_entry(arm)));
            ordered.append(arms);
            *arms = ordered;
        }
    }

    /// The error is the first edit whose `before` is no longer so.
    pub fn with<'e>(&self, edits: &'e [Edit]) -> Result<Objects, &'e Edit> {
        let mut new = self.clone();
        for edit @ Edit { kind, id, before, after } in edits {
            if new.get(kind, id.as_deref()) != *before {
                return Err(edit);
            }
            let (Some(id), json) = (id, after.as_ref().map(Value::to_string)) else {
                match after.as_ref().map(Value::to_string) {
                    Some(json) => {
                        new.0.insert(kind.clone(), Section::of(kind, &tree(&json, Format::Json).map_err(|_| edit)?))
                    }
                    None => new.0.shift_remove(kind),
                };
                continue;
            };
            let section = new.0.entry(kind.clone()).or_insert_with(|| Section::Objects(Arc::default()));
            let Section::Objects(objects) = section else { return Err(edit) };
            match json {
                Some(json) => Arc::make_mut(objects).insert(id.as_str().into(), json.into()),
                None => Arc::make_mut(objects).shift_remove(id.as_str()),
            };
        }
        Ok(new)
    }

    /// What turns it into `new`, lazily. A list whose order is another is one edit as a whole, since order can count.
    pub fn edits_to<'o>(&'o self, new: &'o Objects) -> impl Iterator<Item = Edit> {
        let keys = new.0.keys().chain(self.0.keys().filter(|key| !new.0.contains_key(*key)));
        keys.filter(|key| !self.is_same(new, key)).flat_map(move |kind| {
            let [had, has] = [self, new].map(|it| move |id: &str| it.objects(kind).and_then(|all| all.get(id)));
            let is_list = |it: &Objects| it.0.get(kind).is_none_or(|section| matches!(section, Section::Objects(_)));
            let ids = |it: &'o Objects| it.list(kind).map(|(id, _)| id);
            let expected = ids(self).filter(|id| has(id).is_some()).chain(ids(new).filter(|id| had(id).is_none()));
            // Campaigns are ranked, wherever they stand.
            let is_itemised = is_list(self) && is_list(new) && (kind == "campaigns" || expected.eq(ids(new)));
            let changed =
                ids(new).chain(ids(self).filter(move |id| has(id).is_none())).filter(move |id| had(id) != has(id));
            let changed = changed.filter(move |_| is_itemised).map(Some).chain((!is_itemised).then_some(None));
            let edits = changed.map(move |id| Edit {
                kind: kind.clone(),
                id: id.map(String::from),
                before: self.get(kind, id),
                after: new.get(kind, id),
            });
            edits.filter(|edit| edit.before != edit.after)
        })
    }

    /// Maps compare equal in any order.
    fn is_same(&self, other: &Objects, key: &str) -> bool {
        self.0.get(key) == other.0.get(key) && self.list(key).eq(other.list(key))
    }

    /// A catalog in which these campaigns are read as they are in the whole, and which has no others.
    pub fn with_only(&self, campaigns: &[String]) -> Objects {
        let mut small = self.clone();
        small.0.retain(|key, _| !AROUND_CAMPAIGNS.contains(&key.as_str()));
        let kept = campaigns.iter().filter_map(|id| self.objects("campaigns")?.get_key_value(id.as_str()));
        let kept = kept.map(|(id, json)| (id.clone(), json.clone())).collect::<IndexMap<_, _>>();
        small.0.insert("campaigns".into(), Section::Objects(kept.into()));
        small
    }

    /// Whether it is an edit of a campaign that nothing left out by [`Objects::with_only`] could depend on.
    pub fn is_local(&self, Edit { kind, id, before, after }: &Edit) -> bool {
        let [before, after] = [before, after].map(|it| it.as_ref().unwrap_or(&Value::Null));
        let changed = ["advertiser", "product"].into_iter().filter(|&key| before[key] != after[key]);
        let names = changed.flat_map(|key| [&before[key], &after[key]]).filter(|name| !name.is_null());
        let names = names.map(|name| name.as_str().map_or_else(|| name.to_string(), String::from)).chain(id.clone());
        let names = Vec::from_iter(names.map(|name| crate::fold(&name)));
        fn has_any(value: &Value, names: &[String]) -> bool {
            match value {
                Value::Array(items) => items.iter().any(|item| has_any(item, names)),
                Value::Object(members) => members.values().any(|member| has_any(member, names)),
                Value::String(text) => names.contains(&crate::fold(text)),
                other => names.contains(&other.to_string()),
            }
        }
        let mut naming = AROUND_CAMPAIGNS[..4].iter().filter_map(|key| self.get(key, None));
        kind == "campaigns" && id.is_some() && !naming.any(|section| has_any(&section, &names))
    }
}
