//! What an outside check is sent, and what it answers.

use adshard_engine::inventory::checks::ArchivedCheck;
use adshard_engine::request::AdRequest;
use adshard_engine::signature;
use adshard_engine::time::Second;
use http::Method;
use serde::Deserialize;

use crate::client::{Outgoing, Received};
use crate::json::Json;
use crate::server::Body;

pub const MAX_REPLY_BYTES: usize = 256 * 1024;

/// It has nothing that differs from one request of a user's to the next, so that it can be a cache's key.
pub fn question(check: &ArchivedCheck, request: &AdRequest<'_>, campaigns: &[&str]) -> Vec<u8> {
    let (mut out, device) = (Vec::with_capacity(256), request.device_id().filter(|_| !request.visitor.is_refused));
    Json(&mut out).object("", |json| {
        json.text("check", &check.id).text("device_id", device.as_ref().map_or("", |device| device.as_str()));
        json.object("attributes", |json| {
            for name in check.attributes.iter() {
                let given = request.attributes.iter().filter(|given| given.name.eq_ignore_ascii_case(name));
                json.foreign_key(name).0.push(b'[');
                given.flat_map(|given| request.values_of(given)).for_each(|value| json.key("").quoted(value));
                json.0.push(b']');
            }
        });
        json.texts("campaigns", campaigns);
    });
    out
}

pub fn signed(check: &ArchivedCheck, question: Vec<u8>, now: Second) -> Outgoing<'static> {
    let signature = signature::header(check.secrets.iter().map(|secret| secret.as_str()), now, &question);
    let mut outgoing = Outgoing::new(Method::POST, Body(question));
    outgoing.set("content-type", "application/json").set(signature::HEADER, signature);
    outgoing
}

#[derive(Deserialize)]
struct Answer {
    eligible: Eligible,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Eligible {
    AllOrNone(bool),
    These(Vec<String>),
}

/// For each of the campaigns, whether it may serve.
pub fn read_answer(reply: &Received, campaigns: &[impl AsRef<str>]) -> Result<Box<[bool]>, String> {
    if !reply.status.is_success() {
        return Err(format!("it answered {}", reply.status));
    }
    let unreadable = |_| r#"its answer is not {"eligible": […]}, or with true or false"#;
    let Answer { eligible } = serde_json::from_slice(&reply.body).map_err(unreadable)?;
    let is_eligible = |campaign: &str| match &eligible {
        Eligible::AllOrNone(all) => *all,
        Eligible::These(ids) => ids.iter().any(|id| id == campaign),
    };
    Ok(campaigns.iter().map(|campaign| is_eligible(campaign.as_ref())).collect())
}
