//! Reads a DSP's field mapping.

use rust_decimal::Decimal;

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::catalog::document::Node;
use crate::exchange::mapping::{Condition, Mapping, Origin, Rule, Step, ValueKind, depth, path};

const KEYS: [&str; 9] = ["to", "remove", "from", "const", "template", "enum", "multiply", "as", "when"];
const KINDS: [(&str, ValueKind); 4] = [
    ("string", ValueKind::String),
    ("number", ValueKind::Number),
    ("integer", ValueKind::Integer),
    ("list", ValueKind::List),
];
const MAX_RULES: usize = 200;

pub(super) fn read(reader: &mut Reader<'_>, dsp: Fields<'_>) -> Mapping {
    let Some(fields) = dsp.get("mapping").and_then(|node| reader.fields(node, &["request", "response"])) else {
        return Mapping::default();
    };
    let [request, response] = ["request", "response"].map(|key| {
        if let Some(node) = fields.list(key).nth(MAX_RULES) {
            reader.faults.error(node.at, format!("there may be {MAX_RULES} rules; remove some"));
        }
        fields.list(key).filter_map(|node| rule(reader, node)).collect()
    });
    Mapping { request, response }
}

fn rule(reader: &mut Reader<'_>, node: &Node<'_>) -> Option<Rule> {
    let fields = reader.fields(node, &KEYS)?;
    let (target, source) =
        (reader.one_of(fields, &["to", "remove"]), reader.one_of(fields, &["from", "const", "template", "remove"]));
    let to = reader.required(fields, target?, path)?;
    let origin = reader.required(fields, source?, |text| match source {
        Some("from") => path(text).map(Origin::Copy),
        Some("const") => scalar::text(text).map(|text| Origin::Constant(text.into())),
        Some("template") => template(text),
        _ if matches!(to.last(), None | Some(Step::Key(_))) => Ok(Origin::Nothing),
        _ => Err("only a member of an object can be removed; end the path with its name".into()),
    })?;
    let when = reader.optional(fields, "when", condition);
    let read = match &origin {
        Origin::Copy(from) => vec![from],
        Origin::Template(parts) => parts.iter().filter_map(|(_, path)| path.as_ref()).collect(),
        _ => Vec::new(),
    };
    let is_uneven = matches!(&origin, Origin::Copy(from) if ![0, depth(&to)].contains(&depth(from)));
    if is_uneven || read.into_iter().chain(when.iter().map(|when| &when.path)).any(|path| depth(path) > depth(&to)) {
        return reader
            .error(fields.at, "its paths go through their lists together; give them equally many `[]`".into());
    }
    let members = fields.get("enum").and_then(|node| reader.members(node, "android: 2")).unwrap_or_default();
    let choices = members
        .iter()
        .filter_map(|member| {
            Some((member.key.to_string(), reader.scalar(&member.node, &member.key, scalar::text)?.into()))
        })
        .collect();
    let factor = reader.optional(fields, "multiply", |text| {
        let factor =
            text.parse::<Decimal>().ok().and_then(|factor| Some((factor.mantissa().try_into().ok()?, factor.scale())));
        factor.ok_or_else(|| format!("write a number such as `100` or `0.01`, not `{text}`"))
    });
    Some(Rule { to, origin, when, choices, factor, kind: reader.optional(fields, "as", scalar::choice(&KINDS)) })
}

fn template(text: &str) -> Result<Origin, String> {
    let part = |part: &str| match part.strip_suffix('}').map(|open| open.split_once('{')) {
        None if !part.contains('{') => Ok((part.into(), None)),
        Some(Some((before, inner))) => Ok((before.into(), Some(path(inner)?))),
        _ => Err("put each path between `{` and `}`".to_owned()),
    };
    scalar::text(text)?.split_inclusive('}').map(part).collect::<Result<_, _>>().map(Origin::Template)
}

fn condition(text: &str) -> Result<Condition, String> {
    let unquoted = |value: &str| Some(value.trim().trim_matches(['"', '\'']).to_owned());
    let (written, value, is_negated) = match (text.split_once("!="), text.split_once('=')) {
        (Some((written, value)), _) => (written, unquoted(value), true),
        (_, Some((written, value))) => (written, unquoted(value.trim_start_matches('=')), false),
        _ => match (text.strip_prefix("has "), text.strip_prefix("not has ")) {
            (Some(written), _) | (_, Some(written)) => (written, None, text.starts_with("not")),
            _ => return Err("write `has PATH`, `not has PATH`, `PATH = VALUE` or `PATH != VALUE`".into()),
        },
    };
    // An empty value is no value.
    let is_blank = value.as_deref() == Some("");
    Ok(Condition { path: path(written)?, value: value.filter(|_| !is_blank), is_negated: is_negated != is_blank })
}
