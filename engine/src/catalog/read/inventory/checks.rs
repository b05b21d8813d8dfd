//! Reads outside eligibility checks.

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::inventory::checks::Check;
use crate::spelling::suggest;
use crate::targeting::{AUDIENCE, Schema};

const KEYS: &[&str] = &["id", "url", "secret", "on_failure", "timeout_ms", "cache", "paused", "attributes"];
const MAX_CHECKS: usize = 64;

pub(in super::super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>, schema: &Schema) -> Vec<Check> {
    if let Some(node) = catalog.list("checks").nth(MAX_CHECKS) {
        reader.faults.error(node.at, format!("there may be {MAX_CHECKS} checks; join some"));
    }
    let attribute = |name: &str| {
        let known = || schema.attributes().iter().map(|known| known.name.as_str()).filter(|&name| name != AUDIENCE);
        let found = known().find(|known| known.eq_ignore_ascii_case(name)).map(String::from);
        found.ok_or_else(|| {
            format!("unknown attribute `{name}`; {}", suggest(name, known(), "declare it under `attributes`"))
        })
    };
    reader.objects(catalog.list("checks"), ("check", KEYS), |reader, id, fields| {
        let policy = reader.optional(fields, "on_failure", scalar::choice(&[("open", true), ("closed", false)]));
        if fields.get("on_failure").is_none() {
            let remedy = "write `open` if its campaigns serve while it gives no answer, or else `closed`";
            reader.faults.error(fields.at, format!("`on_failure` is missing; {remedy}"));
        }
        Some(Check {
            id: id.into(),
            url: reader.required_secret(fields, "url", scalar::endpoint).unwrap_or_default(),
            secrets: reader.required_secrets(fields, "secret", scalar::secret),
            timeout_ms: reader.optional(fields, "timeout_ms", scalar::number(1..=5000)).unwrap_or(50),
            cache_seconds: reader.optional(fields, "cache", scalar::seconds_or_zero).unwrap_or(120),
            paused: reader.optional(fields, "paused", scalar::boolean).unwrap_or(false),
            fails_open: policy == Some(true),
            attributes: reader.sorted(fields, "attributes", attribute),
        })
    })
}

/// The positions of those that a campaign names.
pub(in super::super) fn named(reader: &mut Reader<'_>, campaign: Fields<'_>, checks: &[Check]) -> Vec<u32> {
    let ids = || checks.iter().map(|check| check.id.as_str());
    reader.sorted(campaign, "checks", |id| {
        let unknown =
            || format!("unknown check `{id}`; {}", suggest(id, ids(), "declare it under the catalog's `checks`"));
        ids().position(|known| known == id).map(|at| at as u32).ok_or_else(unknown)
    })
}
