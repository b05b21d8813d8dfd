//! What a publisher writes: slots and campaigns, read from YAML or JSON and checked.

mod document;
mod fault;
mod lint;
pub mod objects;
mod read;

pub use document::{Format, MAX_CATALOG_BYTES};
pub use fault::{Fault, Severity};
pub use read::{Booking, KEYS, id, millionths, moment, seconds};

use crate::auction::{Format as AdFormat, Part, Parts};
use crate::budget::{Limit, Owner, Pacing};
use crate::creative::{Action, Content, Trackers};
use crate::event::EventKind;
use crate::exchange::{Exchange, Supply};
use crate::frequency::Cap;
use crate::inventory::style::Shape;
use crate::inventory::{Inventory, SlotSettings};
use crate::marks::{self, Facet, Kind, Mark};
use crate::money::Money;
use crate::privacy::Policy;
use crate::sample::Sample;
use crate::schedule::Schedule;
use crate::screen::Guard;
use crate::snapshot::layout::{Arrangement, Variant};
use crate::targeting::{Expr, Schema};
use crate::time::{Calendar, Second};
use fault::{Faults, Offset};

/// The outcome of checking a catalog. There is a value unless one of the faults is an error.
#[derive(Debug)]
pub struct Checked<T> {
    pub value: Option<T>,
    pub faults: Vec<Fault>,
}

/// Reads and checks a catalog, and hands it to `then` if it is sound. `now` decides which campaigns have ended.
pub fn check<T>(text: &str, format: Format, now: Second, then: impl FnOnce(Catalog<'_>) -> T) -> Checked<T> {
    check_in(text, format, now, Surroundings::default(), then)
}

/// What a file that the catalog names is for.
#[derive(Clone, Copy)]
pub enum FileUse<'a> {
    /// With the column of its IDs, if that is named.
    List(Option<&'a str>),
    Profiles(Option<&'a str>),
    Geo,
    /// One that was uploaded, by its name.
    Asset,
}

/// Says what is wrong with a file that the catalog names, and the remedy.
pub type Probe<'p> = &'p dyn Fn(FileUse<'_>, &str) -> Result<(), String>;

/// The values that a secret has now, newest first, or the remedy for having none.
pub type Vault<'v> = &'v dyn Fn(&str) -> Result<Vec<String>, String>;

/// What a catalog refers to. By default every file is sound, and every secret has a value that fits anywhere.
#[derive(Clone, Copy)]
pub struct Surroundings<'s> {
    pub probe: Probe<'s>,
    pub secret: Vault<'s>,
}

impl Default for Surroundings<'_> {
    fn default() -> Self {
        Surroundings { probe: &|_, _| Ok(()), secret: &|_| Ok(vec!["A".repeat(43)]) }
    }
}

pub fn check_in<T>(
    text: &str,
    format: Format,
    now: Second,
    surroundings: Surroundings<'_>,
    then: impl FnOnce(Catalog<'_>) -> T,
) -> Checked<T> {
    let mut faults = Faults::default();
    let root = document::parse(text, format).map_err(|(at, message)| faults.error(at, message)).ok();
    let catalog = root.as_ref().and_then(|root| read::catalog(text, root, now, surroundings, &mut faults));
    if let Some(catalog) = &catalog {
        lint::warn(catalog, &mut faults);
    }
    let value = catalog.filter(|_| faults.errors() == 0).map(then);
    Checked { value, faults: faults.locate(text) }
}

#[derive(Debug)]
pub struct Catalog<'a> {
    pub checked_at: Second,
    pub calendar: Calendar,
    pub settings: Settings,
    pub schema: Schema,
    /// Those that are declared, with their budgets and goals.
    pub advertisers: Vec<(Owner, Vec<Limit>)>,
    /// Those that take conversions, with the versions of their postback keys.
    pub key_versions: Vec<(Owner, u32)>,
    pub audiences: Vec<Import>,
    pub profiles: Vec<Import>,
    pub guard: Option<Box<Guard>>,
    pub slots: Vec<Slot<'a>>,
    pub campaigns: Vec<Campaign<'a>>,
    pub exchange: Exchange,
    pub bookings: Vec<Booking>,
    pub inventory: Inventory,
    pub wiring: Wiring,
}

/// How the inventory joins the slots and the matcher.
#[derive(Debug, Default)]
pub struct Wiring {
    /// Parallel to the slots.
    pub(crate) slots: Vec<Option<Box<SlotSettings>>>,
    /// The targeting of each directive, and the conditions of creative groups.
    pub(crate) directives: Vec<Expr>,
    pub(crate) conditions: Vec<Expr>,
    /// The directives of each group. Those of checks and of rotations' steps have campaigns instead, and are empty.
    pub(crate) groups: Vec<Vec<u32>>,
}

#[derive(Clone, Debug, rkyv::Archive, rkyv::Serialize)]
pub struct Settings {
    pub currency: String,
    /// How long a served ad counts against its caps while its impression is awaited.
    pub hold_seconds: u32,
    /// How long its impression and click are counted.
    pub token_seconds: u32,
    pub caps_without_id: CapsWithoutId,
    /// The decisions without an ad that are logged.
    pub no_fill_sample: Sample,
    /// The ads whose beacons are kept.
    pub beacon_sample: Sample,
    /// The path of the geo database, as written.
    pub geo: Option<String>,
    pub privacy: Policy,
    /// Lighter tags are not targeted. In hundredths.
    pub min_tag_weight: u8,
}

/// Of audiences, and likewise of sets of profiles.
pub const MAX_IMPORTS: usize = 10_000;

/// An audience, or a set of profiles.
#[derive(Clone, Debug, rkyv::Archive, rkyv::Serialize)]
pub struct Import {
    /// Folded.
    pub id: String,
    /// Without one it begins empty.
    pub source: Option<Source>,
    pub column: Option<String>,
    pub refresh_seconds: Option<u32>,
    pub retention_seconds: Option<u32>,
    /// The one advertiser that may use it, folded.
    pub owner: Option<String>,
    /// Whether any rule names it.
    pub is_used: bool,
}

#[derive(Clone, Debug, rkyv::Archive, rkyv::Serialize)]
pub enum Source {
    /// As written, so perhaps relative to the catalog.
    File(String),
    Url(String),
    Upload,
}

/// What becomes of a capped ad when the request has no usable device ID.
#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Serialize)]
pub enum CapsWithoutId {
    Skip,
    Serve,
}

#[derive(Clone, Debug)]
pub struct Slot<'a> {
    pub id: &'a str,
    /// What reports have for it and the places above it.
    pub label: String,
    pub max_ads: u32,
    pub floor_cpm: Money,
    pub supply: Supply,
    pub caps: Vec<Cap>,
}

