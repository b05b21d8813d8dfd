//! Traffic rules: which ads a request is not to get.

use rkyv::{Archive, Serialize};

use crate::marks::{Mark, Traits};

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Rule {
    pub id: String,
    /// Beside `block` it makes exceptions to that. Alone, it overrides every rule of lower priority.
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
    /// Both sorted.
    pub marks: Vec<Mark>,
    pub styles: Vec<u16>,
}

/// A rule says nothing of an ad unless their sieves share a bit.
#[derive(Clone, Copy, Debug, Default, Archive, Serialize)]
pub(crate) struct Sieve(u64);

impl Sieve {
    /// It meets every rule.
    pub(crate) const ANY: Sieve = Sieve(u64::MAX);
    /// It meets the rules that have `all`.
    pub(crate) const SWEEPING: Sieve = Sieve(1 << 63);
    /// Every ad has it. The lowest bits are those of kinds, and marks fall on those between.
    const STYLE: u64 = 1 << 62;

    #[inline]
    fn of(kinds: u8, marks: &[Mark]) -> u64 {
        marks.iter().fold(kinds.into(), |bits, mark| bits | 1 << (8 + mark[0] % 54))
    }

    #[inline]
    pub(crate) fn of_ad(traits: &Traits<'_>) -> Sieve {
        Sieve(Sieve::of(traits.kinds, traits.marks) | Sieve::STYLE)
    }

    pub(crate) fn meets(self, other: Sieve) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn of_rule(rule: &Rule) -> Sieve {
        let bits = |selector: &Selector| match selector {
            Selector { is_all: true, .. } => u64::MAX,
            Selector { kinds, marks, styles, .. } => {
                Sieve::of(*kinds, marks) | if styles.is_empty() { 0 } else { Sieve::STYLE }
            }
        };
        Sieve(bits(if rule.block.is_empty() { &rule.allow } else { &rule.block }))
    }
}

impl ArchivedSieve {
    pub(crate) fn add_to(&self, other: &mut Sieve) {
        other.0 |= self.0.to_native();
    }

    #[inline]
    pub(crate) fn meets(&self, other: Sieve) -> bool {
        self.0 & other.0 != 0
    }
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
            || !self.marks.is_empty() && traits.marks.iter().any(|mark| self.marks.binary_search(mark).is_ok())
            || style.is_some_and(|style| self.styles.contains(&style.into()))
    }
}

impl ArchivedRule {
    /// Whether it allows the ad, if it says anything of it.
    #[inline]
    pub(crate) fn verdict(&self, traits: &Traits<'_>, style: Option<u16>) -> Option<bool> {
        match self.allow.covers(traits, style) {
            true => self.block.is_empty().then_some(true),
            false => self.block.covers(traits, style).then_some(false),
        }
    }
}
