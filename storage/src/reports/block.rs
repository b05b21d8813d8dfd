//! Rows of totals for one span, packed in the order of their keys.
//!
//! A month can have ten million rows. As rows of SQLite's own they would take ten times as long to write and to read.

use serde::{Deserialize, Serialize};

use super::totals::{Amounts, Totals};
use crate::frame::encode;

/// The numbers of an ad's labels and of a cohort's. Either is 0 in a roll-up that leaves it out.
pub(super) type Key = (u32, u32);

#[derive(Serialize, Deserialize)]
pub(super) struct Row<'b> {
    pub key: Key,
    pub amounts: Amounts,
    #[serde(with = "serde_bytes")]
    pub reach: &'b [u8],
}

/// It ends early at anything that is not a row, and leaves that unread.
pub(super) struct Rows<'b>(pub &'b [u8]);

impl<'b> Iterator for Rows<'b> {
    type Item = Row<'b>;

    #[inline]
    fn next(&mut self) -> Option<Row<'b>> {
        let row;
        (row, self.0) = postcard::take_from_bytes(self.0).ok()?;
        Some(row)
    }
}

/// Packs rows that come in the order of their keys, and adds up those that share one.
pub(super) fn pack<'b>(rows: impl Iterator<Item = Row<'b>>) -> Vec<u8> {
    let (mut rows, mut block) = (rows.peekable(), Vec::new());
    while let Some(first) = rows.next() {
        let key = first.key;
        if rows.peek().is_none_or(|next| next.key != key) {
            encode(&first, &mut block);
            continue;
        }
        let mut totals = Totals::default();
        let same = std::iter::successors(Some(first), |_| rows.next_if(|next| next.key == key));
        same.for_each(|row| totals.add(&row.amounts, row.reach));
        encode(&Row { key, amounts: totals.amounts, reach: totals.reach.as_bytes() }, &mut block);
    }
    block
}

/// `None` if either is damaged.
pub(super) fn merge(a: &[u8], b: &[u8]) -> Option<Vec<u8>> {
    let (mut a, mut b) = (Rows(a), Rows(b));
    let block = pack(itertools::Itertools::merge_by(&mut a, &mut b, |a, b| a.key <= b.key));
    (a.0.is_empty() && b.0.is_empty()).then_some(block)
}

/// It follows a stored block. SQLite would not notice a flipped bit.
pub(super) fn checksum(block: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64(block).to_le_bytes()
}
