//! `adshard change`

use anyhow::Result;
use http::Method;
use serde_json::Value;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, Change, ChangeState, Policy, PolicyQuery};
use crate::output::{self, counted};

use super::listing::{self, Listing};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the changes that wait or have waited, newest first
    List(Listing),
    /// Show a change, and what it edits
    Show { id: u64 },
    /// Approve another's change
    Approve { id: u64 },
    /// Reject a change, or roll its canary back
    Reject { id: u64 },
    /// Put a canary on every shard now
    Promote { id: u64 },
    /// Show or set how many approvals a change needs
    Policy(PolicyQuery),
}

pub(super) fn standing(change: &Change) -> String {
    let (cause, version) = (change.cause.as_deref().unwrap_or_default(), change.version.unwrap_or_default());
    let standing = match change.state {
        ChangeState::Waiting => {
            format!("waits for {}", counted(change.approvals_needed - change.approved_by.len(), "approval"))
        }
        ChangeState::Scheduled => {
            change.at.as_ref().map_or("goes live when the canary has ended".into(), |at| format!("goes live at {at}"))
        }
        ChangeState::Canary => format!("is running as a canary, as version {version}"),
        ChangeState::Live => format!("is live on every shard, as version {version}"),
        ChangeState::Rejected => format!("was rejected {cause}"),
        ChangeState::Failed => format!("failed: {cause}"),
        ChangeState::RolledBack => format!("was rolled back: {cause}"),
    };
    format!("change {} {standing}", change.id)
}

pub(super) fn run(Args { command, server }: Args) -> Result<()> {
    let client = server.client()?;
    let decide = |path, id: u64| {
        let change: Change = client.post(&api::path(path, &[&id]), &(), "")?;
        anyhow::ensure!(change.state != ChangeState::Failed, standing(&change));
        Ok(standing(&change))
    };
    output::print(&match command {
        Command::List(listing) => {
            return listing.print(
                &client,
                api::CHANGES,
                &["id", "state", "risk", "author", "at", "touches", "note", "cause"],
            );
        }
        Command::Show { id } => listing::with_edits(client.get::<Value>(&api::path(api::CHANGE, &[&id]), &())?)?,
        Command::Approve { id } => decide(api::APPROVE, id)?,
        Command::Reject { id } => decide(api::REJECT, id)?,
        Command::Promote { id } => decide(api::PROMOTE, id)?,
        Command::Policy(query) => {
            let method = if query.low.or(query.high).is_some() { Method::PUT } else { Method::GET };
            let Policy { low, high } = client.call(method, api::POLICY, &query, "")?;
            format!("a change of low risk needs {}, and one of high risk {high}", counted(low, "approval"))
        }
    })
}
