//! One shard's loop: its ports, its mailbox and its upkeep.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::decision::Billing;
use adshard_engine::device::{User, UserKey};
use adshard_engine::event::Keyring;
use adshard_engine::partition::{Partition, ShardId};
use adshard_engine::time::Second;
use adshard_net::ads;
use adshard_net::ports::ShardListeners;
use adshard_net::runtime::{self, Driver, Listening};
use adshard_net::server::{Handler, Limits, Proxies, Reply, Request, Server};
use futures_util::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot::Sender;

use crate::commit::{Committer, Link};
use crate::exchange::{Exchange, Services};
use crate::logging::{self, Logger};
use crate::mailbox::{Mailbox, Post, Ticket};
use crate::state::{Answer, BatchNumber, Change, Elsewhere, Job, Known, Live, Solicited, State, Unchanged};
use crate::stats::ShardStats;

const SWEEP_EVERY: Duration = Duration::from_millis(20);
const SWEEP_AGAIN_AFTER: Duration = Duration::from_millis(1);
/// What no one waits for is written at least this often.
const FLUSH_EVERY: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_mins(10);
const STOP_PATIENCE: Duration = Duration::from_secs(60);

/// What the control plane asks of a shard. Each is carried out between two requests.
pub(crate) enum Command {
    Serve(Live, Sender<()>),
    UseKeys(Keyring, Sender<()>),
    Stats(Sender<ShardStats>),
    Inspect(Option<User>, Sender<(Option<Known>, Billing)>),
    /// The answer comes once they are durable.
    Change(Vec<(User, Change)>, Sender<Result<(), Unchanged>>),
    /// The notes of single memberships in some partitions.
    Singles(Vec<Partition>, Sender<Vec<(UserKey, Vec<u8>)>>),
    /// Ask for an ad request's bids, as a test.
    Rehearse(Job, Sender<Option<(Live, Solicited)>>),
    FlushLog(Sender<()>),
    /// Finish the requests under way, and keep answering other shards.
    Drain(Sender<()>),
    /// Write the holds, close the journal and end. The answer is whether the disk took it all.
    Stop(Sender<bool>),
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
    state: Rc<RefCell<State>>,
    exchange: Rc<Exchange>,
    post: Post,
    committer: Committer,
    logger: Logger,
    bell: Listening,
    server: Server,
    proxies: Proxies,
    /// Set once the shard is to stop.
    stop: Cell<Option<Sender<bool>>>,
}

pub(crate) fn now() -> Second {
    SystemTime::now().into()
}

impl Shard {
    /// Starts accepting connections. It must be called on the shard's loop.
    pub(crate) fn open(
        placement: Placement,
        state: State,
        mailboxes: Arc<[Mailbox]>,
        listeners: ShardListeners,
        (link, logger): (Link, Logger),
        (limits, proxies, services): (Limits, Proxies, Services),
    ) -> io::Result<Rc<Shard>> {
        let post = Post::new(placement.id, mailboxes);
        let (bell, server) = (post.mailbox().bell.listen()?, Server::new(limits));
        let (committer, state) = (Committer::new(link)?, Rc::new(RefCell::new(state)));
        let shard = Rc::new(Shard {
            placement,
            exchange: Exchange::open(state.clone(), services),
            state,
            post,
            committer,
            logger,
            bell,
            server,
            proxies,
            stop: Cell::new(None),
        });
        shard.server.listen(listeners.shared, shard.clone())?;
        shard.server.listen(listeners.own, shard.clone())?;
        Ok(shard)
    }

    pub(crate) async fn run(self: Rc<Self>) {
        let (ringer, committer, sweeper) = (self.clone(), self.clone(), self.clone());
        drop(runtime::spawn(async move { ringer.post.ring_bells().await }));
        drop(runtime::spawn(async move { committer.committer.run(&committer.state).await }));
        drop(runtime::spawn(async move { sweeper.keep_house().await }));
        let done = loop {
            self.bell.wait().await;
            self.post.collect(|ticket, job| self.run_forwarded(ticket, job), |command| self.obey(command));
            if let Some(done) = self.stop.take() {
                break done;
            }
        };
        let _ = done.send(runtime::within(STOP_PATIENCE, self.close_journal()).await == Some(true));
    }

