//! Writes JSON straight into a buffer, and reads it as it is really sent.

use std::borrow::Cow;
use std::io::Write;

use adshard_engine::auction::Members;
use adshard_engine::json::JsonReader;
use adshard_engine::money::Money;
use jiter::{JiterError, Peek};

/// A member whose text or list is empty is left out.
pub(crate) struct Json<'o>(pub &'o mut Vec<u8>);

impl Json<'_> {
    /// Of the next value. An item of a list has an empty one.
    #[inline(always)]
    pub(crate) fn key(&mut self, key: &'static str) -> &mut Self {
        if !matches!(self.0.last(), None | Some(b'{' | b'[')) {
            self.0.push(b',');
        }
        if !key.is_empty() {
            self.0.reserve(key.len() + 3);
            self.0.push(b'"');
            self.0.extend_from_slice(key.as_bytes());
            self.0.extend_from_slice(b"\":");
        }
        self
    }

    /// One that someone else wrote, and that may need escaping.
    pub(crate) fn foreign_key(&mut self, key: &str) -> &mut Self {
        self.key("").quoted(key);
        self.0.push(b':');
        self
    }

    #[inline]
    pub(crate) fn quoted(&mut self, text: &str) {
        // `fold` has no early exit, so it vectorises.
        if text.bytes().fold(true, |is_plain, byte| is_plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\')) {
            self.0.push(b'"');
            self.0.extend_from_slice(text.as_bytes());
            self.0.push(b'"');
        } else {
            serde_json::to_writer(&mut *self.0, text).expect("a string always serialises");
        }
    }

    #[inline]
    pub(crate) fn text(&mut self, key: &'static str, text: &str) -> &mut Self {
        (!text.is_empty()).then(|| self.key(key).quoted(text));
        self
    }

    #[inline]
    pub(crate) fn raw(&mut self, key: &'static str, json: &str) -> &mut Self {
        (!json.is_empty()).then(|| self.key(key).0.extend_from_slice(json.as_bytes()));
        self
    }

    #[inline]
    pub(crate) fn number(&mut self, key: &'static str, number: impl Into<Option<u32>>) -> &mut Self {
        number.into().map(|number| self.raw(key, itoa::Buffer::new().format(number)));
        self
    }

    /// For what is 0 when it is absent.
    pub(crate) fn positive(&mut self, key: &'static str, number: impl Into<u32>) -> &mut Self {
        self.number(key, Some(number.into()).filter(|&number| number > 0))
    }

    pub(crate) fn money(&mut self, key: &'static str, amount: Money) -> &mut Self {
        write!(self.key(key).0, "{amount}").expect("memory takes every write");
        self
    }

    pub(crate) fn members<'m>(&mut self, members: impl IntoIterator<Item = &'m (Cow<'m, str>, &'m str)>) -> &mut Self {
        members.into_iter().for_each(|(key, json)| self.foreign_key(key).0.extend_from_slice(json.as_bytes()));
        self
    }

    #[inline]
    pub(crate) fn object(&mut self, key: &'static str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.key(key).0.push(b'{');
        fill(self);
        self.0.push(b'}');
        self
    }

    /// It is left out if it stays empty.
    #[inline]
    pub(crate) fn section(&mut self, key: &'static str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let (start, mut is_empty) = (self.0.len(), false);
        self.object(key, |json| {
            let opened = json.0.len();
            fill(json);
            is_empty = json.0.len() == opened;
        });
        is_empty.then(|| self.0.truncate(start));
        self
    }

    #[inline]
    pub(crate) fn list<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.key(key).0.push(b'[');
            items.for_each(|item| write(self, item));
            self.0.push(b']');
        }
        self
    }

    pub(crate) fn texts<T: AsRef<str>>(&mut self, key: &'static str, texts: impl IntoIterator<Item = T>) -> &mut Self {
        self.list(key, texts, |json, text| json.key("").quoted(text.as_ref()))
    }

    pub(crate) fn numbers(&mut self, key: &'static str, numbers: impl IntoIterator<Item = u32>) -> &mut Self {
        self.list(key, numbers, |json, number| _ = json.number("", number))
    }
}

