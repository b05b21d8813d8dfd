//! Whether an ad may share the page with those that are on it.

use smallvec::SmallVec;

use super::admit::{Refusal, may_repeat};
use super::page::{Filling, Page};
use super::seat::Seat;
use crate::marks::{Mark, NO_MARK, Traits};
use crate::reason::Reason;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedRoot};

/// What an ad has taken under one page rule.
#[derive(Clone, Copy)]
struct Claim {
    mark: Mark,
    rule: u32,
    /// Its campaign's entry. A bid has none.
    owner: Option<u32>,
}

#[derive(Clone, Default)]
pub(super) struct Company {
    unique: Vec<Claim>,
    rivalries: Vec<Claim>,
    /// Those of all winning bids.
    pub bid_marks: Vec<Mark>,
    pub has_exclusive: bool,
}

/// Each page rule of the seat's that names the ad's advertiser among competitors, with that name.
fn rivalries(root: &ArchivedRoot, seat: &Seat<'_>, traits: &Traits<'_>) -> SmallVec<[(u32, Mark); 4]> {
    let (all, mut found) = (&root.inventory.competitors, SmallVec::new());
    let Some(rules) = seat.settings().map(|settings| &settings.rivalries).filter(|rules| !rules.is_empty()) else {
        return found;
    };
    for mark in traits.advertisers() {
        let named = all[all.partition_point(|known| known.0 < *mark)..].iter().take_while(|known| known.0 == *mark);
        found.extend(
            named.filter(|known| rules.binary_search(&known.1).is_ok()).map(|known| (known.1.to_native(), *mark)),
        );
    }
    found
}

#[inline]
fn unique<'a>(seat: &Seat<'a>, traits: &'a Traits<'_>) -> impl Iterator<Item = (u32, Mark)> + use<'a> {
    let (rules, traits) = (seat.settings().map_or(&[][..], |settings| &settings.unique), *traits);
    rules.iter().map(move |rule| (rule.0.to_native(), traits.of(&rule.1))).filter(|&(_, mark)| mark != NO_MARK)
}

impl Company {
    pub(super) fn add(&mut self, root: &ArchivedRoot, seat: &Seat<'_>, traits: &Traits<'_>, owner: Option<u32>) {
        self.unique.extend(unique(seat, traits).map(|(rule, mark)| Claim { mark, rule, owner }));
        self.rivalries.extend(rivalries(root, seat, traits).into_iter().map(|(rule, mark)| Claim {
            mark,
            rule,
            owner,
        }));
    }
}

impl<'s> Page<'s, '_, '_> {
    /// By the page rules. `owner` is `None` for a bid.
    pub(super) fn admit_company(
        &self,
        filling: &Filling<'s>,
        traits: &Traits<'_>,
        owner: Option<u32>,
    ) -> Result<(), Refusal<'s>> {
        let (seat, Company { unique: taken, rivalries: present, .. }) = (&filling.seat, &self.company);
        let refuse =
            |reason, claim: &Claim| Err(Refusal::by(reason, &self.root.inventory.page_rules[claim.rule as usize]));
        // Preloaded ads are shown one at a time, and a fallback is there to fill what is left.
        let is_exempt = owner.is_some_and(|entry| {
            filling.joining.is_none() && may_repeat(filling, entry, self.snapshot.campaign(entry))
        });
        if self.is_preload {
            return Ok(());
        }
        for (rule, mark) in unique(seat, traits).filter(|_| !is_exempt) {
            let is_own = |claim: &Claim| filling.joining.is_some() && claim.owner == owner;
            if let Some(claim) = taken.iter().find(|claim| claim.mark == mark && claim.rule == rule && !is_own(claim)) {
                return refuse(Reason::Duplicate, claim);
            }
        }
        let own = if present.is_empty() { SmallVec::new() } else { rivalries(self.root, seat, traits) };
        let is_rival =
            |claim: &&Claim| own.iter().any(|it| it.0 == claim.rule) && !own.contains(&(claim.rule, claim.mark));
        present.iter().find(is_rival).map_or(Ok(()), |claim| refuse(Reason::Competitor, claim))
    }

    /// Of a campaign, if it or one on the page is exclusive.
    pub(super) fn admit_category(&self, entry: u32, campaign: &ArchivedCampaign) -> Result<(), Reason> {
        let mut others = self.ads.iter().filter(|ad| ad.place.campaign != entry).map(|ad| ad.campaign);
        let is_excluded = others
            .any(|other| (other.exclusive || campaign.exclusive) && other.category() == campaign.category())
            || campaign.exclusive && self.company.bid_marks.contains(campaign.category());
        if is_excluded && !self.is_preload { Err(Reason::CategoryExclusion) } else { Ok(()) }
    }

    pub(super) fn admit_categories_of_bid(&self, marks: &[Mark]) -> Result<(), Reason> {
        let is_excluded = self.ads.iter().any(|ad| ad.campaign.exclusive && marks.contains(ad.campaign.category()));
        if is_excluded && !self.is_preload { Err(Reason::CategoryExclusion) } else { Ok(()) }
    }
}
