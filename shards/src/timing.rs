//! Times the stages of a sample of ad requests, for histograms and traces.

use std::time::{Duration, Instant, SystemTime};

use adshard_engine::sample::Sample;
use adshard_net::envelope::{Envelope, Parent};

/// One in this many is timed.
const TIMED: u32 = 64;
/// And so many after each pulse, or light traffic would have no times.
const TIMED_AFTER_PULSE: u32 = 32;
/// Until the control plane takes them.
const MAX_TRACES: usize = 2048;

/// In their order. `Bids` is the wait for DSPs and outside checks.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Read,
    Enrich,
    Bids,
    Decide,
    Write,
}

pub const STAGES: [&str; 5] = ["read", "enrich", "bids", "decide", "write"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// By [`Histogram::BOUNDS_MICROS`], and then all that are longer.
    pub counts: [u64; 18],
    pub sum: Duration,
}

impl Histogram {
    pub const BOUNDS_MICROS: [u64; 17] =
        [1, 2, 5, 10, 25, 100, 250, 1000, 2500, 10_000, 25_000, 50_000, 100_000, 150_000, 250_000, 500_000, 1_000_000];

    pub fn record(&mut self, time: Duration) {
        self.counts[Histogram::BOUNDS_MICROS.partition_point(|&bound| Duration::from_micros(bound) < time)] += 1;
        self.sum += time;
    }

    pub fn add(&mut self, other: &Histogram) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, other)| *count += other);
        self.sum += other.sum;
    }

    pub fn since(&self, old: &Histogram) -> Histogram {
        Histogram { counts: std::array::from_fn(|at| self.counts[at] - old.counts[at]), sum: self.sum - old.sum }
    }

    /// In seconds, as if the times in a bucket were evenly spread.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let bound = |at: usize| Histogram::BOUNDS_MICROS[at.min(Histogram::BOUNDS_MICROS.len() - 1)] as f64 / 1e6;
        let mut left = share * self.counts.iter().sum::<u64>() as f64;
        let (at, &count) = self.counts.iter().enumerate().find(|&(_, &count)| {
            left -= count as f64;
            count > 0 && left <= 0.0
        })?;
        Some(bound(at) + (bound(at) - at.checked_sub(1).map_or(0.0, bound)) * left / count as f64)
    }
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub request_id: u128,
    pub parent: Option<Parent>,
    pub began: SystemTime,
    /// By [`Stage`].
    pub laps: [Duration; 5],
    pub slots: Vec<String>,
    pub ads: usize,
}

/// For most requests it is empty, and does nothing.
#[derive(Default)]
pub(crate) struct Stopwatch(Option<Box<(Instant, Trace, bool)>>);

impl Stopwatch {
    #[inline]
    pub(crate) fn lap(&mut self, stage: Stage) {
        if let Some((last, trace, _)) = self.0.as_deref_mut() {
            let now = Instant::now();
            trace.laps[stage as usize] += now - std::mem::replace(last, now);
        }
    }

    #[inline]
    pub(crate) fn note(&mut self, write: impl FnOnce(&mut Trace)) {
        if let Some(running) = &mut self.0 {
            write(&mut running.1);
        }
    }
}

/// By default it times nothing, and so reads no clock.
#[derive(Default)]
pub(crate) struct Timings {
    pub is_on: bool,
    /// `None` if no one collects traces.
    pub traced: Option<Sample>,
    started: u32,
    /// How many of the next requests are timed in any case.
    eager: u32,
    /// Of all stages together.
    whole: Histogram,
    /// By [`Stage`].
    pub stages: [Histogram; 5],
    pub traces: Vec<Trace>,
}

impl Timings {
    /// A caller's choice to trace stands.
    #[inline]
    pub(crate) fn start(&mut self, envelope: Option<&Envelope>) -> Stopwatch {
        self.started = self.started.wrapping_add(1);
        let parent = envelope.and_then(|envelope| envelope.parent);
        let is_drawn = |share: Sample| parent.map_or_else(|| share.keeps(rand::random()), |parent| parent.is_sampled);
        let is_traced = self.traced.is_some_and(is_drawn) && self.traces.len() < MAX_TRACES;
        Stopwatch((is_traced || self.eager > 0 || self.is_on && self.started.is_multiple_of(TIMED)).then(|| {
            self.eager = self.eager.saturating_sub(1);
            let trace = Trace {
                request_id: 0,
                parent,
                began: SystemTime::now(),
                laps: Default::default(),
                slots: Vec::new(),
                ads: 0,
            };
            Box::new((Instant::now(), trace, is_traced))
        }))
    }

    #[inline]
    pub(crate) fn finish(&mut self, mut watch: Stopwatch) {
        watch.lap(Stage::Write);
        let Some((_, trace, is_traced)) = watch.0.map(|running| *running) else { return };
        self.stages.iter_mut().zip(trace.laps).filter(|(_, lap)| !lap.is_zero()).for_each(|(all, lap)| all.record(lap));
        self.whole.record(trace.laps.iter().sum());
        self.traces.extend(is_traced.then_some(trace));
    }

    pub(crate) fn pulse(&mut self) -> Histogram {
        self.eager = TIMED_AFTER_PULSE;
        self.whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_within_its_bucket() {
        let mut times = Histogram::default();
        assert_eq!(times.quantile(0.5), None);
        [12, 12, 12, 12, 300].into_iter().for_each(|micros| times.record(Duration::from_micros(micros)));
        assert_eq!([0.4, 0.9].map(|share| (times.quantile(share).unwrap() * 1e7).round() / 10.0), [17.5, 625.0]);
    }
}
