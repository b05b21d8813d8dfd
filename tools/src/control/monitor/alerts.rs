//! What needs a person now.

use adshard_engine::time::{SECONDS_PER_DAY, Second};
use adshard_shards::Pulse;
use anyhow::Result;
use serde::Serialize;

use super::pulse::Counts;
use crate::control::api::{Change, ChangeState};
use crate::control::{Control, now, restart};
use crate::output::counted;

const RECENT_CHANGES: usize = 200;
const LOW_DISK_BYTES: u64 = 5 << 30;
/// Fill has fallen when it is under this share of what it was, with enough requests on both sides to tell.
const FALLEN_FILL: f64 = 0.85;
const ENOUGH_REQUESTS: u64 = 500;

/// What no shard knows.
pub(super) struct Condition {
    pub failed_imports: Vec<String>,
    pub changes_waiting: usize,
    /// Those that were to go live in the last day, and did not.
    failed_changes: Vec<u64>,
    pub is_certificate_bad: bool,
    pub free_bytes: u64,
}

impl Condition {
    pub(super) fn of(control: &Control) -> Result<Condition> {
        let lists = control.keeper.statuses(control.snapshot().root(), None);
        let changes = control.registry.page::<Change>(None, RECENT_CHANGES)?;
        let space = rustix::fs::statvfs(control.folder.path())?;
        let has_failed = |change: &&Change| {
            let due = change.at.as_ref().unwrap_or(&change.proposed).parse::<jiff::Timestamp>();
            matches!(change.state, ChangeState::Failed | ChangeState::RolledBack)
                && due.is_ok_and(|due| Second::from(due).plus(SECONDS_PER_DAY) > now())
        };
        Ok(Condition {
            failed_changes: changes.iter().filter(has_failed).map(|change| change.id).collect(),
            failed_imports: lists.into_iter().filter(|list| list.error.is_some()).map(|list| list.id).collect(),
            changes_waiting: changes.iter().filter(|it| it.state == ChangeState::Waiting).count(),
            is_certificate_bad: control.is_certificate_bad.load(std::sync::atomic::Ordering::Relaxed),
            free_bytes: space.f_bavail * space.f_frsize,
        })
    }
}

#[derive(Clone, Serialize)]
pub(super) struct Alert {
    /// `shards`, `dsps`, `audiences`, `changes` or `reports`.
    about: &'static str,
    /// Whether ads or money are being lost.
    is_urgent: bool,
    message: String,
}

/// `recent` is what was counted in the last minute, and `earlier` in up to an hour before that.
pub(super) fn of(condition: &Condition, shards: &[Pulse], recent: &Counts, earlier: &Counts) -> Vec<Alert> {
    let mut all = Vec::new();
    let mut raise = |is_so: bool, about, is_urgent, message: String| {
        let is_new = is_so && all.iter().all(|known: &Alert| known.message != message);
        all.extend(is_new.then_some(Alert { about, is_urgent, message }));
    };
    let is_failing = shards.iter().any(|shard| shard.stats.journal_failing);
    raise(is_failing, "shards", true, "The journal cannot be written, so only free ads are served".into());
    for (count, what) in [
        (recent.refused, "refused for overload"),
        (recent.errors, "failed by a fault of the server's own"),
        (recent.user_state_full, "found no memory for a frequency count"),
    ] {
        raise(count > 0, "shards", true, format!("{} {what} in the last minute", counted(count as usize, "request")));
    }
    for dsp in shards.iter().flat_map(|shard| &shard.dsps) {
        raise(dsp.is_cut_off, "dsps", true, format!("DSP `{}` fails too often, and is cut off", dsp.id));
    }
    if let (Some(now), Some(before)) = (recent.fill(), earlier.fill()) {
        let has_fallen = recent.requests.min(earlier.requests) >= ENOUGH_REQUESTS && now < before * FALLEN_FILL;
        raise(has_fallen, "reports", true, format!("Fill has fallen from {:.0}% to {:.0}%", before * 1e2, now * 1e2));
    }
    raise(condition.is_certificate_bad, "shards", true, "The TLS certificate's files cannot be used".into());
    let free = bytesize::ByteSize(condition.free_bytes);
    raise(condition.free_bytes < LOW_DISK_BYTES, "shards", false, format!("The data folder's disk has {free} left"));
    raise(restart::failures() > 0, "shards", false, "The server started again because a shard failed".into());
    for list in &condition.failed_imports {
        raise(true, "audiences", false, format!("Audience `{list}` cannot be read from its source"));
    }
    for change in &condition.failed_changes {
        raise(true, "changes", false, format!("Change {change} did not go live"));
    }
    let waiting = condition.changes_waiting;
    raise(waiting > 0, "changes", false, format!("{} waiting for approval", counted(waiting, "change")));
    all
}
