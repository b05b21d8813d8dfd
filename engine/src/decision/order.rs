//! Puts a filled page's ads in the order of the response.

use smallvec::SmallVec;

use super::page::Page;

impl Page<'_, '_, '_> {
    /// By slot as requested, and within one by rank, but for those with a fixed position.
    #[cold]
    pub(super) fn arrange(&mut self) {
        let ads = self
            .ads
            .iter_mut()
            .map(|ad| (ad.requested, ad.fixed_position().filter(|_| !self.is_preload), &mut ad.order));
        let mut all = SmallVec::<[_; 16]>::from_iter(
            ads.chain(self.winners.iter_mut().map(|it| (it.requested, None, &mut it.order))),
        );
        all.sort_unstable_by_key(|(requested, fixed, order)| (*requested, *fixed, **order));
        for slot in all.chunk_by_mut(|a, b| a.0 == b.0) {
            for at in 0..slot.len() {
                let to = slot[at].1.map_or(at, |position| at.min(usize::from(position) - 1));
                slot[to..=at].rotate_right(1);
            }
        }
        all.into_iter().zip(0..).for_each(|((.., order), next)| *order = next);
        self.ads.sort_unstable_by_key(|ad| ad.order);
        self.winners.sort_unstable_by_key(|winner| winner.order);
    }
}
