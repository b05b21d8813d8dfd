//! Notices a shard that has failed, and stops them all.

use std::time::Duration;

use adshard_engine::event::Epoch;
use adshard_engine::partition::ShardId;
use adshard_net::ports::ShardListeners;
use adshard_net::server::Leaving;
use futures_util::future::{join_all, select_all};

use super::{Fleet, FleetError, LOG_PATIENCE};
use crate::orders::Command;

const PATIENCE_STEPS: u32 = 10;
/// Requests for a shard that has failed will not be answered.
const FAILURE_PATIENCE: Duration = Duration::from_millis(500);
/// More than a shard waits for its journal.
const STOP_PATIENCE: Duration = Duration::from_secs(90);

/// What becomes of the ports when a fleet stops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Close,
    /// They go on listening, for the next process.
    HandOver,
    /// The same, with no patience for this shard.
    HandOverWithout(ShardId),
}

impl Fleet {
    /// Returns when a shard's thread has ended, or has not answered for `patience`.
    pub async fn failure(&self, patience: Duration) -> ShardId {
        let watch = async |id| {
            while self.answers(id, patience).await {
                let _still_runs = tokio::time::timeout(patience / PATIENCE_STEPS, self.ended(id)).await;
            }
            id
        };
        select_all(self.ids().map(|id| Box::pin(watch(id)))).await.0
    }

    /// It waits in steps, so that a pause of the whole machine counts as one.
    async fn answers(&self, id: ShardId, patience: Duration) -> bool {
        let mut answer = std::pin::pin!(self.ask(id, Command::Ping));
        for _ in 0..=PATIENCE_STEPS {
            if let Ok(answer) = tokio::time::timeout(patience / PATIENCE_STEPS, &mut answer).await {
                return answer.is_ok();
            }
        }
        false
    }

    /// Answers the requests under way, writes the holds in `epoch`, and ends every shard that answers within `patience`.
    pub async fn stop(&self, ending: Ending, epoch: Option<Epoch>, patience: Duration) -> Result<(), FleetError> {
        let (failed, leaving) = match ending {
            Ending::Close => (None, Leaving::AtOnce),
            Ending::HandOver => (None, Leaving::Gently),
            Ending::HandOverWithout(id) => (Some(id), Leaving::AtOnce),
        };
        let others = || self.ids().filter(|&id| Some(id) != failed);
        let until_failure = async || match failed {
            Some(_) => tokio::time::sleep(FAILURE_PATIENCE).await,
            None => drop(self.failure(patience).await),
        };
        let mut _no_parcel_is_under_way = None;
        let leave = async {
            _no_parcel_is_under_way = Some(self.moving.write().await);
            let close = async {
                if ending == Ending::Close && self.ask_all(Command::Ping).await.is_ok() {
                    self.listeners.iter().for_each(ShardListeners::close);
                }
            };
            tokio::join!(biased; join_all(others().map(|id| self.ask(id, move |done| Command::Leave(leaving, done)))), close);
        };
        tokio::select! { () = leave => (), () = until_failure() => () }
        let stop = async |id| {
            self.answers(id, patience).await.then_some(()).ok_or(FleetError::Stopped(id))?;
            tokio::time::timeout(STOP_PATIENCE, self.ask(id, move |done| Command::Stop(epoch, done)))
                .await
                .unwrap_or(Ok(false))
        };
        let written = join_all(others().map(stop)).await;
        let _disk_is_stalled = tokio::time::timeout(LOG_PATIENCE, self.logger.flush()).await;
        written.into_iter().try_for_each(|is_written| is_written?.then_some(()).ok_or(FleetError::Unwritten))
    }
}
