//! Who may sell a site or an app, by its ads.txt or app-ads.txt.

use super::Node;
use crate::exchange::filter::domain;
use crate::names::folded_digest;

/// A digest of each system's domain and seller's ID, sorted.
pub struct Sellers(Vec<u64>);

fn key(system: &str, seller: &str) -> u64 {
    folded_digest(folded_digest(0, &domain(system)) as u64, seller) as u64
}

impl Sellers {
    /// `None` if it has no record, as an error page has not. A file that allows no one has a placeholder.
    pub fn read(text: &str) -> Option<Sellers> {
        let record = |line: &str| {
            let mut fields = line.trim_start_matches('\u{feff}').split(['#', ';']).next()?.split(',').map(str::trim);
            let (system, seller, relation) = (fields.next()?, fields.next()?, fields.next()?);
            ["direct", "reseller"].iter().any(|known| relation.eq_ignore_ascii_case(known)).then(|| key(system, seller))
        };
        let mut keys = Vec::from_iter(text.split(['\n', '\r']).filter_map(record));
        keys.sort_unstable();
        (!keys.is_empty()).then_some(Sellers(keys))
    }

    /// Whether it lists every node that is paid.
    pub fn allow(&self, chain: &[Node<'_>]) -> bool {
        chain
            .iter()
            .filter(|node| node.is_paid)
            .all(|node| self.0.binary_search(&key(&node.system, &node.seller)).is_ok())
    }
}
