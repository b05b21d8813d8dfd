//! Carries a shard's batches to its journal, and wakes the requests that wait for them.
//!
//! The writing is done by a thread of the shard's own. The kernel would hand a ring's fsync to a thread too, and under
//! epoll it would block the shard.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

use adshard_net::runtime::{Bell, Listening};
use adshard_storage::journal::{Batch, Writer};

use crate::state::{BatchNumber, Batches, State};

const RETRY_AFTER: Duration = Duration::from_millis(200);

/// A shard's end of its writing thread.
pub(crate) struct Link {
    batches: SyncSender<Batch>,
    /// Each batch comes back once it is durable. `None` comes before it if the first attempt fails.
    written: Receiver<Option<Batch>>,
    bell: Arc<Bell>,
}

impl Link {
    /// Call this off the shard, so that the thread is not pinned to the shard's CPU. It ends when the link is dropped.
    pub(crate) fn spawn(name: String, mut writer: Writer) -> io::Result<Link> {
        let ((batches, to_write), (done, written)) = (mpsc::sync_channel::<Batch>(1), mpsc::sync_channel(2));
        let link = Link { batches, written, bell: Arc::new(Bell::new()?) };
        let bell = link.bell.clone();
        let tell = move |news| done.send(news).inspect(|()| bell.ring());
        std::thread::Builder::new().name(name).spawn(move || {
            to_write.into_iter().try_for_each(|mut batch| {
                if let Err(error) = writer.commit(&mut batch) {
                    tracing::error!("the journal cannot be written, so paid ads and their events are refused: {error}");
                    tell(None)?;
                    while writer.commit(&mut batch).is_err() {
                        std::thread::sleep(RETRY_AFTER);
                    }
                    tracing::info!("the journal can be written again");
                }
                tell(Some(batch))
            })
        })?;
        Ok(link)
    }
}

pub(crate) struct Committer {
    link: Link,
    bell: Listening,
    /// In the order of their batches.
    waiting: RefCell<VecDeque<(BatchNumber, Waker)>>,
    task: Cell<Option<Waker>>,
}

impl Committer {
    pub(crate) fn new(link: Link) -> io::Result<Committer> {
        Ok(Committer { bell: link.bell.listen()?, link, waiting: RefCell::default(), task: Cell::new(None) })
    }

    /// Call this after anything that may have made a batch due.
    #[inline]
    pub(crate) fn send_soon(&self, batches: &Batches) {
        if batches.is_due() {
            // That puts the task behind every request that is ready, so they all join the batch.
            self.task.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Wakes those whose batches have an outcome.
    pub(crate) fn settle(&self, batches: &Batches) {
        let mut waiting = self.waiting.borrow_mut();
        while let Some((_, waker)) = waiting.pop_front_if(|(batch, _)| batches.outcome(*batch).is_some()) {
            waker.wake();
        }
    }

    /// Whether the batch becomes durable.
    pub(crate) fn outcome(&self, state: &RefCell<State>, batch: BatchNumber) -> impl Future<Output = bool> {
        poll_fn(move |cx| {
            let Some(is_durable) = state.borrow().batches.outcome(batch) else {
                let mut waiting = self.waiting.borrow_mut();
                let place = waiting.iter().rposition(|&(other, _)| other <= batch).map_or(0, |before| before + 1);
                waiting.insert(place, (batch, cx.waker().clone()));
                return Poll::Pending;
            };
            Poll::Ready(is_durable)
        })
    }

    /// Runs as a task of its own.
    pub(crate) async fn run(&self, state: &RefCell<State>) {
        loop {
            let next = poll_fn(|cx| {
                let batch = state.borrow_mut().take_batch(SystemTime::now().into());
                self.task.set(batch.is_none().then(|| cx.waker().clone()));
                batch.map_or(Poll::Pending, Poll::Ready)
            });
            // If the thread has died, the batch counts as stalled.
            let _ = self.link.batches.send(next.await);
            let mut is_away = true;
            while is_away {
                self.bell.wait().await;
                let batches = &mut state.borrow_mut().batches;
                for news in self.link.written.try_iter() {
                    is_away = news.is_none();
                    match news {
                        Some(batch) => batches.written(batch),
                        None => batches.failed(),
                    }
                    self.settle(batches);
                }
            }
        }
    }
}
