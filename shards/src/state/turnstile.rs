//! What all shards' doors share: the signatures that were used, and what is left of each rate limit.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use adshard_engine::time::Second;
use adshard_net::envelope::{MAX_SKEW_SECONDS, Signed};
use hashbrown::{HashMap, HashSet};

/// So many that two shards seldom want the same one.
const STRIPES: usize = 256;
/// In each stripe, for each second that they were signed in.
const MAX_SIGNATURES: usize = 2048;
const MAX_LEASE: u32 = 256;

pub struct Turnstile(Box<[Mutex<Stripe>]>);

#[derive(Default)]
struct Stripe {
    signatures: BTreeMap<Second, HashSet<u64>>,
    /// By limit: the end of its window, and how much of that has been leased.
    leased: HashMap<u64, (u32, u32)>,
}

impl Default for Turnstile {
    fn default() -> Turnstile {
        Turnstile((0..STRIPES).map(|_| Mutex::default()).collect())
    }
}

impl Turnstile {
    fn stripe(&self, key: u64) -> MutexGuard<'_, Stripe> {
        self.0[key as usize % STRIPES].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether it is new. `None` if there is no room to remember it.
    pub(super) fn remember(&self, Signed { fingerprint, at }: Signed, now: Second) -> Option<bool> {
        let all = &mut self.stripe(fingerprint).signatures;
        while let Some(oldest) = all.first_entry().filter(|oldest| oldest.key().plus(MAX_SKEW_SECONDS + 1) < now) {
            oldest.remove();
        }
        Some(all.entry(at).or_default()).filter(|seen| seen.len() < MAX_SIGNATURES).map(|seen| seen.insert(fingerprint))
    }

    /// Some of the `most` requests of the window that ends then: fewer as it runs out, so that little is stranded.
    pub(super) fn lease(&self, limit: u64, end: u32, most: u32, shards: usize) -> u32 {
        let mut stripe = self.stripe(limit);
        let window = stripe.leased.entry(limit).or_default();
        *window = (*window).max((end, 0));
        let lease = most.saturating_sub(window.1).div_ceil(16 * shards as u32).min(MAX_LEASE);
        window.1 += lease;
        lease
    }
}
