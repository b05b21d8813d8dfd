//! One shard's loop: its ports, its mailbox and its upkeep.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::event::Epoch;
use adshard_engine::partition::ShardId;
use adshard_engine::sample::Sample;
use adshard_engine::time::Second;
use adshard_net::ads::sealed::Opener;
use adshard_net::envelope::Envelope;
use adshard_net::ports::ShardListeners;
use adshard_net::runtime::{self, Driver, Listening};
use adshard_net::server::{Handler, Proxies, Reply, Request, Server};
use adshard_net::{ads, tag};
use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot::Sender;

use crate::commit::{Committer, Link};
use crate::exchange::{Exchange, Services};
use crate::fleet::Options;
use crate::logging::{self, Logger};
use crate::mailbox::{Mailbox, Post, Ticket};
use crate::state::{Answer, BatchNumber, Elsewhere, Job, State};

const PROBE_EVERY: Duration = Duration::from_millis(5);
const IDLE_PROBE_EVERY: Duration = Duration::from_millis(50);
/// Until the control plane takes them.
const MAX_CAPTURED: usize = 20_000;
const SWEEP_EVERY: Duration = Duration::from_millis(20);
const SWEEP_AGAIN_AFTER: Duration = Duration::from_millis(1);
/// What no one waits for is written at least this often.
const FLUSH_EVERY: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_mins(10);
const STOP_PATIENCE: Duration = Duration::from_secs(60);

/// A sample of the ad requests that arrive.
pub(crate) struct Capture {
    pub share: Sample,
    pub bodies: Vec<Bytes>,
}

/// Where a shard runs.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub id: ShardId,
    pub cpu: usize,
    pub node: usize,
    pub address: SocketAddr,
    pub driver: Driver,
}

pub(crate) struct Shard {
    pub placement: Placement,
    pub state: Rc<RefCell<State>>,
    pub exchange: Rc<Exchange>,
    post: Post,
    pub committer: Committer,
    pub logger: Logger,
    bell: Listening,
    pub server: Server,
    proxies: Proxies,
    max_queue_delay: Duration,
    lap: runtime::Lap,
    reads_headers: Cell<bool>,
    opener: RefCell<Opener>,
    pub capture: RefCell<Option<Capture>>,
    /// Set once the shard is to stop.
    pub stop: Cell<Option<(Option<Epoch>, Sender<bool>)>>,
}

pub(crate) fn now() -> Second {
    SystemTime::now().into()
}

impl Shard {
    /// Starts accepting connections. It must be called on the shard's loop.
    pub(crate) fn open(
        placement: Placement,
        mut state: State,
        mailboxes: Arc<[Mailbox]>,
        listeners: ShardListeners,
        (link, logger): (Link, Logger),
        (options, services): (Arc<Options>, Services),
    ) -> io::Result<Rc<Shard>> {
        (state.timings.is_on, state.timings.traced) = (true, options.traced);
        let post = Post::new(placement.id, mailboxes);
        let (bell, server) = (post.mailbox().bell.listen()?, Server::new(options.limits));
        let (committer, state) = (Committer::new(link)?, Rc::new(RefCell::new(state)));
        let shard = Rc::new(Shard {
            placement,
            exchange: Exchange::open(state.clone(), services)?,
            lap: runtime::Lap::new()?,
            state,
            post,
            committer,
            logger,
            bell,
            server,
            proxies: options.proxies.clone(),
            max_queue_delay: options.max_queue_delay,
            reads_headers: Cell::new(false),
            opener: RefCell::default(),
            capture: RefCell::default(),
            stop: Cell::new(None),
        });
        shard.follow_catalog();
        shard.server.listen(listeners.shared, None, shard.clone())?;
        shard.server.listen(listeners.own, None, shard.clone())?;
        listeners
            .secure
            .into_iter()
            .try_for_each(|secure| shard.server.listen(secure, options.tls.clone(), shard.clone()))?;
        Ok(shard)
    }

    pub(crate) fn follow_catalog(&self) {
        self.exchange.follow_catalog();
        let state = self.state.borrow();
        let entrance = &state.live.snapshot.root().inventory.entrance;
        self.reads_headers.set(entrance.has_signing || state.timings.traced.is_some());
        self.opener.borrow_mut().use_secrets(entrance.device_secrets.iter().map(|secret| secret.as_str()));
    }

    pub(crate) async fn run(self: Rc<Self>) {
        let [ringer, committer, sweeper, prober] = [(); 4].map(|()| self.clone());
        drop(runtime::spawn(async move { ringer.post.ring_bells().await }));
        drop(runtime::spawn(async move { committer.committer.run(&committer.state).await }));
        drop(runtime::spawn(async move { sweeper.keep_house().await }));
        drop(runtime::spawn(async move { prober.probe_queue().await }));
        let (epoch, done) = loop {
            self.bell.wait().await;
            self.post.collect(|ticket, job| self.run_forwarded(ticket, job), |command| self.obey(command));
            if let Some(stop) = self.stop.take() {
                break stop;
            }
        };
        let _ = done.send(runtime::within(STOP_PATIENCE, self.close_journal(epoch)).await == Some(true));
    }

