//! One shard's leases and holds.
//!
//! A lease is a few events' worth, and shrinks to exactly one as a limit comes near. So shards far from a limit
//! seldom touch the ledger, and the end of a budget goes to whichever shard has the traffic.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hashbrown::{DefaultHashBuilder, HashTable};
use portable_atomic::AtomicU128;

use super::ledger::{Account, Hold, Ledger};
use super::meter::{AccountId, Charge, Limit, MeterId, ONE, Owner};
use super::pacing::TrafficShape;
use super::{Demand, Funds, Shortfall};
use crate::time::{Day, Second};

const MAX_LEASED_EVENTS: u128 = 32;
/// All shards' leases together are at most this fraction of what is left.
const LEASED_FRACTION: u128 = 64;
/// Each sweep takes back this fraction of the leases, and a few more. So all come back within a second.
const RETURNED_FRACTION: usize = 8;
const RETURNED_AT_LEAST: usize = 32;

pub struct Wallet {
    ledger: Arc<Ledger>,
    shards: u128,
    pockets: HashTable<Pocket>,
    hasher: DefaultHashBuilder,
    /// The pockets that have been used since they last returned their leases, oldest first.
    leasing: VecDeque<AccountId>,
    swept: usize,
}

/// A shard's part of one account.
struct Pocket {
    id: AccountId,
    account: Arc<Account>,
    billing_lease: u128,
    /// How often that was drawn in the last second that it was.
    billing_draws: (Second, u8),
    holding_lease: u128,
    /// What is left of this is dropped, not returned. The pace makes up for it.
    pacing_lease: u128,
    /// Holds that have ended, and that the account still counts.
    ended: u128,
    /// By when they lapse. Those of one second are interchangeable, and are added up.
    holds: VecDeque<(Second, u128)>,
    /// Whether the last lease was a whole one, which means that the limit is far off.
    has_plenty: bool,
    is_leasing: bool,
}

/// `amount`, or a multiple of it if there is plenty of room.
fn lease(amount: u128, room: u128, shards: u128) -> u128 {
    amount * (room / (LEASED_FRACTION * shards * amount)).clamp(1, MAX_LEASED_EVENTS)
}

/// Adds a lease of at least `amount` to `sum`, within `limit`, and returns it.
fn draw(sum: &AtomicU128, amount: u128, most_events: u128, limit: u128, shards: u128) -> Option<u128> {
    let lease_at = |sum: u128| Some(lease(amount, limit.checked_sub(sum + amount)?, shards).min(amount * most_events));
    sum.fetch_update(SeqCst, SeqCst, |sum| Some(sum + lease_at(sum)?)).ok().and_then(lease_at)
}

impl Pocket {
    fn lease_for_hold(&mut self, limit: &Limit, price: u64, now: Second, shards: u128) -> bool {
        let amount = limit.held().into();
        if self.holding_lease < amount {
            self.lapse(now);
            self.return_holding();
            let room = self.account.room_for_holds(limit, price, now);
            self.holding_lease = draw(&self.account.held, amount, MAX_LEASED_EVENTS, room, shards).unwrap_or(0);
            self.has_plenty = self.holding_lease == amount * MAX_LEASED_EVENTS;
            // Another shard may have turned a hold into billing between the two reads, so that neither counted it.
            if self.holding_lease == amount
                && self.account.held.load(SeqCst) > self.account.room_for_holds(limit, price, now)
            {
                self.return_holding();
            }
        }
        self.holding_lease >= amount
    }

    fn lease_for_pace(&mut self, demand: &Demand<'_>, limit: &Limit, shape: &TrafficShape, shards: u128) -> bool {
        let amount = limit.held().into();
        if self.pacing_lease < amount {
            let take = |left: u128| left.checked_sub(lease(amount, left, shards));
            let before = self.account.allowance(demand, limit, shape).fetch_update(SeqCst, SeqCst, take);
            self.pacing_lease = before.map_or(0, |left| lease(amount, left, shards));
        }
        self.pacing_lease >= amount
    }

