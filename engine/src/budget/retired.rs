//! The last limits of campaigns and advertisers that have left the catalog, for their ads that are still out.

use hashbrown::{HashMap, HashSet};

use super::{Limit, MeterId, Owner};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct RetiredLimits(HashMap<MeterId, u128>);

/// Later ones replace earlier ones.
impl FromIterator<Limit> for RetiredLimits {
    fn from_iter<I: IntoIterator<Item = Limit>>(limits: I) -> RetiredLimits {
        RetiredLimits(limits.into_iter().map(|limit| (limit.meter(), limit.amount())).collect())
    }
}

impl RetiredLimits {
    /// Those of one catalog that the next does not have.
    pub fn between(old: &Snapshot, new: &Snapshot) -> Vec<Limit> {
        let mut known: HashSet<_> = new.limits().map(Limit::meter).collect();
        old.limits().filter(|limit| known.insert(limit.meter())).copied().collect()
    }

    /// The limit on a meter now: the catalog's, or else the last that was in force, or else the ad's own.
    pub fn in_force(&self, snapshot: &Snapshot, owner: Owner, meter: MeterId, when_served: &[Limit]) -> Option<u128> {
        let among = |limits: &[Limit]| limits.iter().find(|limit| limit.meter() == meter).map(Limit::amount);
        snapshot.limits_of(owner).map_or_else(|| self.0.get(&meter).copied().or_else(|| among(when_served)), among)
    }
}
