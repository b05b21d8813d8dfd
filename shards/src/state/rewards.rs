//! Grants a reward once. Its callback is then owed as a billing notice is.

use adshard_engine::decision::Billing;
use adshard_engine::event::{Beacon, Claims, Entry, Metric};
use adshard_engine::time::Second;
use adshard_net::server::Reply;
use http::StatusCode;

use super::{Answer, State};

impl State {
    /// The claims' redirect is the callback, and their hold ends when the ad can have been watched.
    pub(super) fn reward(&mut self, claims: &Claims<'_>, now: Second) -> Answer {
        let &Claims { ad, expires, held_until, labels, redirect: notice, .. } = claims;
        match expires {
            _ if now < held_until => {
                return Answer::Now(Reply::error(StatusCode::TOO_EARLY, "the ad cannot have been watched yet"));
            }
            Claims::OF_A_TEST => return Answer::Now(Reply::NoContent),
            _ if now >= expires => return Answer::Now(Reply::error(StatusCode::GONE, "this reward URL has expired")),
            _ if self.batches.billing() == Billing::Stopped => {
                return Answer::Now(Answer::settled(Reply::NoContent, false));
            }
            _ => {}
        }
        if self.counts.has_seen_impression(ad) {
            self.counters.repeated_events += 1;
        } else {
            let (at, mut buffer) = (self.live.snapshot.calendar().moment(now), Vec::new());
            self.tally_now(labels, Metric::Beacon(Beacon::Reward), 1, now);
            self.apply(&Entry::Reward { ad, at, labels: labels.of_its_slot(&mut buffer), expires, notice });
            self.owe(ad, now);
        }
        Answer::Committed(self.batches.commit(), Reply::NoContent)
    }
}
