//! `GET /vast`, for video players: the request is its query, and the response VAST 4.2.

mod response;

use std::borrow::Cow;

use adshard_engine::auction::{Context, Imp};
use adshard_engine::device::MAX_DEVICE_ID_BYTES;
use adshard_engine::json::JsonReader;
use adshard_engine::request::{AdRequest, SlotRequest};

pub use response::{Store, document};

use crate::ads::{BadRequest, person};
use crate::tag::PREVIEW_PARAMETER;

pub const PATH: &str = "/vast";

/// A parameter that is none of ours is an attribute, if the catalog has that.
pub fn read_request<'a>(
    query: &'a str,
    is_attribute: impl Fn(&str) -> bool,
    request: &mut AdRequest<'a>,
) -> Result<(), BadRequest> {
    let (mut imp, mut slot, mut count) = (Imp { is_video_only: true, ..Imp::default() }, Cow::from(""), None);
    let mut context = Box::<Context<'a>>::default();
    // A player leaves in the macros that it does not know.
    let is_unfilled = |value: &str| value.is_empty() || value == "-1" || value.starts_with('[') && value.ends_with(']');
    for (name, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !is_unfilled(value)) {
        let number = || {
            value
                .parse()
                .map(Some)
                .map_err(|_| BadRequest::Shape("`count`, `timeout_ms` and durations are whole numbers"))
        };
        match &*name {
            "slot" => slot = value,
            "count" => count = number()?,
            "pod_duration" => imp.pod_seconds = number()?,
            "min_duration" => imp.min_seconds = number()?,
            "max_duration" => imp.max_seconds = number()?,
            "timeout_ms" => context.timeout_ms = number()?,
            "test" => request.visitor.is_test = matches!(&*value, "1" | "true"),
            PREVIEW_PARAMETER => request.wishes.get_or_insert_default().preview = value,
            "device_id" if value.len() > MAX_DEVICE_ID_BYTES => return Err(BadRequest::LongDeviceId),
            "device_id" => request.device.id = value,
            "ip" => request.device.addresses[0] = value,
            "ua" => request.device.agent = value,
            "gdpr_consent" => request.privacy.get_or_insert_default().tcf = value,
            "gpp" => request.privacy.get_or_insert_default().gpp = value,
            "us_privacy" => request.privacy.get_or_insert_default().us_privacy = value,
            "gdpr" | "gpp_sid" | "coppa" | "lmt" => {
                let (quoted, mut read) = (serde_json::Value::from(&*value).to_string(), AdRequest::default());
                person::privacy_member(
                    &mut JsonReader::new(&quoted),
                    if name == "lmt" { "limit_ad_tracking" } else { &name },
                    &mut read,
                )?;
                let (from, to) = (read.privacy.take().unwrap_or_default(), request.privacy.get_or_insert_default());
                (to.refuses, to.is_child, to.limits_tracking) =
                    (to.refuses | from.refuses, to.is_child | from.is_child, to.limits_tracking | from.limits_tracking);
                to.gdpr_applies = to.gdpr_applies.or(from.gdpr_applies);
                to.gpp_sections.extend(from.gpp_sections);
            }
            known if is_attribute(known) => request.state(name, [value]),
            _ => {}
        }
    }
    if slot.is_empty() {
        return Err(BadRequest::Shape("`slot` is missing; ask for /vast?slot=…"));
    }
    request.slots.push(SlotRequest { id: slot, count: count.or(imp.pod_ads()).unwrap_or(1) });
    imp.is_closed = imp.pod_seconds == Some(0);
    context.imps.push(imp);
    request.context = Some(context);
    Ok(())
}
