//! What a catalog says about DSPs, deals, floors and filters. Auctions read the `Archived…` forms.

pub mod filter;
pub mod mapping;
pub mod words;

use rkyv::{Archive, Serialize};

use crate::budget::{Limit, Pacing, PackedLimit};
use crate::catalog::Tier;
use crate::frequency::PackedCap;
use crate::money::Money;
use crate::sample::Sample;
use crate::schedule::Schedule;
use crate::screen::Guard;
use filter::Filter;
use mapping::Mapping;

#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Exchange {
    /// Ours in a supply chain, with the publisher's ID there.
    pub node: Option<(String, String)>,
    /// `site` or `app`, and its JSON, for requests that have none.
    pub property: Option<(String, String)>,
    /// What a second price adds to the bid below it.
    pub increment: Money,
    /// What one unit of each other currency is worth.
    pub rates: Vec<(String, Money)>,
    /// The web origins that may call from a browser. Empty if all may.
    pub origins: Vec<String>,
    /// Each site's domain or app's bundle, with the URL of its ads.txt. Sorted.
    pub sellers: Vec<(String, String)>,
    pub other_sellers: OtherSellers,
    pub dsps: Vec<Dsp>,
    pub deals: Vec<Deal>,
    pub floors: Vec<FloorRule>,
    pub filters: Vec<Filter>,
    /// Sorted by slot, and then by DSP.
    pub placements: Vec<Placement>,
    /// Parallel to the catalog's slots.
    pub slots: Vec<Supply>,
}

/// What becomes of requests for a site or app that has no ads.txt in the catalog.
#[derive(Clone, Copy, Debug, Default, Archive, Serialize)]
pub enum OtherSellers {
    #[default]
    Allow,
    Refuse,
    Crawl,
}