    async fn keep_house(&self) {
        let (mut flushed, mut warned, mut full_before) = (Instant::now(), None::<Instant>, 0);
        loop {
            let is_behind = self.state.borrow_mut().sweep(now());
            runtime::sleep(if is_behind { SWEEP_AGAIN_AFTER } else { SWEEP_EVERY }).await;
            self.exchange.courier.dispatch();
            if flushed.elapsed() >= FLUSH_EVERY {
                flushed = Instant::now();
                let state = &mut *self.state.borrow_mut();
                state.flush(now());
                self.committer.settle(&state.batches);
                self.committer.send_soon(&state.batches);
                self.logger.send(&mut state.log);
            }
            let full = self.state.borrow().counters.user_state_full;
            if full > full_before && warned.is_none_or(|warned| warned.elapsed() >= WARN_EVERY) {
                let (shard, times) = (self.placement.id.0, full - full_before);
                tracing::warn!(
                    "shard {shard} had no room for users {times} times, so capped ads were skipped or conversions missed; see --user-memory"
                );
                (warned, full_before) = (Some(Instant::now()), full);
            }
        }
    }

    async fn close_journal(&self) -> bool {
        self.exchange.courier.stop().await;
        let last = self.state.borrow_mut().stop(now());
        self.logger.send(&mut self.state.borrow_mut().log);
        self.committer.send_soon(&self.state.borrow().batches);
        self.committer.outcome(&self.state, last).await
    }

    fn run_job(&self, job: &Job) -> Result<Answer, Elsewhere> {
        let state = &mut *self.state.borrow_mut();
        let answer = state.run(job, now());
        while let Some((owner, job)) = state.outbox.pop() {
            if owner == self.placement.id { drop(state.run(&job, now())) } else { drop(self.post.forward(owner, job)) }
        }
        self.send_on(state);
        answer
    }

    #[inline]
    fn send_on(&self, state: &mut State) {
        self.committer.send_soon(&state.batches);
        if state.log.bytes.len() >= logging::FULL_BATCH_BYTES {
            self.logger.send(&mut state.log);
        }
    }

    /// Boxed, because it is large and would make every request's future so.
    fn auction(&self, job: &Job) -> impl Future<Output = Result<Reply, Elsewhere>> {
        Box::pin(async { self.exchange.hold(job).await.inspect(|_| self.send_on(&mut self.state.borrow_mut())) })
    }

    async fn when_committed(&self, batch: BatchNumber, reply: Reply) -> Reply {
        Answer::settled(reply, self.committer.outcome(&self.state, batch).await)
    }

    fn run_forwarded(self: &Rc<Self>, ticket: Ticket, job: Job) {
        match catch_unwind(AssertUnwindSafe(|| self.run_job(&job))) {
            Ok(Ok(Answer::Now(reply))) => self.post.reply(ticket, reply),
            Ok(Ok(Answer::Committed(batch, reply))) => {
                let shard = self.clone();
                drop(runtime::spawn(async move { shard.post.reply(ticket, shard.when_committed(batch, reply).await) }));
            }
            Ok(Ok(Answer::Auction)) => {
                let shard = self.clone();
                drop(runtime::spawn(async move {
                    let reply = AssertUnwindSafe(shard.auction(&job)).catch_unwind().await.ok().and_then(Result::ok);
                    shard.post.reply(ticket, reply.unwrap_or_else(Reply::internal_error));
                }));
            }
            // Every shard has the same table, so a job never needs a second hop.
            Ok(Err(Elsewhere(_))) | Err(_) => self.post.reply(ticket, Reply::internal_error()),
        }
    }

