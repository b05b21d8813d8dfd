//! Decisions that are only looked at: those of debug devices in full, and those of slots in shadow.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use adshard_engine::budget::Trial;
use adshard_engine::decision::{self, Explanation, Focus, Served, Standing};
use adshard_engine::request::AdRequest;
use serde::Serialize;

use super::{Exchange, Lines};
use crate::shard::now;
use crate::state::{Asking, Job, Live, Solicited, Traffic};

const MAX_DEBUG_TRACES: usize = 256;
/// Explaining more would be a pause for the shard.
const MAX_EXPLAINED: usize = 200;
const MAX_TRACED_BYTES: usize = 16 * 1024;
const MAX_COMPARED: usize = 10_000;

#[derive(Clone, Serialize)]
pub struct DebugTrace {
    #[serde(skip)]
    id: u128,
    explanation: Option<Explanation>,
    calls: Vec<TracedCall>,
}

#[derive(Clone, Serialize)]
struct TracedCall {
    dsp: String,
    request: String,
    reply: String,
}

/// How often each slot had each pair of choices: the other server's, and ours.
pub type Comparisons = BTreeMap<[String; 3], u64>;

#[derive(Default)]
pub(crate) struct Watched {
    traces: VecDeque<DebugTrace>,
    pub comparisons: Comparisons,
}

impl Watched {
    pub(crate) fn trace(&self, id: u128) -> Option<DebugTrace> {
        self.traces.iter().find(|trace| trace.id == id).cloned()
    }
}

fn text(bytes: &[u8]) -> String {
    let bytes: bytes::Bytes = adshard_net::gzip::unpacked(bytes.to_vec().into(), 1 << 20).unwrap_or_default();
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TRACED_BYTES)]).into()
}

impl Exchange {
    /// Call this just before the decision, which then makes the same draws.
    #[cold]
    pub(super) fn keep_trace(&self, Asking { live, request, id, user, .. }: Asking<'_, '_>, solicited: &Solicited) {
        let (state, root, mut copy) = (self.state.borrow(), live.snapshot.root(), solicited.clone());
        let (user, billing) = (state.record_of(root, user, now()), state.batches.billing());
        let (standing, (mut auction, _)) = (
            Standing { user, ledger: &state.ledger, billing, now: now() },
            copy.open(&live.snapshot, request, &state.ledger),
        );
        let focus = Focus { campaign: None, most: Some(MAX_EXPLAINED), blocks: state.decider.blocks() };
        let explanation =
            decision::explain(&live.snapshot, request, standing, focus, Some(&mut auction), &mut rand::rng()).ok();
        let calls = solicited.calls.iter().map(|call| TracedCall {
            dsp: root.exchange.dsps[call.dsp].id.to_string(),
            request: text(&call.sent),
            reply: call
                .reply
                .as_ref()
                .map_or_else(|refusal| format!("{}: {}", refusal.reason, refusal.detail), |reply| text(reply)),
        });
        let traces = &mut self.watched.borrow_mut().traces;
        traces.truncate(MAX_DEBUG_TRACES - 1);
        traces.push_front(DebugTrace { id, explanation, calls: calls.collect() });
    }

    /// Decides the slots at these positions of a request as a test, and counts the outcome beside the other server's.
    pub(super) async fn compare(
        self: Rc<Self>,
        job: Job,
        shadowed: Vec<usize>,
        (live, lines): (Rc<Live>, Lines),
    ) -> Option<()> {
        let mut request = AdRequest::default();
        let inbound = self.state.borrow_mut().read_again(&live, &job, &mut request, None, now()).ok()?.ok()?;
        let (mut position, incumbents) = (0.., request.wishes.take()?.incumbents);
        request.slots.retain(|_| position.next().is_some_and(|at| shadowed.contains(&at)));
        request.visitor.shadowed.clear();
        let asking = Asking { traffic: Traffic::Test, ..inbound.asking(&live, &request) };
        let mut solicited = self.solicit(&live, &lines, asking).await;

        let state = &mut *self.state.borrow_mut();
        let (root, ledger) = (live.snapshot.root(), state.ledger.clone());
        let (mut user, (mut auction, _)) =
            (state.record_of(root, asking.user, now()), solicited.open(&live.snapshot, &request, &ledger));
        let (funds, billing, now) =
            (&mut Trial::of(&ledger), state.batches.billing(), live.snapshot.calendar().moment(now()));
        let (resolved, circumstances) = (
            state.decider.resolve(&live.snapshot, &request),
            decision::Circumstances { user: user.as_mut(), funds, billing, now },
        );
        let decision = state.decider.decide(resolved, circumstances, Some(&mut auction), &mut rand::rng());
        let comparisons = &mut self.watched.borrow_mut().comparisons;
        for (requested, position) in shadowed.into_iter().enumerate() {
            let Some((_, theirs)) = incumbents.iter().find(|(at, _)| *at == position) else { continue };
            let ours = decision.served().find(|ad| ad.requested() == requested).map_or("", |served| match served {
                Served::Campaign(ad) => &ad.campaign.id,
                Served::Bid(winner) => {
                    &root.exchange.dsps[auction.invitations[auction.candidates[winner.candidate].invitation].dsp].id
                }
            });
            let mut key = [&request.slots[requested].id, theirs.trim(), ours].map(String::from);
            if comparisons.len() >= MAX_COMPARED && !comparisons.contains_key(&key) {
                (key[1], key[2]) = ("(other)".into(), if key[1] == key[2] { "(other)" } else { "(another)" }.into());
            }
            *comparisons.entry(key).or_default() += 1;
        }
        Some(())
    }
}
