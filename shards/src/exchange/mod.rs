//! The part of an auction that waits: calling DSPs and outside checks, and sending their notices.

mod checks;
mod courier;
mod lines;
mod pacer;
mod sellers;
mod sounding;
mod tidings;
mod watching;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::{Duration, Instant};

use adshard_engine::request::AdRequest;
use adshard_net::browser::Browser;
use adshard_net::client::{Fetcher, Outgoing, Resolver};
use adshard_net::openrtb::Common;
use adshard_net::runtime;
use adshard_net::server::Reply;
use futures_util::FutureExt;
use futures_util::future::join_all;

pub(crate) use sellers::Directory;
pub use sounding::{Echo, Sounding};
pub use watching::{Comparisons, DebugTrace};

use crate::shard::now;
use crate::state::{Asking, Called, Elsewhere, Job, Live, Resumed, Shape, Solicited, State, Traffic};
use crate::stats::{CheckCounts, DspHealth};
use crate::timing::Stage;
use checks::Checker;
use courier::Courier;
use lines::{Line, Replies};

const TEND_EVERY: Duration = Duration::from_secs(1);

/// What all shards' exchanges share.
#[derive(Clone)]
pub(crate) struct Services {
    pub resolver: Resolver,
    pub directory: Directory,
}

type Lines = Rc<[Rc<Line>]>;

pub(crate) struct Exchange {
    state: Rc<RefCell<State>>,
    /// Parallel to the live catalog's DSPs.
    lines: RefCell<Lines>,
    /// And to its checks.
    checkers: RefCell<Rc<[Rc<Checker>]>>,
    fetcher: Rc<Fetcher>,
    directory: Directory,
    pub courier: Rc<Courier>,
    pub pacer: Rc<pacer::Pacer>,
    pub watched: RefCell<watching::Watched>,
}

impl Exchange {
    /// It must be called on the shard's loop.
    pub(crate) fn open(
        state: Rc<RefCell<State>>,
        Services { resolver, directory }: Services,
    ) -> std::io::Result<Rc<Exchange>> {
        let fetcher = Rc::new(Fetcher::new(resolver));
        let courier = Courier::new(state.clone(), fetcher.clone());
        let exchange = Rc::new(Exchange {
            state,
            lines: Default::default(),
            checkers: Default::default(),
            fetcher,
            directory,
            courier,
            pacer: pacer::Pacer::new()?,
            watched: RefCell::default(),
        });
        let tended = exchange.clone();
        drop(runtime::spawn(async move {
            loop {
                runtime::sleep(TEND_EVERY).await;
                tended.tend();
            }
        }));
        Ok(exchange)
    }

    /// A DSP keeps its connections and its breaker if its endpoint is the same.
    fn lines_for(&self, live: &Live) -> Lines {
        let kept = |dsp| self.lines.borrow().iter().find(|line| line.is_for(dsp)).cloned();
        let line = |dsp| kept(dsp).unwrap_or_else(|| Line::new(dsp, self.fetcher.resolver.clone()));
        live.snapshot.root().exchange.dsps.iter().map(line).collect()
    }

    /// Call this while the shard itself is slow, so that no breaker opens for that.
    pub(crate) fn excuse_timeouts(&self) {
        self.lines.borrow().iter().for_each(|line| line.excused_at.set(Some(std::time::Instant::now())));
    }

    /// Call this when the catalog has changed.
    pub(crate) fn follow_catalog(&self) {
        let live = self.state.borrow().live.clone();
        self.lines.replace(self.lines_for(&live));
        let old = self.checkers.take();
        let checkers = live.snapshot.root().inventory.checks.iter().map(|check| {
            let kept = old.iter().find(|checker| checker.is_for(check)).cloned();
            kept.unwrap_or_else(|| Checker::new(check, self.fetcher.resolver.clone()))
        });
        self.checkers.replace(checkers.collect());
        self.tend();
    }

    fn tend(&self) {
        let live = self.state.borrow().live.clone();
        self.lines
            .borrow()
            .iter()
            .zip(live.snapshot.root().exchange.dsps.iter())
            .for_each(|(line, dsp)| line.keep_warm(dsp));
        let checks = live.snapshot.root().inventory.checks.iter();
        self.checkers.borrow().iter().zip(checks).for_each(|(checker, check)| checker.keep_warm(check));
        self.fetcher.tend();
    }

    pub(crate) fn check_counts(&self) -> BTreeMap<String, CheckCounts> {
        self.checkers.borrow().iter().map(|checker| checker.counts()).collect()
    }

    pub(crate) fn dsp_health(&self) -> Vec<DspHealth> {
        self.lines.borrow().iter().map(|line| line.health()).collect()
    }

    /// A job that is another shard's comes back.
    pub(crate) async fn hold(self: &Rc<Self>, job: Job) -> Result<Reply, (Elsewhere, Job)> {
        let (job, mut resumed) = if let Job::Resumed(both) = job { (both.0, Some(both.1)) } else { (job, None) };
        match (self.run(&job, &mut resumed).await, resumed) {
            (Ok(reply), _) => Ok(if let Job::Web(web) = job { Browser(&web.headers).share(reply) } else { reply }),
            (Err(elsewhere), Some(resumed)) => Err((elsewhere, Job::Resumed((job, resumed).into()))),
            (Err(elsewhere), None) => Err((elsewhere, job)),
        }
    }

