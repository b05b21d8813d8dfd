//! `adshard explain`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use adshard_engine::catalog;
use adshard_engine::decision::{BidOutcome, Explanation, Focus, Outcome, SlotExplanation};
use adshard_engine::enrich::Enricher;
use adshard_engine::frequency::Record;
use adshard_engine::reason::Reason;
use adshard_net::ads;
use adshard_net::server::MAX_BODY_BYTES;
use adshard_storage::DataFolder;
use anyhow::{Context, Result, anyhow};

use crate::admin_client::ServerArgs;
use crate::audiences::offline::Offline;
use crate::control::api::{self, CampaignQuery};
use crate::output::{self, Format};
use crate::report::local_time;
use crate::{explain, input, lines};

const ROWS_PER_OUTCOME: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The JSON of an ad request, a file with one, or - for standard input
    #[arg(required_unless_present = "request_id")]
    request: Option<String>,
    /// Replay this decision from the log in --data: at its time and on its catalog version, but with no counts or spend
    #[arg(long, value_name = "ID", value_parser = input::request_id, conflicts_with_all = ["request", "catalog", "admin"])]
    request_id: Option<u128>,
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
    let explanation = match args.request_id.zip(args.server.local_folder()) {
        Some((id, folder)) => of_logged(&folder, id, args.campaign.as_deref())?,
        None => of_request(&args)?,
    };
    args.format.print(&explanation, |Explanation { slots, warnings }| {
        let warnings = warnings.iter().map(|warning| format!("warning: {}", warning.escape_debug()));
        slots.iter().map(slot_table).chain(warnings).collect::<Vec<_>>().join("\n\n")
    })
}

fn of_request(args: &Args) -> Result<Explanation> {
    let given = args.request.as_deref().unwrap_or_default();
    let is_inline = given.trim_start().starts_with('{');
    let body = if is_inline { given.into() } else { input::read_text(Path::new(given), MAX_BODY_BYTES)? };
    let Some(path) = &args.catalog else {
        ads::read_request(body.as_bytes())?;
        return args.server.client()?.post(api::EXPLAIN, &CampaignQuery { campaign: args.campaign.clone() }, &body);
    };
    let loaded = Offline::load(path)?;
    let mut request = ads::read_request(body.as_bytes())?;
    loaded.enrich(&mut Enricher::default(), &mut request);
    let snapshot = &loaded.snapshot;
    let at =
        args.at.as_ref().map(|at| catalog::moment(at, snapshot.calendar()).map_err(|cause| anyhow!("--at: {cause}")));
    let now = at.transpose()?.map_or_else(|| SystemTime::now().into(), |(begins, _)| begins);
    let focus = Focus { campaign: args.campaign.as_deref(), ..Focus::default() };
    explain::offline(snapshot, &request, request.device_id().map(|_| Record::default()), now, focus)
}

fn of_logged(folder: &DataFolder, request_id: u128, campaign: Option<&str>) -> Result<Explanation> {
    folder.expect_used()?;
    let explanation = lines::decision::find(folder, request_id, |logged| {
        let number = logged.catalog_version;
        for slot in &logged.slots {
            let campaigns = slot.ads.iter().map(|labels| labels.unpack().campaign).filter(|id| !id.is_empty());
            let winners = Vec::from_iter(campaigns.chain(slot.winning_bids().map(|bid| bid.dsp))).join(", ");
            let outcome = slot.no_fill.map_or(winners, |reason| format!("nothing ({reason})"));
            output::warn(format_args!(
                "At {}, version {number} gave slot {} {outcome}.",
                local_time(logged.at),
                slot.id
            ));
        }
        explain::logged(folder, logged, Focus { campaign, ..Focus::default() })
    });
    explanation?.context(lines::decision::NOT_FOUND)?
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
    let rules = if slot.rules.is_empty() { String::new() } else { format!(", under rules {}", slot.rules.join(", ")) };
    let mut text =
        format!("slot {}{rules}\n{}", slot.id.escape_debug(), output::table(&["campaign", "outcome", "why"], rows));
    for (reason, count) in counts.into_iter().filter(|&(_, count)| count > ROWS_PER_OUTCOME) {
        text += &format!("\n… and {} more: {}", count - ROWS_PER_OUTCOME, name(reason));
    }
    if !slot.bids.is_empty() {
        let row = |bid: &BidOutcome| {
            let [creative, deal, worth, paid] =
                [&bid.creative, &bid.deal, &bid.worth, &bid.paid].map(|text| text.clone().unwrap_or_default());
            let floor = format!("{} ({})", bid.floor, bid.floor_source);
            [
                bid.dsp.clone(),
                bid.placement.clone(),
                creative,
                deal,
                floor,
                worth,
                paid,
                name(bid.reason),
                bid.detail.clone(),
            ]
        };
        let header = ["dsp", "placement", "creative", "deal", "floor", "worth", "pays", "outcome", "why"];
        text += &format!("\n{}", output::table(&header, slot.bids.iter().map(row)));
    }
    text
}