    /// An answer that cannot be sent is one that no one waits for any more.
    fn obey(self: &Rc<Self>, command: Command) {
        match command {
            Command::Serve(live, done) => {
                let is_new_catalog = live.version != self.state.borrow().version();
                self.state.borrow_mut().switch_to(live);
                if is_new_catalog {
                    self.exchange.follow_catalog();
                }
                let _ = done.send(());
            }
            Command::UseKeys(keyring, done) => {
                self.state.borrow_mut().set_keys(keyring);
                let _ = done.send(());
            }
            Command::Stats(answer) => drop(answer.send(self.stats())),
            Command::Inspect(user, answer) => {
                let known = user.map(|user| self.state.borrow().known_of(user, now()));
                drop(answer.send((known, self.state.borrow().batches.billing())));
            }
            Command::Change(changes, answer) => {
                let (shard, batch) = (self.clone(), self.state.borrow_mut().change(&changes, now()));
                self.committer.send_soon(&self.state.borrow().batches);
                drop(runtime::spawn(async move {
                    let durable = async {
                        shard
                            .committer
                            .outcome(&shard.state, batch?)
                            .await
                            .then_some(())
                            .ok_or(Unchanged::JournalFailing)
                    };
                    answer.send(durable.await)
                }));
            }
            Command::Singles(partitions, answer) => {
                let state = self.state.borrow();
                drop(
                    answer.send(partitions.into_iter().flat_map(|partition| state.singles(partition, now())).collect()),
                );
            }
            Command::Rehearse(job, answer) => {
                let exchange = self.exchange.clone();
                drop(runtime::spawn(async move {
                    drop(answer.send(AssertUnwindSafe(exchange.rehearse(&job)).catch_unwind().await.ok().flatten()));
                }));
            }
            Command::FlushLog(done) => {
                self.logger.send(&mut self.state.borrow_mut().log);
                let _ = done.send(());
            }
            Command::Drain(done) => {
                let shard = self.clone();
                drop(runtime::spawn(async move {
                    shard.server.drain().await;
                    done.send(())
                }));
            }
            Command::Stop(done) => self.stop.set(Some(done)),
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
            catalog_version: state.version(),
            journal_failing: state.batches.billing() == Billing::Stopped,
            users: state.counts.users.count(),
            user_bytes: state.counts.users.bytes(),
            attribution_bytes: state.counts.attribution.bytes(),
            note_bytes: state.counts.notes.bytes(),
            owed_notices: state.counts.notices.ads().len(),
            lost_log_entries: self.logger.lost(),
            checks: self.exchange.check_counts(),
            connections: connections.open,
            connections_refused: connections.refused,
            connections_timed_out: connections.timed_out,
        }
    }
}

impl Handler for Shard {
    fn proxies(&self) -> Option<&Proxies> {
        Some(&self.proxies)
    }

    async fn handle(&self, mut request: Request) -> Reply {
        let is_protobuf = request.is_protobuf && request.uri.path() == ads::PATH;
        let read = is_protobuf.then(|| ads::protobuf::request_as_json(&request.body).map(|json| request.body = json));
        let job = match read.unwrap_or(Ok(())).and_then(|()| Job::of(request)) {
            Ok(job) => job,
            Err(reply) => return reply,
        };
        let reply = self.answer(job).await;
        if is_protobuf { ads::protobuf::reply_from_json(reply) } else { reply }
    }
}

impl Shard {
    #[inline]
    async fn answer(&self, job: Job) -> Reply {
        self.state.borrow_mut().counters.requests += u64::from(!matches!(job, Job::Ready));
        let Elsewhere(owner) = match self.run_job(&job) {
            Ok(Answer::Now(reply)) => return reply,
            Ok(Answer::Committed(batch, reply)) => return self.when_committed(batch, reply).await,
            Ok(Answer::Auction) => match self.auction(&job).await {
                Ok(reply) => return reply,
                Err(elsewhere) => elsewhere,
            },
            Err(elsewhere) => elsewhere,
        };
        let hop = self.post.forward(owner, job);
        self.state.borrow_mut().counters.forwarded += u64::from(hop.is_some());
        self.state.borrow_mut().counters.shed += u64::from(hop.is_none());
        match hop {
            Some(reply) => reply.await,
            None => Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the shard that owns this user is overloaded"),
        }
    }
}
