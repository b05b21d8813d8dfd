//! The callback that tells a publisher's server of a reward.

use adshard_engine::event::AdId;
use adshard_engine::inventory::ArchivedReward;
use adshard_engine::signature::sign;
use adshard_engine::time::Second;
use url::Url;

/// Its `signature` comes last, and is of all of the query before `&signature=`.
pub fn callback_url(
    reward: &ArchivedReward,
    (id, slot): (AdId, &str),
    [user, custom]: [&str; 2],
    served: Second,
) -> String {
    let Ok(mut url) = Url::parse(&reward.url) else { return String::new() };
    let [id, amount, served] = [id.to_string(), reward.amount.to_string(), served.0.to_string()];
    url.query_pairs_mut().extend_pairs([
        ("transaction_id", &*id),
        ("slot", slot),
        ("item", &reward.item),
        ("amount", &amount),
        ("user_id", user),
        ("custom_data", custom),
        ("served_at", &served),
    ]);
    format!("{url}&signature={}", sign(&reward.secret, &[url.query().unwrap_or_default().as_bytes()]))
}
