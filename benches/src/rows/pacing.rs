//! Even pacing on simulated days.

use adshard_simulator::day::{self, Knowledge, Outcome};
use adshard_simulator::for_seeds;
use anyhow::Result;

use crate::Settings;
use crate::results::{Figure, Results, Target};

const CAMPAIGN_DAYS: u64 = 200;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let days = |knowledge| {
        for_seeds(0..CAMPAIGN_DAYS, |day| day::play(settings.seed << 32 | day, knowledge))
            .into_iter()
            .collect::<Result<Vec<_>>>()
    };
    let (ours, oracle) = (days(Knowledge::Learned)?, days(Knowledge::Oracle)?);
    let mut add = |work: &str, figure: fn(&Outcome) -> f64, target| {
        let [ours, oracle] =
            [&ours, &oracle].map(|days| 100.0 * days.iter().map(figure).sum::<f64>() / days.len() as f64);
        let (peer, note) = (format!("oracle: {oracle:.2}%"), format!("mean of {CAMPAIGN_DAYS} simulated days"));
        results.add(Figure { work: work.into(), ours: format!("{ours:.2}%"), peer, result: (ours, "%"), target, note });
    };
    add("Even pacing, RMS error per 15 minutes", |day| day.error, Target::AtMost(2.8));
    add("Even pacing, delivered", |day| day.delivered, Target::AtLeast(99.5));
    add("Billed overspend", |day| day.overspent, Target::AtMost(0.0));
    add("Unbilled over-delivery", |day| day.unbilled, Target::AtMost(0.5));
    Ok(())
}
