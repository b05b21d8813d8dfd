//! What a request asks of a shard, and what it gets.

use std::net::IpAddr;

use adshard_engine::device::User;
use adshard_engine::partition::{Partition, ShardId};
use adshard_net::server::{Reply, Request};
use adshard_net::{ads, beacons, event_url, postback};
use bytes::Bytes;
use http::{Method, StatusCode, Uri};

use super::BatchNumber;

/// A request, in a form that can be passed to its owner.
pub enum Job {
    Ads {
        body: Bytes,
        local_ip: IpAddr,
        client: IpAddr,
    },
    Event {
        kind: event_url::Kind,
        partition: Partition,
        uri: Uri,
    },
    Conversion(Box<(Uri, Bytes)>),
    Beacons {
        body: Bytes,
    },
    Ready,
    /// From another shard: the user is linked to one who had an impression with these packed caps.
    LinkedImpression(User, Box<[u8]>),
}

/// The job belongs to this other shard.
pub struct Elsewhere(pub ShardId);

pub enum Answer {
    Now(Reply),
    /// To be given through [`Answer::settled`], once this batch has an outcome.
    Committed(BatchNumber, Reply),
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
    /// The job that a request asks for, or else its whole answer.
    #[inline]
    pub fn of(Request { method, uri, body, local_ip, client }: Request) -> Result<Job, Reply> {
        // `navigator.sendBeacon` posts.
        let is_get_or_post = matches!(method, Method::GET | Method::POST);
        match (uri.path(), method) {
            (ads::PATH, Method::POST) => Ok(Job::Ads { body, local_ip, client }),
            (beacons::PATH, Method::POST) => Ok(Job::Beacons { body }),
            (ads::PATH | beacons::PATH, _) => Err(Reply::WrongMethod("POST")),
            ("/ready", Method::GET | Method::HEAD) => Ok(Job::Ready),
            ("/ready", _) => Err(Reply::WrongMethod("GET, HEAD")),
            (path, _) => match (event_url::read_path(path), path == postback::PATH) {
                (None, false) => {
                    Err(Reply::error(StatusCode::NOT_FOUND, "no such path or event; ads are at POST /v1/ads"))
                }
                _ if !is_get_or_post => Err(Reply::WrongMethod("GET, POST")),
                (Some((kind, partition)), _) => Ok(Job::Event { kind, partition, uri }),
                (None, true) => Ok(Job::Conversion(Box::new((uri, body)))),
            },
        }
    }
}
