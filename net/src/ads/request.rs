//! Reads an ad request without copying its strings.

use std::borrow::Cow;
use std::convert::Infallible;

use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES};
use adshard_engine::json::JsonReader;
use adshard_engine::request::{AdRequest, RequestAttribute, SlotRequest};
use adshard_engine::screen::Position;
use jiter::{JiterError, Peek};

use super::{person, wishes};
use crate::json::{Lenient, Parsed};
use crate::openrtb::inbound;

pub const MAX_SLOTS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not valid JSON: {0}")]
    Syntax(JiterError),
    #[error("{0}")]
    Shape(&'static str),
    #[error("a device's ID is longer than {MAX_DEVICE_ID_BYTES} bytes")]
    LongDeviceId,
    #[error("a request may have at most {MAX_SLOTS} slots")]
    TooManySlots,
}

impl From<JiterError> for BadRequest {
    fn from(error: JiterError) -> BadRequest {
        BadRequest::Syntax(error)
    }
}

/// Why [`read_routed`] gave no request.
pub enum Unread<R> {
    Bad(BadRequest),
    Stopped(R),
}

impl<R, E: Into<BadRequest>> From<E> for Unread<R> {
    fn from(error: E) -> Unread<R> {
        Unread::Bad(error.into())
    }
}

pub(super) type Read<T = ()> = Result<T, BadRequest>;

/// Unknown keys are ignored, and `null` stands for absent.
pub fn read_request(body: &[u8]) -> Read<AdRequest<'_>> {
    let mut request = AdRequest::default();
    read_routed::<Infallible>(body, &mut request, |_| Ok(()), || ()).map_err(|Unread::Bad(error)| error)?;
    Ok(request)
}

/// Fills an empty `request`, which is too large to be moved for nothing. Calls `on_device` as soon as a usable
/// device ID has been read; an error from that ends the reading. Calls `midway` about halfway, for prefetching.
pub fn read_routed<'a, R>(
    body: &'a [u8],
    request: &mut AdRequest<'a>,
    on_device: impl FnOnce(DeviceId<'_>) -> Result<(), R>,
    midway: impl FnOnce(),
) -> Result<(), Unread<R>> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut json = JsonReader::new(str::from_utf8(body).map_err(|_| BadRequest::Encoding)?);
    let (mut on_device, mut has_slots, mut degrees) = (Some(on_device), false, [None; 2]);
    let mut midway = Some(midway);
    object::<Unread<R>>(&mut json, "the request must be a JSON object", |json, key| match &*key {
        "device" => object(json, "`device` must be an object, such as {\"id\": \"…\"}", |json, key| match &*key {
            "id" => {
                let on_device = on_device.take().ok_or(BadRequest::Shape("`device.id` is given twice"))?;
                request.device.id = person::device_id(json)?;
                request.device_id().map_or(Ok(()), on_device).map_err(Unread::Stopped)
            }
            key => Ok(person::device_member(json, key, request, &mut degrees)?),
        }),
        "privacy" => Ok(object(json, "`privacy` must be an object", |json, key| {
            Read::Ok(person::privacy_member(json, &key, request)?)
        })?),
        "site" | "app" | "timeout_ms" | "buyer_ids" | "buyer_tokens" => Ok(for_bidders(json, &key, request)?),
        "test" | "preview" | "preload" | "reward" => Ok(wishes::member(json, &key, request)?),
        "attributes" => Ok(object(json, "`attributes` must be an object", |json, name| {
            midway.take_if(|_| json.position() * 2 > body.len()).into_iter().for_each(|midway| midway());
            attribute(json, name, request)
        })?),
        "slots" => {
            has_slots = true;
            Ok(slots(json, request)?)
        }
        _ => Ok(json.skip()?),
    })?;
    midway.into_iter().for_each(|midway| midway());
    json.finish()?;
    request.device.position = Position::of_device(degrees);
    if has_slots {
        Ok(())
    } else {
        Err(BadRequest::Shape("`slots` is missing; send \"slots\": [{\"id\": \"…\"}]").into())
    }
}

