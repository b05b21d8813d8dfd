//! Credits an advertiser's conversion to a click or a view, once.

use adshard_engine::attribution::Touch;
use adshard_engine::decision::Billing;
use adshard_engine::event::{Conversion, Entry, EventKind, Purpose};
use adshard_engine::time::Second;
use adshard_net::postback::{Postback, Receipt, Trace};
use adshard_net::server::Reply;
use http::StatusCode;

use super::{Answer, Elsewhere, State};

impl State {
    pub(super) fn convert(&mut self, query: Option<&str>, body: &[u8], now: Second) -> Result<Answer, Elsewhere> {
        let postback = match Postback::read(query, body) {
            Ok(postback) => postback,
            Err(cause) => return Ok(Answer::bad_request(&cause)),
        };
        let key = self.tokens[0].open(&self.setup.secrets.keyring, Purpose::Postback, &postback.key);
        let Some(advertiser) = key.and_then(|key| self.live.snapshot.root().postback_owner(key)) else {
            return Ok(self.refuse(StatusCode::FORBIDDEN, "`key` is missing, altered or revoked"));
        };
        // A copy, so that the state is free to count it.
        let mut packed = Vec::new();
        let credited = match postback.trace() {
            Some(Trace::Nothing) => None,
            Some(Trace::Device(device)) => {
                let user = device.user(&self.setup.secrets.salt);
                self.expect_owned(user.partition)?;
                let last = self.counts.attribution.last_touch(user, advertiser, now);
                last.inspect(|(_, touch)| touch.write(&mut packed)).map(|(kind, _)| (kind, user.partition))
            }
            Some(Trace::Click(partition, token))
                if let Some(bytes) =
                    self.tokens[0].open(&self.setup.secrets.keyring, Purpose::ClickId(partition), token) =>
            {
                packed.extend_from_slice(bytes);
                self.expect_owned(partition)?;
                Some((EventKind::Click, partition))
            }
            _ => return Ok(self.refuse(StatusCode::BAD_REQUEST, "`click_id` was altered, or is not from this server")),
        };
        Ok(match credited.and_then(|(kind, partition)| Some((kind, Touch::read(partition, &mut &packed[..])?))) {
            Some((_, touch)) if touch.advertiser() != advertiser => {
                self.refuse(StatusCode::FORBIDDEN, "the click was on another advertiser's ad")
            }
            Some((after, Touch { ad, user, until, labels })) if now < until => {
                let (at, id, value) = (self.live.snapshot.calendar().moment(now), &postback.id, postback.value.nanos());
                self.credit(Conversion { ad, user, after, at, labels, id, value })
            }
            _ => {
                self.counters.unattributed_conversions += 1;
                Answer::Now(Reply::ok(&Receipt::default()))
            }
        })
    }

    fn refuse(&mut self, status: StatusCode, cause: &str) -> Answer {
        self.counters.forged_events += 1;
        Answer::Now(Reply::error(status, cause))
    }

    fn credit(&mut self, conversion: Conversion<'_>) -> Answer {
        let repeat = self.counts.attribution.is_repeat(&conversion);
        let attributed_to = Some(conversion.after.as_touch());
        let reply = Reply::ok(&Receipt { attributed_to, campaign: Some(conversion.labels.unpack().campaign), repeat });
        let is_full = !repeat && !self.counts.attribution.has_room_for_conversions();
        if is_full || self.batches.billing() == Billing::Stopped {
            self.counters.refused_events += 1;
            self.counters.user_state_full += u64::from(is_full);
            return Answer::Now(Answer::settled(reply, false));
        }
        if repeat {
            self.counters.repeated_events += 1;
        } else {
            self.counters.conversions += 1;
            self.counts.attribution.remember(&conversion);
            self.batches.append(&Entry::Conversion(conversion));
        }
        Answer::Committed(self.batches.commit(), reply)
    }
}
