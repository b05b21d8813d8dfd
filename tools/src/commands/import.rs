//! `adshard import`

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use adshard_engine::catalog::Format;
use adshard_engine::catalog::objects::{Edit, Objects};
use adshard_storage::audiences::import::{Input, read_sheets};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::admin_client::{AdminClient, ServerArgs};
use crate::control::api::{self, ChangeQuery, Page, PageQuery};
use crate::{output, spreadsheet};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A CSV file or a workbook, with a row for each campaign or creative
    file: PathBuf,
    /// Columns to leave out, with commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Change campaigns that exist. What the file does not say of them stays
    #[arg(long)]
    update: bool,
    /// Print the campaigns as YAML, and change nothing
    #[arg(long, conflicts_with = "update")]
    print: bool,
    #[command(flatten)]
    change: ChangeQuery,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(Args { file, ignore, update, print, change, server }: Args) -> Result<()> {
    let read = || spreadsheet::campaigns(&read_sheets(Input::File(File::open(&file)?))?, &ignore);
    let campaigns = read().with_context(|| format!("cannot import {}", file.display()))?;
    let unlimited =
        Vec::from_iter(campaigns.iter().filter(|it| it["budget"].is_null()).filter_map(|it| it["id"].as_str()));
    if (1..campaigns.len()).contains(&unlimited.len()) {
        output::warn(format_args!(
            "warning: unlike the others, these have no budget in the file: {:.500}",
            unlimited.join(", ")
        ));
    }
    if print {
        let campaigns = campaigns
            .into_iter()
            .map(|campaign| spreadsheet::merged(Value::Null, campaign))
            .collect::<Result<Vec<_>>>()?;
        let objects = Objects::read(&json!({ "campaigns": campaigns }).to_string(), Format::Json)
            .ok()
            .context("it is too large")?;
        return output::print(objects.to_text(Format::Yaml).trim_end());
    }
    let client = server.client()?;
    let mut live = live_campaigns(&client)?;
    let edit = |campaign: Value| {
        let id = campaign["id"].as_str().unwrap_or_default().to_owned();
        let before = live.remove(&id);
        ensure!(update || before.is_none(), "the campaign `{id}` exists; add --update to change it");
        let after = spreadsheet::merged(before.clone().unwrap_or_default(), campaign)?;
        Ok(Edit { kind: "campaigns".into(), id: Some(id), before, after: Some(after) })
    };
    let edits = campaigns.into_iter().map(edit).collect::<Result<Vec<_>>>()?;
    let change = ChangeQuery {
        note: change.note.or(Some(format!("{} from a spreadsheet", output::counted(edits.len(), "campaign")))),
        ..change
    };
    super::publish::tell(&file, client.post(api::EDITS, &change, &serde_json::to_string(&edits)?)?)
}

fn live_campaigns(client: &AdminClient) -> Result<HashMap<String, Value>> {
    let (mut all, mut after) = (HashMap::new(), None);
    loop {
        let Page::<Value> { items, next, .. } =
            client.get(&api::path(api::OBJECTS, &[&"campaigns"]), &PageQuery { after, limit: Some(1000) })?;
        all.extend(
            items.into_iter().map(|mut item| (item["id"].as_str().unwrap_or_default().into(), item["object"].take())),
        );
        if next.is_none() {
            return Ok(all);
        }
        after = next;
    }
}
