//! Turns JSON into protobuf and back, by a table of fields. So each message is written and read in one place.

use adshard_engine::json::JsonReader;
use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use smallvec::SmallVec;

use crate::json::{Json, Lenient, Parsed};

pub const CONTENT_TYPE: &str = "application/x-protobuf";

pub type Message = &'static [Field];

pub struct Field {
    name: &'static str,
    number: u32,
    kind: Kind,
    is_repeated: bool,
}

pub(crate) enum Kind {
    Text,
    /// Or a boolean, which JSON gets as 0 or 1.
    Integer,
    Double,
    Of(Message),
    /// A string with any JSON in it.
    Json,
    /// A message whose first field is a list of strings, which is all that JSON has of it.
    Texts,
    /// With strings for keys.
    Map(&'static Kind),
}

pub(crate) const fn one(name: &'static str, number: u32, kind: Kind) -> Field {
    Field { name, number, kind, is_repeated: false }
}

pub(crate) const fn many(name: &'static str, number: u32, kind: Kind) -> Field {
    Field { name, number, kind, is_repeated: true }
}

/// Whether a `Content-Type` names it, by any of its usual names.
#[inline]
pub(crate) fn is_named_by(content_type: &[u8]) -> bool {
    let essence = content_type.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
    essence.last_chunk::<8>().is_some_and(|end| end.eq_ignore_ascii_case(b"protobuf"))
}

/// Members that the table lacks are left out.
pub fn encode(message: Message, json: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(json.len());
    write(message, &mut JsonReader::new(str::from_utf8(json).ok()?), &mut out).ok().map(|()| out)
}

fn write(message: Message, json: &mut JsonReader<'_>, out: &mut Vec<u8>) -> Parsed {
    json.object(|json, key| match message.iter().find(|field| field.name == key) {
        None => json.skip(),
        Some(Field { number, kind: kind @ (Kind::Json | Kind::Texts), .. }) => write_value(*number, kind, json, out),
        Some(Field { number, kind, .. }) => json.each(|json| write_value(*number, kind, json, out)),
    })
}

fn write_text(number: u32, text: &str, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(text.len() as u64, out);
    out.extend_from_slice(text.as_bytes());
}

/// Its length is put in front of it once that is known.
fn write_nested(number: u32, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Parsed) -> Parsed {
    encode_key(number, WireType::LengthDelimited, out);
    let start = out.len();
    fill(out)?;
    let (end, mut length) = (out.len(), [0; 10]);
    encode_varint((end - start) as u64, &mut &mut length[..]);
    let length = &length[..prost::encoding::encoded_len_varint((end - start) as u64)];
    out.extend_from_slice(length);
    out.copy_within(start..end, start + length.len());
    out[start..start + length.len()].copy_from_slice(length);
    Ok(())
}

fn write_value(number: u32, kind: &Kind, json: &mut JsonReader<'_>, out: &mut Vec<u8>) -> Parsed {
    match kind {
        Kind::Text => json.text().map(|text| write_text(number, &text, out)),
        Kind::Json => json.raw().map(|text| write_text(number, text, out)),
        Kind::Integer => json.text().map(|text| {
            let value = text.parse::<f64>().ok().map(|value| value as i32).or(text.parse::<bool>().ok().map(i32::from));
            value.iter().for_each(|value| prost::encoding::int32::encode(number, value, out));
        }),
        Kind::Double => json
            .text()
            .map(|text| text.parse().iter().for_each(|value| prost::encoding::double::encode(number, value, out))),
        Kind::Of(inner) => write_nested(number, out, |out| write(inner, json, out)),
        Kind::Texts => write_nested(number, out, |out| json.each(|json| write_value(1, &Kind::Text, json, out))),
        Kind::Map(kind) => json.object(|json, key| {
            write_nested(number, out, |out| {
                write_text(1, &key, out);
                write_value(2, kind, json, out)
            })
        }),
    }
}

/// `None` if it is not that message.
pub fn decode(message: Message, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(bytes.len() * 2 + 64);
    read_value(&Kind::Of(message), bytes, &mut Json(&mut out)).map(|()| out)
}

/// Each field's number and bytes.
type Fields<'b> = SmallVec<[(u32, &'b [u8]); 16]>;

