//! What rules know an ad by, be it a campaign's or a bid.

use crate::names::folded_digest;

/// A name within its [`Facet`]. Letter case does not count.
pub type Mark = [u8; 8];

pub(crate) const NO_MARK: Mark = [0; 8];

/// The order is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, rkyv::Archive, rkyv::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    /// A campaign, or one creative of a DSP.
    Ad,
    Advertiser,
    Category,
    Product,
    Title,
    Dsp,
}

impl Facet {
    /// Those that a user can hide.
    pub const HIDEABLE: [(&str, Facet); 3] =
        [("ad", Facet::Ad), ("advertiser", Facet::Advertiser), ("category", Facet::Category)];

    pub fn mark(self, name: &str) -> Mark {
        match self {
            _ if name.trim().is_empty() => NO_MARK,
            // Campaigns' IDs may differ in nothing but letter case.
            Facet::Ad => (crate::names::digest(0, name) as u64).to_le_bytes(),
            _ => (folded_digest(self as u64, name) as u64).to_le_bytes(),
        }
    }
}

/// Every bid has it. No DSP's ID has a control character.
pub(crate) fn any_dsp() -> Mark {
    Facet::Dsp.mark("\0")
}

/// Its own, and that of `IAB1` for `IAB1-2`.
pub(crate) fn of_category(name: &str) -> [Mark; 2] {
    let parent = name.split_once('-').filter(|(_, number)| number.trim().parse::<u32>().is_ok());
    [name, parent.map_or("", |(parent, _)| parent)].map(|name| Facet::Category.mark(name))
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Html,
    Video,
    Audio,
    Download,
    DeepLink,
    MiniProgram,
    House,
}

impl Kind {
    pub(crate) const NAMES: [(&str, Kind); 7] = [
        ("html", Kind::Html),
        ("video", Kind::Video),
        ("audio", Kind::Audio),
        ("download", Kind::Download),
        ("deep_link", Kind::DeepLink),
        ("mini_program", Kind::MiniProgram),
        ("house", Kind::House),
    ];

    pub(crate) fn bit(self) -> u8 {
        1 << self as u8
    }

    pub(crate) fn bits(all: impl IntoIterator<Item = (Kind, bool)>) -> u8 {
        all.into_iter().filter(|&(_, applies)| applies).fold(0, |bits, (kind, _)| bits | kind.bit())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Traits<'a> {
    /// Its advertiser's first, and then its product's. Any may be [`NO_MARK`].
    pub marks: &'a [Mark],
    /// Whether the others may name advertisers too, as a bid's domains do.
    pub has_aliases: bool,
    pub title: Mark,
    /// The bits of its [`Kind`]s.
    pub kinds: u8,
}

impl Traits<'_> {
    pub(crate) fn of(&self, facet: &ArchivedFacet) -> Mark {
        match facet {
            ArchivedFacet::Advertiser => self.marks[0],
            ArchivedFacet::Product => self.marks[1],
            _ => self.title,
        }
    }

    pub(crate) fn advertisers(&self) -> &[Mark] {
        if self.has_aliases { self.marks } else { &self.marks[..1] }
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kinds & kind.bit() != 0
    }
}
