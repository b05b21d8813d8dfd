//! Remembers which events were counted, at about one bit per served ad.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use roaring::RoaringBitmap;

use super::{AdId, Epoch, EventKind};
use crate::time::Second;

/// Serials are forgotten in runs of `1 << RUN_BITS`, the span of one roaring container.
const RUN_BITS: u32 = 16;

/// The counted events of one partition.
#[derive(Default)]
pub struct SeenEvents {
    runs: BTreeMap<(Epoch, u64), Run>,
}

#[derive(Default)]
struct Run {
    impressions: RoaringBitmap,
    clicks: RoaringBitmap,
    /// When the last token that was counted here expires. After that none of them can be repeated.
    expires: Second,
}

impl SeenEvents {
    /// Returns whether the event is new. Its token must not have expired.
    pub fn insert(&mut self, ad: AdId, kind: EventKind, expires: Second) -> bool {
        let run = self.runs.entry((ad.epoch, ad.serial >> RUN_BITS)).or_default();
        run.expires = run.expires.max(expires);
        let serials = match kind {
            EventKind::Impression => &mut run.impressions,
            EventKind::Click => &mut run.clicks,
        };
        serials.insert((ad.serial % (1 << RUN_BITS)) as u32)
    }

    pub fn has_impression(&self, ad: AdId) -> bool {
        let run = self.runs.get(&(ad.epoch, ad.serial >> RUN_BITS));
        run.is_some_and(|run| run.impressions.contains((ad.serial % (1 << RUN_BITS)) as u32))
    }

    pub fn forget_expired(&mut self, now: Second) {
        self.runs.retain(|_, run| run.expires > now);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.put_u32_le(self.runs.len() as u32);
        for (&(epoch, number), run) in &self.runs {
            out.put_u32_le(epoch.0);
            out.put_u64_le(number);
            out.put_u32_le(run.expires.0);
            for serials in [&run.impressions, &run.clicks] {
                serials.serialize_into(&mut *out).expect("writing to memory cannot fail");
            }
        }
    }

    pub fn read(bytes: &mut &[u8]) -> Option<SeenEvents> {
        let count = bytes.try_get_u32_le().ok()?;
        let run = |_| {
            let key = (Epoch(bytes.try_get_u32_le().ok()?), bytes.try_get_u64_le().ok()?);
            let expires = Second(bytes.try_get_u32_le().ok()?);
            let mut serials = || RoaringBitmap::deserialize_from(&mut *bytes).ok();
            Some((key, Run { expires, impressions: serials()?, clicks: serials()? }))
        };
        Some(SeenEvents { runs: (0..count).map(run).collect::<Option<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::partition::Partition;

    fn ad(epoch: u32, serial: u64) -> AdId {
        AdId { partition: Partition::new(7).unwrap(), epoch: Epoch(epoch), serial }
    }

    #[test]
    fn an_event_is_new_once_for_each_kind_and_epoch() {
        let mut seen = SeenEvents::default();
        let events = [(1, 5, EventKind::Impression), (1, 5, EventKind::Click), (2, 5, EventKind::Click)];
        for expected in [true, false] {
            for (epoch, serial, kind) in events.into_iter().chain([(1, 5 + (1 << 32), EventKind::Click)]) {
                assert_eq!(seen.insert(ad(epoch, serial), kind, Second(100)), expected);
            }
        }
    }

    #[test]
    fn an_event_is_remembered_until_its_token_expires() {
        let mut seen = SeenEvents::default();
        seen.insert(ad(1, 1), EventKind::Click, Second(200));
        seen.insert(ad(1, 2), EventKind::Click, Second(100));
        seen.forget_expired(Second(199));
        assert!(!seen.insert(ad(1, 1), EventKind::Click, Second(200)));
        seen.forget_expired(Second(200));
        assert!(seen.runs.is_empty());
    }
}