    /// It waits in the queue as a request does. Only the shard's own work counts, since refusing cures nothing else.
    async fn probe_queue(&self) {
        let mut nap = IDLE_PROBE_EVERY;
        loop {
            let (began, cpu_before) = (Instant::now(), runtime::thread_cpu_time());
            self.lap.after(nap).await;
            let (elapsed, worked) = (began.elapsed(), runtime::thread_cpu_time() - cpu_before);
            let delay = elapsed.saturating_sub(nap).min(worked);
            self.state.borrow_mut().shedder.observe(
                delay.max(self.exchange.pacer.delay()),
                self.max_queue_delay,
                elapsed,
            );
            if delay > self.max_queue_delay * 2 {
                self.exchange.excuse_timeouts();
            }
            nap = if worked * 4 > elapsed { PROBE_EVERY } else { IDLE_PROBE_EVERY };
        }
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

    async fn close_journal(&self, epoch: Option<Epoch>) -> bool {
        self.exchange.courier.stop().await;
        epoch.into_iter().for_each(|epoch| self.state.borrow_mut().begin_epoch(epoch));
        let last = self.state.borrow_mut().stop(now());
        self.logger.send(&mut self.state.borrow_mut().log);
        self.is_durable(last).await
    }

    #[inline]
    fn run_job(&self, job: &Job) -> Result<Answer, Elsewhere> {
        catch_unwind(AssertUnwindSafe(|| self.run_unguarded(job))).unwrap_or_else(|_| Ok(Answer::Now(self.failure())))
    }

    fn run_unguarded(&self, job: &Job) -> Result<Answer, Elsewhere> {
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
    fn auction(&self, job: Job) -> impl Future<Output = Result<Reply, (Elsewhere, Job)>> {
        Box::pin(async {
            let outcome = AssertUnwindSafe(self.exchange.hold(job)).catch_unwind().await;
            outcome.unwrap_or_else(|_| Ok(self.failure())).inspect(|_| self.send_on(&mut self.state.borrow_mut()))
        })
    }

    fn failure(&self) -> Reply {
        self.state.borrow_mut().counters.errors += 1;
        Reply::internal_error()
    }

    fn overloaded(&self) -> Reply {
        self.state.borrow_mut().counters.shed += 1;
        Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the shard that owns this user is overloaded")
    }

    async fn when_committed(&self, batch: BatchNumber, reply: Reply) -> Reply {
        Answer::settled(reply, self.committer.outcome(&self.state, batch).await)
    }

    fn run_forwarded(self: &Rc<Self>, ticket: Ticket, job: Job) {
        match self.run_job(&job) {
            Ok(Answer::Now(reply)) => self.post.reply(ticket, reply),
            Ok(Answer::Committed(batch, reply)) => {
                let shard = self.clone();
                drop(runtime::spawn(async move { shard.post.reply(ticket, shard.when_committed(batch, reply).await) }));
            }
            Ok(Answer::Auction) => {
                let shard = self.clone();
                drop(runtime::spawn(async move {
                    match shard.auction(job).await {
                        Ok(reply) => shard.post.reply(ticket, reply),
                        Err((elsewhere, job)) => shard.pass_on(elsewhere, ticket, job),
                    }
                }));
            }
            Err(elsewhere) => self.pass_on(elsewhere, ticket, job),
        }
    }

    /// Only while partitions move does a job need a second hop.
    fn pass_on(&self, Elsewhere(owner): Elsewhere, ticket: Ticket, job: Job) {
        if let Err(ticket) = self.post.pass_on(owner, ticket, job) {
            self.post.reply(ticket, self.overloaded());
        }
    }

    pub(crate) fn run_parked(self: &Rc<Self>) {
        self.post.take_parked().into_iter().for_each(|(ticket, job)| self.run_forwarded(ticket, job));
    }

    /// Leaves an ad request as the plain JSON that the rest of the way reads.
    fn unwrap(&self, request: &mut Request, is_protobuf: bool) -> Result<(), Reply> {
        if is_protobuf {
            request.body = ads::protobuf::request_as_json(&request.body)?;
        }
        let is_for_ads = || matches!(request.uri.path(), ads::PATH | tag::ADS_PATH);
        let (mut opener, mut capture) = (self.opener.borrow_mut(), self.capture.borrow_mut());
        if (opener.is_in_use() || capture.is_some()) && is_for_ads() {
            opener.is_in_use().then(|| opener.open(&mut request.body)).transpose()?;
            let capture =
                capture.as_mut().filter(|it| it.bodies.len() < MAX_CAPTURED && it.share.keeps(rand::random()));
            capture.into_iter().for_each(|capture| capture.bodies.push(Bytes::copy_from_slice(&request.body)));
        }
        Ok(())
    }

    #[inline]
    async fn answer(&self, job: Job) -> Reply {
        self.state.borrow_mut().counters.requests += u64::from(!matches!(job, Job::Ready));
        let (Elsewhere(owner), job) = match self.run_job(&job) {
            Ok(Answer::Now(reply)) => return reply,
            Ok(Answer::Committed(batch, reply)) => return self.when_committed(batch, reply).await,
            Ok(Answer::Auction) => match self.auction(job).await {
                Ok(reply) => return reply,
                Err(elsewhere) => elsewhere,
            },
            Err(elsewhere) => (elsewhere, job),
        };
        let Some(reply) = self.post.forward(owner, job) else { return self.overloaded() };
        self.state.borrow_mut().counters.forwarded += u64::from(owner != ShardId::ARRIVING);
        reply.await
    }
}

impl Handler for Shard {
    fn proxies(&self) -> Option<&Proxies> {
        Some(&self.proxies)
    }

    fn reads_headers(&self) -> bool {
        self.reads_headers.get()
    }

    async fn handle(&self, mut request: Request) -> Reply {
        let (envelope, is_protobuf) = (Envelope::of(&request), request.is_protobuf && request.uri.path() == ads::PATH);
        let job = match self.unwrap(&mut request, is_protobuf).and_then(|()| Job::of(request, envelope)) {
            Ok(job) => job,
            Err(reply) => return reply,
        };
        let reply = self.answer(job).await;
        if is_protobuf { ads::protobuf::reply_from_json(reply) } else { reply }
    }
}
