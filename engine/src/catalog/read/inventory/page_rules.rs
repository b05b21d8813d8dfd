//! Reads the rules on what may share a page.

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use super::Demand;
use super::places::{Places, with_scope};
use crate::inventory::Inventory;
use crate::marks::Facet;

const MAX_RULES: usize = 10_000;
const MAX_UNIQUE: usize = 64;
const UNIQUE: [(&str, Facet); 3] =
    [("advertiser", Facet::Advertiser), ("product", Facet::Product), ("title", Facet::Title)];

pub(super) fn read(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    places: &mut Places<'_>,
    demand: &Demand<'_, '_>,
    inventory: &mut Inventory,
) {
    if let Some(node) = catalog.list("page_rules").nth(MAX_RULES) {
        reader.faults.error(node.at, format!("there may be {MAX_RULES} page rules; join some"));
    }
    let (written, known) = (catalog.list("page_rules").take(MAX_RULES), with_scope(&["id", "unique", "competitors"]));
    reader.objects(written, ("page rule", &known), |reader, id, fields| {
        let (number, scope) = (inventory.page_rules.len() as u32, places.scope(reader, fields));
        inventory.page_rules.push(id.into());
        let key = reader.one_of(fields, &["unique", "competitors"])?;
        if key == "unique" {
            let facets = fields.list(key).filter_map(|node| reader.scalar(node, key, scalar::choice(&UNIQUE)));
            let facets = Vec::from_iter(facets.map(|facet| (number, facet)));
            let mut most = 0;
            places.for_each_slot(&scope, |settings| {
                settings.unique.extend(&facets);
                most = most.max(settings.unique.len());
            });
            if most > MAX_UNIQUE && most - facets.len() <= MAX_UNIQUE {
                reader
                    .faults
                    .error(fields.at, format!("a slot may be under {MAX_UNIQUE} kinds of `unique`; join some rules"));
            }
        } else {
            let advertisers = reader.sorted(fields, key, |name| demand.advertiser(name));
            inventory.competitors.extend(advertisers.into_iter().map(|advertiser| (advertiser, number)));
            places.for_each_slot(&scope, |settings| settings.rivalries.push(number));
        }
        let least = if key == "unique" { 1 } else { 2 };
        if fields.list(key).count() < least {
            reader.faults.error(fields.at, format!("`{key}` needs at least {least}; add to it"));
        }
        Some(())
    });
    inventory.competitors.sort_unstable();
}
