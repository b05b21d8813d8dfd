//! Group commit: a shard gathers entries while the batch before them is being synced.
//!
//! The writing is done by a thread of the shard's own. The kernel would hand a ring's fsync to a thread too, and under
//! epoll it would block the shard.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use adshard_engine::decision::Billing;
use adshard_net::runtime::{Bell, Listening};
use adshard_storage::StorageError;
use adshard_storage::journal::Writer;

/// A disk that is this far behind counts as failing.
pub(crate) const MAX_PENDING_BYTES: usize = 64 << 20;
/// A batch is written when it is this large, even if no one waits for it.
pub(crate) const FULL_BATCH_BYTES: usize = 1 << 20;
/// So does one that takes this long. It is within the time that a request has, so a click is still redirected.
const MAX_SYNC_TIME: Duration = Duration::from_secs(8);
const RETRY_AFTER: Duration = Duration::from_millis(200);
const CHECK_AGE_EVERY: Duration = Duration::from_secs(30);

/// A shard's end of its writing thread.
pub(crate) struct Link {
    /// An empty batch closes the segment.
    batches: SyncSender<Vec<u8>>,
    /// Each comes back once it is durable.
    written: Receiver<Vec<u8>>,
    status: Arc<Status>,
}

struct Status {
    is_failing: AtomicBool,
    bell: Bell,
}

impl Link {
    /// Call this off the shard, so that the thread is not pinned to the shard's CPU. It ends when the link is dropped.
    pub(crate) fn spawn(name: String, mut writer: Writer) -> io::Result<Link> {
        let ((batches, to_write), (done, written)) = (mpsc::sync_channel::<Vec<u8>>(1), mpsc::sync_channel(1));
        let status = Arc::new(Status { is_failing: false.into(), bell: Bell::new()? });
        let link = Link { batches, written, status: status.clone() };
        std::thread::Builder::new().name(name).spawn(move || {
            loop {
                match to_write.recv_timeout(CHECK_AGE_EVERY) {
                    Ok(batch) => {
                        status.insist(|| if batch.is_empty() { writer.close() } else { writer.append(&batch) });
                        let _shard_has_gone = done.send(batch);
                        status.bell.ring();
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if writer.is_full() {
                    status.insist(|| writer.close());
                }
            }
        })?;
        Ok(link)
    }
}

impl Status {
    /// Tries until it works. The shard has already counted what is being written, so it cannot be given up.
    fn insist(&self, mut attempt: impl FnMut() -> Result<(), StorageError>) {
        while let Err(error) = attempt() {
            if !self.is_failing.swap(true, Ordering::AcqRel) {
                tracing::error!("the journal cannot be written, so paid ads and their events are refused: {error}");
                self.bell.ring();
            }
            std::thread::sleep(RETRY_AFTER);
        }
        if self.is_failing.swap(false, Ordering::AcqRel) {
            tracing::info!("the journal can be written again");
        }
    }
}

pub(crate) struct Committer {
    link: Link,
    bell: Listening,
    /// Entries that have not gone to the thread yet.
    pub pending: RefCell<Vec<u8>>,
    /// Batches that have gone to the thread, and that have come back.
    sent: Cell<u64>,
    synced: Cell<u64>,
    /// The last batch that someone has asked for.
    wanted: Cell<u64>,
    /// Those who wait for a batch, by whether its number is odd. At most two batches are awaited at a time.
    waiting: [RefCell<Vec<Waker>>; 2],
    task: Cell<Option<Waker>>,
    /// When the batch that is with the thread went there.
    sent_at: Cell<Option<Instant>>,
    is_stalled: Cell<bool>,
}

impl Committer {
    pub(crate) fn new(link: Link) -> io::Result<Committer> {
        let (pending, sent, synced, wanted, waiting, task, sent_at, is_stalled) = Default::default();
        Ok(Committer {
            bell: link.status.bell.listen()?,
            link,
            pending,
            sent,
            synced,
            wanted,
            waiting,
            task,
            sent_at,
            is_stalled,
        })
    }

    pub(crate) fn billing(&self) -> Billing {
        if self.is_failing() || self.pending.borrow().len() > MAX_PENDING_BYTES {
            Billing::Stopped
        } else {
            Billing::Open
        }
    }

    fn is_failing(&self) -> bool {
        self.is_stalled.get() || self.link.status.is_failing.load(Ordering::Acquire)
    }

    /// Call this now and then. It notices a disk that neither works nor fails, and a thread that has died.
    pub(crate) fn watch(&self) {
        if self.sent_at.get().is_some_and(|at| at.elapsed() > MAX_SYNC_TIME) && !self.is_stalled.replace(true) {
            tracing::error!(
                "the journal has not been synced for {MAX_SYNC_TIME:?}, so paid ads and their events are refused"
            );
            self.link.status.bell.ring();
        }
    }

    /// Has what is pending written soon, and returns the number of the batch that completes it.
    pub(crate) fn flush(&self) -> u64 {
        self.want(self.sent.get() + u64::from(!self.pending.borrow().is_empty()))
    }

    /// Whether all that has been appended so far becomes durable. False as soon as the disk fails.
    pub(crate) fn commit(&self) -> impl Future<Output = bool> {
        self.until_synced(self.flush())
    }

    /// Commits, and closes the segment. Nothing may be appended meanwhile.
    pub(crate) async fn close(&self) -> bool {
        self.commit().await && self.until_synced(self.want(self.sent.get() + 1)).await
    }

    fn want(&self, batch: u64) -> u64 {
        if self.wanted.replace(batch.max(self.wanted.get())) < batch {
            // That puts the task behind every request that is ready, so they all join the batch.
            self.task.take().into_iter().for_each(Waker::wake);
        }
        batch
    }

    fn until_synced(&self, batch: u64) -> impl Future<Output = bool> {
        let mut is_waiting = false;
        poll_fn(move |cx| {
            if self.synced.get() >= batch || self.is_failing() {
                return Poll::Ready(self.synced.get() >= batch);
            }
            if !std::mem::replace(&mut is_waiting, true) {
                self.waiting[batch as usize % 2].borrow_mut().push(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    /// Runs as a task of its own.
    pub(crate) async fn run(&self) {
        let mut spare = Vec::new();
        loop {
            poll_fn(|cx| {
                self.task.set(Some(cx.waker().clone()));
                if self.wanted.get() > self.sent.get() { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            self.task.take();
            let _thread_has_died = self.link.batches.send(self.pending.replace(spare));
            self.sent.update(|sent| sent + 1);
            self.sent_at.set(Some(Instant::now()));
            spare = self.until_written().await;
            self.sent_at.set(None);
            self.is_stalled.set(false);
            spare.clear();
            self.synced.set(self.sent.get());
            self.waiting[self.synced.get() as usize % 2].borrow_mut().drain(..).for_each(Waker::wake);
        }
    }

    async fn until_written(&self) -> Vec<u8> {
        loop {
            self.bell.wait().await;
            if let Ok(batch) = self.link.written.try_recv() {
                return batch;
            }
            // The disk is failing. They stay on the lists, in case it has recovered by the time they look.
            self.waiting.iter().for_each(|waiting| waiting.borrow().iter().for_each(Waker::wake_by_ref));
        }
    }
}
