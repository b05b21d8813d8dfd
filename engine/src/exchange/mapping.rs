//! Rules that move, convert and set the fields of a JSON document, for a DSP that is nearly OpenRTB.
//!
//! Paths are parsed when the catalog is. Every rule reads the document as it was, and writes to the new one.

use rkyv::{Archive, Serialize};
use rust_decimal::Decimal;
use serde_json::Value;

const MAX_STEPS: usize = 16;
const MAX_INDEX: u32 = 100;

#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Mapping {
    pub request: Vec<Rule>,
    pub response: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize)]
pub enum Step {
    Key(String),
    Index(u32),
    /// Every item. A rule's paths go through theirs together.
    Each,
}

pub type Path = Vec<Step>;

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Rule {
    pub to: Path,
    pub origin: Origin,
    pub when: Option<Condition>,
    /// A value that is not among them is left out.
    pub choices: Vec<(String, String)>,
    /// As a mantissa and a scale.
    pub factor: Option<(i64, u32)>,
    pub kind: Option<ValueKind>,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub enum Origin {
    Copy(Path),
    Constant(String),
    /// Text, and the path whose value follows it.
    Template(Vec<(String, Option<Path>)>),
    /// The field is removed.
    Nothing,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Condition {
    pub path: Path,
    /// Without one, it asks whether there is any value.
    pub value: Option<String>,
    pub is_negated: bool,
}

#[derive(Clone, Copy, Debug, Archive, Serialize)]
pub enum ValueKind {
    String,
    Number,
    Integer,
    List,
}

/// Such as `seatbid[0].bid[].price`. `$` is the whole document.
pub(crate) fn path(text: &str) -> Result<Path, String> {
    let (mut steps, remedy) =
        (Vec::new(), || format!("write a path such as `imp[].ext.slot` or `seatbid[0].seat`, not `{text}`"));
    for part in text.trim().split('.').filter(|&part| part != "$") {
        let (key, mut rest) = part.split_at(part.find('[').unwrap_or(part.len()));
        if part.is_empty() || key.contains([']', ' ']) {
            return Err(remedy());
        }
        steps.extend((!matches!(key, "" | "$")).then(|| Step::Key(key.into())));
        while !rest.is_empty() {
            let index;
            (index, rest) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).ok_or_else(remedy)?;
            steps.push(if index.is_empty() {
                Step::Each
            } else {
                Step::Index(index.parse().ok().filter(|&at| at <= MAX_INDEX).ok_or_else(remedy)?)
            });
        }
    }
    if steps.len() > MAX_STEPS { Err(format!("a path has at most {MAX_STEPS} steps")) } else { Ok(steps) }
}

pub(crate) fn depth(path: &[Step]) -> usize {
    path.iter().filter(|&step| *step == Step::Each).count()
}

fn read<'v>(document: &'v Value, path: &[ArchivedStep], items: &[usize]) -> Option<&'v Value> {
    let mut items = items.iter();
    let found = path.iter().try_fold(document, |value, step| match step {
        ArchivedStep::Key(key) => value.get(key.as_str()),
        ArchivedStep::Index(at) => value.get(at.to_native() as usize),
        ArchivedStep::Each => value.get(*items.next()?),
    });
    found.filter(|value| !value.is_null() && *value != "")
}

/// It makes the objects and lists on its way.
fn place<'v>(document: &'v mut Value, path: &[ArchivedStep], items: &[usize]) -> &'v mut Value {
    let mut items = items.iter().copied();
    path.iter().fold(document, |value, step| {
        let at = match step {
            ArchivedStep::Key(key) => {
                (!value.is_object()).then(|| *value = Value::Null);
                return &mut value[key.as_str()];
            }
            ArchivedStep::Index(at) => at.to_native() as usize,
            ArchivedStep::Each => items.next().unwrap_or(0),
        };
        let mut list = if let Value::Array(list) = value.take() { list } else { Vec::new() };
        list.resize(list.len().max(at + 1), Value::Null);
        *value = list.into();
        &mut value[at]
    })
}

