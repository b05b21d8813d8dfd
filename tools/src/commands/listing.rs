//! How the commands for changes, versions and the audit log print.

use adshard_engine::catalog::objects::Edit;
use anyhow::Result;
use serde_json::Value;

use crate::admin_client::AdminClient;
use crate::control::api::{Page, PageQuery};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(super) struct Listing {
    #[command(flatten)]
    page: PageQuery,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Listing {
    pub(super) fn print(&self, client: &AdminClient, path: &str, columns: &[&str]) -> Result<()> {
        let Page { items, next, .. } = client.get(path, &self.page)?;
        self.format.print(&items, |items| output::records(columns, items))?;
        next.inspect(|next| output::warn(format_args!("for older ones, add --after {next}")));
        Ok(())
    }
}

/// A change or a version, and then each key that it edits, before and after.
pub(super) fn with_edits(mut shown: Value) -> Result<String> {
    let edits: Vec<Edit> = serde_json::from_value(shown["edits"].take())?;
    let mut lines = vec![output::fields(&shown)];
    for edit in &edits {
        lines.push(format!("\n{}", edit.name().escape_debug()));
        let [before, after] = [&edit.before, &edit.after].map(|side| match side {
            Some(Value::Object(keys)) => {
                keys.iter().map(|(key, value)| format!("{}: {value}", key.escape_debug())).collect()
            }
            Some(Value::Array(items)) => items.iter().zip(1..).map(|(item, nth)| format!("{nth}: {item}")).collect(),
            other => Vec::from_iter(other.as_ref().map(Value::to_string)),
        });
        for (sign, side, other) in [('-', &before, &after), ('+', &after, &before)] {
            let other = std::collections::HashSet::<&String>::from_iter(other);
            lines.extend(side.iter().filter(|line| !other.contains(line)).map(|line| format!("{sign} {line}")));
        }
    }
    Ok(lines.join("\n"))
}
