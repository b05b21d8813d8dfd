//! Reads a request's `device` and `privacy`.

use std::borrow::Cow;

use adshard_engine::device::MAX_DEVICE_ID_BYTES;
use adshard_engine::json::JsonReader;
use adshard_engine::privacy::Signals;
use adshard_engine::request::AdRequest;
use jiter::Peek;

use super::request::{BadRequest, Read, object, string_or_number};
use crate::json::{Lenient, Parsed};

const MAX_OTHER_IDS: usize = 8;
const MAX_GPP_SECTIONS: usize = 64;

/// The outer `None` is that it cannot be read, and the inner that it is null or blank.
pub(super) fn flag(json: &mut JsonReader<'_>) -> Parsed<Option<Option<bool>>> {
    let is_scalar = !matches!(json.peek()?, Peek::Object | Peek::Array);
    Ok(match json.text()?.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Some(Some(true)),
        "false" | "0" => Some(Some(false)),
        "" if is_scalar => Some(None),
        _ => None,
    })
}

pub(super) fn device_id<'a>(json: &mut JsonReader<'a>) -> Read<Cow<'a, str>> {
    let id = string_or_number(json, "a device's ID must be a string")?.unwrap_or_default();
    if id.trim_ascii().len() > MAX_DEVICE_ID_BYTES { Err(BadRequest::LongDeviceId) } else { Ok(id) }
}

/// Any member of `device` but its `id`. `degrees` gathers the latitude and the longitude.
pub(super) fn device_member<'a>(
    json: &mut JsonReader<'a>,
    key: &str,
    request: &mut AdRequest<'a>,
    degrees: &mut [Option<f64>; 2],
) -> Read {
    let device = &mut request.device;
    match key {
        "ip" | "ipv6" => device.addresses[usize::from(key == "ipv6")] = json.text()?,
        "ua" => device.agent = json.text()?,
        "lat" | "lon" => degrees[usize::from(key == "lon")] = json.text()?.trim().parse().ok(),
        "ids" => object(json, "`device.ids` must be an object, such as {\"idfa\": \"…\"}", |json, _kind| {
            let mut add = |json: &mut JsonReader<'a>| device_id(json).map(|id| device.other_ids.push(id));
            if json.peek()? == Peek::Array { json.items(add) } else { add(json) }?;
            if device.other_ids.len() > MAX_OTHER_IDS {
                Err(BadRequest::Shape("`device.ids` may have at most 8 IDs"))
            } else {
                Ok(())
            }
        })?,
        "width" | "height" | "w" | "h" => device.screen[usize::from(key.starts_with('h'))] = json.pixels()?,
        "lmt" => privacy_member(json, "limit_ad_tracking", request)?,
        _ => json.skip()?,
    }
    Ok(())
}

/// An object of a text for each DSP.
pub(crate) fn by_dsp<'a>(json: &mut JsonReader<'a>, pairs: &mut Vec<(Cow<'a, str>, Cow<'a, str>)>) -> Parsed {
    json.object(|json, dsp| json.text().map(|text| pairs.push((dsp, text))))
}

/// A signal that we cannot read may be a refusal, so it counts as one.
pub(crate) fn privacy_member<'a>(json: &mut JsonReader<'a>, key: &str, request: &mut AdRequest<'a>) -> Parsed {
    let signals: &mut Signals<'a> = request.privacy.get_or_insert_default();
    let is_text = !matches!(json.peek()?, Peek::Object | Peek::Array);
    let is_read = match key {
        "limit_ad_tracking" | "minor" | "coppa" | "gpc" => {
            flag(json)?.map(|is_set| is_set == Some(true)).is_some_and(|is_set| {
                signals.refuses |= is_set;
                signals.is_child |= is_set && key == "coppa";
                signals.has_gpc |= is_set && key == "gpc";
                signals.limits_tracking |= is_set && key == "limit_ad_tracking";
                true
            })
        }
        "personalised" | "personalized" => flag(json)?
            .map(|is_on| {
                (signals.refuses, signals.grants) = (signals.refuses || is_on == Some(false), is_on == Some(true))
            })
            .is_some(),
        "gdpr" => flag(json)?.map(|applies| signals.gdpr_applies = applies).is_some(),
        "tcf" if is_text => json.text().map(|text| signals.tcf = text).map(|()| true)?,
        "gpp" if is_text => json.text().map(|text| signals.gpp = text).map(|()| true)?,
        "us_privacy" if is_text => json.text().map(|text| signals.us_privacy = text).map(|()| true)?,
        "gpp_sid" => {
            let mut add = |json: &mut JsonReader<'a>| {
                json.text().map(|ids| {
                    signals.gpp_sections.extend(ids.split([',', '_']).filter_map(|id| id.trim().parse::<u32>().ok()))
                })
            };
            if json.peek()? == Peek::Array { json.items(add) } else { add(json) }?;
            signals.gpp_sections.len() <= MAX_GPP_SECTIONS
        }
        _ => json.skip().map(|()| false)?,
    };
    signals.gpp_sections.truncate(MAX_GPP_SECTIONS);
    if !is_read && !std::mem::replace(&mut signals.refuses, true) {
        request.faults.push("`privacy` has an unknown key or an unreadable value, which counts as a refusal");
    }
    Ok(())
}
