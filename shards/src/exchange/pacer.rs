//! Lets only so many calls to DSPs begin in one turn of the loop.
//!
//! A backlog then waits before its work is spent, where its age can be seen. Otherwise it would open connections by
//! the thousand, and the replies would be read too late.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use adshard_net::runtime::{self, Lap};
use tokio::sync::oneshot;

/// The calls of a turn are so many that it takes about this long.
const TURN: Duration = Duration::from_millis(4);
const LEAST_CALLS: usize = 16;
const MOST_CALLS: usize = 1024;
const NEXT_TURN: Duration = Duration::from_micros(1);

pub(crate) struct Pacer {
    lap: Lap,
    allowed: Cell<usize>,
    /// Auctions and their calls, in this turn.
    begun: Cell<[usize; 2]>,
    waiting: RefCell<VecDeque<(Instant, oneshot::Sender<()>)>>,
    is_ticking: Cell<bool>,
}

impl Pacer {
    pub(super) fn new() -> io::Result<Rc<Pacer>> {
        let (begun, waiting, is_ticking) = Default::default();
        Ok(Rc::new(Pacer { lap: Lap::new()?, allowed: Cell::new(128), begun, waiting, is_ticking }))
    }

    /// How long the first in the queue has waited.
    pub(crate) fn delay(&self) -> Duration {
        self.waiting.borrow().front().map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }

    /// Returns how long it waited.
    pub(super) async fn wait(&self) -> Duration {
        if self.begun.get()[1] < self.allowed.get() && self.waiting.borrow().is_empty() {
            return Duration::ZERO;
        }
        let ((go, turn), since) = (oneshot::channel(), Instant::now());
        self.waiting.borrow_mut().push_back((since, go));
        let _is_stopping = turn.await;
        since.elapsed()
    }

    pub(super) fn count(self: &Rc<Self>, calls: usize) {
        self.begun.update(|[auctions, before]| [auctions + 1, before + calls]);
        // Early, so that light traffic never waits for the timer.
        if self.begun.get()[1] >= self.allowed.get() / 4 && !self.is_ticking.replace(true) {
            drop(runtime::spawn(self.clone().tick()));
        }
    }

    async fn tick(self: Rc<Self>) {
        while self.is_ticking.get() {
            let began = Instant::now();
            self.lap.after(NEXT_TURN).await;
            let ([auctions, calls], waiting) = (self.begun.take(), &mut *self.waiting.borrow_mut());
            if !waiting.is_empty() {
                let factor = TURN.div_duration_f32(began.elapsed()).sqrt().clamp(0.5, 1.25);
                self.allowed.update(|allowed| ((allowed as f32 * factor) as usize).clamp(LEAST_CALLS, MOST_CALLS));
            }
            let released =
                (self.allowed.get() * auctions).div_ceil(calls.max(1)).clamp(1, MOST_CALLS).min(waiting.len());
            waiting.drain(..released).for_each(|(_, go)| _ = go.send(()));
            self.is_ticking.set(released > 0);
        }
    }
}
