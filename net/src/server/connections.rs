//! Counts a loop's connections and times them out, on one coarse clock, so that a request sets no timer.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;

use super::Limits;
use crate::runtime;

const TICK: Duration = Duration::from_millis(500);
/// How long a client may take to stop sending after its last reply.
const LINGER: Duration = Duration::from_secs(2);
/// This many connections past the limit are told so. Further ones are just closed.
const MAX_BEING_REFUSED: usize = 256;
/// Beyond this, a connection has no HTTP buffers between its requests.
const MANY: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectionCounts {
    pub open: usize,
    pub refused: u64,
    pub timed_out: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    InRequest,
    Closing,
}

pub(super) struct Connections {
    limits: Limits,
    open: RefCell<Slab<Rc<Watch>>>,
    ticks: Cell<u32>,
    is_leaving: Cell<bool>,
    is_draining: Cell<bool>,
    refused: Cell<u64>,
    timed_out: Cell<u64>,
}

struct Watch {
    phase: Cell<Phase>,
    /// The tick in which the phase began.
    since: Cell<u32>,
    is_overdue: Cell<bool>,
    has_drain_notice: Cell<bool>,
    /// It was there before the server began to leave.
    is_old: bool,
    /// Its requests overlap, and each has a timer.
    is_multiplexed: Cell<bool>,
    /// The connection's task, which is the same throughout.
    task: OnceCell<Waker>,
}

impl Watch {
    fn notify(&self, flag: &Cell<bool>) {
        flag.set(true);
        self.task.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

impl Connections {
    /// Also starts the task that times connections out.
    pub(super) fn watched(limits: Limits) -> Rc<Connections> {
        let (open, ticks, is_leaving, is_draining, refused, timed_out) = Default::default();
        let connections = Rc::new(Connections { limits, open, ticks, is_leaving, is_draining, refused, timed_out });
        let watched = connections.clone();
        drop(runtime::spawn(async move {
            loop {
                runtime::sleep(TICK).await;
                watched.tick();
            }
        }));
        connections
    }

    fn tick(&self) {
        let now = self.ticks.get();
        self.ticks.set(now.wrapping_add(1));
        for (_, watch) in self.open.borrow().iter() {
            let allowed = match watch.phase.get() {
                Phase::Idle if !self.is_draining() => self.limits.idle,
                Phase::Idle if watch.is_multiplexed.get() => self.limits.request,
                Phase::Idle | Phase::Closing => LINGER,
                Phase::InRequest => self.limits.request,
            };
            if TICK * now.wrapping_sub(watch.since.get()) >= allowed {
                self.timed_out.update(|count| count + 1);
                watch.notify(&watch.is_overdue);
            }
        }
    }

    /// `None` if the connection must be closed without a word.
    pub(super) fn admit(self: &Rc<Self>) -> Option<Connection> {
        let excess = (self.open.borrow().len() + 1).saturating_sub(self.limits.connections);
        self.refused.update(|count| count + u64::from(excess > 0));
        if excess > MAX_BEING_REFUSED {
            return None;
        }
        let watch = Rc::new(Watch {
            phase: Cell::new(if excess > 0 { Phase::InRequest } else { Phase::Idle }),
            since: self.ticks.clone(),
            is_overdue: Cell::new(false),
            has_drain_notice: Cell::new(false),
            is_old: !self.is_leaving.get(),
            is_multiplexed: Cell::new(false),
            task: OnceCell::new(),
        });
        let key = self.open.borrow_mut().insert(watch.clone());
        Some(Connection { connections: self.clone(), watch, key, is_over_limit: excess > 0 })
    }

    /// From now on every reply is its connection's last.
    pub(super) fn begin_leaving(&self) {
        self.is_leaving.set(true);
        self.dismiss(|watch| watch.is_multiplexed.get());
    }

    pub(super) fn has_old(&self) -> bool {
        self.open.borrow().iter().any(|(_, watch)| watch.is_old)
    }

    pub(super) fn dismiss_old(&self) {
        self.dismiss(|watch| watch.is_old || watch.is_multiplexed.get());
    }

    pub(super) fn dismiss_all(&self) {
        self.dismiss(|_| true);
    }

    /// Each closes once it has no request under way.
    fn dismiss(&self, is_meant: impl Fn(&Watch) -> bool) {
        self.open
            .borrow()
            .iter()
            .filter(|(_, watch)| is_meant(watch))
            .for_each(|(_, watch)| watch.notify(&watch.has_drain_notice));
    }

    pub(super) fn stop_accepting(&self) {
        self.is_draining.set(true);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.get()
    }

    pub(super) fn counts(&self) -> ConnectionCounts {
        ConnectionCounts {
            open: self.open.borrow().len(),
            refused: self.refused.get(),
            timed_out: self.timed_out.get(),
        }
    }
}

/// A place among the open connections, given up when dropped.
pub(super) struct Connection {
    connections: Rc<Connections>,
    watch: Rc<Watch>,
    key: usize,
    is_over_limit: bool,
}

impl Connection {
    pub(super) fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }

    pub(super) fn is_one_of_many(&self) -> bool {
        self.connections.open.borrow().len() > MANY
    }

    pub(super) fn is_mid_request(&self) -> bool {
        self.watch.phase.get() == Phase::InRequest
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.watch.phase.set(phase);
        self.watch.since.set(self.connections.ticks.get());
    }

    /// Only a request's first bytes start its clock, so sending slowly gains nothing.
    pub(super) fn on_data(&self) {
        if self.watch.phase.get() == Phase::Idle && !self.watch.is_multiplexed.get() {
            self.enter(Phase::InRequest);
        }
    }

    pub(super) fn multiplex(&self) {
        self.watch.is_multiplexed.set(true);
        self.watch.has_drain_notice.set(self.connections.is_leaving.get());
    }

    pub(super) fn request_time(&self) -> Duration {
        self.connections.limits.request
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.connections.is_leaving.get() && !self.watch.is_multiplexed.get()
    }

    pub(super) fn take_drain_notice(&self) -> bool {
        self.watch.has_drain_notice.take()
    }

    /// `None` if the connection's time ran out first.
    pub(super) async fn until_overdue<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        poll_fn(|cx| {
            self.watch.task.get_or_init(|| cx.waker().clone());
            if self.watch.is_overdue.get() { Poll::Ready(None) } else { future.as_mut().poll(cx).map(Some) }
        })
        .await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.connections.open.borrow_mut().remove(self.key);
    }
}
