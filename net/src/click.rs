//! Where a click goes.

use std::borrow::Cow;

use adshard_engine::creative::macros::ONWARD;
use adshard_engine::creative::{BEFORE_CLICK_DOMAINS, client_macros};
use adshard_engine::event::CLICK_ID_PLACE;
use adshard_engine::exchange::filter::domain_and_parents;
use adshard_engine::time::Second;
use url::Url;

/// `redirect` is what its token has, and `query` that of its URL. A third-party tag may append an address of its own.
pub fn destination<'r>(redirect: &'r str, query: &str, now: Second) -> Cow<'r, str> {
    let (landing, domains) = redirect.split_once(BEFORE_CLICK_DOMAINS).unwrap_or((redirect, ""));
    let onward = query.split_once(ONWARD).and_then(|(_, address)| allowed(address, domains));
    let Some(onward) = onward else { return client_macros::fill(landing, query, now) };
    let (address, fragment) = onward.split_at(onward.find('#').unwrap_or(onward.len()));
    let joint = if address.contains('?') { '&' } else { '?' };
    let parameter = landing.split_once(CLICK_ID_PLACE).and_then(|(before, _)| before.rsplit(['?', '&']).next());
    let click_id = parameter.map(|parameter| format!("{joint}{parameter}{CLICK_ID_PLACE}")).unwrap_or_default();
    client_macros::fill(&[address, &click_id, fragment].concat(), query, now).into_owned().into()
}

/// Any other would let anyone send users anywhere from the publisher's address.
fn allowed(address: &str, domains: &str) -> Option<String> {
    let url = Url::parse(address)
        .or_else(|_| Url::parse(&percent_encoding::percent_decode_str(address).decode_utf8_lossy()))
        .ok()?;
    let is_known =
        domain_and_parents(url.host_str()?).any(|domain| domains.split_whitespace().any(|known| known == domain));
    (is_known && matches!(url.scheme(), "http" | "https")).then(|| url.into())
}

/// A bid's landing page as a `Location` header can have it.
pub fn redirect_to(landing_url: &str) -> Cow<'_, str> {
    percent_encoding::utf8_percent_encode(landing_url.trim(), const { &percent_encoding::CONTROLS.add(b' ') }).into()
}
