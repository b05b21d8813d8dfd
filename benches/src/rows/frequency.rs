//! The resident memory of frequency counts, beside Redis.

use adshard_engine::device::{DeviceId, Salt};
use adshard_engine::event::EventKind;
use adshard_engine::frequency::{Cap, Record, Scope, Users, Window};
use adshard_engine::time::{Calendar, Second};
use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::Settings;
use crate::peers::redis;
use crate::process::{own_child, resident_bytes};
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::workload::device_id;

const ENTRIES_PER_USER: u32 = 10;
/// The tables have just doubled at this size, so it is near their worst.
const USERS: u32 = 2_000_000;
const REDIS_USERS: u32 = 200_000;

fn devices(count: u32) -> impl Iterator<Item = String> {
    let mut rng = StdRng::seed_from_u64(1);
    (0..count).map(move |_| device_id(&mut rng))
}

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let counts =
        || (0..ENTRIES_PER_USER).flat_map(|campaign| devices(REDIS_USERS).map(move |id| (id, 100_000 + campaign)));
    let bytes = interleave(settings.rounds, 3, |arm| {
        let (bytes, users) = match arm {
            0 => (own_child(&["fill-users", &USERS.to_string()])?, USERS),
            1 => (
                redis::bytes_gained(counts().map(|(id, campaign)| format!("HINCRBY {id} c{campaign}:20270102 1")))?,
                REDIS_USERS,
            ),
            _ => (
                redis::bytes_gained(counts().map(|(id, campaign)| format!("SET {id}:c{campaign} 1 EX 86400")))?,
                REDIS_USERS,
            ),
        };
        Ok(bytes / f64::from(users * ENTRIES_PER_USER))
    })?;
    let [ours, hashes, keys] = [0, 1, 2].map(|arm| median(bytes[arm].iter().copied()));
    results.add(Figure {
        work: format!("A frequency entry, {ENTRIES_PER_USER} for each user"),
        ours: format!("{ours:.1} bytes"),
        peer: format!("Redis: {hashes:.0} in hashes, {keys:.0} as keys"),
        result: (ours, " bytes"),
        target: Target::AtMost(17.0),
        note: format!("resident, {} users", grouped(USERS as usize)),
    });
    Ok(())
}

/// Counts impressions in random order of users, as traffic would, and prints the resident memory that was gained.
pub(crate) fn fill_users(count: u32) -> Result<()> {
    let (salt, now) = (Salt([7; 16]), Second(1_800_000_000));
    let identify = |id: String| DeviceId::new(&id).map(|id| id.user(&salt));
    let devices: Vec<_> = devices(count).map(identify).collect::<Option<_>>().context("an ID is unusable")?;
    let mut visits: Vec<_> = (0..count * ENTRIES_PER_USER).collect();
    rand::seq::SliceRandom::shuffle(&mut visits[..], &mut StdRng::seed_from_u64(2));
    let cap = |campaign| Cap::new(Scope::Campaign(&format!("c{campaign}")), EventKind::Impression, Window::Days(1), 3);
    let caps: Vec<_> = (0..ENTRIES_PER_USER).map(cap).collect();

    let before = resident_bytes(std::process::id())?;
    let (mut users, mut record) = (Users::new(usize::MAX), Record::default());
    for &visit in &visits {
        let (user, cap) = (devices[(visit % count) as usize], caps[(visit / count) as usize]);
        users.load(user, now, &mut record);
        record.confirm(&[cap], now, now, &Calendar::UTC);
        users.store(user, &record);
    }
    println!("{}", resident_bytes(std::process::id())? - before);
    for &user in &devices {
        users.load(user, now, &mut record);
        ensure!(caps.iter().all(|cap| record.used(cap) == 1), "a count was lost");
    }
    Ok(())
}
