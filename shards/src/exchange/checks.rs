//! One shard's line to one outside check: its connections, its cache and its counts.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::Duration;

use adshard_engine::inventory::checks::{ArchivedCheck, Question};
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::Second;
use adshard_net::client::{Endpoint, Resolver};
use adshard_net::{eligibility, runtime};
use hashbrown::HashMap;

use crate::shard::now;
use crate::stats::CheckCounts;

const MAX_IN_FLIGHT: usize = 1024;
const KEPT_CONNECTIONS: usize = 2;
/// In each half of the cache.
const MAX_ANSWERS: usize = 100_000;
/// An answer that is this late is still kept for the user's next request.
const GRACE: Duration = Duration::from_secs(1);

/// For each campaign that was asked about, whether it may serve.
type Answer = Rc<[bool]>;

pub(super) struct Checker {
    /// The check's ID and its URL.
    key: [String; 2],
    endpoint: Endpoint,
    /// By a digest of the question, each with when it was given. When the first is full, it takes the other's place.
    answers: RefCell<[HashMap<u128, (Second, Answer)>; 2]>,
    hashers: [RandomState; 2],
    counts: Cell<CheckCounts>,
    is_failing: Cell<bool>,
    is_warming: Cell<bool>,
}

impl Checker {
    pub(super) fn new(check: &ArchivedCheck, resolver: Resolver) -> Rc<Checker> {
        Rc::new(Checker {
            key: [check.id.to_string(), check.url.to_string()],
            endpoint: Endpoint::new(&check.url, false, resolver),
            answers: RefCell::default(),
            hashers: Default::default(),
            counts: Cell::default(),
            is_failing: Cell::new(false),
            is_warming: Cell::new(false),
        })
    }

    pub(super) fn is_for(&self, check: &ArchivedCheck) -> bool {
        check.id == self.key[0] && check.url == self.key[1]
    }

    pub(super) fn counts(&self) -> (String, CheckCounts) {
        (self.key[0].clone(), self.counts.get())
    }

    pub(super) fn keep_warm(self: &Rc<Self>, check: &ArchivedCheck) {
        let (checker, wanted) = (self.clone(), if check.paused { 0 } else { KEPT_CONNECTIONS });
        if !self.is_warming.replace(true) {
            drop(runtime::spawn(async move {
                let _calls_report_it = checker.endpoint.tend(wanted).await;
                checker.is_warming.set(false);
            }));
        }
    }

    /// Gives the question its answer within `wait`, or the reason why it has none.
    pub(super) async fn ask(
        self: &Rc<Self>,
        root: &ArchivedRoot,
        request: &AdRequest<'_>,
        question: &mut Question,
        wait: Duration,
    ) {
        let check = &root.inventory.checks[question.check];
        let ids = Vec::from_iter(question.campaigns.iter().map(|&entry| root.campaigns[entry as usize].id.as_str()));
        let answer = if check.paused {
            Err("it has `paused: true`".into())
        } else {
            self.answer(check, eligibility::question(check, request, &ids), &ids, wait).await
        };
        let eligible =
            |answer: Answer| question.campaigns.iter().zip(&*answer).filter(|it| *it.1).map(|it| *it.0).collect();
        question.answer = answer.map(eligible);
    }

    async fn answer(
        self: &Rc<Self>,
        check: &ArchivedCheck,
        body: Vec<u8>,
        ids: &[&str],
        wait: Duration,
    ) -> Result<Answer, String> {
        let [high, low] = self.hashers.each_ref().map(|hasher| u128::from(hasher.hash_one(&body)));
        let (key, kept_seconds) = (high << 64 | low, check.cache_seconds.to_native());
        let known = self.answers.borrow().iter().find_map(|half| half.get(&key)).cloned();
        if let Some((_, answer)) = known.filter(|(given, _)| now() < given.plus(kept_seconds)) {
            self.counts.update(|counts| CheckCounts { cached: counts.cached + 1, ..counts });
            return Ok(answer);
        }
        let outcome = if self.endpoint.in_flight() < MAX_IN_FLIGHT {
            let sent = self.endpoint.send(&eligibility::signed(check, body, now()), eligibility::MAX_REPLY_BYTES);
            let (checker, ids) = (self.clone(), Vec::from_iter(ids.iter().map(|&id| id.to_owned())));
            let call = runtime::spawn(async move {
                let reply = runtime::within(wait + GRACE, sent).await?.map_err(|failure| failure.to_string());
                let answer = reply.and_then(|reply| eligibility::read_answer(&reply, &ids)).map(Answer::from);
                Some(answer.inspect(|answer| _ = (kept_seconds > 0).then(|| checker.keep(key, answer.clone()))))
            });
            let late = || Err(format!("it did not answer in {} ms", wait.as_millis()));
            runtime::within(wait, call).await.flatten().unwrap_or_else(late)
        } else {
            Err(format!("it has {MAX_IN_FLIGHT} calls under way"))
        };
        let failures = u64::from(outcome.is_err());
        self.counts.update(|counts| CheckCounts {
            calls: counts.calls + 1,
            failures: counts.failures + failures,
            ..counts
        });
        outcome.inspect_err(|cause| {
            _ = (!self.is_failing.replace(true)).then(|| tracing::warn!("check `{}` fails: {cause}", check.id))
        })
    }

    fn keep(&self, key: u128, answer: Answer) {
        let mut halves = self.answers.borrow_mut();
        if halves[0].len() >= MAX_ANSWERS {
            halves.swap(0, 1);
            halves[0].clear();
        }
        halves[0].insert(key, (now(), answer));
    }
}
