//! `adshard report`

use std::path::PathBuf;

use adshard_storage::DataFolder;
use serde_json::Value;

use crate::admin_client::DEFAULT_DATA;
use crate::output;
use crate::report::{Query, Report};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The data folder. Its server may be running, stopped or crashed
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    query: Query,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let report = args.query.run(&DataFolder::at(args.data))?;
    output::print(&match args.format {
        Format::Table => output::table(&report.columns, report.rows.iter().map(|row| row.iter().map(cell))),
        Format::Csv => csv(&report)?,
        Format::Json => serde_json::to_string_pretty(&report.to_json())?,
    })
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}

fn csv(report: &Report) -> anyhow::Result<String> {
    // A spreadsheet would run an ID that begins so as a formula. No number here does.
    let as_text = |text: String| if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&report.columns)?;
    report.rows.iter().try_for_each(|row| writer.write_record(row.iter().map(cell).map(as_text)))?;
    Ok(String::from_utf8(writer.into_inner()?)?.trim_end().into())
}
