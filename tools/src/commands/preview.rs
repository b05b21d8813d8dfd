//! `adshard preview`

use crate::admin_client::ServerArgs;
use crate::control::api::{self, PreviewLink, PreviewQuery};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    query: PreviewQuery,
    #[command(flatten)]
    server: ServerArgs,
    /// JSON also has the token by itself, which apps send
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(Args { query, server, format }: Args) -> anyhow::Result<()> {
    let link: PreviewLink = server.client()?.post(api::PREVIEW, &query, "")?;
    output::warn_if_unreachable(&link.url);
    format.print(&link, |link| link.url.clone())
}
