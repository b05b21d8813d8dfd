//! `adshard publish`

use std::path::PathBuf;

use adshard_engine::catalog::Checked;
use anyhow::Context;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, PublishQuery, Published};
use crate::{input, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A YAML or JSON file
    catalog: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let (source, client) = (input::read_catalog(&args.catalog)?, args.server.client()?);
    let Published { version, faults, audiences } =
        client.post(api::CATALOG, &PublishQuery { name: Some(source.name) }, &source.text)?;
    let version = output::accept(&args.catalog, Checked { value: version, faults }).context("nothing was published")?;
    for status in &audiences {
        output::warn(format_args!(
            "warning: `{}`: {}",
            status.id,
            status.note().unwrap_or("it is not loaded; see `audience list`".into())
        ));
    }
    output::print(&format!("version {version} is live on every shard"))
}
