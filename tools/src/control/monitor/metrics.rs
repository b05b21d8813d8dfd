//! The server's counts in Prometheus's text format. No label comes from a request, and each has a bound.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use adshard_engine::event::Metric;
use adshard_shards::state::{ByName, Totals};
use adshard_shards::{Histogram, STAGES, ShardMetrics};
use anyhow::Result;
use serde_json::json;

use super::alerts::Condition;
use crate::control::Control;

/// The catalog's first have labels of their own, and all others share one.
const MAX_SLOTS: usize = 500;
const MAX_DSPS: usize = 200;
const OTHER: &str = "(other)";

/// Of `shard list`: each field, and what it counts.
const SHARD_COUNTERS: [(&str, &str); 25] = [
    ("requests", "Ad and event requests that arrived on the shard's connections."),
    ("forwarded", "Requests that were passed to their owner."),
    ("shed", "Requests that were refused because their owner's mailbox was full."),
    ("overloaded", "Ad requests that were refused because the shard's queue was long."),
    ("rate_limited", "Ad requests over a rate limit."),
    ("badly_signed", "Ad requests that were refused for their signatures."),
    ("errors", "Requests that failed by a fault of the server's own."),
    ("decisions", "Ad requests that the shard decided."),
    ("filled", "Decisions that had an ad."),
    ("unbilled_events", "Events beyond a budget or goal."),
    ("conversions", "Conversions that were attributed."),
    ("beacons", "Beacons that were kept."),
    ("dropped_beacons", "Beacons that were dropped under load."),
    ("refused_events", "Events that could not be recorded."),
    ("repeated_events", "Events that had been counted before."),
    ("expired_events", "Events that came too late."),
    ("forged_events", "Events whose URLs were altered."),
    ("caps_exceeded", "Late impressions that went over a cap."),
    ("user_state_full", "Requests that found no memory for their user."),
    ("notices", "Win and loss notices that were sent."),
    ("lost_notices", "Win and loss notices that failed."),
    ("lost_log_entries", "Decisions and beacons that could not be logged."),
    ("connections_refused", "Connections over the limit."),
    ("connections_timed_out", "Connections whose time ran out."),
    ("cpu_seconds", "CPU time of the shard's thread."),
];
const SHARD_GAUGES: [(&str, &str); 9] = [
    ("partitions", "Partitions that the shard owns."),
    ("catalog_version", "The version that the shard serves."),
    ("journal_failing", "Whether the shard cannot record events."),
    ("queue_delay_seconds", "How long a request waits for the shard."),
    ("shed_share", "The share of ad requests that is being refused."),
    ("users", "Users with frequency counts."),
    ("user_bytes", "Memory of frequency counts."),
    ("owed_notices", "Billing notices that are still to be delivered."),
    ("connections", "Open connections."),
];

/// By name without its prefix: its help, and its samples by what follows the name.
#[derive(Default)]
struct Families(BTreeMap<String, (&'static str, &'static str, BTreeMap<String, f64>)>);

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let all = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value)))).join(",");
    if all.is_empty() { all } else { format!("{{{all}}}") }
}

impl Families {
    /// A name that ends in `_total` is a counter's. Samples with the same labels add up.
    fn add(&mut self, name: &str, help: &'static str, pairs: &[(&str, &str)], value: f64) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        *self.0.entry(name.into()).or_insert((kind, help, BTreeMap::new())).2.entry(labels(pairs)).or_default() +=
            value;
    }

