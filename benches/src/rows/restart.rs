//! Starting from the state of ten million users.

use std::time::{Duration, Instant, SystemTime};

use adshard_engine::device::UserKey;
use adshard_engine::event::{AdId, Entry, Epoch, Event, EventKind, PackedLabels};
use adshard_engine::frequency::{Cap, Scope, Window};
use adshard_engine::partition::{PARTITIONS, Partition, ShardId};
use adshard_engine::time::{Calendar, Moment};
use adshard_storage::journal::{Journal, encode};
use adshard_storage::{Archive, DataFolder};
use anyhow::{Context, Result, ensure};

use super::serving::small_workload;
use crate::Settings;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::Server;

const USERS: usize = 10_000_000;
const ENTRIES_PER_USER: usize = 10;
const USERS_PER_SEGMENT: usize = 100_000;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let mut server = Server::start(&small_workload(settings)?.0, Cpus::Both, 2)?;
    server.while_killed(fill)?;
    let seconds = interleave(settings.rounds, 1, |_| {
        let mut began = Instant::now();
        server.while_killed(|_| {
            began = Instant::now();
            Ok(())
        })?;
        let seconds = began.elapsed().as_secs_f64();
        ensure!(server.shards()?.iter().map(|shard| shard.users).sum::<usize>() == USERS, "users were lost");
        Ok(seconds)
    })?;
    let seconds = median(seconds.concat());
    results.add(Figure {
        work: format!("A restart, {} users, 2 shards", grouped(USERS)),
        ours: format!("{seconds:.2} s"),
        peer: String::new(),
        result: (seconds, " s"),
        target: Target::AtMost(5.0),
        note: format!("{ENTRIES_PER_USER} counts each, from a checkpoint in the page cache"),
    });
    Ok(())
}

/// Journals one impression for each user, and folds that into the checkpoint.
fn fill(folder: &DataFolder) -> Result<()> {
    let (now, mut writer) = (SystemTime::now(), Journal::of(folder).writer((Epoch(1), ShardId(0))));
    let cap = |number| Cap::new(Scope::Campaign(&format!("c{number}")), EventKind::Impression, Window::Days(7), 3);
    let caps: Vec<_> = (0..ENTRIES_PER_USER).map(cap).collect();
    let (at, labels) = (Moment::utc(now.into()), PackedLabels(b"c0\na\nr\ns"));
    let (mut archive, mut batch) = (Archive::open(folder, Duration::ZERO)?, Vec::new());
    for user in 0..USERS {
        let partition = Partition::new((user % PARTITIONS) as u16).context("no such partition")?;
        let ad = AdId { partition, epoch: Epoch(1), serial: (user / PARTITIONS) as u64 };
        let (expires, counted) = (at.second.plus(86_400), Some((UserKey(rand::random()), bytemuck::cast_slice(&caps))));
        let (kind, held_until) = (EventKind::Impression, at.second);
        encode(
            &Entry::Event(Event { ad, kind, at, labels, price: 1, is_billed: true, expires, held_until, counted }),
            &mut batch,
        );
        if (user + 1) % USERS_PER_SEGMENT == 0 {
            writer.append(&std::mem::take(&mut batch)).and(writer.close())?;
        }
    }
    while Journal::of(folder).list()?.iter().any(|id| id.stream.0 == Epoch(1)) {
        archive.tend(&Calendar::UTC, SystemTime::now())?;
    }
    Ok(())
}
