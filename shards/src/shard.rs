//! One shard's loop: its ports, its mailbox and its upkeep.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use adshard_engine::device::User;
use adshard_engine::frequency::Record;
use adshard_engine::partition::ShardId;
use adshard_engine::time::Second;
use adshard_net::ports::ShardListeners;
use adshard_net::runtime::{self, Driver, Listening};
use adshard_net::server::{Body, Handler, Limits, Reply, Request, Server};
use adshard_net::{ads, event_url};
use http::{Method, StatusCode};
use tokio::sync::oneshot::Sender;

use crate::mailbox::{Mailbox, Post};
use crate::state::{Elsewhere, Job, Live, State};
use crate::stats::ShardStats;

const SWEEP_EVERY: Duration = Duration::from_millis(20);

/// What the control plane asks of a shard. Each is carried out between two requests.
pub(crate) enum Command {
    Serve(Live, Sender<()>),
    Stats(Sender<ShardStats>),
    Record(User, Sender<Record>),
    /// Finish the requests under way, and keep answering other shards.
    Drain(Sender<()>),
    Stop,
}

/// Where a shard runs.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub id: ShardId,
    pub cpu: usize,
    pub address: SocketAddr,
    pub driver: Driver,
}

pub(crate) struct Shard {
    placement: Placement,
    state: RefCell<State>,
    post: Post,
    bell: Listening,
    server: Server,
    is_stopping: Cell<bool>,
}

fn now() -> Second {
    SystemTime::now().into()
}

impl Shard {
    /// Starts accepting connections. It must be called on the shard's loop.
    pub(crate) fn open(
        placement: Placement,
        state: State,
        mailboxes: Arc<[Mailbox]>,
        listeners: ShardListeners,
        limits: Limits,
    ) -> io::Result<Rc<Shard>> {
        let post = Post::new(placement.id, mailboxes);
        let (bell, server) = (post.mailbox().bell.listen()?, Server::new(limits));
        let shard = Rc::new(Shard { placement, state: state.into(), post, bell, server, is_stopping: false.into() });
        shard.server.listen(listeners.shared, shard.clone())?;
        shard.server.listen(listeners.own, shard.clone())?;
        Ok(shard)
    }

    pub(crate) async fn run(self: Rc<Self>) {
        let (ringer, sweeper) = (self.clone(), self.clone());
        drop(runtime::spawn(async move { ringer.post.ring_bells().await }));
        drop(runtime::spawn(async move {
            loop {
                runtime::sleep(SWEEP_EVERY).await;
                sweeper.state.borrow_mut().sweep(now());
            }
        }));
        while !self.is_stopping.get() {
            self.bell.wait().await;
            self.post
                .collect(|ticket, job| self.post.reply(ticket, self.run_forwarded(&job)), |command| self.obey(command));
        }
    }

    fn run_forwarded(&self, job: &Job) -> Reply {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.state.borrow_mut().run(job, now())));
        // Every shard has the same table, so a job never needs a second hop.
        outcome.ok().and_then(Result::ok).unwrap_or_else(Reply::internal_error)
    }

    /// An answer that cannot be sent is one that no one waits for any more.
    fn obey(self: &Rc<Self>, command: Command) {
        match command {
            Command::Serve(live, done) => {
                self.state.borrow_mut().live = live;
                let _ = done.send(());
            }
            Command::Stats(answer) => drop(answer.send(self.stats())),
            Command::Record(user, answer) => drop(answer.send(self.state.borrow().record_of(user, now()))),
            Command::Drain(done) => {
                let shard = self.clone();
                drop(runtime::spawn(async move {
                    shard.server.drain().await;
                    done.send(())
                }));
            }
            Command::Stop => self.is_stopping.set(true),
        }
    }

    fn stats(&self) -> ShardStats {
        let (state, connections) = (self.state.borrow(), self.server.counts());
        ShardStats {
            shard: self.placement.id,
            cpu: self.placement.cpu,
            partitions: state.owned.len(),
            counters: state.counters,
            address: self.placement.address,
            io: self.placement.driver.to_string(),
            catalog_version: state.live.version,
            users: state.users.count(),
            user_bytes: state.users.bytes(),
            connections: connections.open,
            connections_refused: connections.refused,
            connections_timed_out: connections.timed_out,
        }
    }
}

impl Handler for Shard {
    async fn handle(&self, request: Request) -> Reply {
        let job = match route(request) {
            Ok(job) => job,
            Err(reply) => return reply,
        };
        let hop = {
            let mut state = self.state.borrow_mut();
            state.counters.requests += 1;
            let hop = match state.run(&job, now()) {
                Ok(reply) => return reply,
                Err(Elsewhere(owner)) => self.post.forward(owner, job),
            };
            *(if hop.is_some() { &mut state.counters.forwarded } else { &mut state.counters.shed }) += 1;
            hop
        };
        match hop {
            Some(reply) => reply.await,
            None => Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the shard that owns this user is overloaded"),
        }
    }
}

/// The job that a request asks for, or else its whole answer.
fn route(Request { method, uri, body, local_ip }: Request) -> Result<Job, Reply> {
    match (uri.path(), method) {
        (ads::PATH, Method::POST) => Ok(Job::Ads { body, local_ip }),
        (ads::PATH, _) => Err(Reply::WrongMethod("POST")),
        // A shard does not listen before it has its catalog.
        ("/ready", Method::GET | Method::HEAD) => Err(Reply::Json(StatusCode::OK, Body(br#"{"ready":true}"#.into()))),
        ("/ready", _) => Err(Reply::WrongMethod("GET, HEAD")),
        (path, method) => match event_url::read_path(path) {
            // `navigator.sendBeacon` posts.
            Some((kind, partition)) if matches!(method, Method::GET | Method::POST) => {
                Ok(Job::Event { kind, partition, uri })
            }
            Some(_) => Err(Reply::WrongMethod("GET, POST")),
            None => Err(Reply::error(StatusCode::NOT_FOUND, "no such path; ads are at POST /v1/ads")),
        },
    }
}
