//! Rounds, medians and the table of results.

use anyhow::Result;
use comfy_table::{Table, presets};

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub(crate) struct Figure {
    pub work: String,
    pub ours: String,
    pub peer: String,
    /// What the target is about, and its unit.
    pub result: (f64, &'static str),
    pub target: Target,
    pub note: String,
}

#[derive(Default)]
pub(crate) struct Results {
    rows: Vec<[String; 6]>,
    pub missed: usize,
}

impl Results {
    pub(crate) fn add(&mut self, Figure { work, ours, peer, result: (result, unit), target, note }: Figure) {
        let mut verdict = |is_met: bool| {
            self.missed += usize::from(!is_met);
            if is_met { "met" } else { "MISSED" }
        };
        let target = match target {
            Target::AtMost(limit) => format!("≤ {limit}{unit}: {}", verdict(result <= limit)),
            Target::AtLeast(limit) => format!("≥ {limit}{unit}: {}", verdict(result >= limit)),
            Target::None => String::new(),
        };
        let decimals = if result >= 100.0 { 0 } else { 2 };
        let row = [work, ours, peer, format!("{result:.decimals$}{unit}"), target, note];
        eprintln!("{}", row.join("; "));
        self.rows.push(row);
    }

    pub(crate) fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header(["Work", "adshard", "Peer", "Result", "Target", "Note"]);
        table.add_rows(&self.rows);
        table
    }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The measurements of each arm. Arms take turns, so that a slow minute on the machine falls on all of them.
pub(crate) fn interleave<T>(
    rounds: u32,
    arms: usize,
    mut measure: impl FnMut(usize) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut measured: Vec<_> = (0..arms).map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (arm, measured) in measured.iter_mut().enumerate() {
            measured.push(measure(arm)?);
        }
    }
    Ok(measured)
}

/// Such as 100,000.
pub(crate) fn grouped(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}
