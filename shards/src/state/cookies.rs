//! Cookie sync: we give a browser an ID, and keep under it what each DSP calls that browser.

use adshard_engine::device::{DeviceId, User};
use adshard_engine::exchange::ArchivedDsp;
use adshard_engine::fold;
use adshard_engine::notes::{Note, Subject};
use adshard_engine::time::Second;
use adshard_net::browser::{self, Browser};
use adshard_net::cookie_sync;
use adshard_net::server::{Body, Page, Reply};
use http::StatusCode;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Answer, Change, Elsewhere, Route, State, Web};

const MAX_BUYER_ID_BYTES: usize = 512;
const USUAL_SYNCS: u32 = 8;

impl State {
    pub(super) fn sync(&mut self, web: &Web, now: Second) -> Result<Answer, Elsewhere> {
        let (live, browser) = (self.live.clone(), Browser(&web.headers));
        let (root, query) = (live.snapshot.root(), cookie_sync::query_as_json(web.uri.query().unwrap_or_default()));
        let mut sync = match cookie_sync::read(if web.route == Route::CookieSync { &web.body } else { &query }) {
            Ok(sync) => sync,
            Err(error) => return Ok(Answer::bad_request(&error.to_string())),
        };
        sync.signals.refuses |= browser.opts_out();
        let has_consent = root.settings.privacy.admits(&sync.signals);
        let may_sync =
            |dsp: &ArchivedDsp| has_consent && dsp.sync_url.is_some() && sync.signals.allow_vendor(dsp.vendor());
        let (cookie, user) = self.browser_user(browser)?;
        let base = self.setup.url_base.seen_from(web.local_ip).to_owned();
        let page = |content_type, body, sets_cookie: bool| {
            let mut page = Page::new(StatusCode::OK, content_type, Body(body));
            page.headers.extend(browser::set_cookie(&cookie, &base).filter(|_| sets_cookie));
            Reply::Page(page)
        };
        if web.route == Route::CookieSync {
            let is_wanted = |dsp: &&ArchivedDsp| {
                may_sync(dsp) && !dsp.terms.paused && self.buyer_id(Some(user), dsp, now).is_empty()
            };
            let mut dsps = Vec::from_iter(root.exchange.dsps.iter().filter(is_wanted));
            dsps.shuffle(&mut self.rng);
            dsps.truncate(sync.limit.unwrap_or(USUAL_SYNCS) as usize);
            let body = cookie_sync::write(dsps.iter().copied(), &sync.signals, &base);
            return Ok(Answer::Now(page("application/json", body, !dsps.is_empty())));
        }
        let Some(dsp) = root.exchange.dsps.iter().find(|dsp| dsp.id == *sync.dsp && dsp.sync_url.is_some()) else {
            return Ok(Answer::bad_request("`bidder` is not a DSP with a `sync_url`"));
        };
        if sync.buyer_id.len() > MAX_BUYER_ID_BYTES {
            return Ok(Answer::bad_request(&format!("`uid` is longer than {MAX_BUYER_ID_BYTES} bytes")));
        }
        if !may_sync(dsp) {
            return Ok(Answer::Now(Reply::error(
                StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS,
                "there is no consent to keep this ID",
            )));
        }
        let (kept, mut note) = (
            if sync.buyer_id.is_empty() { 0 } else { root.settings.privacy.retention_seconds.to_native() },
            Vec::new(),
        );
        Note { subject: Subject::BuyerId { dsp: &fold(&dsp.id), id: &sync.buyer_id }, until: now.plus(kept) }
            .write(&mut note);
        Ok(match self.change(&[(user, Change::Notes(note))], now) {
            Ok(batch) => Answer::Committed(batch, page("text/plain", Vec::new(), true)),
            Err(error) => Answer::Now(Reply::error(StatusCode::SERVICE_UNAVAILABLE, &error.to_string())),
        })
    }

    /// Its cookie, or a new one that this shard owns.
    fn browser_user(&mut self, browser: Browser<'_>) -> Result<(String, User), Elsewhere> {
        if let Some(device) = DeviceId::new(browser.cookie()) {
            return Ok((browser.cookie().into(), self.owned_user(&device)?));
        }
        loop {
            let cookie = format!("{:032x}", self.rng.random::<u128>());
            if let Some(Ok(user)) = DeviceId::new(&cookie).map(|device| self.owned_user(&device)) {
                return Ok((cookie, user));
            }
        }
    }

    /// Empty if none is stored.
    pub(super) fn buyer_id(&self, user: Option<User>, of: &ArchivedDsp, now: Second) -> &str {
        let mut notes = Note::read_all(user.map_or(&[], |user| self.counts.notes.of(user)), now);
        let found = notes.find_map(|note| match note.subject {
            Subject::BuyerId { dsp, id } if dsp == fold(&of.id) => Some(id),
            _ => None,
        });
        found.unwrap_or_default()
    }
}
