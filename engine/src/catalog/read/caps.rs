//! Reads frequency caps.

use super::reader::{Fields, Reader};
use super::scalar::{self, MAX_DAYS};
use crate::catalog::document::Node;
use crate::event::EventKind;
use crate::frequency::{Cap, MAX_CAP_LIMIT, Scope, Window};

const MAX_CAPS: usize = 8;
const PERIODS: [(&str, Window); 5] = [
    ("hour", Window::Hour),
    ("day", Window::Days(1)),
    ("week", Window::Week),
    ("month", Window::Month),
    ("lifetime", Window::Lifetime),
];

/// The `caps` of the thing that `scope` names.
pub(super) fn read(reader: &mut Reader<'_>, owner: Fields<'_>, scope: Scope<'_>) -> Vec<Cap> {
    if let Some(extra) = owner.list("caps").nth(MAX_CAPS) {
        reader.faults.error(extra.at, format!("there are more than {MAX_CAPS} caps here; remove some"));
    }
    Cap::strictest(owner.list("caps").filter_map(|node| cap(reader, node, scope)).collect())
}

fn cap(reader: &mut Reader<'_>, node: &Node<'_>, scope: Scope<'_>) -> Option<Cap> {
    let fields = reader.fields(node, &["impressions", "clicks", "per", "within", "min_gap"])?;
    let key = reader.one_of(fields, &["impressions", "clicks", "min_gap"])?;
    if key == "min_gap" {
        if let Some(extra) = fields.get("per").or(fields.get("within")) {
            return reader.error(extra.at, "`min_gap` is a cap by itself; write the other one as a second cap".into());
        }
        let gap = reader.required(fields, key, scalar::seconds)?;
        return Some(Cap::new(scope, EventKind::Impression, Window::Rolling(gap), 1));
    }
    let limit = reader.required(fields, key, scalar::number(1..=MAX_CAP_LIMIT.into()));
    let window = match reader.one_of(fields, &["per", "within"])? {
        "per" => reader.required(fields, "per", period)?,
        _ => Window::Rolling(reader.required(fields, "within", scalar::seconds)?),
    };
    let kind = if key == "clicks" { EventKind::Click } else { EventKind::Impression };
    Some(Cap::new(scope, kind, window, limit? as u16))
}

fn period(text: &str) -> Result<Window, String> {
    let lower = text.to_ascii_lowercase();
    let named = lower.strip_prefix("1 ").unwrap_or(&lower);
    if !named.starts_with(|c: char| c.is_ascii_digit()) {
        return scalar::choice(&PERIODS)(named);
    }
    match ["days", "day", "d"].iter().find_map(|unit| lower.strip_suffix(unit)) {
        Some(days) => scalar::number(1..=MAX_DAYS)(days.trim()).map(Window::Days),
        None if scalar::seconds(text).is_ok() => {
            Err(format!("`per` counts calendar periods; write `within: {text}` instead"))
        }
        None => Err(format!("write a period such as `day`, `month` or `60 days`, not `{text}`")),
    }
}
