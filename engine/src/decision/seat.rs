//! Each requested slot, with the rules that are in force there for this request.

use smallvec::SmallVec;

use super::page::Page;
use super::resolve::{self, Warnings};
use crate::index::Scratch;
use crate::inventory::interaction::ArchivedInteraction;
use crate::inventory::rule::{ArchivedRule, ArchivedSieve, Sieve};
use crate::inventory::{ArchivedDirective, ArchivedOrder, ArchivedSlotSettings};
use crate::prefetch::prefetch;
use crate::reason::Reason;
use crate::snapshot::layout::{ArchivedRoot, ArchivedSlot};
use crate::targeting::{AttributeId, Kind, SDK_VERSION};

#[derive(Clone, Copy)]
pub struct Seat<'s> {
    pub slot: &'s ArchivedSlot,
    /// Its position in the snapshot, and in the request.
    pub position: u32,
    pub requested: usize,
    pub(super) count: u32,
    /// Its part of a page's [`InForce`].
    directives: [u32; 2],
    /// A bit for each of the slot's styles that the client can show.
    open_styles: u16,
    /// Whether anything looks at what an ad is like.
    pub(super) is_choosy: bool,
    /// For preloading: what the rules concern that may come into force while the client has the ads.
    pub(crate) coming: Sieve,
}

/// The directives of all seats, those of each in their order.
#[derive(Default)]
pub(super) struct InForce(SmallVec<[u32; 8]>);

impl InForce {
    #[inline]
    fn select<'s>(
        &self,
        root: &'s ArchivedRoot,
        seat: &Seat<'_>,
        is_wanted: impl Fn(&ArchivedSieve) -> bool,
    ) -> impl Iterator<Item = &'s ArchivedOrder> {
        let numbers = self.0[seat.directives[0] as usize..seat.directives[1] as usize].iter().map(|&at| at as usize);
        let wanted = numbers.filter(move |&number| is_wanted(&root.inventory.gists[number].concerns));
        wanted.map(|number| &root.inventory.directives[number].order)
    }

    /// All but the rules.
    #[inline]
    pub(super) fn orders<'s>(
        &self,
        root: &'s ArchivedRoot,
        seat: &Seat<'_>,
    ) -> impl Iterator<Item = &'s ArchivedOrder> {
        self.select(root, seat, |concerns| !concerns.meets(Sieve::ANY))
    }

    /// Those that meet the sieve, by priority.
    #[inline]
    pub(super) fn rules<'s>(
        &self,
        root: &'s ArchivedRoot,
        seat: &Seat<'_>,
        sieve: Sieve,
    ) -> impl Iterator<Item = &'s ArchivedRule> {
        let orders = self.select(root, seat, move |concerns| concerns.meets(sieve));
        orders.filter_map(|order| if let ArchivedOrder::Rule(rule) = order { Some(rule) } else { None })
    }

    /// Those for an ad in this style. A later one overrides.
    pub(super) fn interactions<'s>(
        &self,
        root: &'s ArchivedRoot,
        seat: &Seat<'_>,
        style: Option<u16>,
    ) -> impl Iterator<Item = &'s ArchivedInteraction> {
        self.orders(root, seat).filter_map(move |order| match order {
            ArchivedOrder::Interaction(interaction) if interaction.is_for(style) => Some(interaction),
            _ => None,
        })
    }
}

impl<'s> Seat<'s> {
    pub(super) fn settings(&self) -> Option<&'s ArchivedSlotSettings> {
        self.slot.settings.as_deref()
    }

    pub(super) fn has_page_rules(&self) -> bool {
        self.settings().is_some_and(|settings| !settings.unique.is_empty() || !settings.rivalries.is_empty())
    }

    /// Best first.
    pub(super) fn styles(&self) -> impl Iterator<Item = u16> {
        let all = self.settings().into_iter().flat_map(|settings| settings.styles.iter()).enumerate();
        all.filter(|(at, _)| self.open_styles & 1 << at != 0).map(|(_, style)| style.to_native())
    }
}

/// The matches of the groups that have been searched, since slots share those of the places above them.
#[derive(Default)]
struct Searched {
    groups: SmallVec<[(u32, [usize; 2]); 8]>,
    directives: SmallVec<[u32; 16]>,
}

