//! A URL that the operator named, with one loop's connections to it.

use std::rc::Rc;

use url::Url;

use super::{Failure, Origin, Outgoing, Pool, Reach, Received, Resolver, path_of};

pub struct Endpoint {
    pool: Rc<Pool>,
    path: String,
}

impl Endpoint {
    /// Every call to a URL that is not valid fails.
    pub fn new(url: &str, is_http2: bool, resolver: Resolver) -> Endpoint {
        let url = Url::parse(url).ok();
        let pool = Pool::new(url.as_ref().and_then(Origin::of).unwrap_or_default(), Reach::Any, is_http2, resolver);
        Endpoint { pool, path: url.map(|url| path_of(&url).into()).unwrap_or_default() }
    }

    /// It is sent at most once, and perhaps before the future is first polled.
    pub fn send(
        &self,
        outgoing: &Outgoing<'_>,
        max_bytes: usize,
    ) -> impl Future<Output = Result<Received, Failure>> + use<> {
        self.pool.send(outgoing.path.as_ref().unwrap_or(&self.path), outgoing, max_bytes)
    }

    pub fn in_flight(&self) -> usize {
        self.pool.in_flight()
    }

    /// Call this once a second. It closes old connections, and opens new ones until there are as many as are `wanted`.
    pub async fn tend(&self, wanted: usize) -> Result<(), Failure> {
        self.pool.tend(wanted).await
    }
}
