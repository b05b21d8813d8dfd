//! Takes secrets that were written out of a catalog, and leaves references in their place.

use serde_json::Value;

use super::{Edit, Objects};

/// A reference is this, a name, and `}`.
pub const SECRET_OPENER: &str = "${secret:";

pub fn reference(name: &str) -> String {
    format!("{SECRET_OPENER}{name}}}")
}

/// Where the objects of a kind have theirs. `*` is every member.
fn places_of(kind: &str) -> &'static [&'static [&'static str]] {
    match kind {
        "dsps" => &[&["headers", "*"], &["price_keys", "*"], &["endpoint"]],
        "checks" | "webhooks" => &[&["secret"], &["url"]],
        "audiences" | "profiles" => &[&["source"]],
        "publishers" | "apps" | "scenes" | "slots" => &[&["signing_secret"], &["reward", "secret"]],
        "device_secret" => &[&[]],
        _ => &[],
    }
}

/// Its open part and the part that may be a secret, if it has one. A webhook's path often is.
fn split_url(url: &str, is_path_secret: bool) -> Option<(&str, &str)> {
    let host = url.find("://")? + "://".len();
    let host_end = url[host..].find(['/', '?']).map_or(url.len(), |length| host + length);
    let start = match url[host..host_end].contains('@') {
        true => host,
        false if is_path_secret => host_end + 1,
        false => url.find('?')? + 1,
    };
    url.split_at_checked(start).filter(|(_, hidden)| !hidden.is_empty())
}

/// `keep` is given where a secret stood and its value, and returns its name.
fn take(value: &mut Value, path: &[&str], at: &str, keep: &mut impl FnMut(&str, &str) -> String) {
    match (value, path) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| take(item, path, at, keep)),
        (Value::Object(members), [wanted, rest @ ..]) => {
            for (key, member) in members.iter_mut().filter(|(key, _)| *wanted == "*" || key == wanted) {
                take(member, rest, &format!("{at}.{key}"), keep);
            }
        }
        (Value::String(text), []) if text.contains(SECRET_OPENER) => {}
        (Value::String(url), [])
            if [".endpoint", ".url", ".source"].iter().any(|key| at.ends_with(key)) && !at.contains(".headers.") =>
        {
            if let Some((open, hidden)) = split_url(url.trim(), at.starts_with("webhooks")) {
                *url = [open, &reference(&keep(at, hidden))].concat();
            }
        }
        (Value::String(text), []) => *text = reference(&keep(at, text)),
        (value @ (Value::Number(_) | Value::Bool(_)), []) => *value = reference(&keep(at, &value.to_string())).into(),
        _ => {}
    }
}

impl Edit {
    /// From its `after`.
    pub fn take_secrets(&mut self, keep: &mut impl FnMut(&str, &str) -> String) {
        let at = self.name().replace('/', ".");
        for path in places_of(&self.kind) {
            self.after.iter_mut().for_each(|after| take(after, path, &at, keep));
        }
    }
}

impl Objects {
    /// `None` if it has none.
    pub fn without_secrets(&self, keep: &mut impl FnMut(&str, &str) -> String) -> Option<Objects> {
        let mut edits = Vec::new();
        for kind in self.0.keys().filter(|kind| !places_of(kind).is_empty()) {
            for id in self.list(kind).map(|(id, _)| Some(id)).chain(self.objects(kind).is_none().then_some(None)) {
                let before = self.get(kind, id);
                let mut edit = Edit { kind: kind.clone(), id: id.map(String::from), after: before.clone(), before };
                edit.take_secrets(keep);
                edits.extend((edit.after != edit.before).then_some(edit));
            }
        }
        self.with(&edits).ok().filter(|_| !edits.is_empty())
    }
}
