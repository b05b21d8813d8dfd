//! What keeps a bid's creative out. Cheap tests come first.

use rkyv::string::ArchivedString;
use rkyv::{Archive, Serialize};

use super::words::Words;
use crate::auction::{Bid, Refusal};
use crate::reason::Reason;

/// Each list is sorted.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Filter {
    pub id: String,
    pub creatives: Vec<String>,
    /// URLs, and digests in lower case.
    pub assets: Vec<String>,
    pub categories: Vec<String>,
    /// Domains, in lower case.
    pub advertisers: Vec<String>,
    pub apps: Vec<String>,
    pub attributes: Vec<u32>,
    pub downloads: Downloads,
    /// Normalised.
    pub words: Vec<String>,
    /// For how long a device is not shown the same creative again.
    pub repeat_seconds: Option<u32>,
    /// In one slot.
    pub max_per_dsp: Option<u32>,
    pub max_per_advertiser: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Archive, Serialize)]
pub enum Downloads {
    #[default]
    Allow,
    /// Only with all that an app must disclose.
    Disclosed,
    Refuse,
}

/// A domain in lower case, from that or from a URL.
pub fn domain(text: &str) -> String {
    let rest = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#', '\\']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    let host = host.trim_end_matches('.').to_lowercase();
    host.strip_prefix("www.").map_or_else(|| host.clone(), String::from)
}

/// The text, and then each that it is a part of: `ads.x.com` of `x.com`.
pub(crate) fn domain_and_parents(domain: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(domain), |domain| Some(domain.split_once('.')?.1))
}

/// The lists that OpenRTB has names for. A catalog's filter and an upstream request both have them.
pub(crate) trait Blocks {
    fn has_category(&self, category: &str) -> bool;
    fn has_advertisers(&self) -> bool;
    fn has_advertiser(&self, domain: &str) -> bool;
    fn has_app(&self, bundle: &str) -> bool;
    fn has_attribute(&self, attribute: u32) -> bool;

    fn admit(&self, bid: &Bid<'_>) -> Result<(), Refusal> {
        let refuse = |reason, found: Option<String>| found.map_or(Ok(()), |detail| Err(Refusal { reason, detail }));
        let has_category = |category: &&std::borrow::Cow<'_, str>| {
            self.has_category(category) || category.split_once('-').is_some_and(|(parent, _)| self.has_category(parent))
        };
        refuse(Reason::BlockedCategory, bid.categories.iter().find(has_category).map(ToString::to_string))?;
        let mut domains = bid
            .advertisers
            .iter()
            .chain([&bid.content.landing_url])
            .filter(|text| !text.is_empty() && self.has_advertisers())
            .map(|text| domain(text));
        refuse(
            Reason::BlockedAdvertiser,
            domains.find(|domain| domain_and_parents(domain).any(|domain| self.has_advertiser(domain))),
        )?;
        refuse(
            Reason::BlockedApp,
            Some(&bid.bundle).filter(|bundle| !bundle.is_empty() && self.has_app(bundle)).map(ToString::to_string),
        )?;
        refuse(
            Reason::BlockedAttribute,
            bid.attributes.iter().find(|&&attribute| self.has_attribute(attribute)).map(ToString::to_string),
        )
    }
}

pub(crate) fn has(sorted: &[ArchivedString], text: &str) -> bool {
    sorted.binary_search_by(|known| known.as_str().cmp(text)).is_ok()
}

impl Blocks for ArchivedFilter {
    fn has_category(&self, category: &str) -> bool {
        !self.categories.is_empty() && has(&self.categories, &category.trim().to_ascii_uppercase())
    }

    fn has_advertisers(&self) -> bool {
        !self.advertisers.is_empty()
    }

    fn has_advertiser(&self, domain: &str) -> bool {
        has(&self.advertisers, domain)
    }

    fn has_app(&self, bundle: &str) -> bool {
        has(&self.apps, bundle)
    }

    fn has_attribute(&self, attribute: u32) -> bool {
        self.attributes.contains(&attribute.into())
    }
}

impl ArchivedFilter {
    pub(crate) fn check(&self, bid: &Bid<'_>, words: Option<&Words>) -> Result<(), Refusal> {
        let is_blocked = |asset: &&std::borrow::Cow<'_, str>| {
            has(&self.assets, asset) || has(&self.assets, &asset.to_ascii_lowercase())
        };
        let asset = bid.content.assets.iter().filter(|_| !self.assets.is_empty()).find(is_blocked);
        if let Some(found) = Some(&bid.creative).filter(|id| has(&self.creatives, id)).or(asset) {
            return Err(Refusal { reason: Reason::BlockedCreative, detail: found.to_string() });
        }
        self.admit(bid)?;
        match self.downloads {
            _ if bid.bundle.is_empty() => {}
            ArchivedDownloads::Refuse => return Err(Refusal::new(Reason::BlockedApp, "it is for a download")),
            ArchivedDownloads::Disclosed if !bid.discloses_app => {
                return Err(Refusal::new(Reason::Undisclosed, "`ext.app` lacks a field"));
            }
            _ => {}
        }
        let found = words.and_then(|words| bid.texts().find_map(|text| words.find(&text)));
        found.map_or(Ok(()), |detail| Err(Refusal { reason: Reason::SensitiveWord, detail }))
    }
}
