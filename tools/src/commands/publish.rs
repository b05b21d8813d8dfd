//! `adshard publish`

use std::path::{Path, PathBuf};

use adshard_engine::catalog::Checked;
use anyhow::{Context, Result};

use crate::admin_client::ServerArgs;
use crate::control::api::{self, ChangeQuery, PublishQuery, Published};
use crate::{input, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A YAML or JSON file
    catalog: PathBuf,
    /// Refuse it unless this version is live, so that no one else's change is lost
    #[arg(long, value_name = "VERSION")]
    base: Option<u32>,
    #[command(flatten)]
    change: ChangeQuery,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(Args { catalog, base, change, server }: Args) -> Result<()> {
    let (source, client) = (input::read_catalog(&catalog)?, server.client()?);
    let query = [
        serde_urlencoded::to_string(PublishQuery { name: Some(source.name), base })?,
        serde_urlencoded::to_string(change)?,
    ]
    .join("&");
    tell(
        &catalog,
        client.post(api::CATALOG, &Vec::from_iter(url::form_urlencoded::parse(query.as_bytes())), &source.text)?,
    )
}

/// Faults are told as those of `source`.
pub(super) fn tell(source: &Path, Published { version, faults, audiences, change }: Published) -> Result<()> {
    let outcome = change
        .as_ref()
        .map(super::change::standing)
        .or(version.map(|version| format!("version {version} is live on every shard")));
    let outcome = output::accept(source, Checked { value: outcome, faults }).context("nothing was published")?;
    for status in &audiences {
        output::warn(format_args!(
            "warning: `{}`: {}",
            status.id,
            status.note().unwrap_or("it is not loaded; see `audience list`".into())
        ));
    }
    output::print(&outcome)
}
