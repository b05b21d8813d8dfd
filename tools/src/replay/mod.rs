//! Sends ad requests open-loop or flat out, and measures the replies.

mod report;
mod sender;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use indicatif::{ProgressBar, ProgressStyle};

pub use report::{Latency, Report};

use report::Tally;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub struct Plan {
    pub targets: Vec<SocketAddr>,
    /// Each body, with the position of its target. They are sent in order, round and round.
    pub requests: Vec<(usize, Bytes)>,
    pub length: Length,
    /// Requests per second. Without it, each connection sends again as soon as it has its reply.
    pub rate: Option<f64>,
    /// The shares of ads whose events are fired.
    pub impressions: f64,
    pub clicks: f64,
    pub connections: usize,
    pub threads: usize,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum Length {
    Requests(u64),
    Time(Duration),
}

/// What the sending threads share.
struct Run<'p> {
    plan: &'p Plan,
    stop: &'p AtomicBool,
    connected: Barrier,
    start: OnceLock<Instant>,
    /// By thread.
    done: Vec<AtomicU64>,
}

pub(crate) fn progress_bar(plan: &Plan) -> ProgressBar {
    let (bar, template) = match plan.length {
        Length::Requests(count) => {
            (ProgressBar::new(count), "{wide_bar} {human_pos}/{human_len} {per_sec:0} {eta} left")
        }
        Length::Time(_) => (ProgressBar::no_length(), "{spinner} {elapsed} {human_pos} requests {per_sec:0}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// Fails only if it cannot begin. Requests that fail later are counted in the report. `stop` ends it early.
pub fn run(plan: &Plan, progress: &ProgressBar, stop: &AtomicBool) -> Result<Report> {
    let done = (0..plan.threads).map(|_| AtomicU64::new(0)).collect();
    let run = Run { plan, stop, connected: Barrier::new(plan.threads), start: OnceLock::new(), done };
    std::thread::scope(|scope| {
        let run = &run;
        let threads: Vec<_> = (0..plan.threads).map(|thread| scope.spawn(move || sender::send(run, thread))).collect();
        while !progress.is_hidden() && !threads.iter().all(|thread| thread.is_finished()) {
            progress.set_position(run.done.iter().map(|done| done.load(Ordering::Relaxed)).sum());
            std::thread::sleep(PROGRESS_EVERY);
        }
        progress.finish_and_clear();
        let mut total = Tally::default();
        for thread in threads {
            total.add(thread.join().map_err(|_| anyhow!("a sending thread panicked"))??);
        }
        Ok(total.report())
    })
}
