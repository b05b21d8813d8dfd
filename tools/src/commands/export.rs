//! The arguments that `events` and `decisions` share.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use adshard_engine::time::Day;
use adshard_storage::DataFolder;

use crate::admin_client::DEFAULT_DATA;
use crate::report;

#[derive(clap::Args)]
pub(super) struct Source {
    /// The data folder. Its server may be running, stopped or crashed
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    /// The first local day, such as 2027-01-01
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last local day
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
}

impl Source {
    pub(super) fn open(&self) -> anyhow::Result<(DataFolder, RangeInclusive<Day>)> {
        let folder = DataFolder::at(&self.data);
        folder.expect_used()?;
        Ok((folder, report::days(self.from.as_deref(), self.to.as_deref())?))
    }
}
