//! `POST /openrtb2/auction`, for upstream exchanges and for Prebid's clients.

mod imp;
mod markup;
mod prebid;
mod request;
mod response;

use std::borrow::Cow;

use adshard_engine::money::Money;

pub use markup::assets as native_assets;
pub(crate) use request::property;
pub use request::read_request;
pub use response::{write_refusal, write_response};

pub const PATH: &str = "/openrtb2/auction";

/// What the response must heed.
#[derive(Default)]
pub struct Caller<'a> {
    currencies: Vec<Cow<'a, str>>,
    /// Set if it speaks Prebid's extensions.
    prebid: Option<prebid::Options>,
    /// By imp: the bidders that it names, whose seats alone a Prebid client takes.
    bidders: Vec<Vec<Cow<'a, str>>>,
}

/// OpenRTB's reasons for no bid.
#[derive(Clone, Copy)]
pub enum NoBid {
    InvalidRequest = 2,
    BlockedSite = 7,
    AdsTxtUnavailable = 11,
    AdsTxtViolation = 12,
}

impl Caller<'_> {
    /// The one to answer in, and what a unit of it is worth. `home` is the catalog's own.
    pub fn currency(&self, home: &str, rate: impl Fn(&str) -> Option<Money>) -> Option<(String, Money)> {
        let usual = ["USD", home].into_iter().filter(|_| self.currencies.is_empty());
        let named = || self.currencies.iter().map(|code| &**code);
        let mut all = named().filter(|code| code.eq_ignore_ascii_case(home)).chain(named()).chain(usual);
        all.find_map(|code| Some((code.to_ascii_uppercase(), rate(code)?)))
    }
}
