//! What a snapshot holds. Decisions read the `Archived…` forms that rkyv derives from these.

use rkyv::{Archive, Serialize};

use crate::auction::Rank;
use crate::budget::{Limit, Owner, Pacing, PackedLimit};
use crate::catalog::{Import, Settings, Tier};
use crate::creative::BEFORE_CLICK_DOMAINS;
use crate::creative::macros::{ArchivedHole, Hole};
use crate::enrich::Needs;
use crate::exchange::Exchange;
use crate::frequency::{Cap, PackedCap};
use crate::index::Matcher;
use crate::inventory::experiment::EXPERIMENT;
use crate::inventory::style::Shape;
use crate::inventory::{ArchivedPreload, Inventory, SlotSettings};
use crate::marks::{Mark, Traits};
use crate::money::Money;
use crate::names::{NameTable, digest};
use crate::schedule::Schedule;
use crate::screen::Guard;
use crate::targeting::{AUDIENCE, Attribute, AttributeId, Schema};
use crate::time::Second;

#[derive(Archive, Serialize)]
pub struct Root {
    pub timezone: String,
    pub settings: Settings,
    /// If false, no request needs its user's record.
    pub has_caps: bool,
    pub attributes: Vec<Attribute>,
    pub(super) attribute_names: NameTable,
    /// Positions in `attributes`.
    pub(crate) cohort_attributes: [u32; 3],
    pub(crate) audience_attribute: u32,
    pub needs: Needs,
    pub audiences: Vec<Import>,
    pub(super) audience_names: NameTable,
    pub profiles: Vec<Import>,
    pub(crate) guard: Option<Box<Guard>>,
    pub slots: Vec<Slot>,
    pub(super) slot_names: NameTable,
    /// Best first. A campaign's position here is its entry in the matcher.
    pub campaigns: Vec<Campaign>,
    /// Parallel to `campaigns`, and kept apart because no decision reads them.
    pub sources: Vec<CampaignSource>,
    pub matcher: Matcher,
    pub exchange: Exchange,
    pub inventory: Inventory,
    pub(super) campaign_names: NameTable,
    /// For every campaign and advertiser, its position in `owner_limits`.
    pub(super) owners: NameTable,
    /// For every advertiser that takes conversions, the version of its postback key.
    pub(super) key_versions: NameTable,
    /// The first is empty, and is shared by all that have none.
    pub(super) owner_limits: Vec<Vec<PackedLimit>>,
}

#[derive(Archive, Serialize)]
pub struct Slot {
    pub id: String,
    /// What reports have for it and the places above it.
    pub label: String,
    pub settings: Option<Box<SlotSettings>>,
    pub max_ads: u32,
    pub floor_cpm: Money,
    pub(super) caps: Vec<PackedCap>,
}

#[derive(Archive, Serialize)]
pub struct Campaign {
    pub effective_cpm: Money,
    pub schedule: Schedule,
    /// The position after the last campaign that ranks equal with it.
    pub end_of_ties: u32,
    /// How many of its creatives have a weight. Those come first, and the others show only in previews.
    pub(crate) live_creatives: u16,
    pub exclusive: bool,
    pub paused: bool,
    pub is_draft: bool,
    pub tier: Tier,
    pub(crate) guard: Option<Box<Guard>>,
    pub arrangement: Option<Box<Arrangement>>,
    pub(super) caps: Vec<PackedCap>,
    pub(super) limits: Vec<PackedLimit>,
    /// What its billed event costs, in billionths.
    pub price: u64,
    pub pacing: Pacing,
    /// In millionths.
    pub share: Option<u32>,
    pub is_billed_by_click: bool,
    /// For how long a conversion is credited to an impression, and to a click.
    pub window_seconds: [u32; 2],
    pub id: String,
    pub creatives: Vec<Creative>,
    pub(super) marks: [Mark; 5],
}

/// What few campaigns have.
#[derive(Clone, Debug, Default, PartialEq, Archive, Serialize)]
pub struct Arrangement {
    pub(crate) is_fallback: bool,
    /// Counted from 1.
    pub(crate) position: Option<u8>,
    pub(crate) roadblock: Roadblock,
    /// Slots that it has only along with one of its own. Sorted.
    pub companions: Vec<u32>,
    pub(crate) needs_companions: bool,
    pub(crate) groups: Vec<CreativeGroup>,
    /// Each rotation that it is in, with its step there.
    pub(crate) steps: Vec<(u32, u8)>,
    pub(crate) checks: Vec<u32>,
}