    fn add_times(&mut self, name: &str, help: &'static str, pair: (&str, &str), times: &Histogram) {
        let (samples, mut count) =
            (&mut self.0.entry(name.into()).or_insert(("histogram", help, BTreeMap::new())).2, 0);
        let bounds =
            Histogram::BOUNDS_MICROS.iter().map(|&micros| (micros as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        for (bound, in_bucket) in bounds.zip(times.counts) {
            count += in_bucket;
            *samples.entry(format!("_bucket{}", labels(&[pair, ("le", &bound)]))).or_default() += count as f64;
        }
        for (suffix, value) in [("_count", count as f64), ("_sum", times.sum.as_secs_f64())] {
            *samples.entry(format!("{suffix}{}", labels(&[pair]))).or_default() += value;
        }
    }

    fn add_totals(&mut self, label: &str, all: &ByName, known: &HashSet<&str>) {
        for (name, &(metric, count)) in all.iter().flat_map(|(name, counts)| counts.iter().map(move |it| (name, it))) {
            let own = (label, if known.contains(name.as_str()) { name.as_str() } else { OTHER });
            let mut add = |name: &str, help, reason: Option<String>, value| {
                let pairs = Vec::from_iter([own].into_iter().chain(reason.as_deref().map(|reason| ("reason", reason))));
                self.add(&format!("{label}_{name}_total"), help, &pairs, value);
            };
            let count = count as f64;
            if label == "slot" && matches!(metric, Metric::Filled | Metric::NoFill(_)) {
                add("requests", "Requests for the slot.", None, count);
            }
            match metric {
                Metric::Filled | Metric::FurtherAds => add("served", "Ads in responses.", None, count),
                Metric::NoFill(reason) => add("no_fills", "Requests that got no ad.", Some(reason.to_string()), count),
                Metric::Impressions => add("impressions", "Impressions, billed or not.", None, count),
                Metric::Clicks => add("clicks", "Clicks, billed or not.", None, count),
                Metric::Spend => add("spend", "What was billed, in the catalog's currency.", None, count / 1e9),
                Metric::Asked => add("bid_requests", "How often a placement was in a call.", None, count),
                Metric::Bids => add("bids", "Bids.", None, count),
                Metric::Silent(reason) => {
                    add("no_bids", "Why it was not asked, or gave no bid.", Some(reason.to_string()), count)
                }
                Metric::Lost(reason) => add("losses", "Why a bid did not win.", Some(reason.to_string()), count),
                _ => {}
            }
        }
    }

    fn add_shard(
        &mut self,
        ShardMetrics { stats, totals: Totals { slots, dsps: of_dsps, .. }, stages, dsps }: &ShardMetrics,
        known: &[HashSet<&str>; 2],
    ) {
        let (fields, shard) = (json!(stats), stats.shard.0.to_string());
        for ((field, help), suffix) in
            SHARD_COUNTERS.map(|it| (it, "_total")).into_iter().chain(SHARD_GAUGES.map(|it| (it, "")))
        {
            let value = fields[field].as_f64().unwrap_or(f64::from(fields[field] == true));
            self.add(&format!("shard_{field}{suffix}"), help, &[("shard", &shard)], value);
        }
        for (check, counts) in &stats.checks {
            self.add("check_calls_total", "Calls to an outside check.", &[("check", check)], counts.calls as f64);
            self.add(
                "check_failures_total",
                "Calls that got no usable answer in time.",
                &[("check", check)],
                counts.failures as f64,
            );
        }
        for (stage, times) in STAGES.iter().zip(stages) {
            self.add_times(
                "stage_duration_seconds",
                "Time in each stage, of a sample of ad requests.",
                ("stage", stage),
                times,
            );
        }
        for dsp in dsps {
            let pair = ("dsp", if known[1].contains(dsp.id.as_str()) { dsp.id.as_str() } else { OTHER });
            self.add_times("dsp_reply_duration_seconds", "Time to a reply that was not late.", pair, &dsp.times);
            self.add("dsp_calls_in_flight", "Calls under way.", &[pair], dsp.in_flight as f64);
            self.add("dsp_open_breakers", "Shards that have cut the DSP off.", &[pair], dsp.is_cut_off.into());
        }
        self.add_totals("slot", slots, &known[0]);
        self.add_totals("dsp", of_dsps, &known[1]);
    }
}

pub(in crate::control) async fn text(control: &Control) -> Result<String> {
    let (shards, snapshot, mut all) = (control.fleet.metrics().await?, control.snapshot(), Families::default());
    let root = snapshot.root();
    let slots = root.slots.iter().take(MAX_SLOTS).map(|slot| slot.id.as_str()).collect();
    let known = [slots, root.exchange.dsps.iter().take(MAX_DSPS).map(|dsp| dsp.id.as_str()).collect()];
    shards.iter().for_each(|shard| all.add_shard(shard, &known));
    all.add("build_info", "The program's version.", &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    all.add("uptime_seconds", "Time since the program started.", &[], control.started.1.elapsed().as_secs_f64());
    all.add(
        "user_memory_limit_bytes",
        "What each shard may use for frequency counts.",
        &[],
        control.settings.shards.user_bytes as f64,
    );
    let Condition { failed_imports, changes_waiting, is_certificate_bad, free_bytes, .. } = Condition::of(control)?;
    all.add("failed_imports", "Lists whose sources cannot be read.", &[], failed_imports.len() as f64);
    all.add("changes_waiting", "Changes that wait for approval.", &[], changes_waiting as f64);
    all.add(
        "starts_after_failure",
        "Failures of shards in a row that led to this start.",
        &[],
        crate::control::restart::failures().into(),
    );
    all.add("certificate_unusable", "Whether the certificate's files cannot be used.", &[], is_certificate_bad.into());
    all.add("disk_free_bytes", "Room on the data folder's disk.", &[], free_bytes as f64);

    let mut out = String::new();
    for (name, (kind, help, samples)) in all.0 {
        writeln!(out, "# HELP adshard_{name} {help}\n# TYPE adshard_{name} {kind}")?;
        let mut samples = Vec::from_iter(samples);
        // Buckets must come in the order of their bounds.
        let bound = |rest: &str| {
            rest.rsplit_once(",le=\"").and_then(|(_, bound)| bound.trim_end_matches("\"}").parse::<f64>().ok())
        };
        samples.sort_by(|a, b| bound(&a.0).unwrap_or(f64::NAN).total_cmp(&bound(&b.0).unwrap_or(f64::NAN)));
        samples.iter().try_for_each(|(rest, value)| writeln!(out, "adshard_{name}{rest} {value}"))?;
    }
    Ok(out)
}
