//! What a request asks of a shard, and what it gets.

use std::net::IpAddr;

use adshard_engine::creative::ASSET_PATH;
use adshard_engine::device::User;
use adshard_engine::partition::{Partition, ShardId};
use adshard_net::envelope::Envelope;
use adshard_net::openrtb::inbound;
use adshard_net::server::{Reply, Request};
use adshard_net::{ads, beacons, cache, cookie_sync, event_url, postback, tag, vast};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};

use super::{BatchNumber, Resumed};

/// A request, in a form that can be passed to its owner.
#[derive(Clone)]
pub enum Job {
    Ads {
        body: Bytes,
        local_ip: IpAddr,
        client: IpAddr,
        envelope: Option<Box<Envelope>>,
    },
    /// An auction whose user moved while its bids were awaited.
    Resumed(Box<(Job, Resumed)>),
    Event {
        kind: event_url::Kind,
        partition: Partition,
        uri: Uri,
    },
    Conversion(Box<(Uri, Bytes)>),
    Beacons {
        body: Bytes,
    },
    Web(Box<Web>),
    Ready,
    /// From another shard: the user is linked to one who had an impression with these packed caps.
    LinkedImpression(User, Box<[u8]>),
}

/// A request that a browser may make, from a page on another origin.
#[derive(Clone)]
pub struct Web {
    pub route: Route,
    pub uri: Uri,
    pub body: Bytes,
    pub headers: Box<HeaderMap>,
    pub local_ip: IpAddr,
    pub client: IpAddr,
    pub envelope: Option<Box<Envelope>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    OpenRtb,
    Vast,
    ReadCache,
    WriteCache,
    CookieSync,
    SetBuyerId,
    Preflight,
    /// The web tag's request for ads.
    Tag,
    Script,
    Preview,
    Home,
    Asset,
}

impl Route {
    fn of(path: &str, method: &Method) -> Option<Result<Route, Reply>> {
        let (get, post, allowed) = match path {
            inbound::PATH => (None, Some(Route::OpenRtb), "POST"),
            vast::PATH => (Some(Route::Vast), None, "GET"),
            cache::PATH => (Some(Route::ReadCache), Some(Route::WriteCache), "GET, POST"),
            cookie_sync::SYNC_PATH => (None, Some(Route::CookieSync), "POST"),
            cookie_sync::SET_PATH => (Some(Route::SetBuyerId), None, "GET"),
            tag::ADS_PATH => (None, Some(Route::Tag), "POST"),
            tag::SCRIPT_PATH => (Some(Route::Script), None, "GET"),
            tag::PREVIEW_PATH => (Some(Route::Preview), None, "GET"),
            "/" => (Some(Route::Home), None, "GET"),
            _ if path.starts_with(ASSET_PATH) && method == Method::HEAD => return Some(Ok(Route::Asset)),
            _ if path.starts_with(ASSET_PATH) => (Some(Route::Asset), None, "GET, HEAD"),
            _ => return None,
        };
        let routes = [(Method::GET, get), (Method::POST, post), (Method::OPTIONS, Some(Route::Preflight))];
        Some(
            routes
                .into_iter()
                .find(|(known, _)| known == method)
                .and_then(|(_, route)| route)
                .ok_or(Reply::WrongMethod(allowed)),
        )
    }
}

pub(super) fn not_found() -> Reply {
    Reply::error(StatusCode::NOT_FOUND, "no such path or event; ads are at POST /v1/ads")
}

/// The job belongs to this other shard.
pub struct Elsewhere(pub ShardId);

pub enum Answer {
    Now(Reply),
    /// To be given through [`Answer::settled`], once this batch has an outcome.
    Committed(BatchNumber, Reply),
    /// DSPs may have to be called, which takes a loop.
    Auction,
}

impl Answer {
    /// Whoever clicked should arrive even if the disk fails.
    pub fn settled(reply: Reply, is_durable: bool) -> Reply {
        if is_durable || matches!(reply, Reply::Redirect(_)) {
            return reply;
        }
        Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the event cannot be recorded now; send it again later")
    }

    pub(super) fn bad_request(cause: &str) -> Answer {
        Answer::Now(Reply::error(StatusCode::BAD_REQUEST, cause))
    }
}

impl Job {
    pub(crate) fn envelope(&self) -> Option<&Envelope> {
        match self {
            Job::Ads { envelope, .. } => envelope.as_deref(),
            Job::Web(web) => web.envelope.as_deref(),
            _ => None,
        }
    }

    /// The job that a request asks for, or else its whole answer.
    #[inline]
    pub fn of(
        Request { method, uri, body, local_ip, client, headers, .. }: Request,
        envelope: Option<Box<Envelope>>,
    ) -> Result<Job, Reply> {
        if let Some(headers) = headers
            && let Some(route) = Route::of(uri.path(), &method)
        {
            return Ok(Job::Web(Box::new(Web { route: route?, uri, body, headers, local_ip, client, envelope })));
        }
        // `navigator.sendBeacon` posts.
        let is_get_or_post = matches!(method, Method::GET | Method::POST);
        match (uri.path(), method) {
            (ads::PATH, Method::POST) => Ok(Job::Ads { body, local_ip, client, envelope }),
            (beacons::PATH, Method::POST) => Ok(Job::Beacons { body }),
            (ads::PATH | beacons::PATH, _) => Err(Reply::WrongMethod("POST")),
            ("/ready", Method::GET | Method::HEAD) => Ok(Job::Ready),
            ("/ready", _) => Err(Reply::WrongMethod("GET, HEAD")),
            (path, _) => match (event_url::read_path(path), path == postback::PATH) {
                (None, false) => Err(not_found()),
                _ if !is_get_or_post => Err(Reply::WrongMethod("GET, POST")),
                (Some((kind, partition)), _) => Ok(Job::Event { kind, partition, uri }),
                (None, true) => Ok(Job::Conversion(Box::new((uri, body)))),
            },
        }
    }
}
