//! Warns of what is valid but cannot be what its author meant.

use hashbrown::HashSet;

use super::fault::Faults;
use super::{Campaign, Catalog, Creative};
use crate::budget::Limit;
use crate::creative::macros;
use crate::enrich::{DERIVED, FROM_ADDRESS};
use crate::event::EventKind;
use crate::snapshot::layout::{Arrangement, Roadblock};
use crate::targeting::satisfiable::contradiction;
use crate::time::Second;

pub(super) fn warn(catalog: &Catalog<'_>, faults: &mut Faults) {
    let mut undeclared = HashSet::new();
    for campaign in &catalog.campaigns {
        let mut warn = |message: String| faults.warning(campaign.at, format!("campaign `{}`{message}", campaign.id));
        for obstacle in obstacles(campaign, catalog, catalog.checked_at) {
            warn(format!(" can never serve{obstacle}"));
        }
        for daily in campaign.limits.iter().filter(|limit| limit.meter().is_daily()) {
            let is_below =
                |total: &&Limit| total.meter() == daily.meter().in_total() && total.amount() < daily.amount();
            if let Some(total) = campaign.limits.iter().find(is_below) {
                warn(format!(": the {total} is below the {daily}; check both"));
            }
        }
        let has_click =
            |it: &Creative<'_>| it.variant.as_ref().is_some_and(|variant| macros::has_click(&variant.holes));
        let mut unclicked = campaign.creatives.iter().filter(|creative| creative.is_tag() && !has_click(creative));
        if let Some(creative) = unclicked.next().filter(|_| campaign.price.billed == EventKind::Click) {
            warn(format!(": clicks on creative `{}` may go unbilled; put `${{CLICK_URL}}` in its `html`", creative.id));
        }
        for (creative, rich) in campaign.creatives.iter().filter_map(|it| Some((it, it.content.rich.as_ref()?))) {
            if let Some(name) = macros::foreign(&rich.markup).next() {
                warn(format!(
                    ": creative `{}`: `${{{name}}}` is no macro of ours, and stays as it is; check it",
                    creative.id
                ));
            }
        }
        campaign.targeting.for_each_condition(&mut |condition| {
            let name = catalog.schema[condition.attribute].name.as_str();
            let lacks_source = catalog.settings.geo.is_none() && !catalog.schema.is_declared(condition.attribute);
            if lacks_source && DERIVED[..FROM_ADDRESS].contains(&name) && undeclared.insert(condition.attribute) {
                warn(format!(
                    ": `{name}` needs a database; name one in `geo`, or declare it and send it in each request"
                ));
            }
        });
    }
}

fn obstacles(campaign: &Campaign<'_>, catalog: &Catalog<'_>, now: Second) -> Vec<String> {
    let mut found = Vec::new();
    if campaign.slots.is_empty() {
        found.push(": it has no slot; add one to `slots`".into());
    }
    if !campaign.has_creative() {
        found.push(": it has no creative with a weight above 0; add one".into());
    }
    if campaign.schedule.end <= now {
        found
            .push(format!(": it ended at {}; move `end`, or remove it", catalog.calendar.local(campaign.schedule.end)));
    } else if !campaign.schedule.has_daypart_after(now, &catalog.calendar) {
        found.push(": none of its dayparts falls before its end; change `dayparts` or `end`".into());
    }
    if let Some(attribute) = contradiction(&campaign.targeting, &catalog.schema) {
        let name = &catalog.schema[attribute].name;
        found
            .push(format!(": no one value of `{name}` meets all its conditions; correct them, or join them with `or`"));
    }
    for limit in campaign.limits.iter().filter(|limit| limit.is_below(campaign.price.each)) {
        found.push(format!(": the {limit} does not cover one event; raise it"));
    }
    let cpm = campaign.price.effective_cpm();
    let slots = campaign.slots.iter().map(|&slot| &catalog.slots[slot as usize]);
    for slot in slots.filter(|slot| campaign.is_below_floor_of(slot)) {
        found.push(format!(
            " in slot `{}`: its effective CPM of {cpm} is below the floor of {}; raise the price, or lower the floor",
            slot.id, slot.floor_cpm
        ));
    }
    found.extend(campaign.arrangement.iter().flat_map(|it| obstacles_on_page(campaign, it, catalog)));
    let companions = campaign.arrangement.iter().flat_map(|arrangement| &arrangement.companions);
    for &slot in campaign.slots.iter().chain(companions).filter(|_| campaign.has_creative()) {
        found.extend(
            misfit(campaign, slot, catalog)
                .map(|cause| format!(" in slot `{}`: {cause}", catalog.slots[slot as usize].id)),
        );
    }
    found
}

fn obstacles_on_page(campaign: &Campaign<'_>, arrangement: &Arrangement, catalog: &Catalog<'_>) -> Vec<String> {
    let precedence = |&slot: &u32| catalog.wiring.slots[slot as usize].as_ref().map_or(0, |it| it.precedence);
    let first = campaign.slots.iter().map(precedence).max();
    let early = arrangement.companions.iter().filter(|slot| !campaign.paused && Some(precedence(slot)) >= first);
    let mut found = Vec::from_iter(early.map(|&slot| {
        let id = catalog.slots[slot as usize].id;
        format!(" in slot `{id}`: that may be filled before its own; give its own slots a higher `priority`")
    }));
    let own = if arrangement.roadblock == Roadblock::All { campaign.slots.len() } else { 1 };
    let needed = own + if arrangement.needs_companions { arrangement.companions.len() } else { 0 };
    if campaign.caps.iter().any(|cap| cap.kind() == EventKind::Impression && (cap.limit() as usize) < needed) {
        found.push(format!(
            ": each page is {needed} impressions, which a cap does not allow; raise it, or cap one creative"
        ));
    }
    found
}

/// Why no creative can be shown in the slot, if none can.
fn misfit(campaign: &Campaign<'_>, slot: u32, catalog: &Catalog<'_>) -> Option<String> {
    let creatives = campaign.creatives.iter().filter(|creative| creative.weight > 0 && creative.is_for(slot));
    let Some(first) = creatives.clone().next() else {
        return Some("no creative is for it; add it to the `slots` of one".into());
    };
    let styles = catalog.wiring.slots[slot as usize].iter().flat_map(|settings| &settings.styles);
    let styles = styles.map(|&style| &catalog.inventory.styles[usize::from(style)]);
    let causes = styles.clone().map(|style| Some(format!("`{}`: {}", style.id, style.fits(&first.shape()).err()?)));
    let causes = Vec::from_iter(causes.flatten());
    let fits = causes.is_empty()
        || creatives.into_iter().any(|it| styles.clone().any(|style| style.fits(&it.shape()).is_ok()));
    (!fits)
        .then(|| format!("no creative fits a style. Of `{}`, for {}; correct it", first.id, causes.join(", and for ")))
}
