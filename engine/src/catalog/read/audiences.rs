//! Reads where lists, profiles and the geo database come from, and the privacy policy.

use super::reader::{Fields, Reader};
use super::scalar;
use crate::catalog::{FileUse, Import, MAX_IMPORTS, Source};
use crate::names::fold;
use crate::privacy::Policy;
use crate::time::SECONDS_PER_DAY;

const AUDIENCE: (&str, &[&str]) = ("audience", &["id", "source", "column", "refresh", "retention", "owner"]);
const PROFILES: (&str, &[&str]) = ("profile", &["id", "source", "column", "refresh", "retention"]);

pub(super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>) -> [Vec<Import>; 2] {
    let mut ids = hashbrown::HashSet::new();
    [("audiences", AUDIENCE), ("profiles", PROFILES)].map(|(key, kind)| {
        if let Some(node) = catalog.list(key).nth(MAX_IMPORTS) {
            reader.faults.error(node.at, format!("there may be {MAX_IMPORTS} {key}; remove some"));
        }
        let mut spellings = hashbrown::HashSet::new();
        reader.objects(catalog.list(key), kind, |reader, id, fields| {
            if spellings.insert(id) && !ids.insert(fold(id)) {
                reader.faults.error(
                    fields.at,
                    "another audience or profile has this ID, as letter case is ignored; give each its own".into(),
                );
            }
            let column = reader.optional(fields, "column", scalar::id);
            if key == "profiles" {
                reader.present(fields, "source");
            }
            let file_use = if key == "profiles" { FileUse::Profiles(column) } else { FileUse::List(column) };
            Some(Import { column: column.map(String::from), ..import(reader, id, fields, file_use) })
        })
    })
}

fn import(reader: &mut Reader<'_>, id: &str, fields: Fields<'_>, file_use: FileUse<'_>) -> Import {
    let probe = reader.probe;
    let read = |text: &str| match text {
        _ if text.eq_ignore_ascii_case("upload") => Ok(Source::Upload),
        _ if text.contains("://") => scalar::web_url(text).map(|url| Source::Url(url.into())),
        _ => probe(file_use, text).map(|()| Source::File(text.into())),
    };
    let source = fields.get("source").and_then(|node| reader.secrets(node, "source", read).into_iter().next());
    let is_fetched = fields.get("source").is_some() && !matches!(source, Some(Source::Upload));
    if let Some(node) = fields.get("refresh").filter(|_| !is_fetched) {
        reader.faults.error(node.at, "`refresh` needs a file or a URL as the `source`; add one, or remove it".into());
    }
    Import {
        id: fold(id),
        source,
        column: None,
        refresh_seconds: reader.optional(fields, "refresh", scalar::seconds),
        retention_seconds: reader.optional(fields, "retention", scalar::seconds),
        owner: reader.optional(fields, "owner", scalar::id).map(fold),
        is_used: false,
    }
}

pub(super) fn geo(reader: &mut Reader<'_>, catalog: Fields<'_>) -> Option<String> {
    let probe = reader.probe;
    reader.optional(catalog, "geo", |path| probe(FileUse::Geo, path).map(|()| path.into()))
}

pub(super) fn policy(reader: &mut Reader<'_>, catalog: Fields<'_>) -> Policy {
    let fields = catalog.get("privacy").and_then(|node| reader.fields(node, &["consent", "tcf_vendor", "retention"]));
    let consent = scalar::choice(&[("required", true), ("optional", false)]);
    Policy {
        requires_consent: fields.and_then(|fields| reader.optional(fields, "consent", consent)).unwrap_or(false),
        tcf_vendor: fields
            .and_then(|fields| reader.optional(fields, "tcf_vendor", scalar::number(1..=65_535)))
            .map(|id| id as u16),
        retention_seconds: fields
            .and_then(|fields| reader.optional(fields, "retention", scalar::seconds))
            .unwrap_or(scalar::MAX_DAYS * SECONDS_PER_DAY),
    }
}
