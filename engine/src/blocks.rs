//! Emergency blocks. They are kept beside the catalog, so that one takes effect without a compile.

use aho_corasick::AhoCorasick;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::auction::Bid;
use crate::exchange::filter::domain;
use crate::inventory::ArchivedInventory;
use crate::marks::{Facet, Mark};
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocked {
    Campaign(String),
    /// A campaign or a DSP, a slash, and the creative's ID there.
    Creative(String),
    Advertiser(String),
    /// With its subdomains, wherever an ad names it.
    Domain(String),
}

impl Blocked {
    /// As it is compared. The error has the remedy.
    pub fn checked(self) -> Result<Blocked, String> {
        let (Blocked::Campaign(name) | Blocked::Creative(name) | Blocked::Advertiser(name) | Blocked::Domain(name)) =
            &self;
        let name = name.trim();
        if !(1..=600).contains(&name.len()) {
            return Err("name what is to be blocked, in up to 600 bytes".into());
        }
        Ok(match self {
            Blocked::Campaign(_) => Blocked::Campaign(name.into()),
            Blocked::Creative(_) if name.contains('/') => Blocked::Creative(name.into()),
            Blocked::Creative(_) => return Err("write a creative as CAMPAIGN/ID or DSP/ID".into()),
            Blocked::Advertiser(_) => Blocked::Advertiser(crate::fold(name)),
            Blocked::Domain(_) if domain(name).contains('.') => Blocked::Domain(domain(name)),
            Blocked::Domain(_) => return Err(format!("`{name}` is not a domain; write one such as bad.example")),
        })
    }
}

impl std::fmt::Display for Blocked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Blocked::Campaign(name) => write!(f, "campaign {name}"),
            Blocked::Creative(name) => write!(f, "creative {name}"),
            Blocked::Advertiser(name) => write!(f, "advertiser {name}"),
            Blocked::Domain(name) => write!(f, "domain {name}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Blocks {
    marks: HashSet<Mark>,
    creatives: HashSet<String>,
    domains: Option<AhoCorasick>,
}

impl Blocks {
    /// `None` if there are none.
    pub fn of<'b>(all: impl IntoIterator<Item = &'b Blocked>) -> Option<Blocks> {
        let (mut blocks, mut domains) = (None::<Blocks>, Vec::new());
        for blocked in all {
            let blocks = blocks.get_or_insert_default();
            match blocked {
                Blocked::Campaign(id) => drop(blocks.marks.insert(Facet::Ad.mark(id))),
                Blocked::Advertiser(id) => drop(blocks.marks.insert(Facet::Advertiser.mark(id))),
                Blocked::Creative(name) => drop(blocks.creatives.insert(name.clone())),
                Blocked::Domain(name) => domains.push(name),
            }
        }
        let finder = || AhoCorasick::builder().ascii_case_insensitive(true).build(&domains).expect("domains are short");
        blocks.map(|blocks| Blocks { domains: (!domains.is_empty()).then(finder), ..blocks })
    }

    /// Whether none of its creatives is left.
    pub fn stop(&self, campaign: &ArchivedCampaign) -> bool {
        let live = campaign.live_creatives();
        !live.is_empty() && live.iter().all(|creative| self.cover(campaign, creative))
    }

    pub(crate) fn cover(&self, campaign: &ArchivedCampaign, creative: &ArchivedCreative) -> bool {
        campaign.traits(creative).marks.iter().any(|mark| self.marks.contains(mark))
            || self.has_creative(&campaign.id, &creative.id)
            || self.has_domain_in(&creative.rendered)
    }

    pub(crate) fn cover_bid(&self, dsp: &str, bid: &Bid<'_>, inventory: &ArchivedInventory) -> bool {
        let texts = [&bid.markup, &bid.content.landing_url, &bid.content.image_url].into_iter().chain(&bid.advertisers);
        !self.marks.is_empty() && bid.marks(dsp, inventory).iter().any(|mark| self.marks.contains(mark))
            || self.has_creative(dsp, &bid.creative)
            || texts.into_iter().any(|text| self.has_domain_in(text))
    }

    fn has_creative(&self, owner: &str, id: &str) -> bool {
        !self.creatives.is_empty() && self.creatives.contains(&[owner, id].join("/"))
    }

    fn has_domain_in(&self, text: &str) -> bool {
        let is_in_label = |c: char| c.is_ascii_alphanumeric() || c == '-';
        self.domains.iter().flat_map(|domains| domains.find_overlapping_iter(text)).any(|found| {
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let follows_slash = before.ends_with("%2F") || before.ends_with("%2f");
            (follows_slash || !before.ends_with(is_in_label))
                && !after.strip_prefix('.').unwrap_or(after).starts_with(is_in_label)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_found_only_as_a_whole_name() {
        let blocks = Blocks::of(&[Blocked::Domain("https://WWW.Bad.example/x".into()).checked().unwrap()]).unwrap();
        for text in ["bad.example", "//ads.BAD.example/", "u=https%3A%2F%2Fbad.example%2F", "at bad.example."] {
            assert!(blocks.has_domain_in(text), "{text}");
        }
        for text in ["notbad.example", "not-bad.example", "bad.example.org", "bad.examples"] {
            assert!(!blocks.has_domain_in(text), "{text}");
        }
    }
}
