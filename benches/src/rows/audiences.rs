//! Loading lists, serving while one loads, and deciding with a thousand of them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use adshard_net::cache::uuid;
use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::latency::{half_of_saturation, p99_figure, send};
use super::serving::{extra_cost, small_workload};
use crate::Settings;
use crate::peers::redis::Redis;
use crate::process::{Cpus, heap_bytes};
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::Server;
use crate::workload::Traffic;
use crate::wrk::Wrk;

const USUAL: u64 = 10_000_000;
const LARGE: u64 = 100_000_000;
const LISTS: u64 = 1000;
/// Far more than the cache holds the entries of.
const ACTIVE_DEVICES: usize = 1_000_000;
const NEARLY_LINEAR: f64 = 1.25;
const EMPTY_CATALOG: &str = r#"{"slots": [{"id": "top"}], "audiences": [{"id": "list", "source": "upload"}]}"#;

fn id(number: u64, seed: u64) -> String {
    uuid(xxh3_128_with_seed(&number.to_le_bytes(), seed))
}

fn write_ids(path: &Path, numbers: impl Iterator<Item = u64>, seed: u64) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    numbers.into_iter().try_for_each(|number| writeln!(file, "{}", id(number, seed)))?;
    Ok(file.into_inner()?.sync_all()?)
}

/// From the command's start until every shard serves the list.
fn upload(server: &Server, path: &Path, count: u64) -> Result<f64> {
    let (began, status) = (Instant::now(), server.ask(&["audience", "import", "list", &path.to_string_lossy()])?);
    ensure!(status["import"]["ids"] == count, "IDs were lost: {status}");
    Ok(began.elapsed().as_secs_f64())
}

pub(crate) fn import(settings: Settings, results: &mut Results) -> Result<()> {
    let (folder, server) = (tempfile::tempdir()?, Server::start(EMPTY_CATALOG, Cpus::Server, 1)?);
    let [ids, commands] = ["ids.txt", "commands.resp"].map(|name| folder.path().join(name));
    write_ids(&ids, 0..USUAL, settings.seed)?;
    let mut file = BufWriter::new(File::create(&commands)?);
    (0..USUAL).try_for_each(|number| {
        write!(file, "*3\r\n$4\r\nSADD\r\n$36\r\n{}\r\n$1\r\n1\r\n", id(number, settings.seed))
    })?;
    file.into_inner()?.sync_all()?;
    let rounds = interleave(settings.rounds, 2, |arm| {
        if arm == 0 {
            return Ok([upload(&server, &ids, USUAL)?, server.audience_files()?.iter().sum::<u64>() as f64]);
        }
        let (redis, began) = (Redis::start()?, Instant::now());
        redis.pipe(&commands, USUAL)?;
        Ok([began.elapsed().as_secs_f64(), redis.bytes_gained()?])
    })?;
    let [seconds, bytes] = [0, 1].map(|figure| [0, 1].map(|arm| median(rounds[arm].iter().map(|round| round[figure]))));
    results.add(Figure {
        work: format!("Loading {} IDs", grouped(USUAL as usize)),
        ours: format!("{:.2} s", seconds[0]),
        peer: format!("Redis: {:.1} s", seconds[1]),
        result: (seconds[1] / seconds[0], "×"),
        target: Target::AtLeast(10.0),
        note: "uploaded, synced and served".into(),
    });
    let [ours, theirs] = bytes.map(|bytes| bytes / USUAL as f64);
    results.add(Figure {
        work: "Their size, for each ID".into(),
        ours: format!("{ours:.1} bytes"),
        peer: format!("Redis: {theirs:.0} bytes"),
        result: (ours, " bytes"),
        target: Target::AtMost(16.0),
        note: String::new(),
    });
    Ok(())
}

