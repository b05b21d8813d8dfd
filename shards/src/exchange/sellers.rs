//! The ads.txt and app-ads.txt files that supply chains are checked against. A thread of their own fetches them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::time::SystemTime;

use adshard_engine::auction::Context;
use adshard_engine::auction::sellers::Sellers;
use adshard_engine::exchange::{ArchivedExchange, ArchivedOtherSellers};
use adshard_engine::time::{SECONDS_PER_DAY, Second};
use adshard_net::client::{Fetcher, Resolver, origin_name};
use adshard_net::openrtb::inbound::NoBid;
use adshard_net::runtime::{Driver, Runtime};
use futures_util::StreamExt;

/// Beyond this many, only the catalog's own are fetched.
const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: usize = 4 << 20;
const FETCHED_AT_ONCE: usize = 32;
const KEPT_SECONDS: u32 = 3600;
const RETRY_AFTER_SECONDS: u32 = 30;

#[derive(Clone)]
enum Listing {
    Unknown,
    /// The site has no such file, and so restricts nothing.
    Absent,
    Known(Arc<Sellers>),
}

struct File {
    listing: Listing,
    /// When it is next fetched, if it is asked for.
    due: AtomicU32,
}

/// A URL from the catalog may lead to any address, and one from a request only to a public one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Catalog,
    Request,
}

type Files = papaya::HashMap<String, File>;

#[derive(Clone)]
pub(crate) struct Directory {
    files: Arc<Files>,
    wanted: SyncSender<(String, Source)>,
}

impl Directory {
    /// Call this off the shards. The thread ends with the last clone.
    pub(crate) fn spawn(resolver: Resolver) -> io::Result<Directory> {
        let ((wanted, asked), files) = (mpsc::sync_channel(MAX_FILES), Arc::<Files>::default());
        let directory = Directory { files: files.clone(), wanted };
        std::thread::Builder::new().name("ads.txt".into()).spawn(move || {
            while let Ok(first) = asked.recv() {
                let fetcher = Fetcher::new(resolver.clone());
                let all = futures_util::stream::iter([first].into_iter().chain(asked.try_iter()));
                let fetched =
                    all.for_each_concurrent(FETCHED_AT_ONCE, |(url, source)| refresh(&files, &fetcher, url, source));
                let _tried_again_when_due = Runtime::new(Driver::Epoll).map(|mut runtime| runtime.block_on(fetched));
                let now = Second::from(SystemTime::now());
                files.pin().retain(|_, file| file.due.load(Relaxed).saturating_add(SECONDS_PER_DAY) > now.0);
            }
        })?;
        Ok(directory)
    }

    /// Starts on the catalog's own.
    pub(crate) fn prepare(&self, exchange: &ArchivedExchange) {
        exchange
            .sellers
            .iter()
            .for_each(|seller| drop(self.listing(&seller.1, Source::Catalog, SystemTime::now().into())));
    }

    /// A request with no supply chain comes from the publisher itself, so there is no seller to check.
    pub(crate) fn check(
        &self,
        exchange: &ArchivedExchange,
        context: &Context<'_>,
        now: Second,
    ) -> Result<(), (NoBid, &'static str)> {
        let (name, nodes) = (&context.property_name, context.chain.as_ref().map_or(&[][..], |(_, nodes)| nodes));
        let named = exchange
            .sellers
            .binary_search_by(|seller| seller.0.as_str().cmp(name))
            .ok()
            .map(|at| &exchange.sellers[at].1);
        let listing = match (named, &exchange.other_sellers, context.property) {
            (None, ArchivedOtherSellers::Refuse, _) => {
                return Err((NoBid::BlockedSite, "the site or app is not under `exchange.ads_txt`"));
            }
            (None, ArchivedOtherSellers::Allow, _) => Listing::Absent,
            _ if nodes.is_empty() => Listing::Absent,
            (Some(url), ..) => self.listing(url, Source::Catalog, now),
            (None, _, Some(("app", _))) => self.crawl(&context.developer, "app-ads.txt", now),
            (None, ..) => self.crawl(name, "ads.txt", now),
        };
        match listing {
            Listing::Unknown => Err((NoBid::AdsTxtUnavailable, "the site's or app's ads.txt has not been read")),
            Listing::Known(sellers) if !sellers.allow(nodes) => {
                Err((NoBid::AdsTxtViolation, "the supply chain has a seller that ads.txt does not list"))
            }
            _ => Ok(()),
        }
    }

    fn crawl(&self, domain: &str, file: &str, now: Second) -> Listing {
        let is_domain = domain.len() <= 253 && domain.contains('.');
        if is_domain {
            self.listing(&format!("https://{domain}/{file}"), Source::Request, now)
        } else {
            Listing::Unknown
        }
    }

    /// As it was last read. It is fetched anew if that is due.
    fn listing(&self, url: &str, source: Source, now: Second) -> Listing {
        let files = self.files.pin();
        let file = match files.get(url) {
            Some(file) => file,
            None if source == Source::Request && files.len() >= MAX_FILES => return Listing::Unknown,
            None => files.get_or_insert(url.into(), File { listing: Listing::Unknown, due: now.0.into() }),
        };
        if file.due.fetch_update(Relaxed, Relaxed, |due| (due <= now.0).then_some(now.0 + RETRY_AFTER_SECONDS)).is_ok()
        {
            let _tried_again_when_due = self.wanted.try_send((url.into(), source));
        }
        file.listing.clone()
    }
}

/// If it cannot be fetched, what was last read stands.
async fn refresh(files: &Files, fetcher: &Fetcher, url: String, source: Source) {
    let own = if source == Source::Catalog { origin_name(&url) } else { String::new() };
    let listing = match fetcher.get(&mut url.clone(), &own, MAX_FILE_BYTES).await {
        Ok(reply) if reply.status.is_success() => Ok(Sellers::read(&String::from_utf8_lossy(&reply.body))
            .map_or(Listing::Absent, |sellers| Listing::Known(sellers.into()))),
        Ok(reply) if matches!(reply.status.as_u16(), 404 | 410) => Ok(Listing::Absent),
        Ok(reply) => Err(format!("it answered {}", reply.status)),
        Err(failure) => Err(failure.to_string()),
    };
    match listing {
        Ok(listing) => {
            _ = files
                .pin()
                .insert(url, File { listing, due: Second::from(SystemTime::now()).plus(KEPT_SECONDS).0.into() })
        }
        Err(cause) if source == Source::Catalog => tracing::warn!("{url} cannot be read: {cause}"),
        Err(_) => {}
    }
}
