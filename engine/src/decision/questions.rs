//! What the outside checks must be asked before a request is decided.

use super::{Decider, Resolved};
use crate::inventory::checks::Question;

/// Any further campaigns of one check are not asked about, and do not serve.
const MAX_CAMPAIGNS: usize = 256;

impl Decider {
    /// One for each check with a campaign that matches the request. None has its answer yet.
    pub fn questions(&mut self, &Resolved { snapshot, request, .. }: &Resolved<'_, '_, '_>) -> Vec<Question> {
        let (root, mut questions) = (snapshot.root(), Vec::new());
        let slots = || request.slots.iter().filter_map(|wanted| root.find_slot(&wanted.id));
        let slots = smallvec::SmallVec::<[_; 16]>::from_iter(slots().map(|slot| slot as u32));
        for check in 0..root.inventory.checks.len() {
            let matches =
                root.matcher.matches(root.inventory.group(check as u32), &self.terms, &mut self.filler.search);
            let booked = matches.filter(|&entry| slots.iter().any(|&slot| root.is_booked(entry, slot)));
            let campaigns = Vec::from_iter(booked.take(MAX_CAMPAIGNS));
            questions.extend((!campaigns.is_empty()).then(|| Question {
                check,
                campaigns,
                answer: Err(String::new()),
            }));
        }
        questions
    }
}
