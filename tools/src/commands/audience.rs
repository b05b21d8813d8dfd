//! `adshard audience`

use std::path::PathBuf;
use std::time::Duration;

use adshard_engine::audience::algebra::Operation;
use adshard_storage::DataFolder;
use adshard_storage::audiences::import::{Import, ImportReport, Input, Progress};
use adshard_storage::audiences::{Audiences, Kind};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::admin_client::{AdminClient, ServerArgs};
use crate::audiences::status::{Loading, Status};
use crate::audiences::{offline, sources};
use crate::control::api::{self, AudienceQuery, Derivation, Lists, Members, Overlap, Recipe, UploadQuery};
use crate::input;
use crate::output::{self, Format};

const POLL_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: ServerArgs,
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show every list and set of profiles, or one with its rejected rows
    List { id: Option<String> },
    /// Upload a file as a list's new version: text, CSV or XLSX, perhaps in gzip, zstd or zip
    Import {
        id: String,
        #[command(flatten)]
        file: FileArgs,
    },
    /// Read a file as `import` would, with no server
    Check(FileArgs),
    /// Read a list's file or URL again now
    Refresh { id: String },
    /// Withdraw a list. Campaigns that exclude it stop serving
    Delete { id: String },
    /// Empty a list
    Clear { id: String },
    /// Add single devices to a list
    Add(Singles),
    /// Remove single devices from a list
    Remove(Singles),
    /// Make a list of the devices that are on any of these
    Union(Combination),
    /// Make a list of the devices that are on all of these
    Intersect(Combination),
    /// Make a list of the devices that are on the first of these, and on no other
    Subtract(Combination),
    /// Count the devices on each list, on all of them and on any
    #[command(visible_alias = "size")]
    Overlap {
        #[arg(required = true)]
        lists: Vec<String>,
    },
    /// Make a list of the devices whose profiles are most like those on a seed list
    Lookalike {
        seed: String,
        /// At most this many
        #[arg(long, value_name = "N")]
        size: usize,
        #[arg(long, value_name = "ID")]
        into: String,
    },
}

#[derive(clap::Args)]
struct FileArgs {
    file: PathBuf,
    /// The column of IDs, by name or by number from 1 [default: the one that has them]
    #[arg(long)]
    column: Option<String>,
    /// The file has profiles: a header, and tags beside each ID
    #[arg(long)]
    profiles: bool,
}

#[derive(clap::Args)]
struct Singles {
    id: String,
    #[arg(required = true)]
    devices: Vec<String>,
    /// How long this stands, such as 30d [default: the list's retention]
    #[arg(long, value_name = "TIME")]
    ttl: Option<String>,
}

#[derive(clap::Args)]
struct Combination {
    #[arg(required = true, num_args = 2..)]
    lists: Vec<String>,
    #[arg(long, value_name = "ID")]
    into: String,
}

