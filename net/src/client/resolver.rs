//! Looks names up on threads of its own, since that blocks. Certificates are loaded there too.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;

use super::Origin;
use crate::runtime;

const THREADS: usize = 4;
const MAX_WAITING: usize = 1024;
const KEPT: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(2);

/// For HTTP/1.1, and for HTTP/2.
pub(super) static TLS: LazyLock<Result<[Arc<ClientConfig>; 2], rustls::Error>> = LazyLock::new(|| {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder.with_safe_default_protocol_versions()?.with_platform_verifier()?.with_no_client_auth();
    Ok([&b"http/1.1"[..], b"h2"].map(|protocol| {
        let mut config = config.clone();
        config.alpn_protocols = vec![protocol.into()];
        config.into()
    }))
});

/// Empty if the name was not found.
type Answer = Arc<OnceLock<Vec<SocketAddr>>>;

/// Its threads end with its last clone.
#[derive(Clone)]
pub struct Resolver(SyncSender<(Origin, Answer)>);

impl Resolver {
    /// Call this off the shards, so that its threads are not pinned.
    pub fn spawn() -> io::Result<Resolver> {
        let (sender, questions) = mpsc::sync_channel::<(Origin, Answer)>(MAX_WAITING);
        let questions = Arc::new(Mutex::new(questions));
        for questions in std::iter::repeat_n(questions, THREADS) {
            let next = move || questions.lock().ok()?.recv().ok();
            std::thread::Builder::new().name("dns".into()).spawn(move || {
                while let Some((origin, answer)) = next() {
                    origin.is_tls.then(|| LazyLock::force(&TLS));
                    answer
                        .get_or_init(|| (&*origin.host, origin.port).to_socket_addrs().into_iter().flatten().collect());
                }
            })?;
        }
        Ok(Resolver(sender))
    }
}

/// One origin's addresses. The last that were found are used while new ones are looked up, and if that fails.
pub(super) struct Addresses {
    resolver: Resolver,
    known: RefCell<Vec<SocketAddr>>,
    awaited: RefCell<Option<Answer>>,
    due: Cell<Option<Instant>>,
}

impl Addresses {
    pub(super) fn new(resolver: Resolver) -> Addresses {
        Addresses { resolver, known: RefCell::default(), awaited: RefCell::default(), due: Cell::new(None) }
    }

    pub(super) async fn of(&self, origin: &Origin) -> Vec<SocketAddr> {
        if let Some(address) = origin.host.parse::<IpAddr>().ok().filter(|_| !origin.is_tls) {
            return vec![(address, origin.port).into()];
        }
        while self.refresh(origin) && self.known.borrow().is_empty() {
            runtime::sleep(POLL_EVERY).await;
        }
        self.known.borrow().clone()
    }

    /// Returns whether an answer is awaited.
    fn refresh(&self, origin: &Origin) -> bool {
        let mut awaited = self.awaited.borrow_mut();
        if let Some(found) = awaited.take_if(|answer| answer.get().is_some()).and_then(|answer| answer.get().cloned()) {
            self.due.set(Some(Instant::now() + if found.is_empty() { RETRY_AFTER } else { KEPT }));
            (!found.is_empty()).then(|| self.known.replace(found));
        }
        if awaited.is_none() && self.due.get().is_none_or(|due| due <= Instant::now()) {
            let answer = Answer::default();
            *awaited = self.resolver.0.try_send((origin.clone(), answer.clone())).ok().map(|()| answer);
        }
        awaited.is_some()
    }
}