/// How many of its slots a campaign takes on one page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Archive, Serialize)]
pub(crate) enum Roadblock {
    #[default]
    None,
    Available,
    All,
}

#[derive(Clone, Debug, PartialEq, Archive, Serialize)]
pub(crate) struct CreativeGroup {
    /// Its targeting and its arm, as a position among the inventory's conditions.
    pub condition: Option<u32>,
    pub screen_ratio: Option<f64>,
}

#[derive(Archive, Serialize)]
pub struct CampaignSource {
    /// As written, or empty.
    pub category: String,
    pub targeting: String,
    /// Ascending.
    pub slots: Vec<u32>,
}

#[derive(Archive, Serialize)]
pub struct Creative {
    pub weight: u32,
    /// The bits of its [`Kind`](crate::marks::Kind)s.
    pub(super) kinds: u8,
    pub(crate) discloses_app: bool,
    pub(super) variant: Option<Box<Variant>>,
    /// A JSON object with `campaign`, `creative`, `content` and any `trackers`, without its closing brace.
    pub rendered: String,
    pub redirect: String,
    /// What the labels of its ads begin with.
    pub labels: Vec<u8>,
    pub(super) caps: Vec<PackedCap>,
    pub id: String,
    pub(super) title: Mark,
    pub shape: Shape,
    pub video_mime: String,
}

/// What few creatives have.
#[derive(Clone, Debug, Archive, Serialize)]
pub struct Variant {
    pub(crate) group: Option<u16>,
    /// Empty if it is for all of its campaign's.
    pub(crate) slots: Vec<u32>,
    pub(crate) holes: Vec<Hole>,
}

/// Among this many campaigns of equal rank, the winner is looked for by sampling before they are all matched.
pub(crate) const MANY_TIES: usize = 256;

/// A slot's two groups in the matcher: the campaigns that may serve there, and those that cannot in this version.
/// Paused and ended campaigns pile up, and would otherwise be stepped over by every decision.
pub(crate) fn groups_of(slot: usize) -> [usize; 2] {
    [slot * 2, slot * 2 + 1]
}

pub(super) fn slot_digest(id: &str) -> u128 {
    digest(0, id)
}

impl ArchivedRoot {
    #[inline]
    pub fn find_slot(&self, id: &str) -> Option<usize> {
        self.slot_names.get(slot_digest(id)).map(|position| position as usize)
    }

    pub fn find_campaign(&self, id: &str) -> Option<u32> {
        self.campaign_names.get(digest(0, id))
    }

    pub(crate) fn is_booked(&self, entry: u32, slot: u32) -> bool {
        self.sources[entry as usize].slots.binary_search(&slot.into()).is_ok()
    }

    /// Whether a decision may have to wait for others' servers.
    pub fn makes_calls(&self) -> bool {
        self.exchange.has_dsps() || !self.inventory.checks.is_empty() || self.inventory.entrance.has_shadow
    }

    /// The matcher's group of the DSPs, deals and floors of a slot. A catalog without DSPs has none.
    pub(crate) fn exchange_group(&self, slot: usize) -> usize {
        self.slots.len() * 2 + slot
    }

    /// By its folded ID.
    pub fn find_audience(&self, id: &str) -> Option<u32> {
        self.audience_names.get(digest(0, id))
    }

    /// Whether targeting can use this value of this attribute as a user's tag. The error has the remedy.
    pub fn check_tag(&self, attribute: &str, value: &str) -> Result<(), String> {
        let id = self.find_attribute(attribute).filter(|id| id.0 != self.audience_attribute);
        let id = id.ok_or_else(|| format!("`{attribute:.64}` is not an attribute; declare it under `attributes`"))?;
        let kind = self.attributes[id.0 as usize].kind.get();
        let read = kind.read(id, value).filter(|_| !value.trim().is_empty());
        read.map(drop).ok_or_else(|| format!("`{attribute}` takes {}, not `{value:.64}`", kind.example()))
    }

    /// What was last seen at or before this is no longer used.
    pub fn retained_since(&self, now: Second) -> Second {
        Second(now.0.saturating_sub(self.settings.privacy.retention_seconds.to_native()))
    }

    #[inline]
    pub fn find_attribute(&self, name: &str) -> Option<AttributeId> {
        self.attribute_names.get(Schema::digest(name)).map(AttributeId)
    }

