//! Preloaded bids that compete again when a client is about to show an ad.

use adshard_engine::auction::Auction;
use adshard_engine::event::{Claims, Purpose};
use adshard_engine::preload::Standby;
use adshard_engine::time::Second;

use crate::state::{Asking, State, Traffic};

impl State {
    /// Its cache key.
    pub(super) fn seal_standby(&mut self, standby: &Standby<'_>) -> String {
        let mut key = Vec::new();
        self.tokens[0].seal(
            &self.setup.secrets.keyring,
            Purpose::Standby,
            |out| standby.write(out),
            &mut self.rng,
            &mut key,
        );
        String::from_utf8(key).unwrap_or_default()
    }

    /// Those among the request's cache keys that are this user's, and have not been shown.
    pub(super) fn enter_standbys(
        &mut self,
        Asking { live, request, user, traffic, .. }: Asking<'_, '_>,
        auction: &mut Auction<'_>,
        now: Second,
    ) {
        for (requested, key) in request.wishes().cached.iter().flat_map(|(at, keys)| keys.iter().map(|key| (*at, key)))
        {
            let standby =
                self.tokens[0].open(&self.setup.secrets.keyring, Purpose::Standby, key).and_then(Standby::read);
            let stands = |standby: &Standby<'_>| {
                user.is_some_and(|user| user.key == standby.user)
                    && now < standby.expires
                    && (standby.events_expire != Claims::OF_A_TEST || traffic == Traffic::Test)
                    && !self.counts.has_seen_impression(standby.ad)
                    && auction
                        .candidates
                        .iter()
                        .all(|other| other.bid.shelved().is_none_or(|other| other.ad != standby.ad))
            };
            if let Some(standby) = standby.filter(stands) {
                standby.enter(auction, &live.snapshot, request, (requested, key));
            }
        }
    }
}
