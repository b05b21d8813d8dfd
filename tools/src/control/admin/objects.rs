//! The catalog, one object or setting at a time.

use adshard_engine::catalog::objects::{Edit, KINDS, Objects, read_value};
use adshard_engine::catalog::{Format, KEYS};
use adshard_engine::fold;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::task::spawn_blocking;

use super::access::Caller;
use super::changes::Proposer;
use super::{Answer, Document, Named, Params, Refusal, Shared};
use crate::control::api::{Page, PageQuery, Published, Role, SearchQuery};
use crate::control::changes::DAILY_KINDS;

const MAX_EDITS: usize = 100_000;
const MAX_WORDS: usize = 16;

#[derive(Deserialize)]
pub(super) struct Place {
    kind: String,
    id: Option<String>,
}

fn etag(value: &Value) -> String {
    format!("\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(value.to_string().as_bytes()))
}

/// A name may be written as a number.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

/// Bodies are read as a catalog is, so that no price passes through a float.
fn read(json: &str) -> Result<Value, Refusal> {
    read_value(json, Format::Json)
        .map_err(|faults| Refusal::bad_request(faults.first().map(ToString::to_string).unwrap_or_default()))
}

impl Caller {
    fn expect_kind(&self, kind: &str, has_id: bool) -> Result<(), Refusal> {
        let known: &[&str] = if has_id { &KINDS } else { &KEYS };
        if !known.contains(&kind) {
            return Err(Refusal::not_found(format!("`{kind:.64}` in a catalog; there are {}", known.join(", "))));
        }
        let is_within = self.scope.is_none() || kind == "campaigns" && has_id;
        is_within
            .then_some(())
            .ok_or(Refusal(StatusCode::FORBIDDEN, "this token sees only its advertiser's campaigns".into()))
    }

    pub(super) fn owns(&self, campaign: &Value) -> bool {
        self.scope.as_ref().is_none_or(|(_, advertiser)| fold(&text(&campaign["advertiser"])) == fold(advertiser))
    }

    fn expect_right_to(&self, edit @ Edit { kind, id, before, after }: &Edit) -> Result<(), Refusal> {
        self.expect_kind(kind, id.is_some())?;
        // Any other source is a file or a URL that the server would read.
        let is_upload = kind == "audiences" && before.iter().chain(after).all(|list| list["source"] == "upload");
        self.expect(if id.is_some() && (DAILY_KINDS.contains(&kind.as_str()) || is_upload && before.is_none()) {
            Role::Trafficker
        } else {
            Role::Manager
        })?;
        if !before.iter().chain(after).all(|object| self.owns(object)) {
            return Err(Refusal(StatusCode::FORBIDDEN, format!("`{}` is another advertiser's", edit.name())));
        }
        let is_named =
            id.as_ref().zip(after.as_ref()).is_none_or(|(id, after)| after.is_object() && text(&after["id"]) == *id);
        is_named
            .then_some(())
            .ok_or_else(|| Refusal::bad_request(format!("`{}` must be an object with that `id`", edit.name())))
    }
}

pub(super) async fn list(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(kind): Named<String>,
    Params(query): Params<PageQuery>,
    Params(SearchQuery { search }): Params<SearchQuery>,
) -> Answer<Page<Value>> {
    caller.expect_kind(&kind, true)?;
    let (_, objects) = control.objects().await?;
    spawn_blocking(move || {
        query.page_by_id(self::search(&objects, &kind, &caller, search.as_deref(), None), |id| {
            let object = objects.get(&kind, Some(id)).unwrap_or_default();
            json!({ "id": id, "etag": etag(&object), "object": object })
        })
    })
    .await?
}

/// The IDs of the caller's objects that have every word in some value, and each of `exactly` under its key.
pub(super) fn search<'o>(
    objects: &'o Objects,
    kind: &str,
    caller: &Caller,
    words: Option<&str>,
    exactly: impl IntoIterator<Item = (&'static str, String)>,
) -> impl Iterator<Item = &'o str> {
    let owner = caller.scope.as_ref().map(|(_, advertiser)| ("advertiser", advertiser.clone()));
    let exactly = Vec::from_iter(exactly.into_iter().chain(owner).map(|(key, wanted)| (key, fold(&wanted))));
    let escaped = |word: &str| json!(word).to_string().split_off(1).strip_suffix('"').unwrap_or_default().to_owned();
    let words = fold(words.unwrap_or_default());
    // Few objects are then left to be parsed.
    let words = words.split_whitespace().take(MAX_WORDS).chain(exactly.iter().map(|(_, wanted)| wanted.as_str()));
    let words = Vec::from_iter(words.map(escaped));
    let is_in_key =
        |rest: &str| rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_').starts_with("\":");
    let has = move |json: &str, word: &String| json.match_indices(word.as_str()).any(|(at, _)| !is_in_key(&json[at..]));
    let is_found = move |&(id, json): &(&str, &str)| {
        let folded = if words.is_empty() { String::new() } else { fold(json) };
        let is_exact = |(key, wanted): &(&str, String)| {
            let value = &objects.get(kind, Some(id)).unwrap_or_default()[*key];
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
                .iter()
                .any(|it| fold(&text(it)) == *wanted)
        };
        words.iter().all(|word| has(&folded, word)) && exactly.iter().all(is_exact)
    };
    objects.list(kind).filter(is_found).map(|(id, _)| id)
}