#[cold]
fn for_bidders<'a>(json: &mut JsonReader<'a>, key: &str, request: &mut AdRequest<'a>) -> Parsed {
    let mut context = request.context.take().unwrap_or_default();
    match key {
        "timeout_ms" => context.timeout_ms = json.number()?.filter(|&milliseconds| milliseconds > 0),
        "buyer_ids" => person::by_dsp(json, &mut context.buyer_ids)?,
        "buyer_tokens" => person::by_dsp(json, &mut context.buyer_tokens)?,
        _ => inbound::property(json, key, &mut context, request)?,
    }
    request.context = Some(context);
    Ok(())
}

pub(super) fn object<'a, E: From<BadRequest> + From<JiterError>>(
    json: &mut JsonReader<'a>,
    otherwise: &'static str,
    member: impl FnMut(&mut JsonReader<'a>, Cow<'a, str>) -> Result<(), E>,
) -> Result<(), E> {
    match json.peek()? {
        Peek::Object => json.members(member),
        Peek::Null => Ok(json.skip()?),
        // PHP writes an empty map as `[]`.
        Peek::Array => json.items(|_| Err(BadRequest::Shape(otherwise).into())),
        _ => json.skip().map_err(E::from).and(Err(BadRequest::Shape(otherwise).into())),
    }
}

pub(super) fn string_or_number<'a>(json: &mut JsonReader<'a>, otherwise: &'static str) -> Read<Option<Cow<'a, str>>> {
    match json.peek()? {
        Peek::Object | Peek::Array | Peek::True | Peek::False => Err(BadRequest::Shape(otherwise)),
        peek => Ok(json.scalar(peek)?),
    }
}

fn attribute<'a>(json: &mut JsonReader<'a>, name: Cow<'a, str>, request: &mut AdRequest<'a>) -> Read {
    let (start, mut is_readable) = (request.values.len(), true);
    let mut value = |json: &mut JsonReader<'a>| match json.peek()? {
        Peek::Object | Peek::Array => json.skip().map(|()| is_readable = false),
        peek => json.scalar(peek).map(|text| text.into_iter().for_each(|text| request.values.push(text))),
    };
    if json.peek()? == Peek::Array { json.items(value) } else { value(json) }?;
    request.attributes.push(RequestAttribute {
        name,
        values: is_readable.then_some(start..request.values.len()),
        is_derived: false,
    });
    Ok(())
}

fn slots<'a>(json: &mut JsonReader<'a>, request: &mut AdRequest<'a>) -> Read {
    const NOT_A_SLOT: &str = "`slots` must be a list of objects, each with an `id`";
    const NOT_A_COUNT: &str = "a slot's `count` must be a whole number, 0 or more";
    if json.peek()? != Peek::Array {
        return Err(BadRequest::Shape(NOT_A_SLOT));
    }
    json.items(|json| {
        let (mut id, mut count) = (None, None);
        object(json, NOT_A_SLOT, |json, key| match &*key {
            "id" => string_or_number(json, "a slot's `id` must be a string").map(|text| id = text),
            "count" => string_or_number(json, NOT_A_COUNT).map(|text| count = text),
            "cached" => wishes::cached(json, request),
            "incumbent" => wishes::incumbent(json, request),
            _ => Ok(json.skip()?),
        })?;
        let count = count.map_or(Ok(1), |text| text.strip_suffix(".0").unwrap_or(&text).parse::<u64>());
        let count = count.map_err(|_| BadRequest::Shape(NOT_A_COUNT))?.try_into().unwrap_or(u32::MAX);
        request.slots.push(SlotRequest { id: id.ok_or(BadRequest::Shape(NOT_A_SLOT))?, count });
        if request.slots.len() > MAX_SLOTS { Err(BadRequest::TooManySlots) } else { Ok(()) }
    })
}
