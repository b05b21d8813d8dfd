//! `adshard block`

use anyhow::Result;
use http::Method;
use serde_json::Value;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, NoteQuery};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Without it, the blocks are listed
    #[arg(requires = "name", value_parser = ["campaign", "creative", "advertiser", "domain"])]
    kind: Option<String>,
    /// A creative is CAMPAIGN/ID or DSP/ID
    name: Option<String>,
    /// Let it serve again
    #[arg(long, requires = "name", conflicts_with = "note")]
    lift: bool,
    #[command(flatten)]
    note: NoteQuery,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(Args { kind, name, lift, note, server }: Args) -> Result<()> {
    let client = server.client()?;
    let Some((kind, name)) = kind.zip(name) else {
        return output::print(&output::records(
            &["blocked", "by", "since", "note"],
            &client.get::<Vec<_>>(api::BLOCKS, &())?,
        ));
    };
    let reply: Value = client.call(
        if lift { Method::DELETE } else { Method::PUT },
        &api::path(api::BLOCK, &[&kind, &name]),
        &note,
        "",
    )?;
    reply["warning"].as_str().inspect(|warning| output::warn(format_args!("warning: {warning}")));
    output::print(&format!(
        "the {kind} {name} is {}",
        if lift { "no longer blocked" } else { "blocked on every shard" }
    ))
}
