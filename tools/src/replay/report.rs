//! What a replay measured.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::output;

const MAX_LATENCY_NANOS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Debug, Serialize)]
pub struct Report {
    pub requests: u64,
    pub seconds: f64,
    pub requests_per_second: f64,
    /// The share of requests that got at least one ad.
    pub fill_rate: f64,
    pub ads: u64,
    pub impressions: u64,
    pub clicks: u64,
    /// Requests and events that failed.
    pub errors: u64,
    pub errors_by_cause: BTreeMap<String, u64>,
    pub latency_us: Latency,
}

/// Of ad requests, from when each was due.
#[derive(Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Report {
    pub(crate) fn table(&self) -> String {
        let Latency { p50, p90, p99, p999, max } = self.latency_us;
        let mut rows = vec![
            ["requests".into(), format!("{} in {:.2} s", self.requests, self.seconds)],
            ["rate".into(), format!("{:.0} per second", self.requests_per_second)],
            ["fill rate".into(), format!("{:.1}%", self.fill_rate * 100.0)],
            ["ads".into(), self.ads.to_string()],
            ["impressions".into(), self.impressions.to_string()],
            ["clicks".into(), self.clicks.to_string()],
        ];
        let latencies = [("p50", p50), ("p90", p90), ("p99", p99), ("p99.9", p999), ("max", max)];
        rows.extend(latencies.map(|(name, micros)| [format!("latency {name}"), format!("{:.3} ms", micros / 1000.0)]));
        rows.push(["errors".into(), self.errors.to_string()]);
        rows.extend(self.errors_by_cause.iter().map(|(cause, count)| [format!("  {cause}"), count.to_string()]));
        output::table(&["measure", "value"], rows)
    }
}

pub(super) struct Tally {
    pub elapsed: Duration,
    pub impressions: u64,
    pub clicks: u64,
    latency_nanos: Histogram<u64>,
    filled: u64,
    ads: u64,
    errors: BTreeMap<String, u64>,
}

impl Default for Tally {
    fn default() -> Tally {
        let latency_nanos =
            Histogram::new_with_max(MAX_LATENCY_NANOS, SIGNIFICANT_DIGITS).expect("the bounds are valid");
        let (elapsed, errors) = Default::default();
        Tally { elapsed, impressions: 0, clicks: 0, latency_nanos, filled: 0, ads: 0, errors }
    }
}

impl Tally {
    pub(super) fn requests(&self) -> u64 {
        self.latency_nanos.len()
    }

    pub(super) fn count_request(&mut self, latency: Duration) {
        self.latency_nanos.saturating_record(latency.as_nanos() as u64);
    }

    pub(super) fn count_ads(&mut self, ads: u64) {
        self.filled += u64::from(ads > 0);
        self.ads += ads;
    }

    pub(super) fn count_error(&mut self, cause: String) {
        *self.errors.entry(cause).or_default() += 1;
    }

    pub(super) fn add(&mut self, other: Tally) {
        self.elapsed = self.elapsed.max(other.elapsed);
        self.impressions += other.impressions;
        self.clicks += other.clicks;
        self.latency_nanos += other.latency_nanos;
        self.filled += other.filled;
        self.ads += other.ads;
        other.errors.into_iter().for_each(|(cause, count)| *self.errors.entry(cause).or_default() += count);
    }

    pub(super) fn report(self) -> Report {
        let (requests, seconds) = (self.requests(), self.elapsed.as_secs_f64());
        let at = |quantile| self.latency_nanos.value_at_quantile(quantile) as f64 / 1000.0;
        Report {
            requests,
            seconds,
            requests_per_second: requests as f64 / seconds,
            fill_rate: self.filled as f64 / requests.max(1) as f64,
            ads: self.ads,
            impressions: self.impressions,
            clicks: self.clicks,
            errors: self.errors.values().sum(),
            latency_us: Latency { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) },
            errors_by_cause: self.errors,
        }
    }
}