    pub(super) fn limits_of(&self, owner: Owner) -> Option<&[Limit]> {
        self.owners.get(owner.0).map(|at| bytemuck::cast_slice(&self.owner_limits[at as usize]))
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = &Limit> {
        self.owner_limits.iter().flat_map(|limits| bytemuck::cast_slice(limits))
    }

    /// What the advertiser's postback key holds. `None` if it takes no conversions.
    pub fn postback_key(&self, advertiser: &str) -> Option<Vec<u8>> {
        let Owner(owner) = Owner::advertiser(advertiser);
        self.key_versions.get(owner).map(|version| [&owner.to_le_bytes()[..], &version.to_le_bytes()].concat())
    }

    /// Whose postback key this is, unless the catalog has replaced it. One that has left the catalog keeps its key.
    pub fn postback_owner(&self, key: &[u8]) -> Option<Owner> {
        let (owner, version) =
            key.split_first_chunk().map(|(&owner, version)| (u128::from_le_bytes(owner), version))?;
        self.key_versions.get(owner).is_none_or(|current| current.to_le_bytes() == version).then_some(Owner(owner))
    }

    /// Those that the catalog itself gives the attribute. With `advertiser`, only those that it may use.
    pub fn known_values(&self, attribute: &str, advertiser: Option<&str>) -> Vec<&str> {
        let is_open =
            |owner: Option<&str>| owner.zip(advertiser).is_none_or(|(owner, user)| owner == crate::fold(user));
        let lists = self.audiences.iter().filter(|list| attribute == AUDIENCE && is_open(list.owner.as_deref()));
        let arms = self.inventory.experiments.iter().filter(|_| attribute == EXPERIMENT).flat_map(|it| it.arms.iter());
        lists.map(|list| list.id.as_str()).chain(arms.map(|arm| arm.0.as_str())).collect()
    }

    pub fn schema(&self) -> Schema {
        Schema::new(
            self.attributes.iter().map(|known| Attribute { name: known.name.to_string(), kind: known.kind.get() }),
        )
        .with_audiences(self.audiences.iter().map(|audience| audience.id.as_str()))
    }
}

impl ArchivedSlot {
    pub fn preload(&self) -> Option<&ArchivedPreload> {
        self.settings.as_ref()?.preload.as_ref()
    }

    pub fn caps(&self) -> &[Cap] {
        Cap::unpack(&self.caps)
    }
}

impl ArchivedArrangement {
    pub(crate) fn takes_several(&self) -> bool {
        !matches!(self.roadblock, ArchivedRoadblock::None) || !self.companions.is_empty()
    }
}

impl ArchivedCampaign {
    #[inline]
    pub(crate) fn live_creatives(&self) -> &[ArchivedCreative] {
        &self.creatives[..usize::from(self.live_creatives.to_native())]
    }

    pub(crate) fn category(&self) -> &Mark {
        &self.marks[2]
    }

    pub(crate) fn traits(&self, creative: &ArchivedCreative) -> Traits<'_> {
        Traits { marks: &self.marks, has_aliases: false, title: creative.title, kinds: creative.kinds }
    }

    pub fn rank(&self) -> Rank {
        (self.tier.get(), std::cmp::Reverse(self.effective_cpm.get()))
    }

    pub(crate) fn limits(&self) -> &[Limit] {
        bytemuck::cast_slice(&self.limits)
    }

    pub(crate) fn caps(&self) -> &[Cap] {
        Cap::unpack(&self.caps)
    }
}

impl ArchivedCreative {
    /// Its macros, which `rendered` and `redirect` have holes for.
    #[inline]
    pub fn holes(&self) -> &[ArchivedHole] {
        self.variant.as_ref().map_or(&[], |variant| &variant.holes)
    }

    #[inline]
    pub(crate) fn group(&self) -> Option<u16> {
        self.variant.as_ref()?.group.as_ref().map(|group| group.to_native())
    }

    #[inline]
    pub(crate) fn is_for(&self, slot: u32) -> bool {
        self.variant.as_ref().is_none_or(|variant| variant.slots.is_empty() || variant.slots.contains(&slot.into()))
    }

    pub(crate) fn landing_page(&self) -> &str {
        self.redirect.split(BEFORE_CLICK_DOMAINS).next().unwrap_or_default()
    }

    pub(crate) fn caps(&self) -> &[Cap] {
        Cap::unpack(&self.caps)
    }
}
