//! One loop's connections to one origin, over HTTP/1.1 or HTTP/2, with or without TLS.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use hyper_util::rt::TokioIo;

use super::http1::{self, Connection, Stream};
use super::resolver::{Addresses, TLS};
use super::{Failure, Origin, Outgoing, Reach, Received, Resolver, broken, http2};
use crate::runtime::{self, Socket};

/// Of [`Pool::age`]. Most servers close an idle connection after a minute or more.
const MAX_IDLE_SECONDS: u32 = 50;
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Pool {
    origin: Origin,
    authority: String,
    reach: Reach,
    addresses: Addresses,
    /// The address to try first.
    next_address: Cell<usize>,
    /// Each with the `clock` of its last use.
    idle: RefCell<Vec<(Connection, u32)>>,
    shared: Option<http2::Connections>,
    clock: Cell<u32>,
    encoded: RefCell<Vec<u8>>,
}

enum Begun {
    /// With what is still to be sent.
    Single(Option<Connection>, Vec<u8>),
    Shared(Box<http2::Encoded>),
}

impl Pool {
    pub(super) fn new(origin: Origin, reach: Reach, is_http2: bool, resolver: Resolver) -> Rc<Pool> {
        let host = if origin.host.contains(':') { format!("[{}]", origin.host) } else { origin.host.clone() };
        let is_usual_port = origin.port == if origin.is_tls { 443 } else { 80 };
        Rc::new(Pool {
            authority: if is_usual_port { host } else { format!("{host}:{}", origin.port) },
            origin,
            reach,
            addresses: Addresses::new(resolver),
            next_address: Cell::new(0),
            idle: RefCell::default(),
            shared: is_http2.then(Default::default),
            clock: Cell::new(0),
            encoded: RefCell::default(),
        })
    }

    pub(super) fn in_flight(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }

    /// It is sent at most once, and at once if a connection is idle. Dropping the future closes that.
    pub(super) fn send(
        self: &Rc<Self>,
        path: &str,
        outgoing: &Outgoing<'_>,
        max_bytes: usize,
    ) -> impl Future<Output = Result<Received, Failure>> + use<> {
        let (pool, begun) = (self.clone(), self.begin(path, outgoing));
        async move {
            let (idle, unsent) = match begun {
                Begun::Single(idle, unsent) => (idle, unsent),
                Begun::Shared(request) => return Box::pin(pool.send_shared(*request, max_bytes)).await,
            };
            let mut connection = match idle {
                Some(connection) => connection,
                None => Connection(Box::pin(pool.connect()).await?),
            };
            let (reply, is_open) = connection.finish(&unsent, max_bytes).await?;
            pool.idle.borrow_mut().extend(is_open.then_some((connection, pool.clock.get())));
            Ok(reply)
        }
    }

    fn begin(&self, path: &str, outgoing: &Outgoing<'_>) -> Begun {
        if self.shared.is_some() {
            let scheme = if self.origin.is_tls { "https" } else { "http" };
            return Begun::Shared(http2::encode(outgoing, format!("{scheme}://{}{path}", self.authority)).into());
        }
        let (mut encoded, mut all) = (self.encoded.borrow_mut(), self.idle.borrow_mut());
        encoded.clear();
        http1::encode(outgoing, &self.authority, path, &mut encoded);
        let mut idle =
            std::iter::from_fn(|| all.pop()).find_map(|(mut connection, _)| connection.is_idle().then_some(connection));
        let unsent = idle.as_mut().map_or(&encoded[..], |connection| connection.begin(&encoded));
        Begun::Single(idle, unsent.into())
    }

    async fn send_shared(&self, request: http2::Encoded, max_bytes: usize) -> Result<Received, Failure> {
        let shared = self.shared.as_ref().ok_or_else(|| broken("it does not use HTTP/2"))?;
        http2::send(shared.sender(self.connect()).await?, request, max_bytes).await
    }

    async fn connect(&self) -> Result<Box<dyn Stream>, Failure> {
        let mut addresses = self.addresses.of(&self.origin).await;
        let mut failure = if addresses.is_empty() { broken("its name was not found") } else { Failure::Forbidden };
        addresses.retain(|address| self.reach.allows(address.ip()));
        for at in (self.next_address.get()..).take(addresses.len()) {
            // So that the next attempt goes elsewhere if this one is given up.
            self.next_address.set(at + 1);
            let io =
                match Socket::connect(addresses[at % addresses.len()]).await.and_then(|socket| socket.into_io(|| ())) {
                    Ok(io) => TokioIo::new(io),
                    Err(error) => {
                        failure = broken(error);
                        continue;
                    }
                };
            self.next_address.set(at % addresses.len());
            if !self.origin.is_tls {
                return Ok(Box::new(io));
            }
            let connector = tokio_rustls::TlsConnector::from(
                TLS.as_ref().map_err(broken)?[usize::from(self.shared.is_some())].clone(),
            );
            return Ok(Box::new(
                connector.connect(self.origin.host.clone().try_into().map_err(broken)?, io).await.map_err(broken)?,
            ));
        }
        Err(failure)
    }

    /// Call this once a second. It closes old connections, and returns how many are idle or in use.
    pub(super) fn age(self: &Rc<Self>) -> usize {
        let (now, mut idle) = (self.clock.replace(self.clock.get() + 1), self.idle.borrow_mut());
        let old = idle.partition_point(|(_, used)| used + MAX_IDLE_SECONDS <= now);
        idle.drain(..old);
        idle.len() + self.in_flight()
    }

    /// In place of [`Pool::age`]. It also opens connections until there are as many as are `wanted`.
    pub(super) async fn tend(self: &Rc<Self>, wanted: usize) -> Result<(), Failure> {
        // A busy pool finds out for itself which ones the other side has closed.
        if self.idle.borrow().len() <= wanted {
            self.idle.borrow_mut().retain_mut(|(connection, _)| connection.is_idle());
        }
        let warm = async {
            if let Some(shared) = self.shared.as_ref().filter(|_| wanted > 0) {
                return shared.sender(self.connect()).await.map(drop);
            }
            for _ in self.age()..wanted {
                let mut connection = Connection(self.connect().await?);
                let is_idle = connection.is_idle();
                self.idle.borrow_mut().extend(is_idle.then_some((connection, self.clock.get())));
            }
            Ok(())
        };
        runtime::within(CONNECT_PATIENCE, warm).await.unwrap_or(Err(Failure::Timeout))
    }
}
