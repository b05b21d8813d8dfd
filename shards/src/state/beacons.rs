//! Takes beacons on whichever shard they land. They make no hop, cause no sync, and are dropped under load.

use adshard_engine::decision::Billing;
use adshard_engine::event::{Beacon, Claims, EventKind, Metric, PackedLabels, Purpose};
use adshard_engine::log::{LogEntry, LoggedBeacon};
use adshard_engine::partition::Partition;
use adshard_engine::time::Second;
use adshard_net::beacons::{self, Receipt};
use adshard_net::server::Reply;

use super::events::FORGED;
use super::{Answer, State};

/// These take a few percent of a shard's time.
const MAX_PER_SECOND: u32 = 100_000;

impl State {
    pub(super) fn take_beacon(&mut self, beacon: Beacon, partition: Partition, token: &str, now: Second) -> Answer {
        let taken = if self.sheds(now) { Some(()) } else { self.note(beacon, partition, token, now) };
        self.counters.forged_events += u64::from(taken.is_none());
        taken.map_or_else(|| Answer::bad_request(FORGED), |()| Answer::Now(Reply::NoContent))
    }

    pub(super) fn take_beacons(&mut self, body: &[u8], now: Second) -> Answer {
        let (mut receipt, batch) = match beacons::read(body) {
            Ok(batch) => (Receipt::default(), batch),
            Err(cause) => return Answer::bad_request(&cause),
        };
        for (position, sent) in batch.iter().enumerate() {
            if self.sheds(now) {
                receipt.dropped += 1;
                continue;
            }
            let of_ad = sent.read().and_then(|(beacon, partition, token)| self.note(beacon, partition, token, now));
            match of_ad.or_else(|| self.note_fallback(sent.fallback()?, now)) {
                Some(()) => receipt.accepted += 1,
                None => receipt.rejected.push(position),
            }
        }
        self.counters.forged_events += receipt.rejected.len() as u64;
        Answer::Now(Reply::ok(&receipt))
    }

    /// `None` unless the slot has a fallback.
    fn note_fallback(&mut self, slot: &str, now: Second) -> Option<()> {
        let (root, mut buffer) = (self.live.snapshot.root(), Vec::new());
        let slot = &root.slots[root.find_slot(slot)?];
        slot.settings.as_ref().filter(|settings| !settings.client_fallback.is_empty())?;
        let labels = PackedLabels::join(PackedLabels::NO_CREATIVE, [&slot.label, ""], &[], &mut buffer);
        self.tally_now(labels, Metric::Beacon(Beacon::Fallback), 1, now);
        Some(())
    }

    fn sheds(&mut self, now: Second) -> bool {
        self.beacons = (now, if self.beacons.0 == now { self.beacons.1.saturating_add(1) } else { 1 });
        let sheds =
            self.beacons.1 > MAX_PER_SECOND || self.shedder.share > 0.0 || self.batches.billing() == Billing::Stopped;
        self.counters.dropped_beacons += u64::from(sheds);
        sheds
    }

    /// `None` if the token is not an impression's of ours.
    fn note(&mut self, beacon: Beacon, partition: Partition, token: &str, now: Second) -> Option<()> {
        let purpose = Purpose::Event(EventKind::Impression, partition);
        let Claims { ad, expires, user, labels, .. } =
            Claims::read(partition, self.tokens[0].open(&self.setup.secrets.keyring, purpose, token)?)?;
        let snapshot = &*self.live.snapshot;
        let (sample, at) = (snapshot.root().settings.beacon_sample.get(), snapshot.calendar().moment(now));
        self.counters.expired_events += u64::from(now >= expires && expires != Claims::OF_A_TEST);
        // An ad has all its beacons kept or none, so that they can be compared.
        if now < expires && sample.keeps(ad.draw()) {
            self.counters.beacons += 1;
            self.tally.prepare(at, snapshot, &mut self.batches);
            self.tally.count_labels(labels, Metric::Beacon(beacon), sample.weight(&mut self.rng));
            self.log.append(&LogEntry::Beacon(LoggedBeacon { at, beacon, ad, user, sample, labels }));
        }
        Some(())
    }
}
