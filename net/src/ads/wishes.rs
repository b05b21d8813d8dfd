//! Reads what few requests have: a preview, preloading, and whom a reward is for.

use adshard_engine::json::JsonReader;
use adshard_engine::request::AdRequest;

use super::person::flag;
use super::request::{BadRequest, Read, object, string_or_number};
use crate::json::Lenient;

const MAX_CACHED: usize = 100;
/// They travel in the reward's URL.
const MAX_REWARD_BYTES: usize = 512;

#[cold]
pub(super) fn member<'a>(json: &mut JsonReader<'a>, key: &str, request: &mut AdRequest<'a>) -> Read {
    let is_set =
        |json: &mut JsonReader<'a>| flag(json)?.ok_or(BadRequest::Shape("`test` and `preload` are true or false"));
    match key {
        "test" => request.visitor.is_test = is_set(json)? == Some(true),
        "preload" => request.wishes.get_or_insert_default().is_preload = is_set(json)? == Some(true),
        "preview" => {
            let token = string_or_number(json, "`preview` is the token of a preview link")?;
            request.wishes.get_or_insert_default().preview = token.unwrap_or_default();
        }
        _ => {
            const SHAPE: &str = "`reward` may have a `user_id` and `custom_data`, each of up to 512 bytes";
            object(json, SHAPE, |json, key| {
                let Some(at) = ["user_id", "custom_data"].iter().position(|known| *known == key) else {
                    return Ok(json.skip()?);
                };
                let text =
                    Some(string_or_number(json, SHAPE)?.unwrap_or_default()).filter(|it| it.len() <= MAX_REWARD_BYTES);
                text.map(|text| request.wishes.get_or_insert_default().reward[at] = text)
                    .ok_or(BadRequest::Shape(SHAPE))
            })?;
        }
    }
    Ok(())
}

/// Of the slot that is being read.
#[cold]
pub(super) fn cached<'a>(json: &mut JsonReader<'a>, request: &mut AdRequest<'a>) -> Read {
    let (mut keys, is_given) = (Vec::new(), json.peek()? != jiter::Peek::Null);
    json.texts(&mut keys)?;
    if keys.len() > MAX_CACHED {
        return Err(BadRequest::Shape("a slot's `cached` may have at most 100 keys"));
    }
    let requested = request.slots.len();
    request.wishes.get_or_insert_default().cached.extend(is_given.then_some((requested, keys)));
    Ok(())
}

/// Of the slot that is being read. Null is that the other server had no ad.
#[cold]
pub(super) fn incumbent<'a>(json: &mut JsonReader<'a>, request: &mut AdRequest<'a>) -> Read {
    const SHAPE: &str = "a slot's `incumbent` is the ID of a campaign or a DSP";
    let id = Some(string_or_number(json, SHAPE)?.unwrap_or_default()).filter(|id| id.len() <= 256);
    let chosen = (request.slots.len(), id.ok_or(BadRequest::Shape(SHAPE))?);
    request.wishes.get_or_insert_default().incumbents.push(chosen);
    Ok(())
}
