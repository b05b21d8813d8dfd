//! Writes objects as JSON, and a whole catalog as a file.

use std::fmt::Write;

use serde_json::Value;

use super::{Objects, Section, parsed};
use crate::catalog::document::{self, Format, Node};

/// A line of YAML that would be longer is spread over several.
const MAX_INLINE_BYTES: usize = 80;

pub(super) fn json(node: &Node<'_>) -> String {
    let mut out = Vec::with_capacity(512);
    write_json(node, &mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// Decimals stay text, since `9.10` is a version and `0.1` an exact amount.
fn is_bare(text: &str) -> bool {
    let is_whole = text.len() <= 15 && text.bytes().all(|byte| byte.is_ascii_digit()) && !text.starts_with('0');
    matches!(text, "true" | "false" | "0") || is_whole && !text.is_empty()
}

fn write_json(node: &Node<'_>, out: &mut Vec<u8>) {
    let quote = |text: &str, out: &mut Vec<u8>| serde_json::to_writer(out, text).expect("memory takes every write");
    let comma = |out: &mut Vec<u8>, nth: usize| out.extend((nth > 0).then_some(b','));
    match &node.value {
        document::Value::Null => out.extend(b"null"),
        document::Value::Text(text) if is_bare(text) => out.extend(text.bytes()),
        document::Value::Text(text) => quote(text, out),
        document::Value::List(items) => {
            out.push(b'[');
            for (nth, item) in items.iter().enumerate() {
                comma(out, nth);
                write_json(item, out);
            }
            out.push(b']');
        }
        document::Value::Map(members) => {
            out.push(b'{');
            for (nth, member) in members.iter().enumerate() {
                comma(out, nth);
                quote(&member.key, out);
                out.push(b':');
                write_json(&member.node, out);
            }
            out.push(b'}');
        }
    }
}

/// Only a plain word goes without quotes.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && !text.eq_ignore_ascii_case("null");
    if is_word {
        return text.into();
    }
    // YAML takes these for line breaks, or does not allow them.
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let quoted = Value::from(text).to_string();
    quoted.chars().map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Value::Object(members) if !members.is_empty() => {
            let members = members.iter().map(|(key, value)| format!("{}: {}", scalar(key), inline(value)));
            format!("{{ {} }}", Vec::from_iter(members).join(", "))
        }
        other => other.to_string(),
    }
}

/// After a key's colon or an item's dash.
fn write_yaml(value: &Value, indent: usize, out: &mut String) -> std::fmt::Result {
    let line = inline(value);
    match value {
        Value::Array(items) if line.len() > MAX_INLINE_BYTES => {
            items.iter().try_for_each(|item| write_item(item, indent, out))
        }
        Value::Object(members) if line.len() > MAX_INLINE_BYTES => members.iter().try_for_each(|(key, value)| {
            if out.ends_with('-') {
                out.push(' ')
            } else {
                write!(out, "\n{:indent$}", "")?
            }
            write!(out, "{}:", scalar(key))?;
            write_yaml(value, indent + 2, out)
        }),
        _ => write!(out, " {line}"),
    }
}

fn write_item(item: &Value, indent: usize, out: &mut String) -> std::fmt::Result {
    write!(out, "\n{:indent$}-", "")?;
    write_yaml(item, indent + 2, out)
}

impl Objects {
    /// It reads as the same objects.
    pub fn to_text(&self, format: Format) -> String {
        let mut out = String::new();
        self.write(format, &mut out).expect("memory takes every write");
        out
    }

    fn write(&self, format: Format, out: &mut String) -> std::fmt::Result {
        for (nth, (key, section)) in self.0.iter().enumerate() {
            match format {
                Format::Json => write!(out, "{}\n{}: ", if nth == 0 { "{" } else { "," }, Value::from(key.as_str()))?,
                Format::Yaml => write!(out, "{}{}:", if nth == 0 { "" } else { "\n" }, scalar(key))?,
            }
            match (format, section) {
                (Format::Json, Section::Setting(json)) => *out += json,
                (Format::Yaml, Section::Setting(json)) => write_yaml(&parsed(json), 2, out)?,
                (_, Section::Objects(all)) if all.is_empty() => *out += " []",
                (Format::Yaml, Section::Objects(all)) => {
                    all.values().try_for_each(|json| write_item(&parsed(json), 2, out))?
                }
                (Format::Json, Section::Objects(all)) => {
                    for (nth, json) in all.values().enumerate() {
                        write!(out, "{}\n  {json}", if nth == 0 { "[" } else { "," })?;
                    }
                    *out += "\n]";
                }
            }
        }
        *out += if format == Format::Json && !self.0.is_empty() { "\n}\n" } else { "\n" };
        Ok(())
    }
}
