//! How commands print.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use adshard_engine::catalog::{Checked, Fault, Severity};
use anyhow::{Result, anyhow};
use comfy_table::{Row, Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
}

impl Format {
    pub(crate) fn print<T: Serialize>(self, value: &T, as_table: impl FnOnce(&T) -> String) -> Result<()> {
        match self {
            Format::Table => print(&as_table(value)),
            Format::Json => print(&serde_json::to_string_pretty(value)?),
        }
    }
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub(crate) fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Nor does this, on standard error.
pub fn warn(text: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a catalog's faults, and fails if one of them is an error.
pub(crate) fn accept<T>(path: &Path, checked: Checked<T>) -> Result<T> {
    let mut stderr = BufWriter::new(io::stderr().lock());
    // The exit status must tell the outcome even if no one reads this.
    let _ = checked.faults.iter().try_for_each(|fault| writeln!(stderr, "{}:{fault}", path.display()));
    let is_error = |fault: &&Fault| fault.severity == Severity::Error;
    let errors = counted(checked.faults.iter().filter(is_error).count(), "error");
    checked.value.ok_or_else(|| anyhow!("{} has {errors}", path.display()))
}
