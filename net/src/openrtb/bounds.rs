//! What a bid's IDs, URLs and markup may be, also once their macros are filled.

use std::borrow::Cow;

use adshard_engine::auction::Bid;
use adshard_engine::auction::macros::expand;
use adshard_engine::creative::is_harmless_scheme;

const MAX_ID_BYTES: usize = 256;
/// An impression's URL carries its billing notice, and a click's its landing page.
const MAX_URL_BYTES: usize = 6144;
const MAX_MACROS: usize = 256;
/// Of a macro's value that is not one of the bid's own IDs.
const MAX_VALUE_BYTES: usize = 48;

/// For an ID that many bids get a copy of. One that was too long still is.
pub(super) fn clipped(id: Cow<'_, str>) -> Cow<'_, str> {
    if id.len() > MAX_ID_BYTES { id[..id.ceil_char_boundary(MAX_ID_BYTES + 1)].to_owned().into() } else { id }
}

fn macros_in(text: &str) -> usize {
    let mut count = 0;
    expand(text, |_| (count += 1, None).1);
    count
}

pub(super) fn check(bid: &Bid<'_>) -> Result<(), String> {
    let longest =
        [&bid.id, &bid.imp, &bid.seat, &bid.ad_id, &bid.currency].iter().map(|id| id.len()).max().unwrap_or(0);
    if longest > MAX_ID_BYTES {
        return Err(format!("an ID is over {MAX_ID_BYTES} bytes"));
    }
    // Percent-encoding may triple a value.
    let filled = |url: &str| url.len() + macros_in(url) * MAX_VALUE_BYTES.max(longest * 3);
    let of_ext = bid.extras.iter().flat_map(|extras| [&*extras.deep_link, &extras.download_url]);
    let links =
        [&*bid.content.landing_url, &bid.content.fallback_url].into_iter().chain(of_ext).filter(|url| !url.is_empty());
    if [&*bid.billing_url, &bid.win_url, &bid.loss_url]
        .into_iter()
        .chain(links.clone())
        .any(|url| filled(url) > MAX_URL_BYTES)
    {
        return Err(format!("a URL may be over {MAX_URL_BYTES} bytes once its macros are filled"));
    }
    if macros_in(&bid.markup) > MAX_MACROS {
        return Err(format!("its markup has over {MAX_MACROS} macros"));
    }
    let needed = Some(&bid.win_url).filter(|_| bid.markup.is_empty()).into_iter().chain([&bid.content.image_url]);
    if needed.filter(|url| !url.is_empty()).any(|url| !is_web(url)) || !links.into_iter().all(is_link) {
        return Err("a URL of its markup is not a web address".into());
    }
    Ok(())
}

fn is_web(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// It may lead into an app, but runs no code. No macro can change its scheme or its host after filters have seen them.
fn is_link(url: &str) -> bool {
    let [blank, other] = ["", "x"].map(|value| {
        let parsed = url::Url::parse(&expand(url, |_| Some(value.into()))).ok();
        parsed.map(|url| (url.scheme().to_owned(), url.host_str().map(String::from)))
    });
    blank == other && blank.is_none_or(|(scheme, _)| is_harmless_scheme(&scheme))
}
