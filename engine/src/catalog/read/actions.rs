//! Reads what a click on a creative tries before its landing page.

use std::borrow::Cow;

use super::reader::{Fields, Reader};
use super::scalar;
use crate::catalog::document::Node;
use crate::creative::{Action, DISCLOSED, is_harmless_scheme};

const KINDS: [&str; 3] = ["deep_link", "mini_program", "download"];
const MAX_ACTIONS: usize = 8;

/// `marked` finds a URL's macros. Unless there are none, the landing page is the last.
pub(super) fn read<'a>(
    reader: &mut Reader<'_>,
    creative: Fields<'a>,
    landing_url: &str,
    marked: &mut impl FnMut(Cow<'a, str>) -> Result<Cow<'a, str>, String>,
) -> Vec<Action> {
    if let Some(node) = creative.list("actions").nth(MAX_ACTIONS) {
        reader.faults.error(node.at, format!("a creative may have {MAX_ACTIONS} actions; remove some"));
    }
    let mut actions = Vec::from_iter(creative.list("actions").filter_map(|node| action(reader, node, marked)));
    actions.extend((!actions.is_empty()).then(|| Action::Landing { url: landing_url.into() }));
    actions
}

fn action<'a>(
    reader: &mut Reader<'_>,
    node: &'a Node<'a>,
    marked: &mut impl FnMut(Cow<'a, str>) -> Result<Cow<'a, str>, String>,
) -> Option<Action> {
    let outer = reader.fields(node, &KINDS)?;
    let kind = reader.one_of(outer, &KINDS)?;
    Some(match kind {
        "deep_link" => Action::DeepLink { url: reader.required(outer, kind, |url| marked(link(url)?.into()))?.into() },
        "mini_program" => {
            let fields = reader.fields(outer.get(kind)?, &["id", "path"])?;
            let path =
                reader.optional(fields, "path", |path| marked(scalar::text(path)?.into())).unwrap_or_default().into();
            Action::MiniProgram { id: reader.required(fields, "id", scalar::id)?.into(), path }
        }
        _ => {
            let fields = reader.fields(outer.get(kind)?, &[&["url", "bundle"][..], &DISCLOSED].concat())?;
            let disclosure = |key: &'static str| {
                let is_url = key.ends_with("_url");
                let text = reader.optional(fields, key, |text| {
                    if is_url { scalar::web_url(text) } else { scalar::text(text).map(Cow::from) }
                });
                text.filter(|text| !text.is_empty()).map(|text| (key.into(), text.into()))
            };
            let app = DISCLOSED.into_iter().filter_map(disclosure).collect();
            let bundle = reader.required(fields, "bundle", scalar::id);
            let url = reader.required(fields, "url", |url| marked(link(url)?.into()))?.into();
            Action::Download { url, bundle: bundle?.into(), app }
        }
    })
}

fn link(text: &str) -> Result<&str, String> {
    let is_link = url::Url::parse(text).is_ok_and(|url| is_harmless_scheme(url.scheme()));
    let link = Some(scalar::text(text)?).filter(|text| is_link && !text.contains(char::is_control));
    link.ok_or_else(|| format!("`{text}` is not a link that can be opened; write one such as `shop://sale`"))
}
