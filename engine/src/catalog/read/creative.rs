//! Reads a campaign's creatives, and the groups that they are chosen by.

use std::borrow::Cow;

use super::exchange::supply;
use super::reader::{Fields, Reader};
use super::{Context, Conversions, actions, campaign, caps, guard, scalar};
use crate::catalog::{Creative, FileUse};
use crate::creative::macros::{self, Hole, Medium};
use crate::creative::{ASSET_PATH, BEFORE_CLICK_DOMAINS, Content, Rich, Trackers, Video};
use crate::event::{Beacon, EventKind};
use crate::exchange::filter::{domain, urls_in};
use crate::frequency::Scope;
use crate::inventory::experiment::EXPERIMENT;
use crate::names::fold;
use crate::snapshot::layout::{CreativeGroup, Variant};
use crate::spelling::suggest;
use crate::targeting::{Condition, Expr, Test};

const KEYS: &[&str] = &[
    "id",
    "title",
    "description",
    "image_url",
    "landing_url",
    "video",
    "weight",
    "caps",
    "size",
    "html",
    "click_domains",
    "fields",
    "actions",
    "trackers",
    "group",
    "slots",
    "draft",
];
const MAX_CREATIVES: usize = 1000;
const MAX_GROUPS: usize = 100;
const MAX_WEIGHT: u32 = 1_000_000;
const MAX_HTML_BYTES: usize = 64 * 1024;
const MAX_FIELDS: usize = 64;
const MAX_TRACKERS: usize = 64;
/// They travel in the click's URL.
const MAX_DOMAIN_BYTES: usize = 1024;

/// What a campaign's creatives are read against.
pub(super) struct Owner<'o> {
    pub id: &'o str,
    pub advertiser: &'o str,
    /// Its own and its companions'.
    pub slots: &'o [u32],
    pub conversions: Option<&'o Conversions>,
}

pub(super) fn read_all<'a>(
    reader: &mut Reader<'_>,
    campaign: Fields<'a>,
    owner: &Owner<'_>,
    context: &Context<'_>,
) -> (Vec<Creative<'a>>, Vec<CreativeGroup>) {
    reader.present(campaign, "creatives");
    for (key, most) in [("creatives", MAX_CREATIVES), ("groups", MAX_GROUPS)] {
        if let Some(node) = campaign.get(key).filter(|_| campaign.list(key).count() > most) {
            reader.faults.error(node.at, format!("a campaign has at most {most} {key}; split it"));
        }
    }
    let known = ("group", &["id", "targeting", "arm", "screen_ratio"][..]);
    let groups = reader.objects(campaign.list("groups"), known, |reader, id, fields| {
        Some((id, fields.at, group(reader, fields, owner, context)))
    });
    let ids = Vec::from_iter(groups.iter().map(|&(id, ..)| id));
    let errors_before = reader.faults.errors();
    let creatives = reader.objects(campaign.list("creatives"), ("creative", KEYS), |reader, id, fields| {
        creative(reader, id, fields, (owner, &ids), context)
    });
    for (&(id, at, _), position) in groups.iter().zip(0..) {
        let is_in = |creative: &Creative<'_>| creative.variant.as_ref().is_some_and(|it| it.group == Some(position));
        if reader.faults.errors() == errors_before && !creatives.iter().any(is_in) {
            reader.faults.error(at, format!("group `{id}` has no creative; give one `group: {id}`"));
        }
    }
    (creatives, groups.into_iter().map(|(.., group)| group).collect())
}

fn group(reader: &mut Reader<'_>, fields: Fields<'_>, owner: &Owner<'_>, context: &Context<'_>) -> CreativeGroup {
    let mut parts = Vec::from_iter(campaign::targeting(reader, fields, context).map(|(targeting, _)| targeting));
    parts.iter().for_each(|targeting| guard::use_lists_of(reader, fields, context, Some(owner.advertiser), targeting));
    parts.extend(reader.optional(fields, "arm", |name| {
        let arms = || context.experiments.iter().flat_map(|experiment| &experiment.arms).map(|(arm, _)| arm.as_str());
        let attribute = context.schema.find(EXPERIMENT).filter(|_| arms().any(|arm| arm == fold(name)));
        let found = attribute.and_then(|id| Some((id, context.schema[id].kind.read(id, name)?)));
        let remedy = || suggest(name, arms(), "write `experiment.arm`, as declared under `experiments`");
        let (attribute, value) = found.ok_or_else(|| format!("unknown arm `{name}`; {}", remedy()))?;
        Ok(Expr::Is(Condition { attribute, test: Test::OneOf(vec![value]), negated: false, span: 0..0 }))
    }));
    let mut conditions = context.conditions.borrow_mut();
    let condition = (!parts.is_empty()).then_some(conditions.len() as u32);
    conditions.extend(condition.map(|_| Expr::All(parts)));
    CreativeGroup { condition, screen_ratio: reader.optional(fields, "screen_ratio", scalar::ratio) }
}

