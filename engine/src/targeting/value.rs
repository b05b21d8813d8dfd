//! Attribute values of every type, as numbers that compare rightly.

use super::AttributeId;
use super::spelling::Spelling;
use crate::names::{digest, folded_digest};

const VERSION_PARTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize)]
pub enum Kind {
    String,
    Integer,
    Version,
    /// A string that has one usual spelling.
    Spelled(Spelling),
}

/// Integers and versions keep their order. A string is its digest, which differs from one attribute to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) u128);

impl Value {
    /// The next integer or version, which turns `<=` into `<`.
    pub(crate) fn next(self) -> Value {
        Value(self.0.saturating_add(1))
    }
}

impl Kind {
    pub(crate) const NAMES: [(&str, Kind); 3] =
        [("string", Kind::String), ("integer", Kind::Integer), ("version", Kind::Version)];

    /// Reads a value the same way for catalogs and for requests.
    #[inline(always)]
    pub fn read(self, attribute: AttributeId, text: &str) -> Option<Value> {
        match self {
            Kind::String => Some(Value(folded_digest(attribute.0.into(), text))),
            Kind::Integer => integer(text.trim()),
            Kind::Version => version(text.trim()),
            Kind::Spelled(spelling) => Some(spelled(spelling, attribute, text)),
        }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Kind::String | Kind::Spelled(_))
    }

    pub(crate) fn example(self) -> &'static str {
        match self {
            Kind::String | Kind::Spelled(_) => "a string",
            Kind::Integer => "an integer, such as 18",
            Kind::Version => "a version of up to four numbers, such as 9.2.1",
        }
    }
}

impl ArchivedKind {
    pub(crate) fn get(&self) -> Kind {
        match self {
            ArchivedKind::String => Kind::String,
            ArchivedKind::Integer => Kind::Integer,
            ArchivedKind::Version => Kind::Version,
            ArchivedKind::Spelled(spelling) => Kind::Spelled(spelling.get()),
        }
    }
}

fn spelled(spelling: Spelling, attribute: AttributeId, text: &str) -> Value {
    let mut plain = String::with_capacity(text.len());
    Value(digest(attribute.0.into(), spelling.apply(text, &mut plain).unwrap_or(&plain)))
}

fn integer(text: &str) -> Option<Value> {
    // Many JSON writers print a whole number as `31.0`.
    let whole = |(whole, fraction): (&str, &str)| fraction.bytes().all(|b| b == b'0').then(|| whole.parse().ok())?;
    let number: i64 = text.parse().ok().or_else(|| whole(text.split_once('.')?))?;
    Some(Value((i128::from(number) - i128::from(i64::MIN)) as u128))
}

fn version(text: &str) -> Option<Value> {
    let mut packed = 0;
    for (position, part) in text.strip_prefix(['v', 'V']).unwrap_or(text).split(['.']).enumerate() {
        // Leaving out the largest number leaves room for `next`.
        let number = part.parse::<u32>().ok().filter(|&number| number < u32::MAX)?;
        if position < VERSION_PARTS {
            packed |= u128::from(number) << (32 * (VERSION_PARTS - 1 - position));
        } else if number != 0 {
            return None;
        }
    }
    Some(Value(packed))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: Kind, text: &str) -> Option<Value> {
        kind.read(AttributeId(0), text)
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(read(Kind::Version, "9.10") > read(Kind::Version, "9.9"));
        assert_eq!(read(Kind::Version, "9.2").unwrap(), read(Kind::Version, "v9.2.0.0.0").unwrap());
        for unreadable in ["", "9.", "9.x", "1.2.3.4.5", "1.2-beta"] {
            assert_eq!(read(Kind::Version, unreadable), None);
        }
    }

    #[test]
    fn integers_keep_their_order_and_may_end_in_zero_decimals() {
        assert!(read(Kind::Integer, "-5").unwrap() < read(Kind::Integer, "3").unwrap());
        assert_eq!(read(Kind::Integer, " 31.0").unwrap(), read(Kind::Integer, "31").unwrap());
        assert_eq!(read(Kind::Integer, "31.5"), None);
    }

    #[test]
    fn strings_ignore_case_and_surrounding_space() {
        assert_eq!(read(Kind::String, " São PAULO\u{a0}"), read(Kind::String, "SÃO paulo"));
        assert_eq!(read(Kind::String, "Mu\u{308}nchener Straße"), read(Kind::String, "MÜNCHENER STRASSE"));
        assert_ne!(read(Kind::String, "a b"), read(Kind::String, "ab"));
    }
}
