//! jiter's pull parser, with strings that borrow from the input and scalars that stay as they were written.

use std::borrow::Cow;

use jiter::{Jiter, JiterResult, Peek};

pub struct JsonReader<'a> {
    text: &'a str,
    jiter: Jiter<'a>,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: &'a str) -> JsonReader<'a> {
        JsonReader { text, jiter: Jiter::new(text.as_bytes()) }
    }

    #[inline]
    pub fn peek(&mut self) -> JiterResult<Peek> {
        self.jiter.peek()
    }

    pub fn position(&self) -> usize {
        self.jiter.current_index()
    }

    /// Where a string that had no escapes stands in the input.
    pub fn position_of(&self, part: &str) -> Option<usize> {
        offset_within(self.text, part)
    }

    /// The text of the string, number or boolean that was peeked at, or `None` for null.
    #[inline(always)]
    pub fn scalar(&mut self, peek: Peek) -> JiterResult<Option<Cow<'a, str>>> {
        let start = self.position();
        match peek {
            Peek::String => return Ok(Some(borrowed(self.text, self.jiter.known_str()?))),
            Peek::Null => return self.jiter.known_null().map(|()| None),
            _ => self.jiter.known_skip(peek)?,
        }
        Ok(Some(self.text[start..self.position()].into()))
    }

    pub fn skip(&mut self) -> JiterResult<()> {
        self.jiter.next_skip()
    }

    /// Passes over the next value, and returns it as it was written.
    pub fn raw(&mut self) -> JiterResult<&'a str> {
        let (peek, start) = (self.peek()?, self.position());
        self.jiter.known_skip(peek).map(|()| self.since(start))
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.position()]
    }

    /// Calls `item` before each item of the array that was peeked at. It must consume the item.
    #[inline]
    pub fn items<E: From<jiter::JiterError>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = self.jiter.known_array()?;
        while next.is_some() {
            item(self)?;
            next = self.jiter.array_step()?;
        }
        Ok(())
    }

    /// Calls `member` with each key of the object that was peeked at. It must consume the value.
    #[inline]
    pub fn members<E: From<jiter::JiterError>>(
        &mut self,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), E>,
    ) -> Result<(), E> {
        let text = self.text;
        let mut next = self.jiter.known_object()?.map(|key| borrowed(text, key));
        while let Some(key) = next {
            member(self, key)?;
            next = self.jiter.next_key()?.map(|key| borrowed(text, key));
        }
        Ok(())
    }

    pub fn finish(mut self) -> JiterResult<()> {
        self.jiter.finish()
    }
}

#[inline]
fn offset_within(text: &str, part: &str) -> Option<usize> {
    part.as_ptr().addr().checked_sub(text.as_ptr().addr()).filter(|&offset| offset < text.len())
}

/// jiter lends a string only until its next call, even one that is a slice of the input.
#[inline]
fn borrowed<'a>(text: &'a str, decoded: &str) -> Cow<'a, str> {
    match offset_within(text, decoded) {
        Some(start) => text[start..start + decoded.len()].into(),
        None => decoded.to_owned().into(),
    }
}
