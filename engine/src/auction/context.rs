//! What a request has for bidders, and what an upstream caller demands of the ads.

use std::borrow::Cow;

use super::Format;
use crate::exchange::filter::{Blocks, domain, has};
use crate::money::Money;

const POD_ADS: u32 = 20;
/// That of campaigns' ads.
pub const OUR_SEAT: &str = "adshard";

/// Members of a JSON object, each as its key and its value's text.
pub type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// What is absent is empty.
#[derive(Debug, Default)]
pub struct Context<'a> {
    pub id: Cow<'a, str>,
    pub timeout_ms: Option<u32>,
    /// `site`, `app` or `dooh`, and its JSON.
    pub property: Option<(&'static str, &'a str)>,
    /// Its domain or its bundle.
    pub property_name: String,
    /// The domain of an app's developer.
    pub developer: String,
    /// Members of OpenRTB's `device` that name no one, and those that do.
    pub device: Members<'a>,
    pub personal_device: Members<'a>,
    pub geo: Members<'a>,
    /// Those of `user` that are passed on as they are.
    pub user: Members<'a>,
    pub eids: Option<&'a str>,
    pub regs_ext: Members<'a>,
    /// Each with its DSP.
    pub buyer_ids: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub buyer_tokens: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub transaction: Cow<'a, str>,
    /// Whether it is complete, and its nodes.
    pub chain: Option<(bool, Vec<Node<'a>>)>,
    pub blocked_categories: Vec<Cow<'a, str>>,
    pub blocked_advertisers: Vec<Cow<'a, str>>,
    pub blocked_apps: Vec<Cow<'a, str>>,
    pub allowed_seats: Vec<Cow<'a, str>>,
    pub blocked_seats: Vec<Cow<'a, str>>,
    /// Parallel to the request's slots, unless the catalog is to say what each offers.
    pub imps: Vec<Imp<'a>>,
}

#[derive(Debug, Default)]
pub struct Node<'a> {
    pub system: Cow<'a, str>,
    pub seller: Cow<'a, str>,
    pub is_paid: bool,
    pub json: &'a str,
}

#[derive(Debug, Default)]
pub struct Imp<'a> {
    pub id: Cow<'a, str>,
    /// In the catalog's currency. Every ad must be worth this, whatever its tier.
    pub floor: Money,
    pub floor_per_second: Money,
    /// By [`Format`]: the members of its object, without `battr`. With none, the slot's own are offered.
    pub formats: [Option<Members<'a>>; 4],
    /// It is for a video player, which can show nothing else.
    pub is_video_only: bool,
    pub sizes: Vec<[u16; 2]>,
    pub mimes: Vec<Cow<'a, str>>,
    /// The versions of VAST that it reads, by OpenRTB's numbers.
    pub protocols: Vec<u32>,
    pub min_seconds: Option<u32>,
    pub max_seconds: Option<u32>,
    /// If there are any, an ad must be one of these lengths.
    pub exact_seconds: Vec<u32>,
    /// Of all its ads together.
    pub pod_seconds: Option<u32>,
    /// The IDs of the native assets that an ad must have.
    pub required_assets: Vec<u32>,
    pub required_parts: Parts,
    pub native_request: Cow<'a, str>,
    pub blocked_attributes: Vec<u32>,
    /// Its further members, and those of its `ext`.
    pub members: Members<'a>,
    pub ext: Members<'a>,
    /// It takes only deals of the caller's, or nothing that we could read.
    pub is_closed: bool,
}

/// What a native asset is, of those that a campaign's creative can have.
#[derive(Clone, Copy)]
pub enum Part {
    Title,
    Image,
    Description,
    Sponsor,
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Parts(pub(crate) u8);

impl FromIterator<Part> for Parts {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Parts {
        Parts(parts.into_iter().fold(0, |bits, part| bits | 1 << part as u8))
    }
}

impl Context<'_> {
    /// Call this once it has been read. Its lists may be long, and are searched for every bid.
    pub fn sort_lists(&mut self) {
        self.blocked_advertisers.iter_mut().for_each(|text| *text = domain(text).into());
        self.blocked_categories.iter_mut().for_each(|text| *text = text.trim().to_ascii_uppercase().into());
        for list in [
            &mut self.blocked_advertisers,
            &mut self.blocked_categories,
            &mut self.blocked_apps,
            &mut self.allowed_seats,
            &mut self.blocked_seats,
        ] {
            list.sort_unstable();
        }
        self.imps.iter_mut().for_each(|imp| imp.blocked_attributes.sort_unstable());
    }

    /// `names` are a bid's seat, and its DSP.
    pub(crate) fn admits_seat(&self, names: [&str; 2]) -> bool {
        let is_on = |list: &[Cow<'_, str>]| names.iter().any(|name| has(list, name));
        (self.allowed_seats.is_empty() || is_on(&self.allowed_seats)) && !is_on(&self.blocked_seats)
    }
}

impl Imp<'_> {
    pub fn has_own_formats(&self) -> bool {
        self.formats.iter().any(Option::is_some)
    }

    /// Whether it could show that, as far as the caller has said.
    pub fn takes(&self, format: Format) -> bool {
        if self.has_own_formats() {
            self.formats[format as usize].is_some()
        } else {
            !self.is_video_only || format == Format::Video
        }
    }

    /// How many ads it takes, where the caller has named no number.
    pub fn pod_ads(&self) -> Option<u32> {
        self.pod_seconds.map(|_| POD_ADS)
    }

    pub(crate) fn plays(&self, mime: &str) -> bool {
        self.mimes.is_empty() || self.mimes.iter().any(|known| known.eq_ignore_ascii_case(mime))
    }

    pub(crate) fn floor_for(&self, seconds: u32) -> Money {
        self.floor.max(Money::from_nanos(self.floor_per_second.nanos().saturating_mul(seconds.into())))
    }

    pub fn takes_length(&self, seconds: u32) -> bool {
        (self.min_seconds.unwrap_or(0)..=self.max_seconds.unwrap_or(u32::MAX)).contains(&seconds)
            && (self.exact_seconds.is_empty() || self.exact_seconds.contains(&seconds))
    }
}

impl Blocks for (&Context<'_>, Option<&Imp<'_>>) {
    fn has_category(&self, category: &str) -> bool {
        !self.0.blocked_categories.is_empty() && has(&self.0.blocked_categories, &category.trim().to_ascii_uppercase())
    }

    fn has_advertisers(&self) -> bool {
        !self.0.blocked_advertisers.is_empty()
    }

    fn has_advertiser(&self, advertiser: &str) -> bool {
        has(&self.0.blocked_advertisers, advertiser)
    }

    fn has_app(&self, bundle: &str) -> bool {
        has(&self.0.blocked_apps, bundle)
    }

    fn has_attribute(&self, attribute: u32) -> bool {
        self.1.is_some_and(|imp| imp.blocked_attributes.binary_search(&attribute).is_ok())
    }
}
