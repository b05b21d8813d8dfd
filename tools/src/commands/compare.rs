//! `adshard replay --compare`

use std::collections::BTreeMap;
use std::path::Path;

use adshard_engine::decision::Rerun;
use adshard_engine::snapshot::Snapshot;
use adshard_storage::DataFolder;
use adshard_storage::log::Log;
use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::input;
use crate::output::{self, Format};
use crate::report::local_time;

const DEFAULT_REQUESTS: u64 = 100_000;
const LISTED_IN_A_TABLE: usize = 20;

#[derive(Default, Serialize)]
struct Comparison {
    requests: usize,
    differing: usize,
    differences: Vec<serde_json::Value>,
}

/// A version's number, or a file.
fn catalog(folder: &DataFolder, name: &str) -> Result<Snapshot> {
    match name.parse() {
        Ok(number) => input::stored_snapshot(folder, number),
        Err(_) => output::accept(Path::new(name), input::check(&input::read_catalog(Path::new(name))?, input::compile)),
    }
}

pub(super) fn run(
    folder: &DataFolder,
    [first, second]: [&str; 2],
    requests: Option<u64>,
    format: Format,
) -> Result<()> {
    folder.expect_used()?;
    let snapshots = [catalog(folder, first)?, catalog(folder, second)?];
    let (mut reruns, mut all, most) =
        (snapshots.each_ref().map(Rerun::new), Comparison::default(), requests.unwrap_or(DEFAULT_REQUESTS) as usize);
    for file in Log::of(folder).files()?.rev() {
        for logged in file?.decisions_backwards().take(most - all.requests) {
            let ([before, after], known) =
                (reruns.each_mut().map(|rerun| rerun.decide(&logged)), all.differences.len());
            for ((slot, before), after) in
                logged.slots.iter().zip(before).zip(after).filter(|((_, before), after)| before != after)
            {
                let id = format!("{:032x}", u128::from_be_bytes(logged.request_id));
                all.differences.push(json!({ "request_id": id, "time": local_time(logged.at), "slot": slot.id, "before": before, "after": after }));
            }
            (all.requests, all.differing) =
                (all.requests + 1, all.differing + usize::from(all.differences.len() > known));
        }
        if all.requests == most {
            break;
        }
    }
    ensure!(all.requests > 0, "the log in {} has no decisions", folder.path().display());
    format.print(&all, |Comparison { requests, differing, differences }| {
        let mut kinds = BTreeMap::new();
        for difference in differences {
            let key = ["slot", "before", "after"].map(|key| difference[key].as_str());
            kinds.entry(key).or_insert((0, &difference["request_id"])).0 += 1;
        }
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
        let row = |([slot, before, after], (count, id)): &([Option<&str>; 3], _)| json!({ "requests": count, "slot": slot, "before": before, "after": after, "example": id });
        let table = output::records(&["requests", "slot", "before", "after", "example"], &Vec::from_iter(kinds.iter().take(LISTED_IN_A_TABLE).map(row)));
        let summary = format!("{differing} of {} are decided differently", output::counted(*requests, "logged request"));
        if kinds.is_empty() { summary } else { format!("{table}\n\n{summary}; --format json lists each") }
    })
}
