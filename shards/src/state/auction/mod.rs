//! The stages of an auction on either side of the wait for bids. None of them waits itself.

mod read;
mod reply;
mod standby;
mod winner;

use std::time::Duration;

use adshard_engine::auction::{Auction, Gate, Invitation, Refusal};
use adshard_engine::budget::Ledger;
use adshard_engine::decision::Standing;
use adshard_engine::device::User;
use adshard_engine::exchange::ArchivedDsp;
use adshard_engine::frequency::Record;
use adshard_engine::inventory::checks::{Question, Verdicts};
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::Snapshot;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::{Moment, Second};
use adshard_net::adapter;
use adshard_net::client::Outgoing;
use adshard_net::openrtb::{self, Call, Common};
use rand::RngExt;
use smallvec::SmallVec;

pub(crate) use read::Shape;

use super::{Asking, Live, State, Traffic};

/// Of a caller's time, a tenth is kept for our reply's way back. Of a DSP's likewise, within these bounds.
const RETURN_MILLISECONDS: [u32; 2] = [5, 50];

/// Who was invited to an auction, and what they answered.
#[derive(Clone, Default)]
pub struct Solicited {
    pub(crate) id: String,
    seed: u64,
    /// How much of the caller's time had gone before the calls began.
    pub(crate) queued: Duration,
    invitations: Vec<Invitation>,
    pub(crate) calls: Vec<Called>,
    pub(crate) questions: Vec<Question>,
}

/// What an auction takes along to its user's new owner.
#[derive(Clone)]
pub struct Resumed {
    pub(crate) live: Live,
    pub(crate) request_id: u128,
    pub(crate) solicited: Solicited,
}

#[derive(Clone)]
pub(crate) struct Called {
    pub dsp: usize,
    pub invitations: SmallVec<[usize; 2]>,
    /// Kept only for a debug device.
    pub sent: Vec<u8>,
    /// In OpenRTB's JSON.
    pub reply: Result<Vec<u8>, Refusal>,
}

impl Called {
    fn new(dsp: usize, invitations: SmallVec<[usize; 2]>) -> Called {
        Called { dsp, invitations, sent: Vec::new(), reply: Err(Reason::Timeout.into()) }
    }
}

impl Solicited {
    /// The auction with every bid judged, and what is left of this. Call it once.
    pub fn open<'a>(
        &'a mut self,
        snapshot: &Snapshot,
        request: &AdRequest<'_>,
        ledger: &'a Ledger,
    ) -> (Auction<'a>, &'a Solicited) {
        let mut auction = Auction::new(self.seed, ledger);
        auction.invitations = std::mem::take(&mut self.invitations);
        auction.verdicts = Verdicts::Known(std::mem::take(&mut self.questions));
        auction.candidates.reserve(self.calls.len());
        for call in &self.calls {
            openrtb::enter_bids(&mut auction, snapshot, request, &self.id, &call.invitations, &call.reply);
        }
        (auction, self)
    }

    /// Leaves one call, to this DSP, whether or not it is worth making. Returns why it is not, or `None` if the DSP has
    /// no placement here.
    pub(crate) fn keep_only(&mut self, position: usize, dsp: &ArchivedDsp) -> Option<Option<Refusal>> {
        self.invitations.retain(|invitation| invitation.dsp == position);
        self.invitations.truncate(if adapter::of(&dsp.wire).takes_several() { usize::MAX } else { 1 });
        let refusal = self.invitations.first()?.refusal.clone();
        for invitation in &mut self.invitations {
            invitation.is_open |= invitation.refusal.take().is_some() && !dsp.is_deals_only;
        }
        self.calls = vec![Called::new(position, (0..self.invitations.len()).collect())];
        Some(refusal)
    }
}

/// What is left of this many milliseconds for the next hop.
fn passed_on(milliseconds: u32) -> u32 {
    let [least, most] = RETURN_MILLISECONDS;
    milliseconds - (milliseconds / 10).clamp(least, most).min(milliseconds / 2)
}

fn allowed_milliseconds(request: &AdRequest<'_>, queued: Duration) -> u32 {
    let left = |given| passed_on(given).saturating_sub(queued.as_millis() as u32).max(given.min(1));
    request.context.as_ref().and_then(|context| context.timeout_ms).map_or(u32::MAX, left)
}

