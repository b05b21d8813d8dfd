//! Starting from the state of ten million users, and serving while it is checkpointed.

use std::time::{Duration, Instant, SystemTime};

use adshard_engine::device::UserKey;
use adshard_engine::event::{AdId, Entry, Epoch, Event, EventKind, PackedLabels};
use adshard_engine::frequency::{Cap, Scope, Window};
use adshard_engine::partition::{PARTITIONS, Partition, ShardId};
use adshard_engine::time::{Calendar, Moment};
use adshard_storage::journal::{Batch, Journal};
use adshard_storage::{Archive, DataFolder, encode};
use anyhow::{Context, Result, ensure};

use super::latency::{half_of_saturation, p99_figure, send};
use super::serving::small_workload;
use crate::Settings;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::{Checkpoints, Server};

const USERS: usize = 10_000_000;
const ENTRIES_PER_USER: usize = 10;
const USERS_PER_SEGMENT: usize = 100_000;
const ROUNDS_PER_START: usize = 12;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let mut server = Server::start(&small_workload(settings)?.0, Cpus::Both, 2)?;
    server.while_killed(Checkpoints::Usual, fill)?;
    let seconds = interleave(settings.rounds, 1, |_| {
        let mut began = Instant::now();
        server.while_killed(Checkpoints::Usual, |_| {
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

/// The checkpoint shares the shard's one CPU. A restart closes a segment, and so causes one.
pub(crate) fn checkpoint(settings: Settings, results: &mut Results) -> Result<()> {
    let (catalog, traffic) = small_workload(settings)?;
    let mut server = Server::start(&catalog, Cpus::Server, 1)?;
    server.while_killed(Checkpoints::Usual, fill)?;
    let (rate, mut during, mut normal) = (half_of_saturation(settings, &server, &traffic)?, Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        for (checkpoints, p99s) in [(Checkpoints::Usual, &mut normal), (Checkpoints::EverySegment, &mut during)] {
            server.while_killed(checkpoints, |_| Ok(()))?;
            let (port, is_wanted) = (server.shard_ports()?[0], matches!(checkpoints, Checkpoints::EverySegment));
            for _ in 0..ROUNDS_PER_START {
                let (was_writing, p99) = (server.is_writing_checkpoint(), send(&traffic, port, rate)?.latency_us.p99);
                p99s.extend((was_writing == is_wanted && server.is_writing_checkpoint() == is_wanted).then_some(p99));
            }
        }
    }
    let work = format!("p99 during a checkpoint of {} users, {}/s", grouped(USERS), grouped(rate as usize));
    results.add(p99_figure(work, during, normal, &server)?);
    Ok(())
}

/// Journals one impression for each user, and folds that into the checkpoint.
fn fill(folder: &DataFolder) -> Result<()> {
    let (now, mut writer) = (SystemTime::now(), Journal::of(folder).writer((Epoch(1), ShardId(0))));
    let cap = |number| Cap::new(Scope::Campaign(&format!("c{number}")), EventKind::Impression, Window::Days(7), 3);
    let caps: Vec<_> = (0..ENTRIES_PER_USER).map(cap).collect();
    let (at, labels) = (Moment::utc(now.into()), PackedLabels(b"c0\na\nr\ns"));
    let (mut archive, mut batch) =
        (Archive::open(folder, Duration::ZERO)?, Batch { entries: Vec::new(), closes: true, begins: None });
    for user in 0..USERS {
        let partition = Partition::new((user % PARTITIONS) as u16).context("no such partition")?;
        let ad = AdId { partition, epoch: Epoch(1), serial: (user / PARTITIONS) as u64 };
        let event = Event {
            ad,
            kind: EventKind::Impression,
            at,
            labels,
            price: 1,
            is_billed: true,
            expires: at.second.plus(86_400),
            held_until: at.second,
            user: Some(UserKey(rand::random())),
            caps: bytemuck::cast_slice(&caps),
            window_seconds: 0,
            notice: "",
        };
        encode(&Entry::Event(event), &mut batch.entries);
        if (user + 1) % USERS_PER_SEGMENT == 0 {
            writer.commit(&mut batch)?;
        }
    }
    while Journal::of(folder).list()?.iter().any(|id| id.stream.0 == Epoch(1)) {
        archive.tend(&Calendar::UTC, SystemTime::now())?;
    }
    Ok(())
}
