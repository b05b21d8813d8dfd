//! What becomes of each campaign in live traffic, worked out from logged decisions.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::page::Page;
use super::{Circumstances, Decider, Standing, resolve};
use crate::budget::ArchivedPacing;
use crate::enrich::Knowledge;
use crate::log::LoggedDecision;
use crate::reason::Reason;
use crate::request::Visitor;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::groups_of;

/// Requests are counted by their weights, so these are estimates.
pub struct Funnels<'s> {
    snapshot: &'s Snapshot,
    unavailable: &'s [bool],
    decider: Decider,
    /// By slot: how many were logged, and how many those stand for.
    requests: Vec<(u32, f64)>,
    /// By campaign, for the requests that it matched. `None` is that it served.
    outcomes: HashMap<u32, BTreeMap<Option<Reason>, f64>>,
}

impl<'s> Funnels<'s> {
    pub fn new(snapshot: &'s Snapshot, knowledge: &'s Knowledge) -> Funnels<'s> {
        let requests = vec![(0, 0.0); snapshot.root().slots.len()];
        Funnels {
            snapshot,
            unavailable: &knowledge.unavailable,
            decider: Decider::default(),
            requests,
            outcomes: HashMap::new(),
        }
    }

    /// The log says who won. The others get the reason that would keep them out as things stand.
    pub fn add(&mut self, logged: &LoggedDecision<'_>, Standing { mut user, mut ledger, billing, now }: Standing<'_>) {
        let (root, mut request, weight) = (self.snapshot.root(), logged.request(), logged.sample.share().recip());
        let visitor = Visitor { unavailable: self.unavailable, ..std::mem::take(&mut request.visitor) };
        let mut warnings = self.decider.resolve(self.snapshot, &request).warnings;
        let now = self.snapshot.calendar().moment(now);
        let mut page = Page::new(
            self.snapshot,
            &visitor,
            None,
            Circumstances { user: user.as_mut(), funds: &mut ledger, billing, now },
        );
        for (requested, (wanted, logged)) in request.slots.iter().zip(&logged.slots).enumerate() {
            let Some(position) = resolve::slot(root, wanted, &mut warnings) else { continue };
            self.requests[position].0 += 1;
            self.requests[position].1 += weight;
            let mut matches = Vec::new();
            for group in groups_of(position) {
                root.matcher.matches(group, &self.decider.terms, &mut self.decider.search).append_to(&mut matches);
            }
            matches.sort_unstable();
            matches.dedup();
            let winners: Vec<_> = logged.ads.iter().map(|labels| labels.unpack().campaign).collect();
            let has_won = |&entry: &u32| winners.contains(&root.campaigns[entry as usize].id.as_str());
            let has_room = page.vacancies(&root.slots[position], wanted.count) > winners.len();
            let last_winner = matches.iter().copied().rfind(has_won).unwrap_or(0);
            for entry in matches.iter().copied() {
                let was_offered = has_room || root.campaigns[entry as usize].end_of_ties <= last_winner;
                let reason = (!has_won(&entry)).then(|| loss(&mut page, position, entry, was_offered));
                *self.outcomes.entry(entry).or_default().entry(reason).or_default() += weight;
            }
            matches.into_iter().filter(has_won).for_each(|entry| page.push(position as u32, requested, entry, 0));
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

fn loss(page: &mut Page<'_, '_>, position: usize, entry: u32, was_offered: bool) -> Reason {
    let slot = &page.root.slots[position];
    if let Err(refusal) = page.admit(slot, entry).and(page.admit_slot(slot)) {
        return refusal.reason;
    }
    let campaign = &page.root.campaigns[entry as usize];
    match page.fund(entry) {
        Err(shortfall) => shortfall.reason(),
        Ok(()) if !was_offered => Reason::Outranked,
        // What kept it out then has passed, so it is one of the rules that come and go.
        Ok(()) if campaign.share.is_some() => Reason::OutsideShare,
        Ok(()) if !matches!(campaign.pacing, ArchivedPacing::Asap) => Reason::AheadOfPace,
        Ok(()) if !campaign.limits().is_empty() => Reason::BudgetReached,
        Ok(()) if !campaign.caps().is_empty() => Reason::FrequencyCap,
        Ok(()) => Reason::Outranked,
    }
}
