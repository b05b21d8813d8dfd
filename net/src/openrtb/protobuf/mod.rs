//! Turns OpenRTB's JSON into its protobuf and back, by a table of fields. So each is written and read in one place.

#[rustfmt::skip]
mod schema;

use adshard_engine::json::JsonReader;
use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

pub use schema::{BID_REQUEST, BID_RESPONSE};

use crate::json::{Json, Lenient, Parsed};

pub type Message = &'static [Field];

pub struct Field {
    name: &'static str,
    number: u32,
    kind: Kind,
    is_repeated: bool,
}

enum Kind {
    Text,
    /// Or a boolean, which JSON has as 0 or 1.
    Integer,
    Double,
    Of(Message),
}

const fn one(name: &'static str, number: u32, kind: Kind) -> Field {
    Field { name, number, kind, is_repeated: false }
}

const fn many(name: &'static str, number: u32, kind: Kind) -> Field {
    Field { name, number, kind, is_repeated: true }
}

/// Members that the table lacks are left out.
pub fn encode(message: Message, json: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(json.len());
    write(message, &mut JsonReader::new(str::from_utf8(json).ok()?), &mut out).ok().map(|()| out)
}

fn write(message: Message, json: &mut JsonReader<'_>, out: &mut Vec<u8>) -> Parsed {
    json.object(|json, key| {
        let Some(field) = message.iter().find(|field| field.name == key) else { return json.skip() };
        let delimited = |bytes: &[u8], out: &mut Vec<u8>| {
            encode_key(field.number, WireType::LengthDelimited, out);
            encode_varint(bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        };
        json.each(|json| {
            match field.kind {
                Kind::Text => delimited(json.text()?.as_bytes(), out),
                Kind::Integer => {
                    let text = json.text()?;
                    let number = text
                        .parse::<f64>()
                        .ok()
                        .map(|number| number as i32)
                        .or(text.parse::<bool>().ok().map(i32::from));
                    number.iter().for_each(|number| prost::encoding::int32::encode(field.number, number, out));
                }
                Kind::Double => json
                    .text()?
                    .parse()
                    .iter()
                    .for_each(|number| prost::encoding::double::encode(field.number, number, out)),
                Kind::Of(inner) => {
                    let mut bytes = Vec::new();
                    write(inner, json, &mut bytes)?;
                    delimited(&bytes, out);
                }
            }
            Ok(())
        })
    })
}

/// `None` if it is not that message.
pub fn decode(message: Message, bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut out, mut outcome) = (Vec::with_capacity(bytes.len() * 2), None);
    Json(&mut out).object("", |json| outcome = read(message, bytes, json));
    outcome.map(|()| out)
}

fn read(message: Message, mut bytes: &[u8], json: &mut Json<'_>) -> Option<()> {
    let mut found = Vec::new();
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
    let mut is_sound = true;
    for field in message {
        let values = found.iter().filter(|(number, _)| *number == field.number).map(|&(_, value)| value);
        let mut write = |json: &mut Json<'_>, key, mut value: &[u8]| {
            let written = match field.kind {
                Kind::Text => str::from_utf8(value).ok().map(|text| json.key(key).quoted(text)),
                Kind::Double => value
                    .try_get_f64_le()
                    .ok()
                    .filter(|number| number.is_finite())
                    .map(|number| _ = json.raw(key, &number.to_string())),
                // A packed list has several.
                Kind::Integer => std::iter::from_fn(|| (!value.is_empty()).then(|| decode_varint(&mut value).ok()))
                    .try_for_each(|number| Some(_ = json.raw(key, &(number? as i32).to_string()))),
                Kind::Of(inner) => {
                    let mut outcome = None;
                    json.object(key, |json| outcome = read(inner, value, json));
                    outcome
                }
            };
            is_sound &= written.is_some();
        };
        if field.is_repeated {
            json.list(field.name, values, |json, value| write(json, "", value));
        } else {
            values.rev().take(1).for_each(|value| write(json, field.name, value));
        }
    }
    is_sound.then_some(())
}
