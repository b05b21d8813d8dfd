//! The balance of every meter, shared by all shards without a lock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use portable_atomic::AtomicU128;
use serde::{Deserialize, Serialize};

use super::meter::{AccountId, Charge, Limit, Measure, MeterId, ONE};
use super::pacing::{Pacer, TrafficShape};
use super::{Demand, Funds, Shortfall};
use crate::time::{Day, Moment, Second};

#[derive(Default)]
pub struct Ledger {
    accounts: papaya::HashMap<AccountId, Arc<Account>, hashbrown::DefaultHashBuilder>,
    /// Locked only at a start and at a stop.
    inherited: Mutex<Vec<Hold>>,
    pub shape: TrafficShape,
}

/// Both sums include what shards have leased, so neither is ever too low.
#[derive(Default)]
pub(super) struct Account {
    /// It is only ever raised within the limit. That alone is what keeps billing within budget.
    pub billed: AtomicU128,
    /// What served ads are expected to add. It keeps ads from being served that could not be billed.
    pub held: AtomicU128,
    /// The part of `held` that was made before the server last stopped, and when that lapses.
    inherited: AtomicU128,
    inherited_until: AtomicU32,
    pace: Pacer,
    /// When it was first billed. Zero until then.
    since: AtomicU32,
}

impl Account {
    pub(super) fn note_billing(&self, at: Second) {
        let _is_later = self.since.fetch_update(SeqCst, SeqCst, |since| (since == 0 || at.0 < since).then_some(at.0));
    }

    /// Ends up to `amount` of the inherited holds, and returns how much that was.
    pub(super) fn release_inherited(&self, amount: u128) -> u128 {
        let ended = |inherited: u128| (inherited > 0).then(|| inherited.saturating_sub(amount));
        let Ok(before) = self.inherited.fetch_update(SeqCst, SeqCst, ended) else { return 0 };
        self.held.fetch_sub(before.min(amount), SeqCst);
        before.min(amount)
    }

    /// What the limit's pace allows now.
    pub(super) fn allowance(&self, demand: &Demand<'_>, limit: &Limit, shape: &TrafficShape) -> &AtomicU128 {
        if !self.pace.is_current(demand.now.second) {
            self.pace.advance(demand, limit, self.billed.load(SeqCst), shape);
        }
        &self.pace.allowance
    }

    pub(super) fn room_for_holds(&self, limit: &Limit, price: u64, now: Second) -> u128 {
        if self.inherited_until.load(SeqCst) <= now.0 {
            self.release_inherited(u128::MAX);
        }
        limit.room_for_holds(self.billed.load(SeqCst), price)
    }
}

/// What has been billed to one meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Balance {
    account: AccountId,
    billed: u128,
    since: Second,
}

/// What ads that were served hold of one meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub(super) account: AccountId,
    pub(super) amount: u128,
    pub(super) until: Second,
}

impl Ledger {
    pub(super) fn account(&self, id: AccountId) -> Arc<Account> {
        self.accounts.pin().get_or_insert_with(id, Arc::default).clone()
    }

    /// What has been billed to the account, and since when.
    pub(super) fn read(&self, id: AccountId) -> (u128, Option<Second>) {
        let read = |of: &Arc<Account>| (of.billed.load(SeqCst), Some(Second(of.since.load(SeqCst))));
        let (billed, since) = self.accounts.pin().get(&id).map(read).unwrap_or_default();
        (billed, since.filter(|_| billed > 0))
    }

    /// The events on a total meter, with those that shards have leased.
    pub(crate) fn count(&self, meter: MeterId) -> u64 {
        (self.read((meter, None)).0 / u128::from(ONE)) as u64
    }

    pub fn restore(&self, Balance { account, billed, since }: Balance) {
        let account = self.account(account);
        account.billed.fetch_add(billed, SeqCst);
        account.note_billing(since);
    }

