//! Rotating and revoking the keys that seal URLs, and issuing postback URLs.

use std::sync::Arc;

use adshard_engine::event::{Purpose, Token};
use adshard_net::postback;
use adshard_storage::{DataFolder, KeyInfo, StorageError};
use axum::Json;
use axum::extract::State;

use super::{Params, Refusal};
use crate::control::Control;
use crate::control::api::{KeyQuery, PostbackQuery, PostbackUrl};

pub(super) async fn list(State(control): State<Arc<Control>>) -> Result<Json<Vec<KeyInfo>>, Refusal> {
    Ok(Json(control.folder.keys()?))
}

pub(super) async fn rotate(State(control): State<Arc<Control>>) -> Result<Json<Vec<KeyInfo>>, Refusal> {
    change(control, DataFolder::rotate_keys).await
}

pub(super) async fn revoke(
    State(control): State<Arc<Control>>,
    Params(KeyQuery { id }): Params<KeyQuery>,
) -> Result<Json<Vec<KeyInfo>>, Refusal> {
    change(control, move |folder| folder.revoke_key(id)).await
}

/// The file is durable before any shard seals with a key in it.
async fn change(
    control: Arc<Control>,
    edit: impl FnOnce(&DataFolder) -> Result<(), StorageError> + Send + 'static,
) -> Result<Json<Vec<KeyInfo>>, Refusal> {
    let _turn = control.keys.lock().await;
    edit(&control.folder)?;
    control.fleet.use_keys(&control.folder.secrets()?.keyring).await?;
    Ok(Json(control.folder.keys()?))
}

pub(super) async fn postback_url(
    State(control): State<Arc<Control>>,
    Params(PostbackQuery { advertiser }): Params<PostbackQuery>,
) -> Result<Json<PostbackUrl>, Refusal> {
    let Some(key) = control.snapshot().root().postback_key(&advertiser) else {
        let remedy = "under `advertisers`, give it `conversions: true`";
        return Err(Refusal::bad_request(format!("`{advertiser}` takes no conversions; {remedy}")));
    };
    let mut url = format!("{}{}?key=", control.fleet.url_base(), postback::PATH).into_bytes();
    let (keys, write) = (control.folder.secrets()?.keyring, |out: &mut Vec<u8>| out.extend(key));
    Token::default().seal(&keys, Purpose::Postback, write, &mut rand::rng(), &mut url);
    Ok(Json(PostbackUrl { url: String::from_utf8(url)? }))
}