/// What one slot offers to bidders.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Supply {
    pub sizes: Vec<[u16; 2]>,
    pub native: Option<NativeSupply>,
    pub video: Option<VideoSupply>,
    /// Its part of [`Exchange::placements`].
    pub placements: [u32; 2],
    /// Whether its floor is its own, and not the catalog's.
    pub has_floor: bool,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct NativeSupply {
    /// A Native 1.2 request.
    pub request: String,
    pub needs_image: bool,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct VideoSupply {
    pub size: Option<[u16; 2]>,
    pub mimes: Vec<String>,
    /// The shortest and the longest ad, in seconds.
    pub seconds: [u32; 2],
}

/// The rules that a DSP and a deal have in common with a campaign.
#[derive(Clone, Debug, Archive, Serialize)]
pub struct Terms {
    pub paused: bool,
    pub schedule: Schedule,
    pub(crate) guard: Option<Box<Guard>>,
    pub(crate) caps: Vec<PackedCap>,
    pub targeting: String,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Dsp {
    pub id: String,
    pub terms: Terms,
    pub wire: Wire,
    pub currency: String,
    /// In millionths.
    pub cash_ratio: u32,
    pub is_second_price: bool,
    /// If its prices are for a click: the rate that is assumed until one has been observed, in millionths.
    pub click_rate: Option<u32>,
    pub is_deals_only: bool,
    /// If creatives must be approved before they serve, those that are. Sorted.
    pub approved: Option<Vec<String>>,
    pub share: Sample,
    pub qps: Option<u32>,
    pub daily_requests: Option<u64>,
    pub daily_impressions: Option<u64>,
    pub breaker: BreakerSettings,
    /// For encryption, and for integrity.
    pub price_keys: Option<[Vec<u8>; 2]>,
    pub price_detail: PriceDetail,
    pub tcf_vendor: Option<u16>,
    pub sync_url: Option<String>,
    /// Each of its client macros, with ours for the same.
    pub client_macros: Vec<(String, String)>,
    /// Whether it bids only when ads are preloaded, and not again when one is to be shown.
    pub is_preload_only: bool,
    /// The positions of the audiences that it owns.
    pub audiences: Vec<u32>,
}

/// How a DSP is spoken to.
#[derive(Clone, Debug, Archive, Serialize)]
pub struct Wire {
    pub endpoint: String,
    pub protocol: Protocol,
    pub is_protobuf: bool,
    pub is_gzip: bool,
    pub is_http2: bool,
    pub headers: Vec<(String, String)>,
    pub mapping: Mapping,
    pub timeout_ms: u32,
    pub max_reply_bytes: u32,
    /// For each shard: the most calls at once, and how many connections are kept ready.
    pub max_in_flight: u32,
    pub connections: u32,
}

#[derive(Clone, Copy, Debug, Archive, Serialize)]
pub enum Protocol {
    OpenRtb25,
    OpenRtb26,
    /// A VAST tag, which is fetched and has no price.
    Vast,
}

#[derive(Clone, Copy, Debug, Archive, Serialize)]
pub struct BreakerSettings {
    pub min_requests: u32,
    /// In millionths.
    pub error_rate: u32,
    pub window_seconds: u32,
    pub open_seconds: u32,
}

/// How much a DSP is told of what others bid.
#[derive(Clone, Copy, Debug, Archive, Serialize)]
pub enum PriceDetail {
    None,
    /// Rounded down to its first digit.
    Range,
    Exact,
}

/// One slot, as one DSP knows it.
#[derive(Clone, Debug, Archive, Serialize)]
pub struct Placement {
    pub slot: u32,
    pub dsp: u32,
    pub id: String,
    pub floor_cpm: Option<Money>,
    /// The DSP's own, in its currency.
    pub min_price: Money,
    /// What an ad is worth if the DSP gives no price.
    pub estimate_cpm: Option<Money>,
    /// Positions in [`Exchange::filters`].
    pub filters: Vec<u32>,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Deal {
    pub dsp: u32,
    pub id: String,
    pub terms: Terms,
    /// A private auction is in the standard tier, and its price is a floor. In the others it is fixed.
    pub tier: Tier,
    /// In the DSP's currency.
    pub price: Money,
    /// Empty if any may bid.
    pub seats: Vec<String>,
    pub(crate) limits: Vec<PackedLimit>,
    pub pacing: Pacing,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct FloorRule {
    pub id: String,
    pub cpm: Money,
    pub schedule: Schedule,
    /// Empty if it is for all.
    pub dsps: Vec<u32>,
    /// The highest that applies stands, and of equals the last.
    pub specificity: u8,
}

impl ArchivedExchange {
    pub fn has_dsps(&self) -> bool {
        !self.dsps.is_empty()
    }

    pub fn placements_of(&self, slot: usize) -> std::ops::Range<usize> {
        let [start, end] = self.slots[slot].placements.map(|at| at.to_native() as usize);
        start..end
    }

    /// `home` is the catalog's own currency.
    pub fn rate(&self, currency: &str, home: &str) -> Option<Money> {
        let other = || self.rates.iter().find(|rate| rate.0.eq_ignore_ascii_case(currency)).map(|rate| rate.1.get());
        if currency.eq_ignore_ascii_case(home) { Some(Money::ONE) } else { other() }
    }
}

impl ArchivedDsp {
    pub fn vendor(&self) -> Option<u16> {
        self.tcf_vendor.as_ref().map(|vendor| vendor.to_native())
    }
}

impl ArchivedDeal {
    pub fn limits(&self) -> &[Limit] {
        bytemuck::cast_slice(&self.limits)
    }

    pub fn is_fixed_price(&self) -> bool {
        self.tier.get() != Tier::Standard
    }
}

/// An entry of the matcher that is not a campaign. They follow the campaigns, in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Dsp(usize),
    Deal(usize),
    Floor(usize),
}

impl Entry {
    pub(crate) fn at(position: usize, exchange: &ArchivedExchange) -> Entry {
        let (dsps, deals) = (exchange.dsps.len(), exchange.deals.len());
        match position {
            _ if position < dsps => Entry::Dsp(position),
            _ if position < dsps + deals => Entry::Deal(position - dsps),
            _ => Entry::Floor(position - dsps - deals),
        }
    }
}
