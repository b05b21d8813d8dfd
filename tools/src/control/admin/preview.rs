//! Issuing preview links.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::catalog;
use adshard_engine::preview::Preview;
use adshard_engine::time::Second;
use adshard_net::tag;
use axum::Json;
use axum::extract::State;
use url::Url;

use super::{Params, Refusal};
use crate::control::Control;
use crate::control::api::{PreviewLink, PreviewQuery};

pub(super) async fn link(
    State(control): State<Arc<Control>>,
    Params(PreviewQuery { campaign, creative, page, expires }): Params<PreviewQuery>,
) -> Result<Json<PreviewLink>, Refusal> {
    let seconds = catalog::seconds(expires.as_deref().unwrap_or("1d"));
    let seconds = seconds.map_err(|cause| Refusal::bad_request(format!("`expires`: {cause}")))?;
    let (snapshot, expires) = (control.whole().await?.snapshot, Second::from(SystemTime::now()).plus(seconds + 1));
    let (root, preview) = (snapshot.root(), Preview { expires, campaign: &campaign, creative: creative.as_deref() });
    let entry = preview.find(root).map_err(Refusal::bad_request)?.campaign as usize;
    let token = preview.seal(&control.folder.secrets()?.keyring, &mut rand::rng());

    let own = format!("{}{}", control.fleet.url_base(), tag::PREVIEW_PATH);
    let url = Url::parse(page.as_deref().unwrap_or(&own)).ok().filter(|url| url.scheme().starts_with("http"));
    let mut url = url.ok_or_else(|| Refusal::bad_request("`page` is a web address, such as https://news.example/"))?;
    let companions = root.campaigns[entry].arrangement.as_ref().into_iter().flat_map(|it| it.companions.iter());
    let slots = root.sources[entry].slots.iter().chain(companions).filter(|_| page.is_none());
    let slots =
        slots.take(adshard_net::ads::MAX_SLOTS).map(|slot| ("slot", &*root.slots[slot.to_native() as usize].id));
    url.query_pairs_mut().extend_pairs(slots).append_pair(tag::PREVIEW_PARAMETER, &token);
    Ok(Json(PreviewLink { url: url.into(), token, expires: expires.timestamp().to_string() }))
}