fn creative<'a>(
    reader: &mut Reader<'_>,
    id: &'a str,
    fields: Fields<'a>,
    (owner, groups): (&Owner<'_>, &[&str]),
    context: &Context<'_>,
) -> Option<Creative<'a>> {
    let [title, description] =
        ["title", "description"].map(|key| reader.optional(fields, key, scalar::text).unwrap_or_default().into());
    let mut holes = Vec::new();
    let probe = reader.probe;
    let mut media = |url: &'a str, is_as_written: bool| match url.strip_prefix(ASSET_PATH) {
        Some(name) if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '.') => {
            Err("write the `url` that the upload gave, with nothing after it".into())
        }
        Some(name) => probe(FileUse::Asset, name).map(|()| macros::mark_own(url, &mut holes).into()),
        None => scalar::web_url(url).and_then(|ascii| {
            macros::mark(if is_as_written { url.into() } else { ascii }, Medium::Url, context.schema, &mut holes)
        }),
    };
    let image_url = reader.optional(fields, "image_url", |url| media(url, true));
    let video = video(reader, fields, |url| media(url, false));
    let mut marked = |url: Cow<'a, str>| macros::mark(url, Medium::Url, context.schema, &mut holes);
    let landing = reader.required(fields, "landing_url", |url| {
        let (ascii, written) = (scalar::web_url(url)?, marked(url.into())?);
        Ok((if ascii == url { written.clone() } else { marked(ascii)? }, written))
    });
    let actions = actions::read(reader, fields, landing.as_ref().map_or("", |(_, written)| written), &mut marked);
    let trackers = trackers(reader, fields, &mut marked);
    let size = reader.optional(fields, "size", supply::size);
    let rich = Rich {
        width: size.map(|[width, _]| width),
        height: size.map(|[_, height]| height),
        markup: reader.optional(fields, "html", |html| markup(html, context, &mut holes)).unwrap_or_default(),
        fields: custom_fields(reader, fields),
        actions,
    };
    let domains = click_domains(reader, fields, macros::has_click(&holes));
    let variant = Variant {
        group: reader.optional(fields, "group", |id| {
            let unknown =
                || format!("unknown group `{id}`; {}", suggest(id, groups.iter().copied(), "add it to `groups`"));
            groups.iter().position(|&known| known == id).map(|at| at as u16).ok_or_else(unknown)
        }),
        slots: reader.sorted(fields, "slots", |id| match campaign::slot_position(id, context)? {
            slot if owner.slots.contains(&slot) => Ok(slot),
            _ => Err(format!("the campaign is not booked on `{id}`; add it to its `slots` or `companions`")),
        }),
        holes,
    };
    let is_draft = reader.optional(fields, "draft", scalar::boolean) == Some(true);
    let weight = reader.optional(fields, "weight", scalar::number(0..=MAX_WEIGHT)).unwrap_or(1);
    let caps = caps::read(reader, fields, Scope::Creative { campaign: owner.id, creative: id });
    let (redirect, landing_url) = landing?;
    let redirect = owner.conversions.and_then(|conversions| conversions.tag(&redirect)).map_or(redirect, Into::into);
    let rich = (rich != Rich::default()).then(|| rich.into());
    Some(Creative {
        id,
        weight: if is_draft { 0 } else { weight },
        content: Content { title, description, image_url: image_url.unwrap_or_default(), landing_url, video, rich },
        redirect: if domains.is_empty() {
            redirect
        } else {
            format!("{redirect}{BEFORE_CLICK_DOMAINS}{domains}").into()
        },
        trackers,
        caps,
        variant: (variant.group.is_some() || variant.slots.len() + variant.holes.len() > 0).then(|| variant.into()),
    })
}

