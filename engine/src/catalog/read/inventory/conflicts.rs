//! Finds traffic rules that contradict each other, or that can never apply.

use hashbrown::HashMap;

use super::super::Context;
use super::Demand;
use super::places::Places;
use super::rules::Written;
use crate::catalog::Campaign;
use crate::catalog::fault::Faults;
use crate::inventory::rule::{Rule, Selector};
use crate::marks::{self, Facet, Mark};
use crate::targeting::normal_form::NormalForm;
use crate::targeting::satisfiable::{Pins, can_meet_both, contradiction};

/// Bits of [`Written::keys`].
const DSPS: u8 = 1;
const CAMPAIGNS: u8 = 2;
const ADVERTISERS: u8 = 4;
const STYLES: u8 = 32;

pub(super) fn remove_idle(rules: &mut Vec<Written<'_>>, context: &Context<'_>, faults: &mut Faults) {
    rules.retain(|written| {
        let mut warn =
            |cause| faults.warning(written.at, format!("rule `{}` can never apply: {cause}", written.rule.id));
        if let Some(attribute) = contradiction(&written.targeting, context.schema) {
            warn(format!(
                "no one value of `{}` meets all its conditions; correct them",
                context.schema[attribute].name
            ));
        }
        let has_ended = written.schedule.end <= context.now;
        has_ended.then(|| warn(format!("it ended at {}; remove it", context.calendar.local(written.schedule.end))));
        !has_ended
    });
}

/// The rules are in their order.
pub(super) fn find(
    rules: &[Written<'_>],
    context: &Context<'_>,
    (places, demand): (&Places<'_>, &Demand<'_, '_>),
    faults: &mut Faults,
) {
    let has_allowing = rules.iter().any(|written| written.rule.block.is_empty());
    let campaigns = demand.campaigns.iter().filter(|_| has_allowing).map(|it| (Facet::Ad.mark(it.id), it)).collect();
    for equals in rules.chunk_by(|a, b| a.priority == b.priority) {
        let (blocking, allowing) = equals.split_at(equals.partition_point(|written| !written.rule.block.is_empty()));
        let blocking = &blocking[..if allowing.is_empty() { 0 } else { blocking.len() }];
        let forms = Vec::from_iter(blocking.iter().map(|written| NormalForm::of(&written.targeting)));
        let pins = Pins::of(&forms, context.schema);
        for written in allowing {
            let form = NormalForm::of(&written.targeting);
            let contradicts = |&at: &usize| {
                let other = &blocking[at];
                share_a_slot(&written.places, &other.places, places)
                    && written.schedule.overlaps(&other.schedule)
                    && share_an_ad(
                        (&written.rule.allow, written.keys[0]),
                        (&other.rule.block, other.keys[1]),
                        &campaigns,
                    )
                    && !is_excepted(&written.rule.allow, &other.rule.allow)
                    && can_meet_both([&form, &forms[at]], context.schema)
            };
            if let Some(at) = pins.candidates(&form).find(contradicts) {
                let (id, other) = (&written.rule.id, &blocking[at].rule.id);
                let cause = format!("rule `{id}` allows what rule `{other}` blocks, for some request");
                faults.error(written.at, format!("{cause}; give one of them a higher `priority`"));
            }
        }
    }
    find_hidden(rules, places, faults);
}

fn find_hidden(rules: &[Written<'_>], places: &Places<'_>, faults: &mut Faults) {
    let mut sweeping = HashMap::<(&str, usize), Vec<&Written<'_>>>::new();
    for written in rules {
        let covers = |above: &&&Written<'_>| {
            above.priority > written.priority
                && above.schedule.covers(&written.schedule)
                && written.places.iter().all(|&place| places.is_within(place, &above.places))
        };
        let lineage = written.places.first().into_iter().flat_map(|&place| places.lineage(place));
        let keys = lineage.flat_map(|place| [("", place), (written.targeting_text, place)]);
        let Rule { id, allow, block } = &written.rule;
        if let Some(above) = keys.filter_map(|key| sweeping.get(&key)).flatten().find(covers) {
            let cause = format!("rule `{id}` can never apply: rule `{}` decides all its requests first", above.rule.id);
            faults.warning(written.at, format!("{cause}; raise its `priority`, or remove it"));
        } else if allow.is_all || block.is_all && allow.is_empty() {
            written
                .places
                .iter()
                .for_each(|&place| sweeping.entry((written.targeting_text, place)).or_default().push(written));
        }
    }
}

fn share_a_slot(a: &[usize], b: &[usize], places: &Places<'_>) -> bool {
    [(a, b), (b, a)].iter().any(|(inner, outer)| inner.iter().any(|&place| places.is_within(place, outer)))
}

/// Whether the blocking rule itself allows all that the other does.
fn is_excepted(allowed: &Selector, exceptions: &Selector) -> bool {
    !allowed.is_all
        && allowed.kinds & !exceptions.kinds == 0
        && allowed.marks.iter().all(|mark| exceptions.marks.binary_search(mark).is_ok())
        && allowed.styles.iter().all(|style| exceptions.styles.contains(style))
}

/// An ad has one DSP or campaign, one advertiser and one style, but may be of several categories and kinds.
fn share_an_ad(a: (&Selector, u8), b: (&Selector, u8), campaigns: &HashMap<Mark, &Campaign<'_>>) -> bool {
    let ((named, keys), (other, other_keys)) =
        if (b.1 == CAMPAIGNS || b.1 == DSPS) && a.1 != CAMPAIGNS { (b, a) } else { (a, b) };
    let has = |selector: &Selector, mark: &Mark| selector.marks.binary_search(mark).is_ok();
    let has_same =
        || named.marks.iter().any(|mark| has(other, mark)) || named.styles.iter().any(|it| other.styles.contains(it));
    let may_cover = |campaign: &&Campaign<'_>| {
        campaign.marks().iter().any(|mark| has(other, mark))
            || campaign.creatives.iter().any(|creative| campaign.kinds_of(creative) & other.kinds != 0)
            || !other.styles.is_empty()
    };
    match keys {
        _ if named.is_all || other.is_all => true,
        CAMPAIGNS => named.marks.iter().filter_map(|mark| campaigns.get(mark)).any(may_cover),
        DSPS => {
            other.picks_bids
                || other_keys & DSPS != 0 && (has_same() || [named, other].iter().any(|it| has(it, &marks::any_dsp())))
        }
        ADVERTISERS | STYLES if other_keys == keys => has_same(),
        _ => true,
    }
}
