//! Uploading the pictures and videos that creatives show.

use std::collections::HashMap;
use std::io::Cursor;

use adshard_engine::catalog::objects::Objects;
use adshard_engine::creative::ASSET_PATH;
use adshard_engine::signature::sign;
use adshard_net::assets::{TYPES, type_of};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{Answer, Named, Params, Refusal, Shared, whole_body};
use crate::control::Conflict;
use crate::control::api::{Page, PageQuery};
use crate::control::changes::{self, Turn};

const MAX_BYTES: usize = 64 << 20;
/// Each is mapped, and a process may have 65,530 mappings.
const MAX_FILES: usize = 40_000;
const MAX_STORED_BYTES: usize = 16 << 30;

/// As it is shown. A camera stores an upright picture on its side, and says so.
fn size_of_picture(content: &[u8]) -> Option<String> {
    let imagesize::ImageSize { width, height } = imagesize::blob_size(content).ok()?;
    let exif =
        infer::image::is_jpeg(content).then(|| exif::Reader::new().read_from_container(&mut Cursor::new(content)).ok());
    let orientation =
        exif.flatten().and_then(|it| it.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0));
    Some(if matches!(orientation, Some(5..=8)) { format!("{height}x{width}") } else { format!("{width}x{height}") })
}

fn described(name: &str, content: &[u8]) -> Value {
    let size = type_of(name).filter(|kind| kind.starts_with("image/")).and_then(|_| size_of_picture(content));
    json!({
        "name": name,
        "url": format!("{ASSET_PATH}{name}"),
        "type": type_of(name),
        "bytes": content.len(),
        "size": size,
    })
}

pub(super) async fn upload(State(control): Shared, body: Body) -> Answer<Value> {
    let content = whole_body(body, MAX_BYTES, "make the file smaller, or keep it on a CDN").await?;
    spawn_blocking(move || {
        let Some(ending) = infer::get(&content).map(|kind| kind.extension()).filter(|it| type_of(it).is_some()) else {
            let known = TYPES.map(|(ending, _)| ending.to_uppercase()).join(", ");
            return Err(Refusal::bad_request(format!("this file is none of {known}; save it as one of those")));
        };
        // With the salt, no one can guess the address of a draft's picture.
        let name = format!("{:.32}.{ending}", sign(&format!("{:?}", control.fleet.salt().0), &[b"asset", &content]));
        let (assets, asset) = (&control.catalogs.assets, described(&name, &content));
        if asset["size"].is_null() && type_of(&name).is_some_and(|kind| kind.starts_with("image/")) {
            return Err(Refusal::bad_request("this picture is damaged; save it again"));
        }
        let stored: usize = assets.files.pin().values().map(|file| file.len()).sum();
        if (assets.files.len() >= MAX_FILES || stored + content.len() > MAX_STORED_BYTES) && !assets.has(&name) {
            let limits = format!("{MAX_FILES} files or {} GiB", MAX_STORED_BYTES >> 30);
            return Err(Conflict(format!("there is room for {limits}; delete some that no creative shows")).into());
        }
        assets.add(&name, &content)?;
        Ok(Json(asset))
    })
    .await?
}

/// For each file that a creative shows, one such campaign.
fn users(objects: &Objects) -> HashMap<&str, &str> {
    let mut all = HashMap::new();
    for (campaign, json) in objects.list("campaigns") {
        let names = json.split(ASSET_PATH).skip(1).filter_map(|rest| rest.split(['"', '\\', '?', '\'', ' ']).next());
        all.extend(names.map(|name| (name, campaign)));
    }
    all
}

pub(super) async fn list(State(control): Shared, Params(query): Params<PageQuery>) -> Answer<Page<Value>> {
    let (_, objects) = control.objects().await?;
    spawn_blocking(move || {
        let (files, users) = (control.catalogs.assets.files.pin(), users(&objects));
        query.page_by_id(files.keys().map(String::as_str), |name| {
            let mut asset = described(name, files.get(name).map_or(&[], |it| it));
            asset["campaign"] = json!(users.get(name));
            asset
        })
    })
    .await?
}

pub(super) async fn delete(State(control): Shared, Named(name): Named<String>) -> Answer<Value> {
    let turn = Turn::take(&control).await?;
    spawn_blocking(move || {
        let url = format!("{ASSET_PATH}{name}");
        if let Some(campaign) = users(&turn.objects).get(&*name) {
            return Err(Conflict(format!("campaign `{campaign}` shows it; change that first")).into());
        }
        if control.canary.borrow().is_some() || changes::any_mentions(&control, &url)? {
            return Err(
                Conflict("a change that waits or runs as a canary may show it; decide that first".into()).into()
            );
        }
        let is_gone = control.catalogs.assets.remove(&name)?;
        is_gone.then(|| Json(json!({}))).ok_or_else(|| Refusal::not_found(format!("file `{name:.64}`")))
    })
    .await?
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_picture_on_its_side_has_the_size_that_it_is_shown_in() {
        for (orientation, size) in [(1, "2x1"), (6, "1x2")] {
            let exif = [
                b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0",
                &[orientation, 0, 0, 0, 0, 0, 0][..],
            ];
            let jpeg =
                [&b"\xff\xd8"[..], &exif.concat(), b"\xff\xc0\0\x0b\x08\0\x01\0\x02\x01\x01\x11\0\xff\xd9"].concat();
            assert_eq!(super::size_of_picture(&jpeg).unwrap(), size);
        }
    }
}
