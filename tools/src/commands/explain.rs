//! `adshard explain`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use adshard_engine::budget::Ledger;
use adshard_engine::catalog;
use adshard_engine::decision::{self, Billing, Explanation, Outcome, SlotExplanation, Standing};
use adshard_engine::frequency::Record;
use adshard_engine::reason::Reason;
use adshard_net::ads;
use adshard_net::server::MAX_BODY_BYTES;
use anyhow::{Result, anyhow};

use crate::admin_client::ServerArgs;
use crate::control::api;
use crate::input;
use crate::output::{self, Format};

const ROWS_PER_OUTCOME: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The JSON of an ad request, a file with one, or - for standard input
    request: String,
    /// Explain against this file, for a user who has seen nothing and with no spend, and not against the running server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "admin"])]
    catalog: Option<PathBuf>,
    /// With --catalog: the time of the request, such as "2027-01-31 18:00" on its clock [default: now]
    #[arg(long, value_name = "TIME", requires = "catalog", conflicts_with_all = ["data", "admin"])]
    at: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
    /// Only this campaign
    #[arg(long, value_name = "ID")]
    campaign: Option<String>,
    /// The table shows 20 campaigns for each outcome, and JSON all
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(args: Args) -> Result<()> {
    let is_inline = args.request.trim_start().starts_with('{');
    let body = if is_inline { args.request } else { input::read_text(Path::new(&args.request), MAX_BODY_BYTES)? };
    let (request, campaign) = (ads::read_request(body.as_bytes())?, args.campaign.as_deref());
    let explanation = match args.catalog {
        Some(path) => {
            let (snapshot, user) = (input::load_snapshot(&path)?, request.device().map(|_| Record::default()));
            let at =
                args.at.map(|at| catalog::moment(&at, snapshot.calendar()).map_err(|cause| anyhow!("--at: {cause}")));
            let now = at.transpose()?.map_or_else(|| SystemTime::now().into(), |(begins, _)| begins);
            let standing = Standing { user, ledger: &Ledger::default(), billing: Billing::Open, now };
            decision::explain(&snapshot, &request, standing, campaign, &mut rand::rng())?
        }
        None => args.server.client()?.post(api::EXPLAIN, campaign.map(|id| ("campaign", id)), &body)?,
    };
    args.format.print(&explanation, |Explanation { slots, warnings }| {
        let warnings = warnings.iter().map(|warning| format!("warning: {}", warning.escape_debug()));
        slots.iter().map(slot_table).chain(warnings).collect::<Vec<_>>().join("\n\n")
    })
}

fn slot_table(slot: &SlotExplanation) -> String {
    let mut counts = BTreeMap::<Option<Reason>, usize>::new();
    let mut is_shown = |outcome: &&Outcome| {
        let count = counts.entry(outcome.reason).or_default();
        *count += 1;
        *count <= ROWS_PER_OUTCOME
    };
    let name = |reason: Option<Reason>| reason.map_or("served".into(), |reason| reason.to_string());
    let mut shown: Vec<_> = slot.campaigns.iter().filter(&mut is_shown).collect();
    shown.sort_by_key(|outcome| (outcome.reason.is_some(), std::cmp::Reverse(outcome.reason)));
    let rows = shown.iter().map(|outcome| [outcome.campaign.clone(), name(outcome.reason), outcome.detail.clone()]);
    let mut text = format!("slot {}\n{}", slot.id.escape_debug(), output::table(&["campaign", "outcome", "why"], rows));
    for (reason, count) in counts.into_iter().filter(|&(_, count)| count > ROWS_PER_OUTCOME) {
        text += &format!("\n… and {} more: {}", count - ROWS_PER_OUTCOME, name(reason));
    }
    text
}
