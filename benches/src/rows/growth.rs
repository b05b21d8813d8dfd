//! Whether compiling grows in step with the catalog, through the binary and from a cold start.

use std::time::Instant;

use anyhow::Result;

use crate::Settings;
use crate::process::{Cpus, cpu_seconds, output_of};
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::binary;
use crate::workload::{Shape, Workload};

/// Sorting and cache misses alone make ten times the work take somewhat more than ten times as long.
const NEARLY_LINEAR: f64 = 1.25;

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    let (folder, sizes) = (tempfile::tempdir()?, [settings.max_campaigns / 10, settings.max_campaigns]);
    let path = |arm: usize| folder.path().join(format!("{arm}.json"));
    for (arm, campaigns) in sizes.into_iter().enumerate() {
        std::fs::write(path(arm), Workload::new(Shape::Matching, campaigns, settings.seed).catalog)?;
    }
    let seconds = interleave(settings.rounds, 2, |arm| {
        let (began, before) = (Instant::now(), childrens_user_seconds()?);
        output_of(Cpus::Server.command(binary()?)?.args(["match", "/dev/null", "--catalog"]).arg(path(arm)))?;
        Ok([childrens_user_seconds()? - before, began.elapsed().as_secs_f64()])
    })?;
    let [user, wall] = [0, 1].map(|clock| [0, 1].map(|arm| median(seconds[arm].iter().map(|round| round[clock]))));
    results.add(Figure {
        work: format!("Compiling {} campaigns, user CPU", grouped(sizes[1])),
        ours: format!("{:.1} s", user[1]),
        peer: format!("10 × {}: {:.1} s", grouped(sizes[0]), user[0] * 10.0),
        result: (user[1] / user[0] / 10.0, "×"),
        target: Target::AtMost(NEARLY_LINEAR),
        note: format!("{:.1} and {:.1} s elapsed", wall[1], wall[0] * 10.0),
    });
    Ok(())
}

fn childrens_user_seconds() -> Result<f64> {
    Ok(cpu_seconds(std::process::id())?[2])
}
