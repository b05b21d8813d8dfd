//! One shard's line to one DSP: its connections, its gate, and the calls under way.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use adshard_engine::auction::{Gate, Refusal};
use adshard_engine::exchange::{ArchivedDsp, ArchivedWire};
use adshard_engine::reason::Reason;
use adshard_net::adapter;
use adshard_net::client::{Endpoint, Failure, Outgoing, Received, Resolver, origin_name};
use adshard_net::runtime;
use futures_util::TryFutureExt;

use super::tidings::Tidings;
use crate::state::{Called, Live};
use crate::stats::DspHealth;
use crate::timing::Histogram;

/// A late reply is still read for this long, so that a slow moment does not cost the connection.
const GRACE: Duration = Duration::from_millis(250);

type Answer = Result<Vec<u8>, Refusal>;

/// One auction's calls, while their replies are awaited.
#[derive(Default)]
pub(super) struct Replies {
    calls: RefCell<Vec<Called>>,
    awaited: Cell<usize>,
    auction: Cell<Option<Waker>>,
}

impl Replies {
    /// Call this before anything else is awaited.
    pub(super) fn fill(&self, calls: Vec<Called>) -> impl Future<Output = Vec<Called>> {
        self.calls.replace(calls);
        poll_fn(|cx| {
            if self.awaited.get() == 0 {
                return Poll::Ready(self.calls.take());
            }
            self.auction.set(Some(cx.waker().clone()));
            Poll::Pending
        })
    }

    fn add(&self, nth: usize, answer: Answer) {
        // It has none if its auction panicked.
        if let Some(call) = self.calls.borrow_mut().get_mut(nth) {
            call.reply = answer;
        }
        self.awaited.update(|awaited| awaited - 1);
        if self.awaited.get() == 0 {
            self.auction.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(super) struct Line {
    /// The DSP's ID, its endpoint, and whether that speaks HTTP/2.
    key: (String, String, bool),
    /// The name of its endpoint's origin.
    pub origin: String,
    pub tidings: Tidings,
    endpoint: Endpoint,
    gate: RefCell<Gate>,
    /// Of the replies that came in time.
    times: RefCell<Histogram>,
    is_warming: Cell<bool>,
    /// When the shard was last too slow to blame a DSP for a timeout.
    pub excused_at: Cell<Option<Instant>>,
    is_unreachable: Cell<bool>,
    /// When the gate's clock began.
    started: Instant,
}

impl Line {
    pub(super) fn new(dsp: &ArchivedDsp, resolver: Resolver) -> Rc<Line> {
        let endpoint = Endpoint::new(&dsp.wire.endpoint, dsp.wire.is_http2, resolver);
        Rc::new(Line {
            key: (dsp.id.to_string(), dsp.wire.endpoint.to_string(), dsp.wire.is_http2),
            origin: origin_name(&dsp.wire.endpoint),
            tidings: Tidings::default(),
            endpoint,
            gate: RefCell::default(),
            times: RefCell::default(),
            is_warming: Cell::new(false),
            excused_at: Cell::default(),
            is_unreachable: Cell::new(false),
            started: Instant::now(),
        })
    }

    pub(super) fn is_for(&self, dsp: &ArchivedDsp) -> bool {
        dsp.id == self.key.0 && dsp.wire.endpoint == self.key.1 && dsp.wire.is_http2 == self.key.2
    }

    /// `None` if it has all the calls under way that it may.
    pub(super) fn gate(&self, dsp: &ArchivedDsp) -> Option<RefMut<'_, Gate>> {
        (self.endpoint.in_flight() < dsp.wire.max_in_flight.to_native() as usize).then(|| self.gate.borrow_mut())
    }

    pub(super) fn health(&self) -> DspHealth {
        let (id, times) = (self.key.0.clone(), *self.times.borrow());
        DspHealth { id, times, in_flight: self.endpoint.in_flight(), is_cut_off: self.gate.borrow().is_cut_off() }
    }

    /// As its gate tells the time.
    pub(super) fn clock(&self, at: Instant) -> f64 {
        (at - self.started).as_secs_f64()
    }

    pub(super) fn keep_warm(self: &Rc<Self>, dsp: &ArchivedDsp) {
        let (line, wanted) =
            (self.clone(), if dsp.terms.paused { 0 } else { dsp.wire.connections.to_native() as usize });
        if !self.is_warming.replace(true) {
            drop(runtime::spawn(async move {
                let failure = line.endpoint.tend(wanted).await.err();
                if let (false, Some(failure)) = (line.is_unreachable.replace(failure.is_some()), failure) {
                    tracing::warn!("DSP `{}` cannot be reached: {failure}", line.key.0);
                }
                line.is_warming.set(false);
            }));
        }
    }

    pub(super) fn send(
        &self,
        wire: &ArchivedWire,
        outgoing: &Outgoing<'_>,
    ) -> impl Future<Output = Result<Received, Refusal>> + use<> {
        self.endpoint.send(outgoing, wire.max_reply_bytes.to_native() as usize).map_err(refusal)
    }

    /// Its answer is among the replies within `wait` of when the auction began.
    pub(super) fn call(
        self: &Rc<Self>,
        (live, position): (Rc<Live>, usize),
        outgoing: &Outgoing<'_>,
        (began, wait): (Instant, Duration),
        (replies, nth): (&Rc<Replies>, usize),
    ) {
        let (line, replies) = (self.clone(), replies.clone());
        replies.awaited.update(|awaited| awaited + 1);
        let sent = self.send(&live.snapshot.root().exchange.dsps[position].wire, outgoing);
        drop(runtime::spawn(async move {
            let dsp = &live.snapshot.root().exchange.dsps[position];
            let mut sent = pin!(sent);
            let answer = |reply: Result<Received, Refusal>| {
                reply.and_then(|reply| adapter::response(&dsp.wire, reply.status, reply.body))
            };
            if let Some(reply) = runtime::until(began + wait, &mut sent).await {
                line.times.borrow_mut().record(began.elapsed());
                replies.add(nth, answer(reply));
            } else {
                replies.add(nth, Err(Refusal::new(Reason::Timeout, format!("it had {} ms", wait.as_millis()))));
                drop(replies);
                // A caller in a hurry must not open the breaker for all, so it is judged by its own timeout.
                let due = began + Duration::from_millis(dsp.wire.timeout_ms.to_native().into());
                let late = runtime::until(due + GRACE, sent).await.map(answer);
                if line.excused_at.get().is_some_and(|at| at > began) {
                    return;
                }
                line.count(
                    dsp,
                    Instant::now() > due
                        || late.is_none_or(|answer| answer.is_err_and(|refusal| refusal.reason.is_failure())),
                );
            }
        }));
    }

    /// Tells the breaker how a call went, unless it timed out: that call does so itself.
    pub(super) fn record(&self, dsp: &ArchivedDsp, refusal: Option<&Refusal>) {
        if refusal.is_none_or(|refusal| refusal.reason != Reason::Timeout) {
            self.count(dsp, refusal.is_some_and(|refusal| refusal.reason.is_failure()));
        }
    }

    fn count(&self, dsp: &ArchivedDsp, has_failed: bool) {
        if self.gate.borrow_mut().record(dsp, has_failed, self.clock(Instant::now())) {
            tracing::warn!("DSP `{}` fails too often, and gets no calls for {} s", dsp.id, dsp.breaker.open_seconds);
        }
    }
}

fn refusal(failure: Failure) -> Refusal {
    let is_too_large = matches!(failure, Failure::TooLarge(..));
    Refusal::new(if is_too_large { Reason::UnreadableReply } else { Reason::ConnectionFailed }, failure)
}