fn split(mut bytes: &[u8]) -> Option<Fields<'_>> {
    let mut found = SmallVec::new();
    while !bytes.is_empty() {
        let (number, wire) = decode_key(&mut bytes).ok()?;
        let length = match wire {
            WireType::Varint => bytes.iter().position(|byte| byte & 0x80 == 0)? + 1,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::LengthDelimited => decode_varint(&mut bytes).ok()?.try_into().ok()?,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        found.push((number, bytes.split_off(..length)?));
    }
    Some(found)
}

fn values_of<'b>(fields: &[(u32, &'b [u8])], number: u32) -> impl DoubleEndedIterator<Item = &'b [u8]> + Clone {
    fields.iter().filter(move |(known, _)| *known == number).map(|&(_, value)| value)
}

fn read_field(field: &Field, found: &[(u32, &[u8])], json: &mut Json<'_>) -> Option<()> {
    let mut values = values_of(found, field.number);
    let Some(last) = values.clone().next_back() else { return Some(()) };
    json.key(field.name);
    match &field.kind {
        Kind::Map(kind) => enclosed(*b"{}", json, |json| {
            values.try_for_each(|entry| {
                let entry = split(entry)?;
                let [key, value] = [1, 2].map(|number| values_of(&entry, number).next_back().unwrap_or_default());
                read_value(kind, value, json.foreign_key(str::from_utf8(key).ok()?))
            })
        }),
        kind if field.is_repeated => read_list(kind, values, json),
        // A message that comes in several parts is all of them.
        kind @ (Kind::Of(_) | Kind::Texts) if values.clone().count() > 1 => {
            read_value(kind, &Vec::from_iter(values.flatten().copied()), json)
        }
        kind => read_value(kind, last, json),
    }
}

fn read_list<'b>(kind: &Kind, values: impl Iterator<Item = &'b [u8]>, json: &mut Json<'_>) -> Option<()> {
    let mut given = values.filter(|value| !value.is_empty() || !matches!(kind, Kind::Integer));
    enclosed(*b"[]", json, |json| given.try_for_each(|value| read_value(kind, value, json.key(""))))
}

fn enclosed([open, close]: [u8; 2], json: &mut Json<'_>, fill: impl FnOnce(&mut Json<'_>) -> Option<()>) -> Option<()> {
    json.0.push(open);
    fill(json).map(|()| json.0.push(close))
}

/// After its key.
fn read_value(kind: &Kind, mut value: &[u8], json: &mut Json<'_>) -> Option<()> {
    match kind {
        Kind::Text => json.quoted(str::from_utf8(value).ok()?),
        Kind::Json if value.is_empty() => json.0.extend_from_slice(b"null"),
        Kind::Json => {
            let mut reader = JsonReader::new(str::from_utf8(value).ok()?);
            reader.skip().and_then(|()| reader.finish()).ok().map(|()| json.0.extend_from_slice(value))?;
        }
        Kind::Double => {
            json.0.extend(value.try_get_f64_le().ok().filter(|number| number.is_finite())?.to_string().bytes())
        }
        // A packed list has several.
        Kind::Integer => loop {
            json.0.extend(itoa::Buffer::new().format(decode_varint(&mut value).ok()? as i32).bytes());
            if value.is_empty() {
                break;
            }
            json.0.push(b',');
        },
        Kind::Of(message) => {
            let found = split(value)?;
            enclosed(*b"{}", json, |json| message.iter().try_for_each(|field| read_field(field, &found, json)))?;
        }
        Kind::Texts => read_list(&Kind::Text, values_of(&split(value)?, 1), json)?,
        Kind::Map(_) => return None,
    }
    Some(())
}