/// The import shares the shard's one CPU.
pub(crate) fn large_import(settings: Settings, results: &mut Results) -> Result<()> {
    let (folder, (catalog, traffic)) = (tempfile::tempdir()?, small_workload(settings)?);
    let (server, counts) = (Server::start(&catalog, Cpus::Server, 1)?, [USUAL, LARGE]);
    let paths = counts.map(|count| folder.path().join(count.to_string()));
    (0..2).try_for_each(|arm| write_ids(&paths[arm], 0..counts[arm], settings.seed))?;
    let mut heap = 0.0_f64;
    let seconds = interleave(settings.rounds, 2, |arm| {
        meanwhile(
            || upload(&server, &paths[arm], counts[arm]),
            || {
                std::thread::sleep(Duration::from_millis(20));
                heap_bytes(server.process.id()).map(|bytes| heap = heap.max(bytes))
            },
        )
    })?;
    let [usual, large] = [0, 1].map(|arm| median(seconds[arm].iter().copied()));
    let work = format!("Loading {} IDs", grouped(LARGE as usize));
    results.add(Figure {
        work: work.clone(),
        ours: format!("{large:.1} s"),
        peer: format!("10 × {}: {:.1} s", grouped(USUAL as usize), usual * 10.0),
        result: (large / usual / 10.0, "×"),
        target: Target::AtMost(NEARLY_LINEAR),
        note: String::new(),
    });
    let (ours, result) = (format!("{:.0} MB", heap / 1e6), (heap / 1e9, " GB"));
    results.add(Figure {
        work: format!("{work}, the most heap"),
        ours,
        peer: String::new(),
        result,
        target: Target::AtMost(2.0),
        note: "of the whole server".into(),
    });

    // The server reads the file itself, so that no upload competes with the load for its CPU.
    let (rate, port) = (half_of_saturation(settings, &server, &traffic)?, server.shard_ports()?[0]);
    let round = |p99s: &mut Vec<f64>| send(&traffic, port, rate).map(|report| p99s.push(report.latency_us.p99));
    let (mut during, mut normal) = (Vec::new(), Vec::new());
    (0..20).try_for_each(|_| round(&mut normal))?;
    let mut catalog: Value = serde_json::from_str(&catalog)?;
    catalog["audiences"] = json!([{ "id": "from_file", "source": paths[1] }]);
    server.publish(&catalog.to_string())?;
    while server.is_loading()? {
        round(&mut during)?;
    }
    (0..20).try_for_each(|_| round(&mut normal))?;
    results.add(p99_figure(format!("p99 while they load, {}/s", grouped(rate as usize)), during, normal, &server)?);
    Ok(())
}

/// Does `step` again and again until `work` is done.
fn meanwhile<T: Send>(work: impl FnOnce() -> Result<T> + Send, mut step: impl FnMut() -> Result<()>) -> Result<T> {
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            step()?;
        }
        work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Every device is on one list, and one in four on a second. Each campaign targets one list and excludes another.
pub(crate) fn many_lists(settings: Settings, results: &mut Results) -> Result<()> {
    let (folder, (plain, traffic), seed) = (tempfile::tempdir()?, small_workload(settings)?, settings.seed);
    let (mut catalog, each): (Value, _) = (serde_json::from_str(&plain)?, LARGE / LISTS);
    let path = |list: u64| folder.path().join(list.to_string());
    for list in 0..LISTS {
        write_ids(
            &path(list),
            (list * each..(list + 1) * each).chain((4 * list..LARGE).step_by(4 * LISTS as usize)),
            seed,
        )?;
    }
    catalog["audiences"] =
        (0..LISTS).map(|list| json!({ "id": format!("list{list}"), "source": path(list) })).collect();
    for (campaign, list) in catalog["campaigns"].as_array_mut().context("it has campaigns")?.iter_mut().zip(0..) {
        let (targeting, excluded) = (campaign["targeting"].as_str().context("each has targeting")?, (list + 1) % LISTS);
        campaign["targeting"] =
            format!("({targeting} or audience in [list{list}]) and audience not in [list{excluded}]").into();
    }
    let (began, with) = (Instant::now(), Server::start(&catalog.to_string(), Cpus::Server, 1)?);
    while with.is_loading()? {
        std::thread::sleep(Duration::from_secs(1));
    }
    let (seconds, without) = (began.elapsed().as_secs_f64(), Server::start(&plain, Cpus::Server, 1)?);
    let mut rng = StdRng::seed_from_u64(seed);
    let devices = Vec::from_iter((0..ACTIVE_DEVICES).map(|_| id(rng.random_range(0..LARGE), seed)));
    ensure!(with.ask(&["user", "export", &devices[0]])?["lists"][0].is_string(), "a device is on no list");
    let wrk = Wrk::new(&Traffic { devices, ..traffic }, 1, Cpus::Load, settings.seconds)?;
    let figure = extra_cost(settings, &wrk, [&with, &without])?;
    let files = with.audience_files()?;
    results.add(Figure {
        work: format!("A decision, {} lists over {} devices", grouped(LISTS as usize), grouped(LARGE as usize)),
        target: Target::AtMost(1.0),
        note: format!(
            "{}; loaded in {seconds:.0} s; {:.1} bytes a device in {} files",
            figure.note,
            files.iter().sum::<u64>() as f64 / LARGE as f64,
            files.len()
        ),
        ..figure
    });
    Ok(())
}
