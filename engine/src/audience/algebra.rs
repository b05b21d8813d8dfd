//! Union, intersection and difference of lists. Devices are numbered densely, so that each list is a roaring bitmap.

use std::convert::Infallible;

use roaring::{MultiOps, RoaringTreemap};
use serde::{Deserialize, Serialize};

use super::{Forms, Library, List};
use crate::device::UserKey;
use crate::dictionary::merge;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Union,
    Intersection,
    /// The first, less all the others.
    Difference,
}

#[derive(Debug, thiserror::Error)]
pub enum Incomparable {
    #[error("`{0}` has {1} IDs and `{2}` has {3} IDs, which cannot be compared; import both in one form")]
    Forms(String, Forms, String, Forms),
    #[error(
        "`{0}` and `{1}` are digests with none in common, so they may be of different letter cases; import raw IDs"
    )]
    LetterCase(String, String),
    #[error("`{0}` has digests, from which single raw IDs were removed; import it again without them")]
    Removals(String),
}

/// A list as it stands, with the single IDs that were added to it or removed from it.
pub struct Operand<'l> {
    pub id: &'l str,
    pub library: &'l Library,
    pub list: Option<&'l List>,
    /// Sorted, each with whether it is in.
    pub singles: &'l [(UserKey, bool)],
}

impl Operand<'_> {
    pub fn forms(&self) -> Forms {
        self.list.map(|list| list.forms).unwrap_or_default().with(self.main_forms())
    }

    pub fn main_forms(&self) -> Forms {
        let of_singles = Forms { raw: !self.singles.is_empty(), ..Forms::default() };
        of_singles.with(self.list.map(|list| list.main_forms).unwrap_or_default())
    }

    /// In order.
    pub fn members(&self) -> impl Iterator<Item = UserKey> {
        let mut stored = self.list.into_iter().flat_map(|list| self.library.members(list)).peekable();
        let mut singles = self.singles.iter().copied().peekable();
        let all = std::iter::from_fn(move || {
            match singles.next_if(|(single, _)| stored.peek().is_none_or(|key| single <= key)) {
                Some((key, is_in)) => Some((stored.next_if_eq(&key).unwrap_or(key), is_in)),
                None => stored.next().map(|key| (key, true)),
            }
        });
        all.filter_map(|(key, is_in)| is_in.then_some(key))
    }
}

/// Lists over one numbering of all their devices.
pub struct Numbered<'o, 'l> {
    operands: &'o [Operand<'l>],
    pub bitmaps: Vec<RoaringTreemap>,
}

fn for_each_device<E>(
    operands: &[Operand<'_>],
    mut visit: impl FnMut(u64, UserKey, &[(usize, ())]) -> Result<(), E>,
) -> Result<(), E> {
    let mut numbers = 0..;
    merge(operands.iter().map(|operand| operand.members().map(|key| (key, ()))), |key, found| {
        visit(numbers.next().unwrap_or_default(), key, found)
    })
}

impl<'o, 'l> Numbered<'o, 'l> {
    /// A union may mix forms, since a request matches each. Anything else needs one device to have one key.
    pub fn new(operands: &'o [Operand<'l>], operation: Operation) -> Result<Numbered<'o, 'l>, Incomparable> {
        let others = || operands.iter().enumerate().skip(1).filter(|_| operation != Operation::Union);
        if let Some((_, other)) =
            others().find(|(_, other)| !other.main_forms().compares_with(operands[0].main_forms()))
        {
            return Err(Incomparable::Forms(
                operands[0].id.into(),
                operands[0].main_forms(),
                other.id.into(),
                other.main_forms(),
            ));
        }
        let has_removals = |operand: &&Operand<'_>| {
            operand.main_forms().has_digests() && operand.singles.iter().any(|&(_, is_in)| !is_in)
        };
        if let Some(operand) = operands.iter().find(has_removals) {
            return Err(Incomparable::Removals(operand.id.into()));
        }
        let mut bitmaps = vec![RoaringTreemap::new(); operands.len()];
        let Ok(()) = for_each_device::<Infallible>(operands, |number, _, found| {
            found.iter().for_each(|&(at, ())| _ = bitmaps[at].try_push(number));
            Ok(())
        });
        let is_doubtful = |at: usize| {
            [0, at].iter().all(|&at| !operands[at].main_forms().raw && !bitmaps[at].is_empty())
                && bitmaps[at].is_disjoint(&bitmaps[0])
        };
        match others().find(|&(at, _)| is_doubtful(at)) {
            Some((_, other)) => Err(Incomparable::LetterCase(operands[0].id.into(), other.id.into())),
            None => Ok(Numbered { operands, bitmaps }),
        }
    }

    pub fn apply(&self, operation: Operation) -> RoaringTreemap {
        match operation {
            Operation::Union => self.bitmaps.iter().union(),
            Operation::Intersection => self.bitmaps.iter().intersection(),
            Operation::Difference => self.bitmaps.iter().difference(),
        }
    }

    /// Calls `visit` with the key of each of those devices, in order.
    pub fn keys<E>(&self, devices: &RoaringTreemap, mut visit: impl FnMut(UserKey) -> Result<(), E>) -> Result<(), E> {
        let mut wanted = devices.iter().peekable();
        for_each_device(self.operands, |number, key, _| wanted.next_if_eq(&number).map_or(Ok(()), |_| visit(key)))
    }
}
