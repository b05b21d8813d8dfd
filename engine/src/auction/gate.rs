//! Whether one shard may call one DSP now: its share, its rate, its daily limits and its breaker.

use rand::{Rng, RngExt};

use crate::budget::{Charge, Measure, Owner, Period, Wallet};
use crate::exchange::ArchivedDsp;
use crate::reason::Reason;
use crate::time::Moment;

/// The last tenth of a daily limit is approached ever more slowly, since impressions come late.
const TAPER_FROM: f64 = 0.9;
/// What may go at once after a pause.
const BURST_SECONDS: f64 = 0.1;
const PROBED_SHARE: f64 = 0.01;
/// This many probes in a row must work.
const PROBES: u32 = 3;
/// After a breaker closes, each of these shares of the calls goes through for one window.
const SLOW_START: [f64; 2] = [0.1, 0.3];

/// Its times are seconds on a clock that never goes back.
#[derive(Default)]
pub struct Gate {
    /// When the next call is due, if calls come at exactly the rate.
    due: f64,
    breaker: Breaker,
    /// The calls and the failures of this half of the window, and of the half before.
    halves: [[u32; 2]; 2],
    half: u64,
}

#[derive(Clone, Copy, Default)]
enum Breaker {
    #[default]
    Closed,
    Open {
        until: f64,
    },
    Probing {
        last: f64,
        worked: u32,
    },
    Recovering {
        since: f64,
    },
}

impl Gate {
    /// Whether its breaker lets nothing through, or only probes.
    pub fn is_cut_off(&self) -> bool {
        matches!(self.breaker, Breaker::Open { .. } | Breaker::Probing { .. })
    }

    /// A call that is let through has been counted against the rate, and unless it is a test against the day's limit.
    pub fn admit(
        &mut self,
        dsp: &ArchivedDsp,
        (wallet, is_real): (&mut Wallet, bool),
        (now, clock): (Moment, f64),
        rng: &mut impl Rng,
    ) -> Result<(), Reason> {
        if !dsp.share.get().keeps(rng.random()) {
            return Err(Reason::OutsideShare);
        }
        if !self.lets_through(dsp, clock, rng) {
            return Err(Reason::BreakerOpen);
        }
        let owner = Owner::dsp(&dsp.id);
        for (limit, measure) in
            [(&dsp.daily_requests, Measure::Requests), (&dsp.daily_impressions, Measure::Impressions)]
        {
            if let Some(limit) = limit.as_ref() {
                let used =
                    wallet.count(owner.meter(measure, Period::Daily), now.day()) as f64 / limit.to_native() as f64;
                if used > TAPER_FROM && rng.random::<f64>() >= (1.0 - used) / (1.0 - TAPER_FROM) {
                    return Err(Reason::DailyLimit);
                }
            }
        }
        let interval = dsp.qps.as_ref().map_or(0.0, |qps| wallet.shards() as f64 / f64::from(qps.to_native()));
        if self.due > clock + (BURST_SECONDS - interval).max(0.0) {
            return Err(Reason::RateLimit);
        }
        let limit = dsp.daily_requests.as_ref().map(|limit| Charge::amount_of_events(limit.to_native()));
        if is_real && !wallet.bill(&Charge::of_request(owner, now), now.second, |_, _| limit) {
            return Err(Reason::DailyLimit);
        }
        self.due = self.due.max(clock) + interval;
        Ok(())
    }

    fn lets_through(&mut self, dsp: &ArchivedDsp, clock: f64, rng: &mut impl Rng) -> bool {
        match self.breaker {
            Breaker::Closed => true,
            Breaker::Open { until } if clock < until => false,
            Breaker::Open { .. } => (self.breaker = Breaker::Probing { last: clock, worked: 0 }, true).1,
            Breaker::Probing { last, worked } => {
                let is_probe = clock >= last + 1.0 || rng.random_bool(PROBED_SHARE);
                is_probe.then(|| self.breaker = Breaker::Probing { last: clock, worked }).is_some()
            }
            Breaker::Recovering { since } => {
                let share =
                    SLOW_START.get(((clock - since) / f64::from(dsp.breaker.window_seconds.to_native())) as usize);
                share.is_none().then(|| self.breaker = Breaker::Closed);
                share.is_none_or(|&share| rng.random_bool(share))
            }
        }
    }

    /// A timeout, a broken connection, a server's error and an unreadable reply are failures. It returns whether
    /// this opened a breaker that was closed.
    pub fn record(&mut self, dsp: &ArchivedDsp, has_failed: bool, clock: f64) -> bool {
        let settings = &dsp.breaker;
        let open = Breaker::Open { until: clock + f64::from(settings.open_seconds.to_native()) };
        let half = (clock * 2.0) as u64 / u64::from(settings.window_seconds.to_native());
        if half != self.half {
            (self.halves, self.half) = ([[0; 2], if half == self.half + 1 { self.halves[0] } else { [0; 2] }], half);
        }
        match self.breaker {
            Breaker::Open { .. } => {}
            Breaker::Probing { .. } if has_failed => self.breaker = open,
            Breaker::Probing { worked, .. } if worked + 1 == PROBES => {
                self.breaker = Breaker::Recovering { since: clock }
            }
            Breaker::Probing { last, worked } => self.breaker = Breaker::Probing { last, worked: worked + 1 },
            Breaker::Closed | Breaker::Recovering { .. } => {
                self.halves[0] = [self.halves[0][0] + 1, self.halves[0][1] + u32::from(has_failed)];
                let [calls, failures] = [0, 1].map(|at| u64::from(self.halves[0][at] + self.halves[1][at]));
                if calls >= settings.min_requests.to_native().into()
                    && failures * 1_000_000 >= calls * u64::from(settings.error_rate.to_native())
                {
                    (self.breaker, self.halves) = (open, Default::default());
                    return true;
                }
            }
        }
        false
    }
}