impl<'s> Page<'s, '_, '_> {
    /// Finds the request's seats, and puts them in the order that they are filled in.
    #[inline]
    pub(super) fn survey(&mut self, scratch: &mut Scratch, warnings: &mut Warnings) {
        let (mut searched, mut has_settings) = (Searched::default(), false);
        let is_choosy = !self.request.visitor.hidden.is_empty() || self.request.wishes.is_some();
        for (requested, wanted) in self.request.slots.iter().enumerate() {
            let Some(position) = resolve::slot(self.root, wanted, warnings) else { continue };
            let (slot, position) = (&self.root.slots[position], position as u32);
            let mut seat = Seat {
                slot,
                position,
                requested,
                count: wanted.count,
                directives: [0; 2],
                open_styles: 0,
                is_choosy,
                coming: Sieve::default(),
            };
            if let Some(settings) = seat.settings() {
                self.furnish(&mut seat, settings, &mut searched, scratch);
                has_settings = true;
            }
            if self.is_preload {
                seat.coming = self.coming_rules(&seat, scratch);
                seat.count = slot.preload().map_or(0, |preload| preload.ads.to_native());
                (seat.count == 0).then(|| warnings.add(format_args!("slot `{}` has no `preload`", slot.id)));
            }
            self.seats.push(seat);
        }
        if has_settings {
            self.seats.sort_by_key(|seat| std::cmp::Reverse(seat.settings().map_or(0, |it| it.precedence.to_native())));
            self.is_rearranged = !self.seats.is_sorted_by_key(|seat| seat.requested);
        }
    }

    fn furnish(
        &mut self,
        seat: &mut Seat<'s>,
        settings: &ArchivedSlotSettings,
        searched: &mut Searched,
        scratch: &mut Scratch,
    ) {
        let (inventory, first) = (&self.root.inventory, self.in_force.0.len());
        for group in settings.groups.iter().map(|group| group.to_native()) {
            let known = searched.groups.iter().find(|(known, _)| *known == group).map(|&(_, part)| part);
            let [start, end] = known.unwrap_or_else(|| {
                let (start, matches) =
                    (searched.directives.len(), self.root.matcher.matches(inventory.group(group), self.terms, scratch));
                // All are fetched before any is looked at, and kept without a branch that could not be predicted.
                let numbers = matches.map(|entry| entry - inventory.first_directive.to_native());
                searched.directives.extend(numbers.inspect(|&number| prefetch(&inventory.gists, number as usize)));
                let (all, mut kept) = (&mut searched.directives[start..], 0);
                for at in 0..all.len() {
                    all[kept] = all[at];
                    kept += usize::from(self.is_in_force(all[at] as usize));
                }
                searched.directives.truncate(start + kept);
                searched.groups.push((group, [start, searched.directives.len()]));
                [start, searched.directives.len()]
            });
            self.in_force.0.extend_from_slice(&searched.directives[start..end]);
        }
        if settings.groups.len() > 1 {
            self.in_force.0[first..].sort_unstable();
        }
        seat.directives = [first, self.in_force.0.len()].map(|at| at as u32);
        let version = || self.request.value_of(SDK_VERSION).and_then(|text| Kind::Version.read(AttributeId(0), text));
        for (at, style) in settings.styles.iter().enumerate() {
            let least = self.snapshot.style(style.to_native()).min_sdk;
            seat.open_styles |= u16::from(least == 0 || version().is_some_and(|version| version.0 >= least)) << at;
        }
        seat.is_choosy |= self.in_force.0.len() > first || !settings.styles.is_empty() || seat.has_page_rules();
    }

    #[cold]
    fn coming_rules(&self, seat: &Seat<'s>, scratch: &mut Scratch) -> Sieve {
        let (inventory, mut sieve) = (&self.root.inventory, Sieve::default());
        let end = self.now.second.plus(seat.slot.preload().map_or(0, |preload| preload.lifetime_seconds.into()));
        for group in seat.settings().iter().flat_map(|settings| settings.groups.iter()) {
            for entry in self.root.matcher.matches(inventory.group(*group), self.terms, scratch) {
                let gist = &inventory.gists[(entry - inventory.first_directive.to_native()) as usize];
                let schedule = &inventory.schedules[gist.schedule.to_native() as usize];
                let is_off = matches!(self.admit_schedule(schedule), Err(Reason::NotStarted | Reason::OutsideDaypart));
                (is_off && schedule.start.get() < end).then(|| gist.concerns.add_to(&mut sieve));
            }
        }
        sieve
    }

    #[inline]
    fn is_in_force(&self, number: usize) -> bool {
        let (inventory, gist) = (&self.root.inventory, &self.root.inventory.gists[number]);
        let suits_lists = |it: &ArchivedDirective| self.request.visitor.is_unsure_of(&it.lists) == it.is_for_unknown;
        inventory.schedules[gist.schedule.to_native() as usize].is_open(self.now)
            & (!gist.has_lists || suits_lists(&inventory.directives[number]))
    }
}
