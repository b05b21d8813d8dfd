//! What a catalog says about where ads show, and how. Decisions read the `Archived…` forms.

pub mod checks;
pub mod door;
pub mod experiment;
pub mod interaction;
pub mod rotation;
pub mod rule;
pub mod style;

use rkyv::{Archive, Serialize};

use crate::marks::{Facet, Mark};
use crate::schedule::Schedule;
use checks::Check;
use experiment::Experiment;
use interaction::Interaction;
use rotation::Rotation;
use rule::{Rule, Sieve};
use style::Style;

/// A slot's styles that are open to a request are the bits of one number.
pub(crate) const MAX_STYLES_IN_SLOT: usize = 16;

#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Inventory {
    pub styles: Vec<Style>,
    /// Rules by priority, then interactions from the top down, then rotations.
    pub(crate) directives: Vec<Directive>,
    /// Parallel to them.
    pub(crate) gists: Vec<Gist>,
    /// Theirs, each once.
    pub(crate) schedules: Vec<Schedule>,
    pub(crate) rotations: Vec<Rotation>,
    /// The first groups of ours have their campaigns.
    pub checks: Vec<Check>,
    pub(crate) experiments: Vec<Experiment>,
    /// The IDs of the page rules.
    pub(crate) page_rules: Vec<String>,
    /// Each advertiser with a page rule that names it among competitors. Sorted.
    pub(crate) competitors: Vec<(Mark, u32)>,
    /// Each domain with its advertiser's folded ID. Sorted.
    pub(crate) domains: Vec<(String, String)>,
    /// The digests of their IDs, with the campaigns that each previews. Sorted.
    pub(crate) test_devices: Vec<(u128, Vec<String>)>,
    /// For how long a user hides each of [`Facet::HIDEABLE`].
    pub feedback_seconds: Option<[u32; 3]>,
    pub entrance: door::Entrance,
    /// Whether anything looks at a bid's marks.
    pub(crate) needs_marks: bool,
    /// In the matcher: the entries of the first directive and of the first condition, and the first group of ours.
    pub(crate) first_directive: u32,
    pub(crate) first_condition: u32,
    pub(crate) first_group: u32,
}

/// What is in force for the requests that meet its targeting, in the slots below its places.
#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Directive {
    /// Those that a rule names. It applies only while it is known who is on them, or else only while it is not.
    pub lists: Vec<u32>,
    pub is_for_unknown: bool,
    pub order: Order,
}

impl Directive {
    pub(crate) fn new(order: Order) -> Directive {
        Directive { lists: Vec::new(), is_for_unknown: false, order }
    }
}

/// All that most requests need of a directive that they meet. It is small, so that thousands stay in the cache.
#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Gist {
    /// Empty unless it is a rule.
    pub concerns: Sieve,
    pub schedule: u32,
    pub has_lists: bool,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) enum Order {
    Rule(Rule),
    Interaction(Interaction),
    Rotation(u32),
}

/// What a slot has beyond its floor, its caps and its number of ads.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize)]
pub struct SlotSettings {
    pub(crate) paused: bool,
    /// Whether its ads may have a style, an interaction, a cache key or a reward.
    pub is_dressed: bool,
    /// Higher ones are filled first.
    pub(crate) precedence: i32,
    /// Best first.
    pub(crate) styles: Vec<u16>,
    /// The matcher's groups of its directives, counted from [`Inventory::first_group`].
    pub(crate) groups: Vec<u32>,
    /// Page rules, each with what it keeps unique.
    pub(crate) unique: Vec<(u32, Facet)>,
    /// Page rules that keep competitors apart. Sorted.
    pub(crate) rivalries: Vec<u32>,
    pub door: door::Door,
    pub preload: Option<Preload>,
    pub reward: Option<Reward>,
    /// JSON that tells a client what to do when we do not answer. It may be empty.
    pub client_fallback: String,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize)]
pub struct Preload {
    pub ads: u32,
    pub lifetime_seconds: u32,
    pub offline: Offline,
}

/// Which preloaded ads a client may show when we do not answer in time.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize)]
pub enum Offline {
    None,
    Uncapped,
    All,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize)]
pub struct Reward {
    pub url: String,
    pub secret: String,
    pub item: String,
    pub amount: u32,
    /// How long an ad must be watched, if not to its end.
    pub after_seconds: Option<u32>,
}

impl ArchivedInventory {
    /// The advertiser that has declared the domain or a parent of it, or else the domain.
    pub fn advertiser_of<'a>(&'a self, domain: &'a str) -> &'a str {
        let declared = |domain: &str| self.domains.binary_search_by(|known| known.0.as_str().cmp(domain)).ok();
        crate::exchange::filter::domain_and_parents(domain).find_map(declared).map_or(domain, |at| &self.domains[at].1)
    }

    pub fn style_id(&self, position: Option<u16>) -> &str {
        position.map_or("", |position| &self.styles[usize::from(position)].id)
    }

    pub(crate) fn group(&self, number: impl Into<u32>) -> usize {
        (self.first_group + number.into()) as usize
    }
}
