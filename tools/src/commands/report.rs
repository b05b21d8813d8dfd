//! `adshard report`

use serde_json::{Map, Value};

use crate::admin_client::ServerArgs;
use crate::control::api;
use crate::output::{Rows, RowsFormat};
use crate::report::Query;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    query: Query,
    #[arg(long, value_enum, default_value_t)]
    format: RowsFormat,
}

pub(super) fn run(Args { server, mut query, format }: Args) -> anyhow::Result<()> {
    if format == RowsFormat::Table {
        query.keep_main_columns()?;
    }
    let report = query.check()?;
    let Some(folder) = server.local_folder() else {
        let objects: Vec<Map<String, Value>> = server.client()?.get(api::REPORT, &query)?;
        let row = |object: Map<String, Value>| object.into_values().collect();
        return Rows { header: report.header(), rows: objects.into_iter().map(row).collect() }.print(format);
    };
    report.run(&folder)?.print(format)
}
