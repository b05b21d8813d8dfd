//! Billing notices that are owed to DSPs. One is owed from its impression until its delivery is in the journal.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::event::{AdId, PackedLabels};
use crate::partition::Partition;
use crate::time::Second;

/// About what one takes in the table.
const ENTRY_BYTES: usize = 96;

#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    /// The authority of the DSP's endpoint, a space, and the URL.
    text: Box<str>,
    pub labels: Box<[u8]>,
    pub since: Second,
}

/// The order is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Delivered,
    /// It will be tried again.
    Failed,
    Abandoned,
    /// Its address is neither public nor the DSP's own.
    Forbidden,
}

/// Its name, as JSON has it.
impl std::fmt::Display for Delivery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Notice {
    pub fn text(authority: &str, url: &str) -> String {
        [authority, url].join(" ")
    }

    /// The DSP's own authority, and the URL.
    pub fn parts(&self) -> (&str, &str) {
        self.text.split_once(' ').unwrap_or_default()
    }

    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.text.len() + self.labels.len()
    }
}

#[derive(Default)]
pub struct Notices {
    owed: HashMap<AdId, Notice>,
    bytes: usize,
}

impl Notices {
    pub(crate) fn add(&mut self, ad: AdId, text: &str, labels: PackedLabels<'_>, since: Second) {
        if !text.is_empty() {
            self.insert(ad, Notice { text: text.into(), labels: labels.0.into(), since });
        }
    }

    fn insert(&mut self, ad: AdId, notice: Notice) {
        self.bytes += notice.bytes();
        self.bytes -= self.owed.insert(ad, notice).map_or(0, |old| old.bytes());
    }

    pub(crate) fn remove(&mut self, ad: AdId) {
        self.bytes -= self.owed.remove(&ad).map_or(0, |old| old.bytes());
    }

    pub fn get(&self, ad: AdId) -> Option<&Notice> {
        self.owed.get(&ad)
    }

    pub fn ads(&self) -> impl ExactSizeIterator<Item = AdId> {
        self.owed.keys().copied()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Appends a partition's, and forgets them.
    pub(crate) fn drain(&mut self, partition: Partition, out: &mut Vec<u8>) {
        let all = Vec::from_iter(self.owed.extract_if(|ad, _| ad.partition == partition));
        self.bytes -= all.iter().map(|(_, notice)| notice.bytes()).sum::<usize>();
        *out = postcard::to_extend(&all, std::mem::take(out)).expect("notices always serialise");
    }

    pub(crate) fn restore(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let all: Vec<(AdId, Notice)>;
        (all, *bytes) = postcard::take_from_bytes(bytes).ok()?;
        all.into_iter().for_each(|(ad, notice)| self.insert(ad, notice));
        Some(())
    }
}
