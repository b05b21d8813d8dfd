//! What the outside checks must be asked before a request is decided.

use super::page::Page;
use super::{Circumstances, Decider, Resolved, Standing, Warnings};
use crate::budget::Trial;
use crate::inventory::checks::Question;

/// Any further campaigns of one check are not asked about, and do not serve.
const MAX_CAMPAIGNS: usize = 256;

impl Decider {
    /// One for each check with a campaign that could serve. None has its answer yet.
    pub fn questions(&mut self, resolved: &Resolved<'_, '_, '_>, standing: Standing<'_>) -> Vec<Question> {
        let (Standing { mut user, ledger, billing, now }, &Resolved { snapshot, request, .. }) = (standing, resolved);
        let (root, funds, now) = (snapshot.root(), &mut Trial::of(ledger), snapshot.calendar().moment(now));
        let mut page =
            Page::new(snapshot, (request, &self.reading), Circumstances { user: user.as_mut(), funds, billing, now });
        page.survey(&mut self.filler.search, &mut Warnings::default());
        let open = Vec::from_iter(page.seats.iter().map(|&seat| page.open(seat)).filter(|it| page.has_room(it)));
        let could_serve = |&entry: &u32| {
            open.iter()
                .any(|filling| root.is_booked(entry, filling.seat.position) && page.admit(filling, entry).is_ok())
        };
        let question = |check| {
            let matches = root.matcher.matches(root.inventory.group(check as u32), page.terms, &mut self.filler.search);
            let campaigns = Vec::from_iter(matches.filter(could_serve).take(MAX_CAMPAIGNS));
            (!campaigns.is_empty()).then(|| Question { check, campaigns, answer: Err(String::new()) })
        };
        (0..root.inventory.checks.len()).filter_map(question).collect()
    }
}
