//! `adshard keys`

use adshard_storage::KeyInfo;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, KeyQuery, PostbackQuery, PostbackUrl};
use crate::output;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the keys that open event URLs
    List(ServerArgs),
    /// Seal new URLs with a new key. Those already served keep working
    Rotate(ServerArgs),
    /// Delete a key that has leaked. Every URL that it sealed stops working, postback URLs included
    Revoke {
        id: u8,
        #[command(flatten)]
        server: ServerArgs,
    },
    /// Print the URL that an advertiser reports its conversions to
    Postback {
        advertiser: String,
        #[command(flatten)]
        server: ServerArgs,
    },
}

pub(super) fn run(command: Command) -> anyhow::Result<()> {
    let keys: Vec<KeyInfo> = match command {
        Command::List(server) => server.client()?.get(api::KEYS, &())?,
        Command::Rotate(server) => server.client()?.post(api::ROTATE_KEYS, &(), "")?,
        Command::Revoke { id, server } => server.client()?.post(api::REVOKE_KEY, &KeyQuery { id }, "")?,
        Command::Postback { advertiser, server } => {
            let PostbackUrl { url } = server.client()?.post(api::POSTBACK_URL, &PostbackQuery { advertiser }, "")?;
            output::warn_if_unreachable(&url);
            return output::print(&url);
        }
    };
    let rows = keys.iter().enumerate().map(|(at, key)| {
        let role = if at + 1 == keys.len() { "seals and opens" } else { "opens" };
        [key.id.to_string(), key.created.timestamp().to_string(), role.into()]
    });
    output::print(&output::table(&["key", "created", "use"], rows))
}