#[derive(Debug)]
pub struct Campaign<'a> {
    at: Offset,
    pub id: &'a str,
    pub advertiser: &'a str,
    pub category: Option<&'a str>,
    pub product: Option<&'a str>,
    pub exclusive: bool,
    /// A draft is paused too.
    pub paused: bool,
    pub is_draft: bool,
    pub arrangement: Option<Box<Arrangement>>,
    /// Positions in [`Catalog::slots`].
    pub slots: Vec<u32>,
    pub tier: Tier,
    pub price: Price,
    pub targeting: Expr,
    pub targeting_text: &'a str,
    pub guard: Option<Box<Guard>>,
    pub schedule: Schedule,
    /// Its own, its advertiser's and its category's.
    pub caps: Vec<Cap>,
    /// Its own budgets and goals, and its advertiser's.
    pub limits: Vec<Limit>,
    pub pacing: Pacing,
    /// Of the requests that a sponsorship could fill, in millionths.
    pub share: Option<u32>,
    /// For how long a conversion is credited to an impression, and to a click.
    pub window_seconds: [u32; 2],
    pub creatives: Vec<Creative<'a>>,
}

impl Campaign<'_> {
    pub(crate) fn is_below_floor_of(&self, slot: &Slot<'_>) -> bool {
        self.tier.is_subject_to_floors() && self.price.effective_cpm() < slot.floor_cpm
    }

    /// Of its advertiser, its product, its category, that one's parent, and itself.
    pub(crate) fn marks(&self) -> [Mark; 5] {
        let [category, parent] = marks::of_category(self.category.unwrap_or_default());
        let product = Facet::Product.mark(self.product.unwrap_or_default());
        [Facet::Advertiser.mark(self.advertiser), product, category, parent, Facet::Ad.mark(self.id)]
    }

    pub(crate) fn kinds_of(&self, creative: &Creative<'_>) -> u8 {
        Kind::bits([
            (Kind::Html, creative.is_tag()),
            (Kind::Video, creative.content.video.is_some()),
            (Kind::Download, creative.actions().any(|action| matches!(action, Action::Download { .. }))),
            (Kind::DeepLink, creative.actions().any(|action| matches!(action, Action::DeepLink { .. }))),
            (Kind::MiniProgram, creative.actions().any(|action| matches!(action, Action::MiniProgram { .. }))),
            (Kind::House, self.tier == Tier::House),
        ])
    }

    pub(crate) fn has_creative(&self) -> bool {
        self.creatives.iter().any(|creative| creative.weight > 0)
    }
}

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, rkyv::Archive, rkyv::Serialize)]
#[rkyv(derive(Clone, Copy))]
pub enum Tier {
    Sponsorship,
    Guaranteed,
    Preferred,
    Standard,
    House,
}