    /// Adds what was billed before, whatever the limits are now.
    pub fn replay(&self, charge: &Charge, times: u64, since: Second) {
        for (_, meter, amount) in charge.parts() {
            self.restore(Balance {
                account: meter.on(charge.day),
                billed: u128::from(amount) * u128::from(times),
                since,
            });
        }
    }

    pub fn inherit(&self, hold: Hold) {
        self.inherited.lock().expect("nothing panics while it is locked").push(hold);
        let account = self.account(hold.account);
        account.held.fetch_add(hold.amount, SeqCst);
        account.inherited.fetch_add(hold.amount, SeqCst);
        account.inherited_until.fetch_max(hold.until.0, SeqCst);
    }

    /// Takes the inherited holds that still stand, each with its own time, so that restarts do not prolong them.
    pub fn take_inherited(&self, now: Second) -> Vec<Hold> {
        let mut holds = std::mem::take(&mut *self.inherited.lock().expect("nothing panics while it is locked"));
        holds.sort_by_key(|hold| std::cmp::Reverse(hold.until));
        for hold in &mut holds {
            hold.amount = self.account(hold.account).release_inherited(hold.amount);
        }
        holds.retain(|hold| hold.amount > 0 && hold.until > now);
        holds
    }

    /// Exact only while no wallet has a lease.
    pub fn balances(&self) -> Vec<Balance> {
        let balance = |(&account, of): (&AccountId, &Arc<Account>)| Balance {
            account,
            billed: of.billed.load(SeqCst),
            since: Second(of.since.load(SeqCst)),
        };
        self.accounts.pin().iter().map(balance).filter(|balance| balance.billed > 0).collect()
    }

    pub fn has_billed_money(&self) -> bool {
        self.accounts
            .pin()
            .iter()
            .any(|((meter, _), of)| meter.measure() == Measure::Money && of.billed.load(SeqCst) > 0)
    }

    /// Drops daily accounts that no time zone is in any more.
    pub fn forget_past_days(&self, now: Second) {
        let Day(today) = Moment::utc(now).day();
        self.accounts.pin().retain(|(_, day), _| day.is_none_or(|Day(day)| day + 2 >= today));
    }
}

/// Only looks, and holds nothing.
/// Funds that only look at the ledger. They add up their own holds, so that one page is judged as it would be served.
pub struct Trial<'l> {
    ledger: &'l Ledger,
    held: Vec<Limit>,
}

impl Trial<'_> {
    pub fn of(ledger: &Ledger) -> Trial<'_> {
        Trial { ledger, held: Vec::new() }
    }
}

impl Funds for Trial<'_> {
    fn hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>> {
        self.could_hold(demand).map(|()| self.held.extend(demand.limits))
    }

    fn take_back(&mut self, demand: &Demand<'_>) {
        self.held.truncate(self.held.len() - demand.limits.len());
    }

    fn could_hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>> {
        let accounts = self.ledger.accounts.pin();
        demand.limits.iter().filter(|limit| limit.held() > 0).try_for_each(|limit| {
            let (unused, amount) = (Account::default(), u128::from(limit.held()));
            let account = accounts.get(&limit.meter().on(demand.now.day())).map_or(&unused, |account| account);
            let own = self.held.iter().filter(|held| held.meter() == limit.meter()).map(|held| u128::from(held.held()));
            let held = account.held.load(SeqCst) + own.sum::<u128>();
            if account.room_for_holds(limit, demand.price, demand.now.second) < held + amount {
                return Err(Shortfall::Reached(limit));
            }
            let is_paced = demand.plan.is_some_and(|plan| plan.paces(limit));
            let is_ahead = is_paced && {
                let pacer = account.pace.copy();
                pacer.advance(demand, limit, account.billed.load(SeqCst), &self.ledger.shape);
                pacer.allowance.into_inner() < amount
            };
            if is_ahead { Err(Shortfall::AheadOfPace(limit)) } else { Ok(()) }
        })
    }
}
