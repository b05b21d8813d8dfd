//! Delivers billing notices once their impressions are durable, and tries again with back-off.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use adshard_engine::auction::notices::Delivery;
use adshard_engine::decision::Billing;
use adshard_engine::event::AdId;
use adshard_engine::partition::Partition;
use adshard_engine::time::SECONDS_PER_DAY;
use adshard_net::client::{Failure, Fetcher};
use adshard_net::runtime;
use http::StatusCode;

use crate::shard::now;
use crate::state::State;

const MAX_AT_ONCE: usize = 128;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
const GIVE_UP_AFTER_SECONDS: u32 = SECONDS_PER_DAY;
const SORTED_AT_ONCE: usize = 4096;
/// A stop waits this long for notices under way. Any that is not recorded goes again after the restart.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

struct Errand {
    ad: AdId,
    /// After its next failure.
    wait: Duration,
    /// Where it failed, if redirects led there. Those who redirected have had it.
    next_hop: Option<String>,
}

/// One DSP's notices, so that a DSP that hangs keeps no other's waiting.
#[derive(Default)]
struct Lane {
    /// By when each is due.
    queue: RefCell<BTreeMap<(Instant, u64), Errand>>,
    added: Cell<u64>,
}

impl Lane {
    fn add(&self, due: Instant, errand: Errand) {
        self.queue.borrow_mut().insert((due, self.added.replace(self.added.get() + 1)), errand);
    }

    fn take_due(&self) -> Option<Errand> {
        self.queue
            .borrow_mut()
            .first_entry()
            .filter(|first| first.key().0 <= Instant::now())
            .map(|first| first.remove())
    }
}

pub(crate) struct Courier {
    state: Rc<RefCell<State>>,
    fetcher: Rc<Fetcher>,
    /// Each task that works on a lane has a clone of it.
    lanes: RefCell<HashMap<String, Rc<Lane>>>,
    /// The partitions that are about to move, sorted, and the notices that are being sent.
    settled: RefCell<Vec<Partition>>,
    under_way: RefCell<HashSet<AdId>>,
    is_stopping: Cell<bool>,
    has_stopped: Cell<bool>,
}

impl Courier {
    pub(super) fn new(state: Rc<RefCell<State>>, fetcher: Rc<Fetcher>) -> Rc<Courier> {
        Rc::new(Courier {
            state,
            fetcher,
            lanes: RefCell::default(),
            settled: RefCell::default(),
            under_way: RefCell::default(),
            is_stopping: Cell::new(false),
            has_stopped: Cell::new(false),
        })
    }

    /// Call this often.
    pub(crate) fn dispatch(self: &Rc<Self>) {
        let mut lanes = self.lanes.borrow_mut();
        for _ in 0..SORTED_AT_ONCE {
            let State { owed, batches, counts, .. } = &mut *self.state.borrow_mut();
            let Some((_, ad)) = owed.pop_front_if(|(batch, _)| batches.outcome(*batch) == Some(true)) else { break };
            if let Some(notice) = counts.notices.get(ad) {
                lanes
                    .entry(notice.parts().0.into())
                    .or_default()
                    .add(Instant::now(), Errand { ad, wait: FIRST_WAIT, next_hop: None });
            }
        }
        for lane in lanes.values() {
            while Rc::strong_count(lane) <= MAX_AT_ONCE
                && let Some(first) = self.next_of(lane)
            {
                drop(runtime::spawn(self.clone().work(lane.clone(), first)));
            }
        }
    }

    /// Nothing goes while its delivery could not be recorded.
    fn next_of(&self, lane: &Lane) -> Option<Errand> {
        (!self.is_stopping.get() && self.state.borrow().batches.billing() == Billing::Open).then(|| lane.take_due())?
    }

    async fn work(self: Rc<Self>, lane: Rc<Lane>, first: Errand) {
        for Errand { ad, wait, next_hop } in [first].into_iter().chain(std::iter::from_fn(|| self.next_of(&lane))) {
            let Some(notice) = self.state.borrow().counts.notices.get(ad).cloned() else { continue };
            if self.is_settled(ad) || !self.under_way.borrow_mut().insert(ad) {
                continue;
            }
            let (own, url) = notice.parts();
            let mut last = next_hop.unwrap_or_else(|| url.into());
            let outcome = self.fetcher.visit(&mut last, own).await;
            self.under_way.borrow_mut().remove(&ad);
            let is_final = |status: StatusCode| status.is_client_error() && !matches!(status.as_u16(), 408 | 429);
            let delivery = match outcome {
                Ok(status) if status.is_success() => Delivery::Delivered,
                Err(Failure::Forbidden) => Delivery::Forbidden,
                Ok(status) if is_final(status) => Delivery::Abandoned,
                _ if now() >= notice.since.plus(GIVE_UP_AFTER_SECONDS) => Delivery::Abandoned,
                _ => Delivery::Failed,
            };
            if delivery == Delivery::Failed {
                let again = Errand { ad, wait: LONGEST_WAIT.min(wait * 2), next_hop: (last != url).then_some(last) };
                lane.add(Instant::now() + wait.mul_f64(rand::random_range(0.5..1.0)), again);
            }
            if !self.has_stopped.get() {
                self.state.borrow_mut().record_delivery(
                    ad,
                    delivery,
                    outcome.map_or(0, |status| status.as_u16()),
                    now(),
                );
            }
        }
    }

    fn is_settled(&self, ad: AdId) -> bool {
        self.settled.borrow().binary_search(&ad.partition).is_ok()
    }

    /// Sends no more notices of these partitions, and waits for those under way. Their next owner sends the rest.
    pub(crate) async fn settle(&self, partitions: Vec<Partition>) {
        let until = Instant::now() + STOP_PATIENCE;
        self.settled.replace(partitions);
        while Instant::now() < until && self.under_way.borrow().iter().any(|&ad| self.is_settled(ad)) {
            runtime::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Call this once they have been released.
    pub(crate) fn forget_settled(&self) {
        self.lanes
            .borrow()
            .values()
            .for_each(|lane| lane.queue.borrow_mut().retain(|_, errand| !self.is_settled(errand.ad)));
        self.settled.take();
    }

    /// After this it adds nothing to the journal.
    pub(crate) async fn stop(&self) {
        let until = Instant::now() + STOP_PATIENCE;
        self.is_stopping.set(true);
        while Instant::now() < until && self.lanes.borrow().values().any(|lane| Rc::strong_count(lane) > 1) {
            runtime::sleep(Duration::from_millis(5)).await;
        }
        self.has_stopped.set(true);
    }
}
