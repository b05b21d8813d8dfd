//! How commands print.

use std::io::{self, Write};
use std::path::Path;

use adshard_engine::catalog::{Checked, Fault, Severity};
use anyhow::{Result, anyhow};
use comfy_table::{Row, Table, presets};
use serde::{Serialize, Serializer};
use serde_json::Value;

static LOGS_JSON: std::sync::OnceLock<()> = std::sync::OnceLock::new();

/// In JSON, all that goes to standard error is an entry of the log.
pub(crate) fn begin_log(is_json: bool) {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    if is_json {
        LOGS_JSON.get_or_init(|| log.json().flatten_event(true).init());
    } else {
        log.init();
    }
}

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

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum RowsFormat {
    #[default]
    Table,
    Csv,
    Json,
}

/// As JSON it is a list of objects.
pub(crate) struct Rows {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Object<'r>(&'r [String], &'r [Value]);
        impl Serialize for Object<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().zip(self.1))
            }
        }
        serializer.collect_seq(self.rows.iter().map(|row| Object(&self.header, row)))
    }
}

impl Rows {
    pub(crate) fn print(&self, format: RowsFormat) -> Result<()> {
        let cells = self.rows.iter().map(|row| row.iter().map(cell));
        print(&match format {
            RowsFormat::Table => table(&Vec::from_iter(self.header.iter().map(String::as_str)), cells),
            RowsFormat::Json => serde_json::to_string_pretty(self)?,
            RowsFormat::Csv => self.csv()?.trim_end().into(),
        })
    }

    pub(crate) fn csv(&self) -> Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&self.header)?;
        for row in &self.rows {
            writer.write_record(row.iter().map(cell).map(as_text))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(parts) => {
            Vec::from_iter(parts.iter().map(|(name, part)| format!("{name} {}", cell(part)))).join(", ")
        }
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(", "),
        other => other.to_string(),
    }
}

/// Keeps a spreadsheet from running a cell as a formula. None of our numbers begins so.
pub(crate) fn as_text(cell: String) -> String {
    if cell.starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

/// For serde's `serialize_with`.
pub(crate) fn displayed<S: Serializer>(value: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub(crate) fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Nor does this, on standard error.
pub fn warn(text: std::fmt::Arguments<'_>) {
    if LOGS_JSON.get().is_some() {
        return tracing::error!("{text}");
    }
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

/// What others wrote must not steer the terminal.
fn shown(value: &Value) -> String {
    cell(value).replace(char::is_control, " ")
}

/// These keys of some objects.
pub(crate) fn records(columns: &[&str], records: &[Value]) -> String {
    table(columns, records.iter().map(|record| columns.iter().map(|&column| shown(&record[column]))))
}

/// Each key of an object that has a value, on a line.
pub(crate) fn fields(object: &Value) -> String {
    let all = object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, shown(value)))
        .filter(|(_, text)| !text.is_empty());
    Vec::from_iter(all.map(|(key, text)| format!("{key}: {text}"))).join("\n")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a catalog's faults, and fails if one of them is an error.
pub(crate) fn accept<T>(path: &Path, checked: Checked<T>) -> Result<T> {
    let lines = Vec::from_iter(checked.faults.iter().map(|fault| format!("{}:{fault}", path.display())));
    (!lines.is_empty()).then(|| warn(format_args!("{}", lines.join("\n"))));
    let is_error = |fault: &&Fault| fault.severity == Severity::Error;
    let errors = counted(checked.faults.iter().filter(is_error).count(), "error");
    checked.value.ok_or_else(|| anyhow!("{} has {errors}", path.display()))
}

/// For a URL of a server that listens on all its addresses.
pub(crate) fn warn_if_unreachable(url: &str) {
    if url.starts_with("http://0.0.0.0:") || url.starts_with("http://[::]:") {
        warn(format_args!("warning: put this server's address in the URL, or serve with --public-url"));
    }
}
