//! What a shard has counted since it started, by slot and by DSP, for metrics.

use adshard_engine::event::{Event, EventKind, Metric, PackedLabels};
use adshard_engine::snapshot::layout::ArchivedRoot;
use hashbrown::HashMap;

pub type ByName = HashMap<String, Vec<(Metric, u128)>>;

#[derive(Clone, Default)]
pub struct Totals {
    pub slots: ByName,
    pub dsps: ByName,
    pub(super) spend: u128,
    /// Filled requests and further ads, by the slot's position in the live snapshot. That needs no name looked up.
    served: Vec<[u64; 2]>,
}

fn add(all: &mut ByName, name: &str, counts: impl Iterator<Item = (Metric, u128)>) {
    let known = all.entry_ref(name).or_default();
    for (metric, count) in counts {
        match known.iter_mut().find(|(known, _)| *known == metric) {
            Some((_, sum)) => *sum += count,
            None => known.push((metric, count)),
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, labels: PackedLabels<'_>, counts: impl Iterator<Item = (Metric, u128)> + Clone) {
        let labels = labels.unpack();
        if !labels.slot.is_empty() {
            add(&mut self.slots, labels.slot, counts.clone().filter(|(metric, _)| !metric.is_of_bidding()));
        }
        if !labels.dsp.is_empty() {
            add(&mut self.dsps, labels.dsp, counts);
        }
    }

    pub(super) fn add_event(&mut self, event: &Event<'_>) {
        let metric = if event.kind == EventKind::Click { Metric::Clicks } else { Metric::Impressions };
        let spend = if event.is_billed { event.price.into() } else { 0 };
        self.spend += spend;
        self.add(event.labels, [(metric, 1), (Metric::Spend, spend)].into_iter());
    }

    #[inline]
    pub(super) fn add_served(&mut self, slot: u32, metric: Metric, count: u64) {
        if self.served.len() <= slot as usize {
            self.served.resize(slot as usize + 1, [0; 2]);
        }
        self.served[slot as usize][usize::from(metric != Metric::Filled)] += count;
    }

    /// Call this before the snapshot changes, and before they are read.
    pub(super) fn name_slots(&mut self, root: &ArchivedRoot) {
        for (counts, slot) in self.served.drain(..).zip(root.slots.iter()).filter(|(counts, _)| *counts != [0; 2]) {
            add(
                &mut self.slots,
                &slot.id,
                [Metric::Filled, Metric::FurtherAds].into_iter().zip(counts.map(u128::from)),
            );
        }
    }
}
