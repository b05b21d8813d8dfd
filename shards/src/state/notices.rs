//! The record of billing notices: which are owed, and how each attempt to deliver one went.

use adshard_engine::auction::notices::Delivery;
use adshard_engine::event::{AdId, Entry, PackedLabels};
use adshard_engine::time::Second;

use super::State;

impl State {
    /// Call this once its impression has been appended.
    pub(super) fn owe(&mut self, ad: AdId, now: Second) {
        if self.counts.notices.bytes() > self.setup.user_bytes {
            self.record_delivery(ad, Delivery::Abandoned, 0, now);
        } else {
            self.owed.push_back((self.batches.commit(), ad));
        }
    }

    pub(crate) fn record_delivery(&mut self, ad: AdId, delivery: Delivery, status: u16, now: Second) {
        if let Some(labels) = self.counts.notices.get(ad).map(|notice| notice.labels.clone()) {
            let at = self.live.snapshot.calendar().moment(now);
            self.apply(&Entry::Notice { ad, at, labels: PackedLabels(&labels), delivery, status });
        }
    }
}
