//! A few edited campaigns laid over a snapshot, so that they are live while the whole catalog is being compiled.

use std::sync::Arc;

use super::Snapshot;
use super::layout::{ArchivedCampaign, ArchivedCampaignSource};
use crate::budget::{Limit, Owner};

pub(crate) struct Overlay {
    /// Of a catalog with only those campaigns. Their entries follow those of the snapshot below.
    pub edited: Snapshot,
    /// The entries below that were edited or deleted. Sorted.
    replaced: Vec<u32>,
}

impl Snapshot {
    /// `edited` has those of `ids` that remain. `None` if they need what only a whole compile gives.
    pub fn overlaid(&self, edited: Snapshot, ids: &[String]) -> Option<Snapshot> {
        let (below, above) = (self.root(), edited.root());
        let mut replaced = Vec::from_iter(ids.iter().filter_map(|id| below.find_campaign(id)));
        replaced.sort_unstable();
        let mut touched = replaced.iter().map(|&entry| &below.campaigns[entry as usize]).chain(above.campaigns.iter());
        let derived = above.needs.derived.iter().copied().zip(below.needs.derived.iter().copied());
        let lists =
            above.audiences.iter().zip(below.audiences.iter()).map(|(above, below)| (above.is_used, below.is_used));
        let others = [
            (above.has_caps, below.has_caps),
            (above.needs.screening, below.needs.screening),
            (above.inventory.needs_marks, below.inventory.needs_marks),
        ];
        let is_enough = derived.chain(lists).chain(others).all(|(is_needed, is_there)| is_there || !is_needed);
        let fits = is_enough && touched.all(|campaign| campaign.arrangement.is_none());
        fits.then(|| Snapshot { overlay: Some(Arc::new(Overlay { edited, replaced })), ..self.clone() })
    }

    #[inline]
    pub(crate) fn overlay(&self) -> Option<&Overlay> {
        self.overlay.as_deref()
    }

    /// If not, [`Snapshot::root`] has every campaign as it is served.
    pub fn is_overlaid(&self) -> bool {
        self.overlay.is_some()
    }

    #[inline]
    pub(crate) fn is_replaced(&self, entry: u32) -> bool {
        self.overlay().is_some_and(|overlay| overlay.replaced.binary_search(&entry).is_ok())
    }

    #[cold]
    fn above(&self, entry: u32) -> (&Snapshot, u32) {
        (&self.overlay().expect("an entry is a campaign's").edited, entry - self.root().campaigns.len() as u32)
    }

    #[inline]
    pub fn campaign(&self, entry: u32) -> &ArchivedCampaign {
        self.root().campaigns.get(entry as usize).unwrap_or_else(|| {
            let (edited, entry) = self.above(entry);
            &edited.root().campaigns[entry as usize]
        })
    }

    pub fn find_campaign(&self, id: &str) -> Option<&ArchivedCampaign> {
        let edited = self.overlay().and_then(|overlay| overlay.edited.find_campaign(id));
        edited.or_else(|| Some(self.campaign(self.root().find_campaign(id).filter(|&entry| !self.is_replaced(entry))?)))
    }

    pub fn source(&self, entry: u32) -> &ArchivedCampaignSource {
        self.root().sources.get(entry as usize).unwrap_or_else(|| {
            let (edited, entry) = self.above(entry);
            &edited.root().sources[entry as usize]
        })
    }

    /// The budgets and goals of a campaign or an advertiser. `None` if it is not in this catalog.
    pub fn limits_of(&self, owner: Owner) -> Option<&[Limit]> {
        self.overlay()
            .and_then(|overlay| overlay.edited.root().limits_of(owner))
            .or_else(|| self.root().limits_of(owner))
    }

    /// Every budget and goal, some more than once. The first stands.
    pub(crate) fn limits(&self) -> impl Iterator<Item = &Limit> {
        self.overlay().into_iter().flat_map(|overlay| overlay.edited.root().limits()).chain(self.root().limits())
    }
}
