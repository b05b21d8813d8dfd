//! What a decision comes to.

use smallvec::SmallVec;

use super::Warnings;
use super::seat::{InForce, Seat};
use crate::auction::Auction;
use crate::budget::Limit;
use crate::event::{EventKind, PackedLabels};
use crate::frequency::Cap;
use crate::inventory::interaction::SETTINGS;
use crate::log::LoggedSlot;
use crate::money::Money;
use crate::reason::Reason;
use crate::request::AdRequest;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative, ArchivedRoot, ArchivedSlot};
use crate::time::Second;

pub struct Decision<'s> {
    /// In the order of the request's slots, and best first within each.
    pub ads: SmallVec<[Ad<'s>; 2]>,
    /// The bids that won, in the same order.
    pub winners: Vec<Winner>,
    /// Each known slot that was asked for, in that order.
    pub slots: SmallVec<[SlotOutcome<'s>; 2]>,
    pub(super) in_force: InForce,
    /// Until when the ads hold their caps and budgets.
    pub held_until: Second,
    pub warnings: Warnings,
}

pub struct Winner {
    /// Its slot's position in the request, and in the snapshot.
    pub requested: usize,
    pub slot: u32,
    pub candidate: usize,
    /// Its place among all the page's ads.
    pub(super) order: u16,
}

#[derive(Clone, Copy)]
pub enum Served<'d, 's> {
    Campaign(&'d Ad<'s>),
    Bid(&'d Winner),
}

impl Served<'_, '_> {
    pub fn requested(self) -> usize {
        let (Served::Campaign(&Ad { requested, .. }) | Served::Bid(&Winner { requested, .. })) = self;
        requested
    }
}

pub struct SlotOutcome<'s> {
    pub seat: Seat<'s>,
    pub no_fill: Option<Reason>,
}

impl<'s> Decision<'s> {
    pub fn count(&self) -> usize {
        self.ads.len() + self.winners.len()
    }

    /// In the order of the response.
    #[inline]
    pub fn served(&self) -> impl Iterator<Item = Served<'_, 's>> {
        let (mut ads, mut winners) = (0, self.winners.iter().peekable());
        std::iter::from_fn(move || {
            match winners.next_if(|winner| self.ads.get(ads).is_none_or(|ad: &Ad<'_>| winner.order < ad.order)) {
                Some(winner) => Some(Served::Bid(winner)),
                None => self.ads.get(ads).map(Served::Campaign).inspect(|_| ads += 1),
            }
        })
    }

    /// The effective CPM of one of its ads.
    #[inline]
    pub fn worth(served: Served<'_, '_>, auction: Option<&Auction<'_>>) -> Money {
        match served {
            Served::Campaign(ad) => ad.campaign.effective_cpm.get(),
            Served::Bid(winner) => {
                auction.map(|it| it.candidates[winner.candidate].settled_worth()).unwrap_or_default()
            }
        }
    }

    /// The name and the JSON of each setting for an ad of the slot that is in this style.
    pub fn interaction(
        &self,
        root: &'s ArchivedRoot,
        seat: &Seat<'_>,
        style: Option<u16>,
    ) -> impl Iterator<Item = (&'static str, &'s str)> + use<'s> {
        let mut values = [""; SETTINGS.len()];
        for interaction in self.in_force.interactions(root, seat, style) {
            let given = values.iter_mut().zip(interaction.values.iter()).filter(|(_, given)| !given.is_empty());
            given.for_each(|(value, given)| *value = given);
        }
        SETTINGS.into_iter().zip(values).filter(|(_, value)| !matches!(*value, "" | "null"))
    }

    /// A winning bid is among its slot's ads with no labels.
    #[inline]
    pub fn logged_slots<'a>(
        &'a self,
        root: &'a ArchivedRoot,
        request: &'a AdRequest<'_>,
        auction: Option<&'a Auction<'_>>,
    ) -> impl Iterator<Item = LoggedSlot<'a>> {
        self.slots.iter().map(move |&SlotOutcome { seat: Seat { requested, .. }, no_fill }| {
            let (wanted, ads) = (&request.slots[requested], self.served().filter(|ad| ad.requested() == requested));
            let ads = ads
                .map(|ad| PackedLabels(if let Served::Campaign(ad) = ad { &ad.creative.labels } else { &[] }))
                .collect();
            let bids = auction.map_or_else(Vec::new, |auction| auction.outcomes(root, requested));
            LoggedSlot { id: &wanted.id, count: wanted.count, no_fill, ads, bids }
        })
    }
}

pub struct Ad<'s> {
    /// The position of its slot in the request.
    pub requested: usize,
    /// Its place among all the page's ads.
    pub(super) order: u16,
    pub place: AdPlace,
    pub slot: &'s ArchivedSlot,
    pub campaign: &'s ArchivedCampaign,
    pub creative: &'s ArchivedCreative,
    /// Those of its step in a rotation. They are counted as caps are, and keep no ad out.
    pub(super) counters: &'s [Cap],
}

/// An ad as positions in its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdPlace {
    pub slot: u32,
    pub campaign: u32,
    pub creative: u32,
    pub style: Option<u16>,
}

impl AdPlace {
    /// Packs them in `buffer`.
    #[inline]
    pub fn labels<'b>(self, snapshot: &Snapshot, cohort: &[u8], buffer: &'b mut Vec<u8>) -> PackedLabels<'b> {
        let (root, creative) = (snapshot.root(), &snapshot.campaign(self.campaign).creatives[self.creative as usize]);
        PackedLabels::join(
            &creative.labels,
            [&root.slots[self.slot as usize].label, root.inventory.style_id(self.style)],
            cohort,
            buffer,
        )
    }
}

impl<'s> Ad<'s> {
    pub fn caps(&self) -> impl Iterator<Item = &'s Cap> + use<'s> {
        self.slot.caps().iter().chain(self.campaign.caps()).chain(self.creative.caps())
    }

    pub fn caps_on(&self, kind: EventKind) -> SmallVec<[Cap; 4]> {
        self.caps().chain(self.counters).filter(|cap| cap.kind() == kind).copied().collect()
    }

    /// Counted from 1.
    pub fn fixed_position(&self) -> Option<u8> {
        self.campaign.arrangement.as_ref()?.position.as_ref().copied()
    }

    pub fn limits_on(&self, kind: EventKind) -> SmallVec<[Limit; 2]> {
        self.campaign.limits().iter().filter(|limit| limit.kind() == kind).copied().collect()
    }

    /// In billionths.
    pub fn price_of(&self, kind: EventKind) -> u64 {
        if self.campaign.is_billed_by_click == (kind == EventKind::Click) { self.campaign.price.to_native() } else { 0 }
    }
}
