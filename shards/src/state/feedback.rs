//! Hides an ad, its advertiser or its category from the user who asks.

use adshard_engine::device::User;
use adshard_engine::event::{Beacon, Claims, Metric};
use adshard_engine::fold;
use adshard_engine::marks::Facet;
use adshard_engine::notes::{Note, Subject};
use adshard_engine::time::Second;
use adshard_net::event_url;
use adshard_net::server::Reply;
use http::StatusCode;

use super::{Answer, Change, State};

/// Beyond this, the one that would end first gives way.
const MAX_HIDDEN: usize = 200;

impl State {
    /// The claims' redirect has the names of the ad, its advertiser and its category.
    pub(super) fn hide(&mut self, claims: &Claims<'_>, query: &str, now: Second) -> Answer {
        let wanted = event_url::parameter(query, "hide=").unwrap_or("ad");
        let Some(at) = Facet::HIDEABLE.iter().position(|(name, _)| *name == wanted) else {
            return Answer::bad_request("`hide` is `ad`, `advertiser` or `category`");
        };
        let name = |at| claims.redirect.split('\n').nth(at).unwrap_or_default();
        // If it has no such thing, the user at least never sees this ad again.
        let at = if name(at).trim().is_empty() { 0 } else { at };
        let (facet, name) = (Facet::HIDEABLE[at].1, if at == 0 { name(at).into() } else { fold(name(at)) });
        let lasts = self.live.snapshot.root().inventory.feedback_seconds.as_ref().map(|all| all[at].to_native());
        let Some((key, lasts)) = claims.user.zip(lasts).filter(|_| claims.expires != Claims::OF_A_TEST) else {
            return Answer::Now(Reply::NoContent);
        };
        let (user, subject) = (User { partition: claims.ad.partition, key }, Subject::Hidden { facet, name: &name });
        let hidden = Note::read_all(self.counts.notes.of(user), now)
            .filter(|note| matches!(note.subject, Subject::Hidden { .. }));
        let (is_new, mut notes) = (hidden.clone().all(|note| note.subject != subject), Vec::new());
        if let Some(first) =
            hidden.clone().min_by_key(|note| note.until).filter(|_| is_new && hidden.count() >= MAX_HIDDEN)
        {
            Note { until: now, ..first }.write(&mut notes);
        }
        Note { subject, until: now.plus(lasts) }.write(&mut notes);
        match self.change(&[(user, Change::Notes(notes))], now) {
            Ok(batch) => {
                is_new.then(|| self.tally_now(claims.labels, Metric::Beacon(Beacon::Hide), 1, now));
                Answer::Committed(batch, Reply::NoContent)
            }
            Err(error) => Answer::Now(Reply::error(StatusCode::SERVICE_UNAVAILABLE, &error.to_string())),
        }
    }
}