    fn lease_for_billing(&mut self, amount: u128, limit: impl FnOnce() -> u128, now: Second, shards: u128) -> bool {
        if self.billing_lease < amount {
            self.return_billing();
            // Pacing takes a lease for billed, so a lease must be less than a second's worth.
            let (second, draws) = self.billing_draws;
            self.billing_draws = (now, if second == now { draws.saturating_add(1) } else { 1 });
            // What served ads hold is not leased out, or their events could find it gone.
            let (limit, account) = (limit(), &self.account);
            let free = limit.saturating_sub(account.held.load(SeqCst) + account.billed.load(SeqCst));
            let most_events = (lease(amount, free, shards) / amount).min(self.billing_draws.1.into());
            self.billing_lease = draw(&account.billed, amount, most_events, limit, shards).unwrap_or(0);
            account.note_billing(now);
        }
        self.billing_lease >= amount
    }

    fn hold(&mut self, amount: u128, until: Second) {
        self.holding_lease -= amount;
        self.pacing_lease = self.pacing_lease.saturating_sub(amount);
        match self.holds.back_mut() {
            Some((last, held)) if *last == until => *held += amount,
            _ => match self.holds.binary_search_by_key(&until, |&(until, _)| until) {
                Ok(at) => self.holds[at].1 += amount,
                Err(at) => self.holds.insert(at, (until, amount)),
            },
        }
    }

    fn release(&mut self, amount: u128, until: Second) {
        let at = self.holds.binary_search_by_key(&until, |&(until, _)| until).ok();
        let Some(at) = at.filter(|&at| self.holds[at].1 >= amount) else {
            self.account.release_inherited(amount);
            return;
        };
        self.holds[at].1 -= amount;
        self.ended += amount;
        if !self.has_plenty || self.ended >= amount * MAX_LEASED_EVENTS {
            give_back(&self.account.held, &mut self.ended);
        }
    }

    fn lapse(&mut self, now: Second) {
        while let Some((_, amount)) = self.holds.pop_front_if(|(until, amount)| *until <= now || *amount == 0) {
            self.ended += amount;
        }
    }

    fn return_holding(&mut self) {
        self.ended += std::mem::take(&mut self.holding_lease);
        give_back(&self.account.held, &mut self.ended);
    }

    fn return_billing(&mut self) {
        give_back(&self.account.billed, &mut self.billing_lease);
    }
}

fn give_back(sum: &AtomicU128, amount: &mut u128) {
    if *amount > 0 {
        sum.fetch_sub(std::mem::take(amount), SeqCst);
    }
}

impl Wallet {
    pub fn new(ledger: Arc<Ledger>, shards: usize) -> Wallet {
        Wallet {
            ledger,
            shards: shards as u128,
            pockets: HashTable::new(),
            hasher: Default::default(),
            leasing: VecDeque::new(),
            swept: 0,
        }
    }

    #[inline]
    fn pocket(&mut self, id: AccountId) -> &mut Pocket {
        self.pocket_and_shape(id).0
    }

    #[inline]
    fn pocket_and_shape(&mut self, id: AccountId) -> (&mut Pocket, &TrafficShape) {
        let place = self.pockets.entry(
            self.hasher.hash_one(id),
            |pocket| pocket.id == id,
            |pocket| self.hasher.hash_one(pocket.id),
        );
        let new = || Pocket {
            id,
            account: self.ledger.account(id),
            billing_lease: 0,
            billing_draws: (Second(0), 0),
            holding_lease: 0,
            pacing_lease: 0,
            ended: 0,
            holds: VecDeque::new(),
            has_plenty: false,
            is_leasing: false,
        };
        let pocket = place.or_insert_with(new).into_mut();
        if !std::mem::replace(&mut pocket.is_leasing, true) {
            self.leasing.push_back(id);
        }
        (pocket, &self.ledger.shape)
    }

    /// Adds the charge to all its meters, or to none if it would take one of them past its limit.
    pub fn bill(&mut self, charge: &Charge, now: Second, limit_of: impl Fn(Owner, MeterId) -> Option<u128>) -> bool {
        let shards = self.shards;
        let refused = charge.parts().position(|(owner, meter, amount)| {
            let pocket = self.pocket(meter.on(charge.day));
            let fits =
                pocket.lease_for_billing(amount.into(), || limit_of(owner, meter).unwrap_or(u128::MAX), now, shards);
            pocket.billing_lease -= if fits { amount.into() } else { 0 };
            !fits
        });
        for (_, meter, amount) in charge.parts().take(refused.unwrap_or(0)) {
            give_back(&self.pocket(meter.on(charge.day)).account.billed, &mut amount.into());
        }
        refused.is_none()
    }

