//! Finds traffic rules that contradict each other, or that can never apply.

use super::super::Context;
use super::places::Places;
use super::rules::Written;
use crate::catalog::fault::Faults;
use crate::inventory::rule::Selector;
use crate::marks;
use crate::targeting::normal_form::NormalForm;
use crate::targeting::satisfiable::{can_meet_both, contradiction};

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
pub(super) fn find(rules: &[Written<'_>], context: &Context<'_>, places: &Places<'_>, faults: &mut Faults) {
    for equals in rules.chunk_by(|a, b| a.priority == b.priority) {
        let forms = Vec::from_iter(equals.iter().map(|written| NormalForm::of(&written.targeting)));
        for (allowing, form) in equals.iter().zip(&forms).filter(|(written, _)| !written.rule.allow.is_empty()) {
            let contradicts = |&other: &usize| {
                let (blocking, other_form) = (&equals[other], &forms[other]);
                !std::ptr::eq(allowing, blocking)
                    && share_an_ad((&allowing.rule.allow, allowing.keys[0]), (&blocking.rule.block, blocking.keys[1]))
                    && !is_excepted(&allowing.rule.allow, &blocking.rule.allow)
                    && allowing.schedule.overlaps(&blocking.schedule)
                    && share_a_slot(&allowing.places, &blocking.places, places)
                    && can_meet_both([form, other_form], context.schema)
            };
            if let Some(blocking) = (0..equals.len()).find(contradicts).map(|at| &equals[at]) {
                let (id, other) = (&allowing.rule.id, &blocking.rule.id);
                let cause = format!("rule `{id}` allows what rule `{other}` blocks, for some request");
                faults.error(allowing.at, format!("{cause}; give one of them a higher `priority`"));
            }
        }
    }
    let mut sweeping = hashbrown::HashMap::<&str, Vec<&Written<'_>>>::new();
    for written in rules {
        let covers = |above: &&&Written<'_>| {
            above.priority > written.priority
                && above.schedule.covers(&written.schedule)
                && written.places.iter().all(|&place| places.is_within(place, &above.places))
        };
        if let Some(above) =
            ["", written.targeting_text].iter().filter_map(|text| sweeping.get(text)).flatten().find(covers)
        {
            let (id, other) = (&written.rule.id, &above.rule.id);
            let cause = format!("rule `{id}` can never apply: rule `{other}` decides all its requests first");
            faults.warning(written.at, format!("{cause}; raise its `priority`, or remove it"));
        } else if written.rule.allow.is_all || written.rule.block.is_all {
            sweeping.entry(written.targeting_text).or_default().push(written);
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
fn share_an_ad((a, a_keys): (&Selector, u8), (b, b_keys): (&Selector, u8)) -> bool {
    let keys = a_keys | b_keys;
    let is_by_one_name = keys & !(DSPS | CAMPAIGNS) == 0 || keys == ADVERTISERS || keys == STYLES;
    let has_all_dsps = |selector: &Selector| selector.marks.binary_search(&marks::any_dsp()).is_ok();
    !b.is_empty()
        && (a.is_all
            || b.is_all
            || !is_by_one_name
            || a_keys & b_keys & DSPS != 0 && (has_all_dsps(a) || has_all_dsps(b))
            || a.marks.iter().any(|mark| b.marks.binary_search(mark).is_ok())
            || a.styles.iter().any(|style| b.styles.contains(style)))
}
