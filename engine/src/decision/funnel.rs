//! What becomes of each campaign in live traffic, worked out from logged decisions.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::invite::slot_rng;
use super::page::{Filling, Page};
use super::{Circumstances, Decider, Standing};
use crate::budget::{ArchivedPacing, Trial};
use crate::enrich::Knowledge;
use crate::log::LoggedDecision;
use crate::reason::Reason;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::groups_of;

/// Requests are counted by their weights, so these are estimates.
pub struct Funnels<'s> {
    snapshot: &'s Snapshot,
    unavailable: &'s [bool],
    decider: Decider,
    /// The one campaign that is asked about, if not all.
    only: Option<u32>,
    /// By slot: how many were logged, and how many those stand for.
    requests: Vec<(u32, f64)>,
    /// By campaign, for the requests that it matched. `None` is that it served.
    outcomes: HashMap<u32, BTreeMap<Option<Reason>, f64>>,
}

impl<'s> Funnels<'s> {
    pub fn new(snapshot: &'s Snapshot, knowledge: &'s Knowledge, only: Option<u32>) -> Funnels<'s> {
        let requests = vec![(0, 0.0); snapshot.root().slots.len()];
        Funnels {
            snapshot,
            unavailable: &knowledge.unavailable,
            decider: Decider::default(),
            only,
            requests,
            outcomes: HashMap::new(),
        }
    }

    pub fn block(&mut self, blocks: Option<std::sync::Arc<crate::blocks::Blocks>>) {
        self.decider.block(blocks);
    }

    /// Whether it is for a slot that matters here.
    pub fn wants(&self, logged: &LoggedDecision<'_>) -> bool {
        let root = self.snapshot.root();
        let mut slots = logged.slots.iter().filter_map(|slot| root.find_slot(slot.id));
        self.only.is_none_or(|entry| slots.any(|slot| root.is_booked(entry, slot as u32)))
    }

    /// The log says who won. The others get the reason that would keep them out as things stand.
    pub fn add(&mut self, logged: &LoggedDecision<'_>, Standing { mut user, ledger, billing, now }: Standing<'_>) {
        let (root, mut request, weight) = (self.snapshot.root(), logged.request(), logged.sample.share().recip());
        request.visitor.unavailable = self.unavailable;
        let mut warnings = self.decider.resolve(self.snapshot, &request).warnings;
        let (Decider { reading, filler, .. }, now) = (&mut self.decider, self.snapshot.calendar().moment(now));
        let funds = &mut Trial::of(ledger);
        let circumstances = Circumstances { user: user.as_mut(), funds, billing, now };
        let mut page = Page::new(self.snapshot, (&request, reading), circumstances);
        page.survey(&mut filler.search, &mut warnings);
        for seat in page.seats.clone() {
            let (position, logged, mut filling) =
                (seat.position as usize, &logged.slots[seat.requested], page.open(seat));
            page.find_turns(&mut filling, &mut filler.search, &mut slot_rng(0, seat.requested));
            self.requests[position].0 += 1;
            self.requests[position].1 += weight;
            let mut matches = Vec::new();
            for group in groups_of(position) {
                root.matcher.matches(group, page.terms, &mut filler.search).append_to(&mut matches);
            }
            let winners = Vec::from_iter(logged.ads.iter().map(|labels| root.find_campaign(labels.unpack().campaign)));
            let has_won = |&entry: &u32| winners.contains(&Some(entry));
            matches.retain(|entry| self.only.is_none_or(|only| only == *entry) || has_won(entry));
            matches.sort_unstable();
            matches.dedup();
            let has_room = filling.vacancies > winners.len();
            let last_winner = matches.iter().copied().rfind(has_won).unwrap_or(0);
            // By rank, so that a winner shuts out those below it, as it did then.
            for entry in matches.iter().copied() {
                let was_offered = has_room || root.campaigns[entry as usize].end_of_ties <= last_winner;
                let reason = (!has_won(&entry)).then(|| loss(&mut page, &filling, entry, was_offered));
                *self.outcomes.entry(entry).or_default().entry(reason).or_default() += weight;
                has_won(&entry).then(|| page.push(&mut filling, entry, (0, None)));
            }
        }
    }

    /// How many logged requests were for the campaign's slots, and its funnel in them. `None` is that it served.
    pub fn of(&self, entry: u32) -> (u32, BTreeMap<Option<Reason>, f64>) {
        let slots = self.snapshot.root().sources[entry as usize].slots.iter();
        let slots = slots.map(|slot| self.requests[slot.to_native() as usize]);
        let (logged, requests) = slots.fold((0, 0.0), |sum, slot| (sum.0 + slot.0, sum.1 + slot.1));
        let mut outcomes = self.outcomes.get(&entry).cloned().unwrap_or_default();
        let unmatched = requests - outcomes.values().sum::<f64>();
        outcomes.extend((unmatched >= 0.5).then_some((Some(Reason::Targeting), unmatched)));
        (logged, outcomes)
    }
}

fn loss<'s>(page: &mut Page<'s, '_, '_>, filling: &Filling<'s>, entry: u32, was_offered: bool) -> Reason {
    let of_slot = if filling.vacancies > 0 { page.admit_slot(filling) } else { Ok(()) };
    if let Err(refusal) = page.admit(filling, entry).and(of_slot) {
        return refusal.reason;
    }
    let campaign = &page.root.campaigns[entry as usize];
    let arrangement = campaign.arrangement.as_ref();
    match page.could_fund(entry) {
        Err(shortfall) => shortfall.reason(),
        Ok(()) if !was_offered => Reason::Outranked,
        // What kept it out then has passed, so it is one of the rules that come and go.
        Ok(()) if arrangement.is_some_and(|it| it.takes_several()) => Reason::IncompleteRoadblock,
        Ok(()) if arrangement.is_some_and(|it| !it.checks.is_empty()) => Reason::Ineligible,
        Ok(()) if campaign.share.is_some() => Reason::OutsideShare,
        Ok(()) if !matches!(campaign.pacing, ArchivedPacing::Asap) => Reason::AheadOfPace,
        Ok(()) if !campaign.limits().is_empty() => Reason::BudgetReached,
        Ok(()) if !campaign.caps().is_empty() => Reason::FrequencyCap,
        Ok(()) => Reason::Outranked,
    }
}
