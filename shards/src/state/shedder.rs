//! Refuses the least valuable ad requests while the shard's queue is too long.

use std::time::Duration;

use adshard_engine::auction::Auction;
use adshard_engine::decision::Decision;
use adshard_engine::request::AdRequest;
use hashbrown::HashMap;
use rand::{Rng, RngExt};

/// A queue that is long for less than this is a burst, unless it goes on growing.
const PATIENCE: Duration = Duration::from_millis(100);
const LEAST_ADMITTED: f32 = 0.02;
const RECENT: usize = 32;
/// One in this many decisions is learnt from.
const LEARNT: u8 = 32;
const MEMORY: f32 = 0.98;

#[derive(Default)]
pub(crate) struct Shedder {
    /// The share that is refused.
    pub share: f32,
    pub delay: Duration,
    too_long_for: Duration,
    /// The effective CPM that a request for each slot has been worth.
    worths: HashMap<String, f32>,
    /// Those of the last requests, while any are refused.
    recent: Vec<f32>,
    threshold: f32,
}

impl Shedder {
    /// Call this every few milliseconds, with how long requests have had to wait since the last call.
    pub(crate) fn observe(&mut self, delay: Duration, target: Duration, elapsed: Duration) {
        let is_running_away = self.delay > target && delay > self.delay.max(target * 2);
        self.delay = delay;
        self.too_long_for = match delay > target {
            true if is_running_away => PATIENCE * 2,
            true => (self.too_long_for + elapsed).min(PATIENCE * 2),
            false => self.too_long_for.saturating_sub(elapsed / 4),
        };
        // The share follows the delay and has no memory, so that the queue is never refused empty.
        let is_shedding = delay > target && self.too_long_for >= PATIENCE;
        self.share = if is_shedding { 1.0 - target.div_duration_f32(delay).powf(1.5).max(LEAST_ADMITTED) } else { 0.0 };
        if self.share == 0.0 {
            (self.recent, self.threshold) = (Vec::new(), 0.0);
        }
    }

    #[inline]
    pub(super) fn sheds(&mut self, request: &AdRequest<'_>, rng: &mut impl Rng) -> bool {
        self.share > 0.0 && self.is_among_least(request, rng)
    }

    fn is_among_least(&mut self, request: &AdRequest<'_>, rng: &mut impl Rng) -> bool {
        let can_wait = request.visitor.is_test || request.wishes().is_preload;
        let slots = request.slots.iter().filter(|_| !can_wait);
        // The draw decides among equals.
        let worth =
            (slots.filter_map(|slot| self.worths.get(&*slot.id)).sum::<f32>() + 1e-6) * rng.random_range(1.0..1.05);
        self.recent.push(worth);
        if self.recent.len() == RECENT {
            self.threshold =
                *self.recent.select_nth_unstable_by((self.share * RECENT as f32) as usize, f32::total_cmp).1;
            self.recent.clear();
        }
        worth < self.threshold
    }

    #[inline]
    pub(super) fn learn(&mut self, id: u128, decision: &Decision<'_>, auction: Option<&Auction<'_>>) {
        for slot in decision.slots.iter().take_while(|_| ((id >> 120) as u8).is_multiple_of(LEARNT)) {
            let served = decision.served().filter(|served| served.requested() == slot.seat.requested);
            let worth = served.map(|served| Decision::worth(served, auction).nanos() as f32 / 1e9).sum::<f32>();
            let known = self.worths.entry_ref(slot.seat.slot.id.as_str()).or_insert(worth);
            *known = *known * MEMORY + worth * (1.0 - MEMORY);
        }
    }
}

#[cfg(test)]
mod tests {
    use adshard_engine::request::SlotRequest;
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_burst_is_borne_and_a_lasting_queue_costs_the_cheapest_slot_first() {
        let [target, long, step] = [20, 25, 10].map(Duration::from_millis);
        let mut shedder =
            Shedder { worths: [("cheap".into(), 0.1), ("dear".into(), 5.0)].into(), ..Shedder::default() };
        (0..9).for_each(|_| shedder.observe(long, target, step));
        assert_eq!(shedder.share, 0.0);
        shedder.observe(long, target, step);
        let (rng, mut refused) = (&mut rand::rngs::StdRng::seed_from_u64(1), [0, 0]);
        for nth in 0..20_000 {
            let slots = [SlotRequest { id: ["cheap", "dear"][nth % 2].into(), count: 1 }].into_iter().collect();
            refused[nth % 2] += usize::from(shedder.sheds(&AdRequest { slots, ..AdRequest::default() }, rng));
        }
        assert!((5400..6400).contains(&refused[0]) && refused[1] == 0, "{refused:?}");
        shedder.observe(Duration::ZERO, target, step);
        assert_eq!(shedder.share, 0.0);
    }
}
