//! A URL that the operator named, with one loop's connections to it.

use std::rc::Rc;

use bytes::Bytes;
use http::{Request, Response, Uri};
use url::{Position, Url};

use super::{Failure, Origin, Pool, Reach, Resolver};
use crate::adapter::Outgoing;

/// Its pool, and its path and query. Without them every call fails.
pub struct Endpoint(Option<(Rc<Pool>, Uri)>);

impl Endpoint {
    pub fn new(url: &str, is_http2: bool, resolver: Resolver) -> Endpoint {
        let parts = Url::parse(url)
            .ok()
            .and_then(|url| Origin::of(&url).zip(url[Position::BeforePath..Position::AfterQuery].parse().ok()));
        Endpoint(parts.map(|(origin, path)| (Pool::new(origin, Reach::Any, is_http2, resolver), path)))
    }

    fn parts(&self) -> Result<(Rc<Pool>, &Uri), Failure> {
        self.0
            .as_ref()
            .map(|(pool, path)| (pool.clone(), path))
            .ok_or_else(|| Failure::Connection("its URL is not valid".into()))
    }

    pub async fn send(
        &self,
        Outgoing { method, path, headers, body }: Outgoing,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let ((pool, own_path), mut request) = (self.parts()?, Request::new(body.into()));
        *request.uri_mut() = path.and_then(|path| path.parse().ok()).unwrap_or_else(|| own_path.clone());
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        pool.send(request, max_bytes).await
    }

    /// See [`Pool::tend`].
    pub async fn tend(&self, wanted: usize) -> Result<(), Failure> {
        match &self.0 {
            Some((pool, _)) => pool.tend(wanted).await,
            None => self.parts().map(drop),
        }
    }
}