    /// The events on a daily meter. Other shards' leases count as used.
    pub(crate) fn count(&mut self, meter: MeterId, day: Day) -> u64 {
        let pocket = self.pocket(meter.on(day));
        ((pocket.account.billed.load(SeqCst) - pocket.billing_lease) / u128::from(ONE)) as u64
    }

    pub(crate) fn shards(&self) -> u128 {
        self.shards
    }

    /// Ends an ad's holds, unless they have lapsed. Bill first, so that the amount is never counted in neither sum.
    pub fn release(&mut self, limits: &[Limit], served: Day, held_until: Second, now: Second) {
        for limit in limits.iter().filter(|limit| now < held_until && limit.held() > 0) {
            self.pocket(limit.meter().on(served)).release(limit.held().into(), held_until);
        }
    }

    /// Leases were drawn against the limits of their time, so call this when limits change.
    pub fn return_leases(&mut self) {
        self.return_oldest(self.leasing.len());
    }

    fn return_oldest(&mut self, count: usize) {
        for id in self.leasing.drain(..count.min(self.leasing.len())) {
            if let Some(pocket) = self.pockets.find_mut(self.hasher.hash_one(id), |pocket| pocket.id == id) {
                pocket.return_holding();
                pocket.return_billing();
                pocket.is_leasing = false;
            }
        }
    }

    pub fn holds(&self, now: Second) -> impl Iterator<Item = Hold> {
        let all = self
            .pockets
            .iter()
            .flat_map(|pocket| pocket.holds.iter().map(|&(until, amount)| Hold { account: pocket.id, amount, until }));
        all.filter(move |hold| hold.until > now && hold.amount > 0)
    }

    /// Returns the oldest leases, and goes on round the pockets to end holds that have lapsed.
    pub fn sweep(&mut self, now: Second, buckets: usize) {
        self.return_oldest(self.leasing.len() / RETURNED_FRACTION + RETURNED_AT_LEAST);
        for _ in 0..buckets.min(self.pockets.num_buckets()) {
            self.swept = (self.swept + 1) % self.pockets.num_buckets();
            let Ok(mut place) = self.pockets.get_bucket_entry(self.swept) else { continue };
            let pocket = place.get_mut();
            pocket.lapse(now);
            give_back(&pocket.account.held, &mut pocket.ended);
            if !pocket.is_leasing && pocket.holds.is_empty() {
                place.remove();
            }
        }
    }

    /// Leases the ad's share of every limit.
    #[inline]
    fn lease_for<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>> {
        let (shards, day) = (self.shards, demand.now.day());
        // A free ad adds nothing to a budget.
        let limits = demand.limits.iter().filter(|limit| limit.held() > 0);
        for (leased, limit) in limits.clone().enumerate() {
            let (pocket, shape) = self.pocket_and_shape(limit.meter().on(day));
            let is_paced = demand.plan.is_some_and(|plan| plan.paces(limit));
            let shortfall = if is_paced && !pocket.lease_for_pace(demand, limit, shape, shards) {
                Shortfall::AheadOfPace(limit)
            } else if !pocket.lease_for_hold(limit, demand.price, demand.now.second, shards) {
                Shortfall::Reached(limit)
            } else {
                continue;
            };
            self.return_scarce(limits.take(leased), day);
            return Err(shortfall);
        }
        Ok(())
    }

    /// One of these may be the last of a budget that another shard or campaign could use.
    fn return_scarce<'a>(&mut self, limits: impl Iterator<Item = &'a Limit>, day: Day) {
        for limit in limits {
            let pocket = self.pocket(limit.meter().on(day));
            if !pocket.has_plenty {
                pocket.return_holding();
            }
        }
    }
}

impl Funds for Wallet {
    fn hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>> {
        self.lease_for(demand)?;
        for limit in demand.limits.iter().filter(|limit| limit.held() > 0) {
            self.pocket(limit.meter().on(demand.now.day())).hold(limit.held().into(), demand.held_until);
        }
        Ok(())
    }

    fn could_hold<'a>(&mut self, demand: &Demand<'a>) -> Result<(), Shortfall<'a>> {
        let limits = demand.limits.iter().filter(|limit| limit.held() > 0);
        self.lease_for(demand).map(|()| self.return_scarce(limits, demand.now.day()))
    }

    fn take_back(&mut self, demand: &Demand<'_>) {
        self.release(demand.limits, demand.now.day(), demand.held_until, demand.now.second);
    }
}
