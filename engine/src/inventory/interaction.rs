//! How a client lets its user act on an ad, and close it.

use rkyv::{Archive, Serialize};

use crate::exchange::filter::Downloads;

/// The settings that go to clients.
pub const SETTINGS: [&str; 8] =
    ["label", "close_after", "close_position", "countdown", "click_area", "shake", "swipe", "confirm_download"];

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Interaction {
    /// Empty if it is for all ads.
    pub styles: Vec<u16>,
    /// The JSON of each of [`SETTINGS`]. Those that it leaves as they are are empty.
    pub values: [String; SETTINGS.len()],
    pub downloads: Option<Downloads>,
}

impl ArchivedInteraction {
    pub(crate) fn is_for(&self, style: Option<u16>) -> bool {
        self.styles.is_empty() || style.is_some_and(|style| self.styles.contains(&style.into()))
    }
}
