//! Lets only so many calls to DSPs begin in one turn of the loop.
//!
//! A backlog then waits before its work is spent, where its age can be seen. Otherwise it would open connections by
//! the thousand, and the replies would be read too late.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use adshard_net::runtime;
use tokio::sync::oneshot;

const CALLS_IN_A_TURN: usize = 384;
/// A timer fires only after the loop has looked at its sockets.
const TURN: Duration = Duration::from_micros(1);

#[derive(Default)]
pub(crate) struct Pacer {
    /// Auctions and their calls, in this turn.
    begun: Cell<[usize; 2]>,
    waiting: RefCell<VecDeque<(Instant, oneshot::Sender<()>)>>,
    is_ticking: Cell<bool>,
}

impl Pacer {
    /// How long the first in the queue has waited.
    pub(crate) fn delay(&self) -> Duration {
        self.waiting.borrow().front().map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }

    pub(super) async fn wait(&self) {
        if self.begun.get()[1] >= CALLS_IN_A_TURN || !self.waiting.borrow().is_empty() {
            let (go, turn) = oneshot::channel();
            self.waiting.borrow_mut().push_back((Instant::now(), go));
            let _is_stopping = turn.await;
        }
    }

    pub(super) fn count(self: &Rc<Self>, calls: usize) {
        self.begun.update(|[auctions, before]| [auctions + 1, before + calls]);
        // Early, so that light traffic never waits for the timer.
        if self.begun.get()[1] >= CALLS_IN_A_TURN / 4 && !self.is_ticking.replace(true) {
            drop(runtime::spawn(self.clone().tick()));
        }
    }

    async fn tick(self: Rc<Self>) {
        while self.is_ticking.get() {
            runtime::sleep(TURN).await;
            let ([auctions, calls], waiting) = (self.begun.take(), &mut *self.waiting.borrow_mut());
            let released = (CALLS_IN_A_TURN * auctions / calls.max(1)).clamp(1, CALLS_IN_A_TURN).min(waiting.len());
            waiting.drain(..released).for_each(|(_, go)| _ = go.send(()));
            self.is_ticking.set(released > 0);
        }
    }
}
