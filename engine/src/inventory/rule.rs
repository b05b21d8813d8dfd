//! Traffic rules: which ads a request is not to get.

use rkyv::{Archive, Serialize};

use crate::marks::{Mark, Traits};

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Rule {
    pub id: String,
    /// It goes before `block`, and both go before any rule of lower priority.
    pub allow: Selector,
    pub block: Selector,
}

/// It covers an ad that has any of what it names.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub(crate) struct Selector {
    pub is_all: bool,
    pub kinds: u8,
    /// Whether it covers some bids of DSPs that it does not name.
    pub picks_bids: bool,
    /// The [`sieve_bit`] of each of its marks, which spares most ads a look at them.
    pub sieve: u64,
    /// Both sorted.
    pub marks: Vec<Mark>,
    pub styles: Vec<u16>,
}

pub(crate) fn sieve_bit(mark: &Mark) -> u64 {
    1 << (mark[0] % 64)
}

impl Selector {
    pub(crate) fn is_empty(&self) -> bool {
        !self.is_all && self.kinds == 0 && self.marks.is_empty() && self.styles.is_empty()
    }
}

impl ArchivedSelector {
    pub(crate) fn is_empty(&self) -> bool {
        !self.is_all && self.kinds == 0 && self.marks.is_empty() && self.styles.is_empty()
    }

    #[inline]
    fn covers(&self, traits: &Traits<'_>, style: Option<u16>) -> bool {
        self.is_all
            || self.kinds & traits.kinds != 0
            || self.sieve != 0
                && traits
                    .marks
                    .iter()
                    .any(|mark| self.sieve & sieve_bit(mark) != 0 && self.marks.binary_search(mark).is_ok())
            || style.is_some_and(|style| self.styles.contains(&style.into()))
    }
}

impl ArchivedRule {
    /// Whether it allows the ad, if it says anything of it.
    #[inline]
    pub(crate) fn verdict(&self, traits: &Traits<'_>, style: Option<u16>) -> Option<bool> {
        if self.allow.covers(traits, style) { Some(true) } else { self.block.covers(traits, style).then_some(false) }
    }
}