pub(super) async fn settings(State(control): Shared) -> Answer<Map<String, Value>> {
    Ok(Json(control.objects().await?.1.settings().map(|(key, value)| (key.into(), value)).collect()))
}

pub(super) async fn get(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(Place { kind, id }): Named<Place>,
) -> Result<impl IntoResponse, Refusal> {
    caller.expect_kind(&kind, id.is_some())?;
    let found = control.objects().await?.1.get(&kind, id.as_deref()).filter(|object| caller.owns(object));
    let object = found.ok_or_else(|| Refusal::not_found(format!("`{}`", id.unwrap_or(kind))))?;
    Ok(([(ETAG, etag(&object))], Json(object)))
}

/// For `PUT`, `PATCH` and `DELETE`.
pub(super) async fn write(
    proposer: Proposer,
    Named(Place { kind, id }): Named<Place>,
    method: Method,
    headers: HeaderMap,
    body: bytes::Bytes,
) -> Result<Published, Refusal> {
    let mut given =
        (method != Method::DELETE).then(|| read(str::from_utf8(&body).map_err(Refusal::bad_request)?)).transpose()?;
    if let (Some(Value::Object(object)), Some(id)) = (&mut given, &id)
        && !object.contains_key("id")
    {
        object.shift_insert(0, "id".into(), id.as_str().into());
    }
    let make = move |objects: &Objects, caller: &Caller| {
        let mut edit = Edit { before: objects.get(&kind, id.as_deref()), kind, id, after: given };
        if let (Method::PATCH, Some(mut patched), Some(patch)) = (method.clone(), edit.before.clone(), &edit.after) {
            json_patch::merge(&mut patched, patch);
            edit.after = Some(patched);
        }
        caller.expect_right_to(&edit)?;
        let (name, now) = (edit.name(), edit.before.as_ref().map(etag));
        let is_current = |now: &String, tags: &str| tags.split(',').any(|tag| ["*", now].contains(&tag.trim()));
        match (now, headers.get(IF_MATCH).map(|tags| tags.to_str().unwrap_or_default())) {
            (None, _) if method != Method::PUT => Err(Refusal::not_found(format!("`{name}`"))),
            (Some(_), _) if headers.contains_key(IF_NONE_MATCH) => {
                Err(Refusal(StatusCode::PRECONDITION_FAILED, format!("`{name}` exists")))
            }
            (Some(_), None) if method != Method::PATCH => {
                Err(Refusal(StatusCode::PRECONDITION_REQUIRED, format!("`{name}` exists; send its ETag as `If-Match`")))
            }
            (now, Some(tags)) if !now.as_ref().is_some_and(|now| is_current(now, tags)) => Err(Refusal(
                StatusCode::PRECONDITION_FAILED,
                format!("`{name}` has changed since it was read; read it again"),
            )),
            _ => Ok(vec![edit]),
        }
    };
    proposer.edit(make).await
}

pub(super) async fn edit(
    proposer: Proposer,
    Document(given): Document<Vec<Box<serde_json::value::RawValue>>>,
) -> Result<Published, Refusal> {
    if !(1..=MAX_EDITS).contains(&given.len()) {
        return Err(Refusal::bad_request(format!("send from 1 to {MAX_EDITS} edits")));
    }
    let checked = |live: &Objects, caller: &Caller, json: &str| {
        let mut value = read(json)?;
        // Without it, a misspelt `after` would delete.
        value.get("after").ok_or_else(|| Refusal::bad_request("each edit has an `after`, which is null to delete"))?;
        value["id"] = Some(&value["id"]).filter(|id| !id.is_null()).map(text).into();
        let is_partial = value["partial"] == true;
        let mut edit: Edit = serde_json::from_value(value).map_err(Refusal::bad_request)?;
        if is_partial {
            edit = live
                .completed(edit)
                .ok_or_else(|| Refusal::bad_request("a `partial` edit is of keys of what exists"))?;
        }
        live.keep_order_of_arms(&mut edit);
        caller.expect_right_to(&edit).map(|()| edit)
    };
    proposer.edit(move |live, caller| given.iter().map(|json| checked(live, caller, json.get())).collect()).await
}
