//! `adshard user`

use adshard_engine::identity::LinkReport;
use anyhow::Result;
use serde_json::Value;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, Erased, Person, Tag, UserNotes};
use crate::output::{self, counted};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print all that is stored about a device, as JSON
    Export { device: String },
    /// Erase what is stored about a device, and about those linked to it
    Erase { device: String },
    /// Give a device tags, which targeting takes for attributes
    Tag {
        device: String,
        #[arg(required = true, value_name = "ATTRIBUTE=VALUE", value_parser = pair)]
        tags: Vec<(String, String)>,
        /// From 0 to 1. With 0 the tags are removed [default: 1]
        #[arg(long)]
        weight: Option<String>,
        /// How long they last, such as 30d [default: the catalog's retention]
        #[arg(long, value_name = "TIME")]
        ttl: Option<String>,
    },
    /// Store the ID that a DSP knows a device by, or with none remove it
    BuyerId { device: String, dsp: String, id: Option<String> },
    /// Link the IDs that requests have carried together. The server does this every hour
    Link,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(attribute, value)| (attribute.into(), value.into()))
        .ok_or("write it as `interest=running`")
}

pub(super) fn run(Args { command, server }: Args) -> Result<()> {
    let client = server.client()?;
    let set = |notes: UserNotes| client.post_json::<Value>(api::NOTES, &[notes]).map(|_| "stored".into());
    output::print(&match command {
        Command::Export { device } => format!("{:#}", client.post_json::<Value>(api::EXPORT, &Person { id: device })?),
        Command::Erase { device } => {
            let Erased { linked_ids, sources } = client.post_json(api::ERASE, &Person { id: device })?;
            let remedy = format!(
                "\nremove it from the sources of {} too, or their next versions will bring it back",
                sources.join(", ")
            );
            format!(
                "erased, with {}{}",
                counted(linked_ids, "linked ID"),
                if sources.is_empty() { "" } else { &remedy }
            )
        }
        Command::Tag { device, tags, weight, ttl } => {
            let tag = |(attribute, value): (String, String)| Tag {
                attribute,
                value: value.into(),
                weight: weight.clone().map(Value::from),
            };
            set(UserNotes { id: device, tags: tags.into_iter().map(tag).collect(), ttl, ..UserNotes::default() })?
        }
        Command::BuyerId { device, dsp, id } => {
            set(UserNotes { id: device, buyer_ids: [(dsp, id)].into(), ..UserNotes::default() })?
        }
        Command::Link => {
            let LinkReport { clusters, linked_ids, shared_ids, oversized_clusters, skipped_pairs } =
                client.post(api::LINK, &(), "")?;
            let counts = [
                ("people", clusters),
                ("linked IDs", linked_ids),
                ("IDs shared by too many", shared_ids),
                ("clusters that were too large", oversized_clusters),
                ("pairs with no room", skipped_pairs),
            ];
            counts.map(|(name, count)| format!("{name}: {count}")).join("\n")
        }
    })
}
