//! Fetches URLs that others wrote, each within its [`Reach`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{LOCATION, USER_AGENT};
use http::{Request, Response};
use url::{Position, Url};

use super::{Failure, Origin, Pool, Reach, Resolver};
use crate::runtime;

const MAX_REDIRECTS: usize = 3;
const MAX_ORIGINS: usize = 1024;
/// For each origin, so that one that hangs keeps no other waiting.
const MAX_IN_FLIGHT: usize = 256;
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
    pub async fn get(&self, url: &str, own: &str, max_bytes: usize) -> Result<Response<Bytes>, Failure> {
        let follow = async {
            let mut url = Url::parse(url).map_err(|_| Failure::Forbidden)?;
            for _ in 0..=MAX_REDIRECTS {
                let request =
                    Request::get(&url[Position::BeforePath..Position::AfterQuery]).header(USER_AGENT, "adshard");
                let request = request.body(Default::default()).map_err(|_| Failure::Forbidden)?;
                let reply =
                    self.pool(Origin::of(&url).ok_or(Failure::Forbidden)?, own)?.send(request, max_bytes).await?;
                let location = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection());
                match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                    Some(next) => url = next,
                    None => return Ok(reply),
                }
            }
            Err(Failure::Connection("it redirects too often".into()))
        };
        runtime::within(PATIENCE, follow).await.unwrap_or(Err(Failure::Timeout))
    }

    fn pool(&self, origin: Origin, own: &str) -> Result<Rc<Pool>, Failure> {
        let (mut pools, reach) = (self.pools.borrow_mut(), origin.reach(own));
        if pools.len() == MAX_ORIGINS {
            pools.retain(|_, pool| pool.in_flight() > 0);
        }
        if pools.len() == MAX_ORIGINS {
            return Err(Failure::Busy);
        }
        let pool = pools
            .entry((origin, reach))
            .or_insert_with_key(|(origin, _)| Pool::new(origin.clone(), reach, false, self.resolver.clone()));
        if pool.in_flight() < MAX_IN_FLIGHT { Ok(pool.clone()) } else { Err(Failure::Busy) }
    }

    /// Call this now and then. It closes the connections of origins that are no longer used.
    pub fn tend(&self) {
        self.pools.borrow_mut().retain(|_, pool| !pool.is_unused());
    }
}