pub(crate) type Parsed<T = ()> = Result<T, JiterError>;

/// Only bad syntax is an error. A value of the wrong kind counts as absent.
pub(crate) trait Lenient<'a> {
    /// Of a string, a number or a boolean.
    fn text(&mut self) -> Parsed<Cow<'a, str>>;
    /// Also of a string, a fraction or a boolean.
    fn number(&mut self) -> Parsed<Option<u32>>;
    fn object(&mut self, member: impl FnMut(&mut Self, Cow<'a, str>) -> Parsed) -> Parsed;
    /// A lone value stands for a list of one.
    fn each(&mut self, item: impl FnMut(&mut Self) -> Parsed) -> Parsed;
    /// Adds the next value as it is written, unless it is null.
    fn keep(&mut self, key: Cow<'a, str>, members: &mut Members<'a>) -> Parsed;

    /// Of an object, of which the other members are passed over.
    fn member(&mut self, wanted: &str, read: impl FnMut(&mut Self) -> Parsed) -> Parsed;

    fn is_set(&mut self) -> Parsed<bool> {
        Ok(self.number()?.is_some_and(|number| number > 0))
    }

    fn texts(&mut self, all: &mut Vec<Cow<'a, str>>) -> Parsed {
        self.each(|json| json.text().map(|text| all.extend((!text.is_empty()).then_some(text))))
    }

    fn numbers(&mut self, all: &mut Vec<u32>) -> Parsed {
        self.each(|json| json.number().map(|number| all.extend(number)))
    }

    fn pixels(&mut self) -> Parsed<u16> {
        Ok(self.number()?.and_then(|pixels| pixels.try_into().ok()).unwrap_or(0))
    }
}

impl<'a> Lenient<'a> for JsonReader<'a> {
    #[inline]
    fn text(&mut self) -> Parsed<Cow<'a, str>> {
        match self.peek()? {
            Peek::Object | Peek::Array => self.skip().map(|()| "".into()),
            peek => Ok(self.scalar(peek)?.unwrap_or_default()),
        }
    }

    #[inline]
    fn number(&mut self) -> Parsed<Option<u32>> {
        Ok(match self.text()?.trim() {
            "true" => Some(1),
            "false" => Some(0),
            text => text
                .parse()
                .ok()
                .or_else(|| text.parse::<f64>().ok().filter(|&number| number >= 0.0).map(|number| number as u32)),
        })
    }

    #[inline]
    fn object(&mut self, member: impl FnMut(&mut Self, Cow<'a, str>) -> Parsed) -> Parsed {
        if self.peek()? == Peek::Object { self.members(member) } else { self.skip() }
    }

    #[inline]
    fn each(&mut self, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        match self.peek()? {
            Peek::Array => self.items(item),
            Peek::Null => self.skip(),
            _ => item(self),
        }
    }

    #[inline]
    fn member(&mut self, wanted: &str, mut read: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        self.object(|json, key| if key == wanted { read(json) } else { json.skip() })
    }

    fn keep(&mut self, key: Cow<'a, str>, members: &mut Members<'a>) -> Parsed {
        self.raw().map(|json| members.extend((json != "null" && json != "\"\"").then_some((key, json))))
    }
}

/// A document that may come as a string or as an object, and perhaps inside `{"native": …}`.
pub(crate) fn embedded<'a>(json: &mut JsonReader<'a>) -> Parsed<Cow<'a, str>> {
    let text = if json.peek()? == Peek::Object { json.raw()?.into() } else { json.text()? };
    if !text.trim_start().starts_with('{') {
        return Ok(text);
    }
    let mut inner = None;
    let _is_not_json = JsonReader::new(&text).object(|json, key| {
        json.raw().map(|raw| inner = inner.or((key == "native" && raw.starts_with('{')).then_some(raw)))
    });
    Ok(inner.map(String::from).map_or(text, Cow::from))
}