pub(super) fn run(Args { command, server, format }: Args) -> Result<()> {
    let client = || server.client();
    let one = |id: &String| AudienceQuery { id: Some(id.clone()) };
    let derive = |id: String, of, recipe| {
        watch(&client()?, &id.clone(), |client| client.post_json(api::DERIVE, &Derivation { id, of, recipe }))
    };
    let combine = |Combination { lists, into }, operation| derive(into, lists, Recipe::Operation(operation));
    let change = |members: Members, verb| {
        let status: Status = client()?.post_json(api::MEMBERS, &members)?;
        format.print(&status, |status| {
            format!("{}: {} {verb}", status.id, output::counted(members.add.len() + members.remove.len(), "device"))
        })
    };
    let status: Status = match command {
        Command::List { id: None } => {
            return format.print(&client()?.get::<Vec<Status>>(api::AUDIENCES, &())?, |all| table(all));
        }
        Command::List { id: Some(id) } => {
            client()?.get::<Vec<Status>>(api::AUDIENCES, &one(&id))?.pop().context("the server named no list")?
        }
        Command::Import { id, file: FileArgs { file, column, profiles } } => {
            let (mut body, size) =
                (input::open(&file)?, file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()));
            let query = UploadQuery { id, column, kind: profiles.then_some(Kind::Profiles) };
            let uploaded = watch(&client()?, &query.id, |client| client.upload(api::UPLOAD, &query, &mut body, size));
            uploaded.with_context(|| format!("{} was not imported", file.display()))?
        }
        Command::Check(args) => {
            return format.print(&check(&args).with_context(|| args.file.display().to_string())?, describe);
        }
        Command::Refresh { id } => watch(&client()?, &id, |client| client.post(api::REFRESH, &one(&id), ""))?,
        Command::Delete { id } => client()?.post(api::DELETE, &one(&id), "")?,
        Command::Clear { id } => client()?.post(api::CLEAR, &one(&id), "")?,
        Command::Add(Singles { id, devices, ttl }) => {
            return change(Members { id, add: devices, remove: Vec::new(), ttl }, "added");
        }
        Command::Remove(Singles { id, devices, ttl }) => {
            return change(Members { id, add: Vec::new(), remove: devices, ttl }, "removed");
        }
        Command::Union(lists) => combine(lists, Operation::Union)?,
        Command::Intersect(lists) => combine(lists, Operation::Intersection)?,
        Command::Subtract(lists) => combine(lists, Operation::Difference)?,
        Command::Lookalike { seed, size, into } => derive(into, vec![seed], Recipe::Lookalikes(size))?,
        Command::Overlap { lists } => {
            return format.print(
                &client()?.post_json(api::OVERLAP, &Lists { of: lists })?,
                |Overlap { sizes, in_all, in_any }| {
                    let totals = [("(on all)", in_all), ("(on any)", in_any)].into_iter().filter(|_| sizes.len() > 1);
                    let rows = sizes.iter().map(|(id, size)| (id.as_str(), size)).chain(totals);
                    output::table(&["list", "devices"], rows.map(|(id, size)| [id.to_owned(), size.to_string()]))
                },
            );
        }
    };
    format.print(&status, |status| {
        let summary = status.import.as_ref().map_or_else(|| state(status), describe);
        format!("{}: {summary}{}", status.id, status.note().map(|note| format!("\nnote: {note}")).unwrap_or_default())
    })
}

fn check(FileArgs { file, column, profiles }: &FileArgs) -> Result<ImportReport> {
    let (folder, kind) = (tempfile::tempdir()?, if *profiles { Kind::Profiles } else { Kind::List });
    let import = Import { kind, column: column.as_deref(), salt: &offline::SALT, progress: &Progress::default() };
    Ok(Audiences::open(&DataFolder::at(folder.path()))?.import(Input::File(sources::open(file)?), import)?.1)
}

/// Shows how the list is getting on while `call` waits for it, if there is a terminal to show that on.
fn watch(client: &AdminClient, id: &str, call: impl FnOnce(&AdminClient) -> Result<Status>) -> Result<Status> {
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{msg:10} {wide_bar} {bytes} of {total_bytes}")?);
    std::thread::scope(|scope| {
        let poller = scope.spawn(|| {
            while !bar.is_hidden() && !bar.is_finished() {
                let status = client.get::<Vec<Status>>(api::AUDIENCES, &AudienceQuery { id: Some(id.into()) });
                if let Some(Loading { stage, bytes, total_bytes }) = status.ok().and_then(|mut all| all.pop()?.loading)
                {
                    bar.set_message(format!("{stage:?}"));
                    bar.set_length(total_bytes.unwrap_or(bytes));
                    bar.set_position(bytes);
                }
                std::thread::park_timeout(POLL_EVERY);
            }
        });
        let outcome = call(client);
        bar.finish_and_clear();
        poller.thread().unpark();
        outcome
    })
}

fn state(status: &Status) -> String {
    format!("{:?}", status.state).to_lowercase()
}

fn describe(report: &ImportReport) -> String {
    let more = report.rejected - report.first_rejects.len() as u64;
    let rejects =
        report.first_rejects.iter().map(ToString::to_string).chain((more > 0).then(|| format!("… and {more} more")));
    let attributes =
        (!report.attributes.is_empty()).then(|| format!("tags for {}", report.attributes.join(", ").escape_debug()));
    rejects.chain(attributes).fold(report.to_string(), |text, line| text + "\n  " + &line)
}

fn table(all: &[Status]) -> String {
    let row = |status: &Status| {
        let (import, kind) = (status.import.clone().unwrap_or_default(), format!("{:?}", status.kind).to_lowercase());
        let [owner, updated, note] =
            [status.owner.clone(), status.updated.clone(), status.note()].map(Option::unwrap_or_default);
        [
            status.id.clone(),
            kind,
            state(status),
            import.ids.to_string(),
            import.rejected.to_string(),
            import.forms.to_string(),
            owner,
            updated,
            note,
        ]
    };
    output::table(&["id", "kind", "state", "ids", "rejected", "form", "owner", "updated", "note"], all.iter().map(row))
}