impl ArchivedTier {
    pub fn get(self) -> Tier {
        [Tier::Sponsorship, Tier::Guaranteed, Tier::Preferred, Tier::Standard, Tier::House][self as usize]
    }
}

impl Tier {
    /// The tiers above were sold at agreed prices, and house ads fill what nothing else would.
    pub fn is_subject_to_floors(self) -> bool {
        self == Tier::Standard
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Price {
    /// The kind of event that is paid for.
    pub billed: EventKind,
    /// What one such event costs, in billionths.
    pub each: u64,
    pub clicks_per_million: u32,
}

impl Price {
    pub fn effective_cpm(self) -> Money {
        let per_million = if self.billed == EventKind::Click { self.clicks_per_million } else { 1_000_000 };
        Money::from_nanos(u128::from(self.each) * u128::from(per_million) / 1000)
    }
}

#[derive(Debug)]
pub struct Creative<'a> {
    pub id: &'a str,
    pub weight: u32,
    pub content: Content<'a>,
    /// The landing URL as a `Location` header can carry it, with a place for the click's ID if that is needed.
    pub redirect: std::borrow::Cow<'a, str>,
    pub trackers: Trackers,
    pub variant: Option<Box<Variant>>,
    pub caps: Vec<Cap>,
}

impl Creative<'_> {
    pub(crate) fn is_tag(&self) -> bool {
        self.content.rich.as_ref().is_some_and(|rich| !rich.markup.is_empty())
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = &Action> {
        self.content.rich.iter().flat_map(|rich| &rich.actions)
    }

    pub(crate) fn shape(&self) -> Shape {
        let Content { title, description, image_url, video, rich, .. } = &self.content;
        let parts = [(Part::Title, title), (Part::Image, image_url), (Part::Description, description)];
        let parts = parts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(part, _)| part);
        let is_tag = self.is_tag();
        let formats = [
            (AdFormat::Banner, is_tag || !image_url.is_empty()),
            (AdFormat::Video, video.is_some()),
            (AdFormat::Native, !is_tag),
        ];
        Shape {
            formats: formats.into_iter().map(|(format, applies)| u8::from(applies) << format as u8).sum(),
            parts: Parts::from_iter(parts.chain([Part::Sponsor])).0,
            picture: rich.as_ref().map_or([0; 2], |rich| [rich.width, rich.height].map(Option::unwrap_or_default)),
            video: video.as_ref().map_or([0; 2], |video| [video.width, video.height]),
            lengths: [title, description].map(|text| text.chars().count() as u32),
            seconds: video.as_ref().map_or(0, |video| video.seconds),
            is_bid: false,
        }
    }

    pub(crate) fn is_for(&self, slot: u32) -> bool {
        self.variant.as_ref().is_none_or(|variant| variant.slots.is_empty() || variant.slots.contains(&slot))
    }
}
