//! What the journal and the log hold, as it is exported.

pub(crate) mod decision;
pub(crate) mod event;

use adshard_engine::device::UserKey;
use adshard_engine::event::{Conversion, Entry, Event};
use adshard_engine::log::LogEntry;
use adshard_storage::DataFolder;
use adshard_storage::journal::Journal;
use adshard_storage::log::Log;
use serde_json::Value;

use event::Line;

/// All of these users' events and decisions that are still kept.
pub(crate) fn of_user(folder: &DataFolder, keys: &[UserKey]) -> anyhow::Result<(Vec<Line>, Vec<Value>)> {
    let (mut events, mut decisions) = (Vec::new(), Vec::new());
    for segment in Journal::of(folder).segments()? {
        segment?.for_each(|entry, _| {
            if matches!(entry, Entry::Event(Event { user, .. }) | Entry::Conversion(Conversion { user, .. }) if user.is_some_and(|key| keys.contains(&key))) {
                events.extend(Line::of_entry(entry).map(|(_, line)| line));
            }
        })?;
    }
    for file in Log::of(folder).files()? {
        for entry in file?.batches().flatten().filter(|entry| entry.is_about(keys)) {
            match entry {
                LogEntry::Decision(logged) => decisions.push(decision::line(&logged)),
                LogEntry::Beacon(beacon) => events.push(Line::of_beacon(beacon)),
            }
        }
    }
    Ok((events, decisions))
}
