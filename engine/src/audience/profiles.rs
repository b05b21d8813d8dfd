//! Users' tags, loaded in bulk. A tag is a value for an attribute, with a weight and an expiry.

use super::Forms;
use crate::device::UserKey;
use crate::dictionary::{Dictionary, read_number, write_number};
use crate::time::Second;

/// The heaviest are kept.
pub const MAX_TAGS_PER_USER: usize = 256;
/// Weights are in hundredths.
pub const WHOLE_WEIGHT: u8 = 100;

/// From a number from 0 to 1, or a percentage. Nothing above 0 is rounded down to it.
pub fn weight(text: &str) -> Option<u8> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 100.0), |number| (number.trim(), 1.0));
    let hundredths = number.replace(',', ".").parse::<f64>().ok().map(|number| number * scale);
    hundredths
        .filter(|hundredths| (0.0..=100.0).contains(hundredths))
        .map(|hundredths| (hundredths.round() as u8).max((hundredths > 0.0).into()))
}

pub struct Profiles {
    /// A payload is [`StoredTag`]s.
    pub dictionary: Dictionary,
    /// Each tag's attribute and value, folded.
    pub tags: std::sync::Arc<Vec<(String, String)>>,
    pub forms: Forms,
    pub main_forms: Forms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredTag {
    /// Its position in [`Profiles::tags`].
    pub number: u32,
    pub weight: u8,
    pub until: Second,
}

impl StoredTag {
    pub fn write(&self, out: &mut Vec<u8>) {
        // So that a tag that never expires takes one byte for that.
        [self.number, self.weight.into(), self.until.0.wrapping_add(1)]
            .into_iter()
            .for_each(|number| write_number(number, out));
    }

    pub fn read_all(mut payload: &[u8]) -> impl Iterator<Item = StoredTag> {
        std::iter::from_fn(move || {
            let mut next = || read_number(&mut payload);
            Some(StoredTag { number: next()?, weight: next()? as u8, until: Second(next()?.wrapping_sub(1)) })
        })
    }
}

impl Profiles {
    /// Those that have not expired, each with its attribute and value.
    pub fn tags_of(
        &self,
        key: &UserKey,
        now: Second,
    ) -> impl Iterator<Item = (StoredTag, &(String, String))> + use<'_> {
        let tags = StoredTag::read_all(self.dictionary.get(key).unwrap_or_default()).filter(move |tag| tag.until > now);
        tags.filter_map(|tag| Some((tag, self.tags.get(tag.number as usize)?)))
    }
}
