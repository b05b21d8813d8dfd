//! `adshard check`

use std::path::PathBuf;

use crate::input;
use crate::output::{self, counted};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A YAML or JSON file
    catalog: PathBuf,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let source = input::read_catalog(&args.catalog)?;
    let checked = input::check(&source, |catalog| (catalog.slots.len(), catalog.campaigns.len()));
    let warnings = counted(checked.faults.len(), "warning");
    let (slots, campaigns) = output::accept(&args.catalog, checked)?;
    let (slots, campaigns) = (counted(slots, "slot"), counted(campaigns, "campaign"));
    output::print(&format!("{} is valid: {slots}, {campaigns}, {warnings}", args.catalog.display()))
}