/// The positions of each combination of items that the path goes through.
fn for_each_item(value: &Value, path: &[ArchivedStep], items: &mut Vec<usize>, visit: &mut impl FnMut(&[usize])) {
    let Some(at) = path.iter().position(|step| matches!(step, ArchivedStep::Each)) else { return visit(items) };
    for (position, item) in read(value, &path[..at], &[]).and_then(Value::as_array).into_iter().flatten().enumerate() {
        items.push(position);
        for_each_item(item, &path[at + 1..], items, visit);
        items.pop();
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A number or a boolean if it reads as one.
fn typed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

impl ArchivedRule {
    fn value(&self, old: &Value, items: &[usize]) -> Option<Value> {
        let mut value = match &self.origin {
            ArchivedOrigin::Copy(path) => read(old, path, items)?.clone(),
            ArchivedOrigin::Constant(constant) => typed(constant),
            ArchivedOrigin::Template(parts) => {
                let part = |part: &rkyv::Archived<(String, Option<Path>)>| {
                    Some(
                        part.0.to_string()
                            + &part.1.as_ref().map_or(Some(String::new()), |path| read(old, path, items).map(text))?,
                    )
                };
                parts.iter().map(part).collect::<Option<String>>()?.into()
            }
            ArchivedOrigin::Nothing => return None,
        };
        if !self.choices.is_empty() {
            value = typed(&self.choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&text(&value)))?.1);
        }
        let number = |value: &Value| {
            text(value).trim().parse::<Decimal>().or_else(|_| Decimal::from_scientific(&text(value))).ok()
        };
        if let Some(factor) = self.factor.as_ref() {
            value = typed(
                &number(&value)?
                    .checked_mul(Decimal::new(factor.0.to_native(), factor.1.to_native()))?
                    .normalize()
                    .to_string(),
            );
        }
        Some(match self.kind.as_ref() {
            Some(ArchivedValueKind::String) => text(&value).into(),
            Some(ArchivedValueKind::Number) => typed(&number(&value)?.to_string()),
            // Up, since it is most often a floor.
            Some(ArchivedValueKind::Integer) => typed(&number(&value)?.ceil().to_string()),
            Some(ArchivedValueKind::List) if !value.is_array() => vec![value].into(),
            _ => value,
        })
    }

    fn holds(&self, old: &Value, items: &[usize]) -> bool {
        self.when.as_ref().is_none_or(|when| {
            let is_equal =
                |found: &Value| when.value.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(&text(found)));
            read(old, &when.path, items).is_some_and(is_equal) != when.is_negated
        })
    }

    fn remove(&self, new: &mut Value, items: &[usize]) {
        match self.to.split_last() {
            None => *new = Value::Object(Default::default()),
            Some((ArchivedStep::Key(key), parent)) if read(new, parent, items).is_some() => {
                place(new, parent, items).as_object_mut().map(|object| object.shift_remove(key.as_str()));
            }
            Some(_) => {}
        }
    }
}

/// About how much memory the rules of one mapping may fill. One that copies a list into each of its items would not end.
const ROOM_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the mapping writes too much; see that no rule copies a whole list into each item")]
pub struct TooMuch;

fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(members) => members.iter().map(|(key, member)| key.len() + weight(member)).sum(),
            _ => 0,
        }
}

pub fn apply(rules: &[ArchivedRule], old: &Value) -> Result<Value, TooMuch> {
    let (mut new, mut room) = (old.clone(), ROOM_BYTES);
    rules.iter().try_for_each(|rule| apply_one(rule, old, &mut new, &mut room)).map(|()| new)
}

/// `new` is what the rules before it have made of `old`.
pub fn apply_one(rule: &ArchivedRule, old: &Value, new: &mut Value, room: &mut usize) -> Result<(), TooMuch> {
    let mut all = Vec::new();
    match &rule.origin {
        ArchivedOrigin::Copy(from) if from.iter().any(|step| matches!(step, ArchivedStep::Each)) => {
            for_each_item(old, from, &mut Vec::new(), &mut |items| all.push(items.to_vec()));
        }
        _ => for_each_item(new, &rule.to, &mut Vec::new(), &mut |items| all.push(items.to_vec())),
    }
    for items in all.iter().filter(|items| rule.holds(old, items)) {
        match rule.value(old, items) {
            Some(value) => {
                *room = room.checked_sub(weight(&value)).ok_or(TooMuch)?;
                *place(new, &rule.to, items) = value;
            }
            None if matches!(rule.origin, ArchivedOrigin::Nothing) => rule.remove(new, items),
            None => {}
        }
    }
    Ok(())
}
