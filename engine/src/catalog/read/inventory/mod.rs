//! Reads where ads show and what holds there. Each part has a file of its own.

pub(super) mod checks;
mod conflicts;
mod door;
pub(super) mod experiments;
mod interactions;
mod page_rules;
pub(super) mod places;
mod rotations;
mod rules;
mod slot_settings;
pub(super) mod styles;
mod users;

use super::Context;
use super::reader::{Fields, Reader};
use crate::catalog::{Campaign, Wiring};
use crate::exchange::Exchange;
use crate::inventory::rule::Sieve;
use crate::inventory::{Directive, Gist, Inventory, Order, SlotSettings};
use crate::marks::{Facet, Mark};
use crate::names::fold;
use crate::schedule::Schedule;
use crate::targeting::Expr;
use places::Places;

/// A directive as it was written.
struct Draft {
    directive: Directive,
    schedule: Schedule,
    targeting: Expr,
    places: Vec<usize>,
}

/// What rules and rotations can name.
struct Demand<'d, 'a> {
    campaigns: &'d mut [Campaign<'a>],
    exchange: &'d Exchange,
    /// Folded, of all campaigns. Those that are at fault themselves are among them.
    ids: hashbrown::HashSet<String>,
    advertisers: hashbrown::HashSet<String>,
    categories: hashbrown::HashSet<String>,
    domains: &'d [(String, String)],
}

impl Demand<'_, '_> {
    /// Of one of the catalog's, or of a domain as bids have it.
    fn advertiser(&self, name: &str) -> Result<Mark, String> {
        let (folded, domain) = (fold(name), crate::exchange::filter::domain(name));
        let declared = self.domains.iter().find(|(known, _)| *known == domain).map(|(_, advertiser)| advertiser);
        if self.advertisers.contains(&folded) {
            Ok(Facet::Advertiser.mark(name))
        } else if name.contains('.') {
            Ok(Facet::Advertiser.mark(declared.unwrap_or(&domain)))
        } else {
            let otherwise = "name a campaign's advertiser, or a domain";
            let remedy = crate::spelling::suggest(name, self.advertisers.iter().map(String::as_str), otherwise);
            Err(format!("unknown advertiser `{name}`; {remedy}"))
        }
    }

    fn expect_campaign(&self, id: &str) -> Result<(), String> {
        let is_sound = || self.campaigns.iter().any(|campaign| campaign.id == id);
        let is_faulty =
            || self.ids.contains(&fold(id)) && !self.campaigns.iter().any(|known| fold(known.id) == fold(id));
        if is_sound() || is_faulty() {
            return Ok(());
        }
        let remedy = crate::spelling::suggest(id, self.campaigns.iter().map(|campaign| campaign.id), "check its ID");
        Err(format!("unknown campaign `{id}`; {remedy}"))
    }
}

/// Adds to `inventory` all that refers to campaigns and DSPs, and returns how it joins the matcher.
pub(super) fn complete<'a>(
    reader: &mut Reader<'_>,
    catalog: Fields<'a>,
    context: &Context<'_>,
    (campaigns, exchange): (&mut [Campaign<'a>], &Exchange),
    mut places: Places<'_>,
    inventory: &mut Inventory,
) -> Wiring {
    let names = ["rules", "page_rules", "rotations", "test_devices"].iter().any(|key| catalog.get(key).is_some());
    let values = |key| if names { super::campaign::values_of(catalog, key) } else { Default::default() };
    let (domains, mut advertisers) = (context.domains(reader), values("advertiser"));
    advertisers.extend(context.advertisers.keys().cloned());
    let mut demand = Demand {
        campaigns,
        exchange,
        ids: values("id"),
        advertisers,
        categories: values("category"),
        domains: &domains,
    };
    let mut wiring = Wiring { groups: vec![Vec::new(); inventory.checks.len()], ..Wiring::default() };

    let mut drafts = rules::read(reader, catalog, context, &places, &demand);
    drafts.extend(interactions::read(reader, context, &places));
    drafts.extend(rotations::read(reader, catalog, context, (&places, &mut demand), (inventory, &mut wiring)));
    page_rules::read(reader, catalog, &mut places, &demand, inventory);
    users::read(reader, catalog, &demand, inventory);
    inventory.entrance = door::entrance(reader, catalog, &places.settings);

    let (mut members, mut schedules) = (vec![Vec::new(); places.count()], hashbrown::HashMap::new());
    for (Draft { directive, schedule, targeting, places }, number) in drafts.into_iter().zip(0..) {
        places.into_iter().for_each(|place| members[place].push(number));
        let schedule = *schedules.entry(schedule).or_insert_with_key(|schedule| {
            inventory.schedules.push(schedule.clone());
            inventory.schedules.len() as u32 - 1
        });
        let concerns = if let Order::Rule(rule) = &directive.order { Sieve::of_rule(rule) } else { Sieve::default() };
        inventory.gists.push(Gist { concerns, schedule, has_lists: !directive.lists.is_empty() });
        inventory.directives.push(directive);
        wiring.directives.push(targeting);
    }
    for (place, members) in members.into_iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        let is_interaction = |&at: &u32| matches!(inventory.directives[at as usize].order, Order::Interaction(_));
        let has_interaction = members.iter().any(is_interaction);
        places.for_each_slot(&[place], |settings| {
            settings.groups.push(wiring.groups.len() as u32);
            settings.is_dressed |= has_interaction;
        });
        wiring.groups.push(members);
    }
    put_companions_last(demand.campaigns, &mut places.settings);
    let usual = SlotSettings::default();
    wiring.slots = places.settings.into_iter().map(|settings| (settings != usual).then(|| settings.into())).collect();
    wiring.conditions = context.conditions.take();
    inventory.needs_marks =
        names || inventory.feedback_seconds.is_some() || demand.campaigns.iter().any(|campaign| campaign.exclusive);
    inventory.domains = domains;
    wiring
}

/// So that the slot with the main ad is decided first.
fn put_companions_last(campaigns: &[Campaign<'_>], settings: &mut [SlotSettings]) {
    let running = campaigns.iter().filter(|campaign| !campaign.paused);
    let pairs = running.flat_map(|campaign| {
        let companions = campaign.arrangement.iter().flat_map(|arrangement| &arrangement.companions);
        companions
            .flat_map(|&companion| campaign.slots.iter().map(move |&main| [main, companion].map(|at| at as usize)))
    });
    let (pairs, mut depths) = (hashbrown::HashSet::<_>::from_iter(pairs), vec![0; settings.len()]);
    for depth in 1..slot_settings::PRECEDENCE_STEP {
        let deeper = Vec::from_iter(pairs.iter().filter(|[main, _]| depths[*main] == depth - 1));
        deeper.into_iter().for_each(|&[_, companion]| depths[companion] = depth);
    }
    settings.iter_mut().zip(depths).for_each(|(settings, depth)| settings.precedence -= depth);
}
