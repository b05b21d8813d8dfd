//! What browsers ask for besides auctions, and which pages may.

use adshard_engine::creative::ASSET_PATH;
use adshard_engine::time::Second;
use adshard_net::browser::Browser;
use adshard_net::server::Reply;
use adshard_net::{assets, cache, tag};
use http::StatusCode;
use rand::RngExt;

use super::cache::partition_of;
use super::job::not_found;
use super::{Answer, Elsewhere, Route, State, Web};

impl State {
    pub(super) fn browse(&mut self, web: &Web, now: Second) -> Result<Answer, Elsewhere> {
        let (browser, origins) = (Browser(&web.headers), &self.live.snapshot.root().exchange.origins);
        let own = self.setup.url_base.seen_from(web.local_ip).strip_prefix(browser.origin());
        if !origins.is_empty()
            && web.route != Route::Asset
            && !own.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && !browser.origin().is_empty()
            && !origins.iter().any(|origin| origin.eq_ignore_ascii_case(browser.origin()))
        {
            return Ok(Answer::Now(Reply::error(
                StatusCode::FORBIDDEN,
                "this page's origin is not in the catalog's `exchange.origins`",
            )));
        }
        let answer = match web.route {
            Route::OpenRtb | Route::Vast | Route::Tag => Answer::Auction,
            Route::Script => return Ok(Answer::Now(tag::script())),
            Route::Asset => return Ok(Answer::Now(self.asset(web))),
            Route::Preview => Answer::Now(tag::preview_page()),
            Route::Home => Answer::Now(self.setup.home_page.map_or_else(not_found, tag::page)),
            Route::Preflight => Answer::Now(browser.preflight()),
            Route::ReadCache => self.read_cache(web.uri.query().unwrap_or_default())?,
            Route::WriteCache => match self.expect_home(None).map(|()| cache::read_puts(&web.body))? {
                Ok(texts) => Answer::Now(cache::write_ids(
                    texts.iter().map(|text| self.caches[1].put(text, self.rng.random(), self.owned[0], now)),
                )),
                Err(error) => Answer::bad_request(&error.to_string()),
            },
            Route::CookieSync | Route::SetBuyerId => self.sync(web, now)?,
        };
        Ok(match answer {
            Answer::Now(reply) => Answer::Now(browser.share(reply)),
            other => other,
        })
    }

    fn asset(&self, web: &Web) -> Reply {
        let name = &web.uri.path()[ASSET_PATH.len()..];
        let missing = || Reply::error(StatusCode::NOT_FOUND, "no file was uploaded under this name");
        self.setup.assets.pin().get(name).map_or_else(missing, |file| assets::reply(name, file, &web.headers))
    }

    fn read_cache(&self, query: &str) -> Result<Answer, Elsewhere> {
        let Some((id, partition)) = cache::read_id(query).and_then(|id| Some((id, partition_of(id)?))) else {
            return Ok(Answer::bad_request("`uuid` is missing, or is not one"));
        };
        self.expect_owned(partition)?;
        let gone =
            || Reply::error(StatusCode::NOT_FOUND, "the cache has nothing under this `uuid`; it may have expired");
        Ok(Answer::Now(self.caches.iter().find_map(|cache| cache.get(id)).map_or_else(gone, cache::page)))
    }
}
