//! `adshard delivery`

use serde_json::Value;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, CampaignQuery, Delivery};
use crate::output::{Rows, RowsFormat};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// Only this campaign
    #[arg(long, value_name = "ID")]
    campaign: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: RowsFormat,
}

const HEADER: [&str; 8] = ["campaign", "pace", "limit", "delivered", "due", "held_back_by", "sampled", "outcomes"];

pub(super) fn run(Args { server, campaign, format }: Args) -> anyhow::Result<()> {
    let campaigns: Vec<Delivery> = server.client()?.get(api::DELIVERY, &CampaignQuery { campaign })?;
    let share = |share: f64| {
        if format == RowsFormat::Table { format!("{:.1}%", share * 100.0).into() } else { Value::from(share) }
    };
    let row = |Delivery { campaign, pace, limit, delivered, due, held_back_by, sampled, outcomes }| {
        let outcomes = outcomes.into_iter().map(|(outcome, part)| (outcome, share(part))).collect();
        let (pace, reason) = (serde_json::json!(pace), serde_json::json!(held_back_by));
        vec![
            campaign.into(),
            pace,
            limit.into(),
            delivered.map(share).into(),
            due.map(share).into(),
            reason,
            sampled.into(),
            outcomes,
        ]
    };
    Rows { header: HEADER.map(String::from).into(), rows: campaigns.into_iter().map(row).collect() }.print(format)
}
