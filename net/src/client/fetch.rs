//! Fetches URLs that others wrote, each within its [`Reach`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use http::{Method, StatusCode};
use url::Url;

use super::{Failure, Origin, Outgoing, Pool, Reach, Received, Resolver, path_of};
use crate::runtime;
use crate::server::Body;

const MAX_REDIRECTS: usize = 3;
const MAX_ORIGINS: usize = 1024;
/// No notice's reply is read, but a connection is kept only if it was taken whole.
const MAX_IGNORED_BYTES: usize = 64 * 1024;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Fetcher {
    pub resolver: Resolver,
    pools: RefCell<HashMap<(Origin, Reach), Rc<Pool>>>,
}

impl Fetcher {
    pub fn new(resolver: Resolver) -> Fetcher {
        Fetcher { resolver, pools: RefCell::default() }
    }

    /// `own` is the [name](super::origin_name) of an origin that need not be public.
    /// `last` is left with the URL that the last redirect led to.
    pub async fn get(&self, last: &mut String, own: &str, max_bytes: usize) -> Result<Received, Failure> {
        let follow = async {
            let mut url = Url::parse(last).map_err(|_| Failure::Forbidden)?;
            for _ in 0..=MAX_REDIRECTS {
                let sent = {
                    let mut outgoing = Outgoing::new(Method::GET, Body(Vec::new()));
                    let pool = self.pool(Origin::of(&url).ok_or(Failure::Forbidden)?, own);
                    pool.send(path_of(&url), outgoing.set("user-agent", "adshard"), max_bytes)
                };
                let reply = sent.await?;
                match Some(&reply.location)
                    .filter(|to| reply.status.is_redirection() && !to.is_empty())
                    .and_then(|to| url.join(to).ok())
                {
                    Some(next) => (*last, url) = (next.to_string(), next),
                    None => return Ok(reply),
                }
            }
            Err(Failure::Connection("it redirects too often".into()))
        };
        runtime::within(PATIENCE, follow).await.unwrap_or(Err(Failure::Timeout))
    }

    /// Like [`Fetcher::get`], for a notice.
    pub async fn visit(&self, last: &mut String, own: &str) -> Result<StatusCode, Failure> {
        match self.get(last, own, MAX_IGNORED_BYTES).await {
            Ok(Received { status, .. }) | Err(Failure::TooLarge(_, status)) => Ok(status),
            Err(failure) => Err(failure),
        }
    }

    /// Beyond so many origins, one that is new gets a pool that is not kept.
    fn pool(&self, origin: Origin, own: &str) -> Rc<Pool> {
        let (mut pools, reach) = (self.pools.borrow_mut(), origin.reach(own));
        let new = |origin| Pool::new(origin, reach, false, self.resolver.clone());
        let is_full = pools.len() == MAX_ORIGINS;
        match pools.entry((origin, reach)) {
            Entry::Vacant(place) if is_full => new(place.into_key().0),
            entry => entry.or_insert_with_key(|(origin, _)| new(origin.clone())).clone(),
        }
    }

    /// Call this once a second. It closes the connections that are no longer used.
    pub fn tend(&self) {
        self.pools.borrow_mut().retain(|_, pool| pool.age() > 0);
    }
}
