//! What keeps a bid's creative out. Cheap tests come first.

use std::borrow::Cow;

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

impl ArchivedDownloads {
    pub(crate) fn admit(&self, is_download: bool, discloses: bool) -> Result<(), (Reason, &'static str)> {
        match self {
            ArchivedDownloads::Refuse if is_download => Err((Reason::BlockedApp, "it is for a download")),
            ArchivedDownloads::Disclosed if is_download && !discloses => {
                Err((Reason::Undisclosed, "it does not say all that an app must"))
            }
            _ => Ok(()),
        }
    }
}

/// A domain in lower case, from that or from a URL.
pub fn domain(text: &str) -> String {
    let (text, parse) = (text.trim().trim_start_matches(['*', '.']), |url: &str| {
        Some(url::Url::parse(url).ok()?.host_str()?.to_owned())
    });
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    // As a browser would read it.
    let parsed = (!is_plain).then(|| parse(text).or_else(|| parse(&format!("http://{text}")))).flatten();
    let host = parsed.as_deref().unwrap_or(text).trim_end_matches('.').to_lowercase();
    host.strip_prefix("www.").map_or_else(|| host.clone(), String::from)
}

/// Those that are written out in HTML.
pub(crate) fn urls_in(html: &str) -> impl Iterator<Item = &str> {
    html.split(|c: char| c.is_ascii_whitespace() || "\"'<>()".contains(c)).filter_map(|word| {
        Some(&word[word.find("http").filter(|&at| word[at..].contains("://")).or(word.find("//"))?..])
    })
}

/// The text, and then each that it is a part of: `ads.x.com` of `x.com`.
pub fn domain_and_parents(domain: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(domain), |domain| Some(domain.split_once('.')?.1))
}

/// The lists that OpenRTB has names for. A catalog's filter and an upstream request both have them.
pub(crate) trait Blocks {
    fn has_category(&self, category: &str) -> bool;
    fn has_advertisers(&self) -> bool;
    fn has_advertiser(&self, domain: &str) -> bool;
    fn has_app(&self, bundle: &str) -> bool;
    fn has_attribute(&self, attribute: u32) -> bool;

    /// By its own name, or by its parent's.
    fn covers_category(&self, category: &str) -> bool {
        self.has_category(category) || category.split_once('-').is_some_and(|(parent, _)| self.has_category(parent))
    }

    fn admit(&self, bid: &Bid<'_>) -> Result<(), Refusal> {
        let refuse = |reason, found: Option<String>| found.map_or(Ok(()), |detail| Err(Refusal { reason, detail }));
        refuse(
            Reason::BlockedCategory,
            bid.categories.iter().find(|category| self.covers_category(category)).map(ToString::to_string),
        )?;
        if self.has_advertisers() {
            let mut domains =
                bid.advertisers.iter().map(|text| domain(text)).chain(bid.links().map(|url| domain(&url)));
            refuse(
                Reason::BlockedAdvertiser,
                domains.find(|domain| domain_and_parents(domain).any(|domain| self.has_advertiser(domain))),
            )?;
        }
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

pub(crate) fn has(sorted: &[impl AsRef<str>], text: &str) -> bool {
    sorted.binary_search_by(|known| known.as_ref().cmp(text)).is_ok()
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
        let is_blocked =
            |asset: &Cow<'_, str>| has(&self.assets, asset) || has(&self.assets, &asset.to_ascii_lowercase());
        let asset = (!self.assets.is_empty()).then(|| bid.links().find(is_blocked)).flatten();
        if let Some(found) = Some(&*bid.creative).filter(|id| has(&self.creatives, id)).or(asset.as_deref()) {
            return Err(Refusal { reason: Reason::BlockedCreative, detail: found.to_string() });
        }
        self.admit(bid)?;
        self.downloads
            .admit(bid.is_download(), bid.discloses_app)
            .map_err(|(reason, why)| Refusal::new(reason, why))?;
        let found = words.and_then(|words| bid.texts().find_map(|text| words.find(&text)));
        found.map_or(Ok(()), |detail| Err(Refusal { reason: Reason::SensitiveWord, detail }))
    }
}
