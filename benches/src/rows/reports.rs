//! Reports over a month of a hundred million events, through the binary.

use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::device::{DeviceId, Salt};
use adshard_engine::event::{AdId, Entry, Epoch, Event, EventKind, Metric, PackedLabels};
use adshard_engine::partition::{PARTITIONS, ShardId};
use adshard_engine::time::{Calendar, Moment, SECONDS_PER_DAY, Second};
use adshard_storage::journal::{Batch, Journal};
use adshard_storage::{Archive, DataFolder, encode};
use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

use crate::Settings;
use crate::process::output_of;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::binary;

const EVENTS: usize = 100_000_000;
const CAMPAIGNS: usize = 1000;
const USERS: usize = 5_000_000;
/// One for each ten minutes of 30 days, as a shard closes them.
const SEGMENTS: usize = 30 * 144;
const SEGMENTS_PER_CHECKPOINT: usize = 24;
/// 15 January 2027, so that the days are not one calendar month.
const START: Second = Second(20_833 * SECONDS_PER_DAY);
const QUERIES: [(&str, Target); 7] = [
    ("campaign", Target::AtMost(1.0)),
    ("campaign,day", Target::AtMost(1.0)),
    ("slot", Target::AtMost(1.0)),
    ("hour", Target::AtMost(1.0)),
    ("os", Target::AtMost(1.0)),
    ("region", Target::AtMost(1.0)),
    ("campaign,region", Target::None),
];

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let directory = tempfile::tempdir()?;
    fill(&DataFolder::at(directory.path()), settings.seed)?;
    let megabytes = directory.path().join("reports.db").metadata()?.len() / 1_000_000;
    let rounds = interleave(settings.rounds, QUERIES.len(), |arm| {
        let (mut command, began) = (Command::new(binary()?), Instant::now());
        command.args([
            "report",
            "--format",
            "json",
            "--from",
            "2027-01-15",
            "--to",
            "2027-02-13",
            "--by",
            QUERIES[arm].0,
        ]);
        let (json, seconds) = (output_of(command.arg("--data").arg(directory.path()))?, began.elapsed().as_secs_f64());
        let rows: Vec<serde_json::Value> = serde_json::from_str(&json)?;
        let events = rows.iter().filter_map(|row| Some(row["impressions"].as_u64()? + row["clicks"].as_u64()?));
        ensure!(events.sum::<u64>() == EVENTS as u64, "the report is wrong");
        Ok((seconds, rows.len()))
    })?;
    for ((by, target), rounds) in QUERIES.into_iter().zip(rounds) {
        let seconds = median(rounds.iter().map(|&(seconds, _)| seconds));
        results.add(Figure {
            work: format!("A month's report by {by}, {} events", grouped(EVENTS)),
            ours: format!("{seconds:.2} s"),
            peer: String::new(),
            result: (seconds, " s"),
            target,
            note: format!("{} rows, from {megabytes} MB in the page cache", grouped(rounds[0].1)),
        });
    }
    Ok(())
}

/// Campaigns, regions and users are skewed. Each campaign has two creatives, and three of 20 slots.
fn fill(folder: &DataFolder, seed: u64) -> Result<()> {
    Journal::of(folder).recover()?;
    let (mut writer, mut archive) =
        (Journal::of(folder).writer((Epoch(1), ShardId(0))), Archive::open(folder, Duration::ZERO)?);
    let skew = |count: usize, exponent| Zipf::new(count as f64, exponent);
    let (campaigns, systems, regions, users) =
        (skew(CAMPAIGNS, 1.0)?, skew(4, 1.0)?, skew(50, 1.0)?, skew(USERS, 0.8)?);
    let creative = |number: usize| {
        PackedLabels::of_creative(
            &format!("campaign{}", number / 2),
            &format!("a{}", number / 20),
            ["a", "b"][number % 2],
        )
    };
    let creatives = Vec::from_iter((0..CAMPAIGNS * 2).map(creative));
    let slots = Vec::from_iter((0..20).map(|slot| format!("slot{slot}")));
    let cohorts =
        Vec::from_iter((0..200).map(|number| format!("os{}\nc{}\nregion{}", number % 4, number / 20, number / 4)));
    let (mut rng, mut serials, mut labels) = (StdRng::seed_from_u64(seed), [0; PARTITIONS], Vec::new());
    for segment in 0..SEGMENTS {
        let (at, mut entries) = (Moment::utc(START.plus(segment as u32 * 600)), Vec::new());
        for _ in EVENTS * segment / SEGMENTS..EVENTS * (segment + 1) / SEGMENTS {
            let [campaign, os, region, user] =
                [campaigns, systems, regions, users].map(|skew| rng.sample(skew) as usize - 1);
            let (slot, cohort) =
                (&slots[(campaign + rng.random_range(0..3)) % 20], cohorts[region * 4 + os].as_bytes());
            let user = DeviceId::new(&format!("u{user}")).context("it is an ID")?.user(&Salt([0; 16]));
            let labels =
                PackedLabels::join(&creatives[campaign * 2 + rng.random_range(0..2)], [slot, ""], cohort, &mut labels);
            encode(&Entry::Tally { at, labels, metric: Metric::Filled, count: 1 }, &mut entries);
            serials[user.partition.index()] += 1;
            let event = Event {
                ad: AdId { partition: user.partition, epoch: Epoch(1), serial: serials[user.partition.index()] },
                kind: if rng.random_ratio(1, 100) { EventKind::Click } else { EventKind::Impression },
                at,
                labels,
                price: 4_200_000,
                is_billed: true,
                expires: Second(0),
                held_until: Second(0),
                user: Some(user.key),
                caps: &[],
                window_seconds: 0,
                notice: "",
            };
            encode(&Entry::Event(event), &mut entries);
        }
        // The last stays open, as on a running server.
        writer.commit(&mut Batch { entries, closes: segment + 1 < SEGMENTS, begins: None })?;
        if (segment + 1) % SEGMENTS_PER_CHECKPOINT == 0 {
            archive.tend(&Calendar::UTC, SystemTime::now())?;
        }
    }
    Ok(())
}