    async fn run(self: &Rc<Self>, job: &Job, resumed: &mut Option<Resumed>) -> Result<Reply, Elsewhere> {
        let (live, lines) = match resumed {
            Some(Resumed { live, .. }) => (Rc::new(live.clone()), self.lines_for(live)),
            None => (self.state.borrow().live.clone(), self.lines.borrow().clone()),
        };
        let (root, mut request, began) = (live.snapshot.root(), AdRequest::default(), now());
        let mut watch = self.state.borrow_mut().timings.start(job.envelope());
        let read = match resumed {
            Some(resumed) => {
                self.state.borrow_mut().read_again(&live, job, &mut request, Some(resumed.request_id), began)
            }
            None => self.state.borrow_mut().read_auction(&live, job, &mut request, began),
        };
        let inbound = match read? {
            Ok(inbound) => inbound,
            Err(reply) => return Ok(reply),
        };
        let asking = inbound.asking(&live, &request);
        if let (Shape::OpenRtb(..), Some(context)) = (&inbound.shape, &request.context)
            && let Err(refusal) = self.directory.check(&root.exchange, context, began)
        {
            return Ok(self.state.borrow_mut().refuse_seller(asking, refusal, began));
        }
        watch.lap(Stage::Read);
        let mut solicited = match resumed.take() {
            Some(resumed) => resumed.solicited,
            None => self.solicit(&live, &lines, asking).await,
        };
        watch.lap(Stage::Bids);
        if let Err(elsewhere) = self.state.borrow_mut().expect_home(asking.user) {
            *resumed = Some(Resumed { live: Live::clone(&live), request_id: asking.id, solicited });
            return Err(elsewhere);
        }
        request.visitor.is_debug.then(|| self.keep_trace(asking, &solicited));
        if !request.visitor.shadowed.is_empty() {
            let (job, shadowed) = (job.clone(), request.visitor.shadowed.clone());
            drop(runtime::spawn(
                AssertUnwindSafe(self.clone().compare(job, shadowed, (live.clone(), lines.clone()))).catch_unwind(),
            ));
        }

        let state = &mut *self.state.borrow_mut();
        let ledger = state.ledger.clone();
        let (mut auction, Solicited { id, calls, .. }) = solicited.open(&live.snapshot, &request, &ledger);
        for Called { dsp, invitations, .. } in calls.iter().filter(|_| asking.traffic != Traffic::Test) {
            lines[*dsp].record(&root.exchange.dsps[*dsp], auction.invitations[invitations[0]].refusal.as_ref());
        }
        let (reply, notices) = state.conclude(
            asking,
            &inbound.shape,
            (&mut auction, id),
            &|dsp| lines[dsp].origin.clone(),
            &mut watch,
            now(),
        );
        state.timings.finish(watch);
        for (dsp, url) in notices.into_iter().filter(|_| asking.traffic != Traffic::Test) {
            state.counters.lost_notices += u64::from(!self.notify(&lines[dsp], url));
        }
        Ok(reply)
    }

    /// Asks for the bids of an ad request as a test. `None` if it cannot be read, or is another shard's.
    pub(crate) async fn rehearse(&self, job: &Job) -> Option<(Live, Solicited)> {
        let (live, lines) = (self.state.borrow().live.clone(), self.lines.borrow().clone());
        let mut request = AdRequest::default();
        let inbound = self.state.borrow_mut().read_again(&live, job, &mut request, None, now()).ok()?.ok()?;
        let asking = Asking { traffic: Traffic::Test, ..inbound.asking(&live, &request) };
        Some((Live::clone(&live), self.solicit(&live, &lines, asking).await))
    }

    /// Returns when every call has its reply, or has had its time.
    async fn solicit(&self, live: &Rc<Live>, lines: &[Rc<Line>], asking: Asking<'_, '_>) -> Solicited {
        let queued = self.pacer.wait().await;
        let (mut solicited, replies) = self.call(live, lines, asking, queued);
        self.pacer.count(solicited.calls.len());
        let (bids, mut questions) =
            (replies.fill(solicited.calls), self.state.borrow_mut().questions(asking, queued, now()));
        if !questions.is_empty() {
            let (root, checkers) = (live.snapshot.root(), self.checkers.borrow().clone());
            let asked = questions.iter_mut().filter_map(|(wait, it)| {
                let checker = checkers.iter().find(|checker| checker.is_for(&root.inventory.checks[it.check]))?;
                Some(checker.ask(root, asking.request, it, *wait))
            });
            Box::pin(join_all(asked)).await;
        }
        (solicited.calls, solicited.questions) = (bids.await, questions.into_iter().map(|(_, it)| it).collect());
        solicited
    }

    fn call(
        &self,
        live: &Rc<Live>,
        lines: &[Rc<Line>],
        asking: Asking<'_, '_>,
        queued: Duration,
    ) -> (Solicited, Rc<Replies>) {
        let (state, began, now) = (&mut *self.state.borrow_mut(), Instant::now(), now());
        let (mut solicited, replies, mut nth) = (state.invite(asking, now), Rc::<Replies>::default(), 0);
        solicited.queued = queued;
        let (common, moment) = (Common::default(), live.snapshot.calendar().moment(now));
        while let Some(position) = solicited.calls.get(nth).map(|call| call.dsp) {
            let line = &lines[position];
            let mut gate = line.gate(&live.snapshot.root().exchange.dsps[position]);
            let at = nth;
            let send = |outgoing: &Outgoing<'_>, wait| {
                line.call((live.clone(), position), outgoing, (began, wait), (&replies, at));
                nth += 1;
            };
            state.call((asking, &common), (&mut solicited, at), gate.as_deref_mut(), (moment, line.clock(began)), send);
        }
        (solicited, replies)
    }
}