impl State {
    /// Its calls are those that are worth making. Each stands as timed out until it has a reply.
    pub(crate) fn invite(&mut self, Asking { live, request, id, user, .. }: Asking<'_, '_>, now: Second) -> Solicited {
        let (root, seed) = (live.snapshot.root(), self.rng.random());
        if !root.has_bidders(&request.slots) {
            return Solicited { seed, ..Solicited::default() };
        }
        let (resolved, mut auction) = (self.decider.resolve(&live.snapshot, request), Auction::new(seed, &self.ledger));
        let (user, billing) = (self.record_of(root, user, now), self.batches.billing());
        self.decider.invite(&resolved, Standing { user, ledger: &self.ledger, billing, now }, &mut auction);
        let mut calls = Vec::<Called>::with_capacity(auction.invitations.len());
        for (at, &Invitation { dsp, .. }) in
            auction.invitations.iter().enumerate().filter(|(_, invitation)| invitation.refusal.is_none())
        {
            match calls
                .iter_mut()
                .find(|call| call.dsp == dsp && adapter::of(&root.exchange.dsps[dsp].wire).takes_several())
            {
                Some(call) => call.invitations.push(at),
                None => calls.push(Called::new(dsp, [at].into_iter().collect())),
            }
        }
        Solicited { id: format!("{id:032x}"), seed, invitations: auction.invitations, calls, ..Solicited::default() }
    }

    pub(crate) fn record_of(&self, root: &ArchivedRoot, user: Option<User>, now: Second) -> Option<Record> {
        user.filter(|_| root.has_caps).map(|user| {
            let mut record = Record::default();
            self.counts.users.load(user, now, &mut record);
            record
        })
    }

    /// What the outside checks are to be asked, each with how long to wait for its answer.
    pub(crate) fn questions(
        &mut self,
        Asking { live, request, user, .. }: Asking<'_, '_>,
        queued: Duration,
        now: Second,
    ) -> Vec<(Duration, Question)> {
        let (checks, allowed) = (&live.snapshot.root().inventory.checks, allowed_milliseconds(request, queued));
        if checks.is_empty() {
            return Vec::new();
        }
        let wait = |question: &Question| {
            Duration::from_millis(allowed.min(checks[question.check].timeout_ms.to_native()).into())
        };
        let resolved = self.decider.resolve(&live.snapshot, request);
        let (user, billing) = (self.record_of(live.snapshot.root(), user, now), self.batches.billing());
        self.decider
            .questions(&resolved, Standing { user, ledger: &self.ledger, billing, now })
            .into_iter()
            .map(|question| (wait(&question), question))
            .collect()
    }

    /// Gives `send` the `nth` call and how long to wait for it, unless it is not to be made. Then it is removed.
    /// `gate` is `None` if the DSP has too many calls under way.
    pub(crate) fn call(
        &mut self,
        (asking, common): (Asking<'_, '_>, &Common),
        (solicited, nth): (&mut Solicited, usize),
        gate: Option<&mut Gate>,
        (at, clock): (Moment, f64),
        send: impl FnOnce(&Outgoing<'_>, Duration),
    ) {
        let (Asking { live, request, traffic, .. }, call) = (asking, &solicited.calls[nth]);
        let root = live.snapshot.root();
        let dsp = &root.exchange.dsps[call.dsp];
        let outcome = gate.map_or(Err(Reason::TooManyCalls), |gate| {
            gate.admit(dsp, (&mut self.wallet, traffic != Traffic::Test), (at, clock), &mut self.rng)
        });
        for &at in &call.invitations {
            (solicited.invitations[at].was_asked, solicited.invitations[at].refusal) =
                (outcome.is_ok(), outcome.err().map(Into::into));
        }
        if outcome.is_err() {
            solicited.calls.remove(nth);
            return;
        }
        if traffic != Traffic::Test {
            self.tally.prepare(at, &self.live.snapshot, &mut self.batches);
            self.tally.count_call(solicited.invitations[call.invitations[0]].names(root, None));
        }
        let sent = self.with_call((asking, common), (solicited, nth), at.second, |call, wait| {
            let outgoing = adapter::request(call);
            send(&outgoing, wait);
            if request.visitor.is_debug { outgoing.body.0.clone() } else { Vec::new() }
        });
        solicited.calls[nth].sent = sent;
    }

    /// `then` is given the `nth` call, and how long to wait for it.
    #[inline]
    pub(crate) fn with_call<T>(
        &self,
        (Asking { live, request, user, traffic, .. }, common): (Asking<'_, '_>, &Common),
        (solicited, nth): (&Solicited, usize),
        now: Second,
        then: impl FnOnce(&Call<'_, '_>, Duration) -> T,
    ) -> T {
        let (root, call) = (live.snapshot.root(), &solicited.calls[nth]);
        let dsp = &root.exchange.dsps[call.dsp];
        let invitations: SmallVec<[_; 4]> = call.invitations.iter().map(|&at| &solicited.invitations[at]).collect();
        let wait = allowed_milliseconds(request, solicited.queued).min(dsp.wire.timeout_ms.to_native());
        let call = Call {
            root,
            request,
            auction: &solicited.id,
            dsp,
            invitations: &invitations,
            user: user.map(|user| user.key),
            may_identify: request.may_identify_to(dsp),
            buyer_id: self.buyer_id(user, dsp, now),
            tmax: passed_on(wait),
            is_test: traffic == Traffic::Test,
            common,
        };
        then(&call, Duration::from_millis(wait.into()))
    }
}
