//! Fetches URLs that others wrote, each within its [`Reach`].

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use http::Method;
use url::{Position, Url};

use super::{Failure, Origin, Outgoing, Pool, Reach, Received, Resolver};
use crate::runtime;
use crate::server::Body;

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
    pub async fn get(&self, url: &str, own: &str, max_bytes: usize) -> Result<Received, Failure> {
        let follow = async {
            let mut url = Url::parse(url).map_err(|_| Failure::Forbidden)?;
            for _ in 0..=MAX_REDIRECTS {
                let sent = {
                    let mut outgoing = Outgoing::new(Method::GET, Body(Vec::new()));
                    let pool = self.pool(Origin::of(&url).ok_or(Failure::Forbidden)?, own)?;
                    pool.send(
                        &url[Position::BeforePath..Position::AfterQuery],
                        outgoing.set("user-agent", "adshard"),
                        max_bytes,
                    )
                };
                let reply = sent.await?;
                match Some(&reply.location)
                    .filter(|to| reply.status.is_redirection() && !to.is_empty())
                    .and_then(|to| url.join(to).ok())
                {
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

    /// Call this once a second. It closes the connections that are no longer used.
    pub fn tend(&self) {
        self.pools.borrow_mut().retain(|_, pool| pool.age() > 0);
    }
}
