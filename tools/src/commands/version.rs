//! `adshard version`

use anyhow::Result;
use http::Method;
use serde_json::Value;

use super::listing::{self, Listing};
use crate::admin_client::ServerArgs;
use crate::control::api::{self, ChangeQuery};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the catalog's versions, newest first
    List(Listing),
    /// Show who made a version, and what it changed
    Show { number: u32 },
    /// Print a version as a catalog file
    Export {
        /// [default: the live one]
        number: Option<u32>,
    },
    /// Make a new version that equals an old one
    Rollback {
        number: u32,
        #[command(flatten)]
        change: ChangeQuery,
    },
}

pub(super) fn run(Args { command, server }: Args) -> Result<()> {
    let client = server.client()?;
    match command {
        Command::List(listing) => {
            listing.print(&client, api::VERSIONS, &["number", "state", "created", "author", "touches", "note"])
        }
        Command::Show { number } => {
            output::print(&listing::with_edits(client.get(&api::path(api::VERSION, &[&number]), &())?)?)
        }
        Command::Export { number } => {
            let live = || client.get::<Value>(api::STATUS, &()).map(|mut status| status["catalog_version"].take());
            let path = api::path(api::VERSION_TEXT, &[&number.map_or_else(live, |number| Ok(number.into()))?]);
            output::print(client.text(Method::GET, &path, &())?.trim_end())
        }
        Command::Rollback { number, change } => super::publish::tell(
            format!("version {number}").as_ref(),
            client.post(&api::path(api::ROLLBACK, &[&number]), &change, "")?,
        ),
    }
}