fn markup(html: &str, context: &Context<'_>, holes: &mut Vec<Hole>) -> Result<String, String> {
    if html.is_empty() || html.len() > MAX_HTML_BYTES {
        return Err(format!("write 1 to {MAX_HTML_BYTES} bytes"));
    }
    macros::mark(html.into(), Medium::Html, context.schema, holes).map(String::from)
}

/// With spaces between: those that are named, and those of the tag's own URLs and of the landing page.
fn click_domains(reader: &mut Reader<'_>, creative: Fields<'_>, has_click_macro: bool) -> String {
    if !has_click_macro {
        if let Some(node) = creative.get("click_domains") {
            reader
                .faults
                .error(node.at, "`click_domains` needs `html` with a click macro; add that, or remove it".into());
        }
        return String::new();
    }
    let mut domains = reader.sorted(creative, "click_domains", scalar::host);
    let texts = ["html", "landing_url"].map(|key| reader.optional(creative, key, Ok).unwrap_or_default());
    let decoded = texts.map(|text| percent_encoding::percent_decode_str(text).decode_utf8_lossy());
    // A tag writes its own address straight after the macro.
    let urls = decoded
        .iter()
        .flat_map(|text| urls_in(text))
        .map(|url| domain(url.split(['$', '%', '[']).next().unwrap_or(url)));
    domains.extend(urls.filter(|domain| domain.contains('.') && domain.bytes().all(|byte| byte.is_ascii_graphic())));
    domains.sort_unstable();
    domains.dedup();
    let all = domains.join(" ");
    if all.len() > MAX_DOMAIN_BYTES {
        reader.faults.error(creative.at, format!("the tag names over {MAX_DOMAIN_BYTES} bytes of domains; shorten it"));
    }
    all
}

fn custom_fields(reader: &mut Reader<'_>, creative: Fields<'_>) -> std::collections::BTreeMap<String, String> {
    let members = creative.get("fields").and_then(|node| reader.members(node, "button: Buy now")).unwrap_or_default();
    let mut all = std::collections::BTreeMap::new();
    for (member, nth) in members.iter().zip(1..) {
        let value = reader.scalar(&member.node, &member.key, scalar::text).unwrap_or_default();
        if scalar::id(&member.key).is_err()
            || all.insert(member.key.to_string(), value.into()).is_some()
            || nth > MAX_FIELDS
        {
            reader
                .faults
                .error(member.at, format!("write up to {MAX_FIELDS} fields, each with a short name of its own"));
        }
    }
    all
}

fn trackers<'a>(
    reader: &mut Reader<'_>,
    creative: Fields<'a>,
    marked: &mut impl FnMut(Cow<'a, str>) -> Result<Cow<'a, str>, String>,
) -> Trackers {
    let (mut all, Some(node)) = (Trackers::new(), creative.get("trackers")) else { return Trackers::new() };
    let names = Vec::from_iter(
        EventKind::ALL.map(|kind| kind.name().into()).into_iter().chain(Beacon::SENT.map(|it| it.to_string())),
    );
    let Some(fields) = reader.fields(node, &Vec::from_iter(names.iter().map(String::as_str))) else { return all };
    for event in names.iter().filter(|event| fields.get(event).is_some()) {
        let urls =
            fields.list(event).filter_map(|node| reader.scalar(node, event, |url| marked(scalar::web_url(url)?)));
        all.insert(event.clone(), urls.map(String::from).collect());
    }
    if all.values().flatten().count() > MAX_TRACKERS {
        reader.faults.error(node.at, format!("a creative may have {MAX_TRACKERS} trackers; remove some"));
    }
    all
}

fn video<'a>(
    reader: &mut Reader<'_>,
    creative: Fields<'a>,
    url: impl FnOnce(&'a str) -> Result<Cow<'a, str>, String>,
) -> Option<Box<Video>> {
    let fields = reader.fields(creative.get("video")?, &["url", "duration", "size", "mime"])?;
    let length = |text| {
        Some(scalar::seconds(text)?)
            .filter(|&seconds| seconds <= supply::MAX_VIDEO_SECONDS)
            .ok_or("a video is at most an hour long".into())
    };
    let (url, seconds) = (reader.required(fields, "url", url), reader.required(fields, "duration", length));
    let mime = reader.optional(fields, "mime", supply::mime).unwrap_or("video/mp4".into());
    let [width, height] = reader.required(fields, "size", supply::size)?;
    Some(Box::new(Video { url: url?.into(), mime, seconds: seconds?, width, height }))
}
