//! The one thread that writes all shards' logs. A shard never waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use adshard_storage::log::LogWriter;
use tokio::sync::oneshot;

use crate::state::LogBatch;

/// Small, because the thread may share a shard's CPU, and then stalls the shard while it writes one.
pub(crate) const FULL_BATCH_BYTES: usize = 64 * 1024;
const MAX_WAITING_BATCHES: usize = 2048;
const TIDY_EVERY: Duration = Duration::from_secs(10);

enum Message {
    /// With its shard's count of entries that were lost.
    Write(LogBatch, Arc<AtomicU64>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Logger {
    messages: SyncSender<Message>,
    lost: Arc<AtomicU64>,
}

impl Logger {
    pub(crate) fn spawn(writer: LogWriter) -> io::Result<Logger> {
        let (messages, received) = mpsc::sync_channel(MAX_WAITING_BATCHES);
        std::thread::Builder::new().name("log".into()).spawn(move || write_all(writer, &received))?;
        Ok(Logger { messages, lost: Arc::default() })
    }

    /// With a count of its own.
    pub(crate) fn for_shard(&self) -> Logger {
        Logger { messages: self.messages.clone(), lost: Arc::default() }
    }

    pub(crate) fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }

    pub(crate) fn send(&self, batch: &mut LogBatch) {
        let entries = batch.entries;
        if entries > 0 {
            let next = LogBatch { bytes: Vec::with_capacity(batch.bytes.len() * 9 / 8), entries: 0 };
            if self.messages.try_send(Message::Write(std::mem::replace(batch, next), self.lost.clone())).is_err() {
                self.lost.fetch_add(entries, Ordering::Relaxed);
            }
        }
    }

    /// Returns when all that was sent has been written, or at once if the thread is far behind.
    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        drop(self.messages.try_send(Message::Flush(done)));
        let _is_behind = flushed.await;
    }
}

fn write_all(mut writer: LogWriter, messages: &Receiver<Message>) {
    let (mut tidied, mut is_failing) = (Instant::now(), false);
    loop {
        match messages.recv_timeout(TIDY_EVERY) {
            Ok(Message::Write(batch, lost)) => {
                let error = writer.append(&batch.bytes).err();
                if let Some(error) = &error {
                    lost.fetch_add(batch.entries, Ordering::Relaxed);
                    if !is_failing {
                        tracing::warn!("decisions and beacons are not being logged: {error}");
                    }
                }
                is_failing = error.is_some();
            }
            Ok(Message::Flush(done)) => drop(done),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if tidied.elapsed() >= TIDY_EVERY {
            tidied = Instant::now();
            let _ = writer.tidy().inspect_err(|error| tracing::warn!("old logs cannot be deleted: {error}"));
        }
    }
}
