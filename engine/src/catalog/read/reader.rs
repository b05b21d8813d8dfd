//! Takes typed values out of the tree, noting each fault and carrying on.

use hashbrown::HashSet;

use super::scalar;
use crate::catalog::document::{Member, Node, Value};
use crate::catalog::fault::{Faults, Offset};
use crate::catalog::objects::SECRET_OPENER;
use crate::catalog::{Probe, Vault};
use crate::spelling::suggest_choice;

pub(super) struct Reader<'r> {
    pub source: &'r str,
    pub probe: Probe<'r>,
    pub secret: Vault<'r>,
    pub faults: &'r mut Faults,
}

/// A map whose keys have been checked.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    pub at: Offset,
    members: &'a [Member<'a>],
}

impl<'a> Fields<'a> {
    /// A key without a value counts as absent.
    pub(super) fn get(&self, key: &str) -> Option<&'a Node<'a>> {
        let member = self.members.iter().find(|member| member.key == key)?;
        Some(&member.node).filter(|node| !matches!(node.value, Value::Null))
    }

    /// The items of a list. A lone value stands for a list of one, and empty items are passed over.
    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &'a Node<'a>> + Clone + use<'a> {
        let items = match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(node) => std::slice::from_ref(node),
            None => &[],
        };
        items.iter().filter(|item| !matches!(item.value, Value::Null))
    }
}

impl Reader<'_> {
    pub(super) fn error<T>(&mut self, at: Offset, message: String) -> Option<T> {
        self.faults.error(at, message);
        None
    }

    /// A text that may refer to a secret, once for each value that the secret has now, newest first.
    pub(super) fn secrets<T>(
        &mut self,
        node: &Node<'_>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        let vault = self.secret;
        let read = |text: &str| {
            let Some((before, rest)) = text.split_once(SECRET_OPENER) else { return Ok(vec![parse(text)?]) };
            let (name, after) = rest.split_once('}').ok_or("write a reference as `${secret:NAME}`")?;
            let unfit = |cause: String| {
                // It could quote the value.
                let remedy = if cause.contains('`') { "set another" } else { &cause };
                format!("secret `{name}` has a value that does not fit here; {remedy}")
            };
            vault(name.trim())?.iter().map(|value| parse(&[before, value, after].concat()).map_err(unfit)).collect()
        };
        self.scalar(node, key, read).unwrap_or_default()
    }

    pub(super) fn required_secrets<T>(
        &mut self,
        fields: Fields<'_>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        self.present(fields, key).map(|node| self.secrets(node, key, parse)).unwrap_or_default()
    }

    /// Only its newest value.
    pub(super) fn required_secret<T>(
        &mut self,
        fields: Fields<'_>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.required_secrets(fields, key, parse).into_iter().next()
    }

    pub(super) fn members<'a>(&mut self, node: &'a Node<'a>, example: &str) -> Option<&'a [Member<'a>]> {
        match &node.value {
            Value::Map(members) => Some(members),
            _ => self.error(node.at, format!("expected keys and values here, such as `{example}`")),
        }
    }

    /// A map that may have only the `known` keys, each once.
    pub(super) fn fields<'a>(&mut self, node: &'a Node<'a>, known: &[&str]) -> Option<Fields<'a>> {
        let Value::Map(members) = &node.value else {
            return self.error(node.at, format!("expected keys and values here, such as `{}: …`", known[0]));
        };
        let mut seen = 0_u64;
        for Member { at, key, .. } in members {
            match known.iter().position(|name| name == key) {
                Some(position) if seen & 1 << position == 0 => seen |= 1 << position,
                Some(_) => self.faults.error(*at, format!("`{key}` is given twice; keep one")),
                None => self.faults.error(*at, format!("unknown key `{key}`; {}", suggest_choice(key, known))),
            }
        }
        Some(Fields { at: node.at, members })
    }

    /// A map that may be written as `true`, which has no keys. `None` if it is absent or `false`.
    pub(super) fn section<'a>(&mut self, outer: Fields<'a>, key: &str, known: &[&str]) -> Option<Fields<'a>> {
        match outer.get(key)? {
            node if matches!(node.value, Value::Text(_)) => {
                self.scalar(node, key, scalar::boolean)?.then_some(Fields { at: node.at, members: &[] })
            }
            node => self.fields(node, known),
        }
    }

    /// A list of things with IDs, each once. Their faults are put under their names, and faulty ones are left out.
    pub(super) fn objects<'a, T>(
        &mut self,
        items: impl Iterator<Item = &'a Node<'a>>,
        (kind, known): (&str, &[&str]),
        mut read: impl FnMut(&mut Self, &'a str, Fields<'a>) -> Option<T>,
    ) -> Vec<T> {
        let mut ids = HashSet::new();
        let mut objects = Vec::new();
        for item in items {
            let faults_before = self.faults.len();
            let Some(fields) = self.fields(item, known) else { continue };
            let id = self.required(fields, "id", scalar::id);
            if let Some(node) = fields.get("id").filter(|_| id.is_some_and(|id| !ids.insert(id))) {
                self.faults.error(node.at, format!("duplicate ID; give each {kind} its own"));
            }
            objects.extend(read(self, id.unwrap_or_default(), fields));
            self.faults.attribute(faults_before, kind, id.unwrap_or("?"));
        }
        objects
    }

    pub(super) fn scalar<'a, T>(
        &mut self,
        node: &'a Node<'a>,
        key: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Option<T> {
        let Value::Text(text) = &node.value else {
            return self.error(node.at, format!("`{key}` takes a single value; if this is one, put it in quotes"));
        };
        parse(text.trim()).map_or_else(|message| self.error(node.at, format!("`{key}`: {message}")), Some)
    }

    pub(super) fn optional<'a, T>(
        &mut self,
        fields: Fields<'a>,
        key: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Option<T> {
        self.scalar(fields.get(key)?, key, parse)
    }

    pub(super) fn required<'a, T>(
        &mut self,
        fields: Fields<'a>,
        key: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Option<T> {
        let node = self.present(fields, key)?;
        self.scalar(node, key, parse)
    }

    pub(super) fn present<'a>(&mut self, fields: Fields<'a>, key: &str) -> Option<&'a Node<'a>> {
        fields.get(key).or_else(|| self.error(fields.at, format!("`{key}` is missing; add it")))
    }

    /// The one of `keys` that is given.
    pub(super) fn one_of<'k>(&mut self, fields: Fields<'_>, keys: &[&'k str]) -> Option<&'k str> {
        let mut given = keys.iter().filter(|key| fields.get(key).is_some());
        match (given.next(), given.next()) {
            (Some(key), None) => Some(key),
            _ => self.error(fields.at, format!("give exactly one of `{}`", keys.join("`, `"))),
        }
    }

    /// The items of a list of single values.
    pub(super) fn sorted<T: Ord>(
        &mut self,
        fields: Fields<'_>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        let mut all = Vec::from_iter(fields.list(key).filter_map(|node| self.scalar(node, key, &parse)));
        all.sort_unstable();
        all.dedup();
        all
    }
}
