//! Reads a request's attributes and slots against the snapshot.

use std::fmt;

use crate::event::Cohort;
use crate::request::{AdRequest, SlotRequest};
use crate::snapshot::layout::ArchivedRoot;
use crate::targeting::{AUDIENCE, Fact};

const MAX_WARNINGS: usize = 64;

/// What was passed over in a request. Names are cut short, and only the first few are kept.
#[derive(Debug, Default)]
pub struct Warnings(pub Vec<String>);

impl Warnings {
    #[cold]
    pub(super) fn add(&mut self, message: fmt::Arguments<'_>) {
        if self.0.len() < MAX_WARNINGS {
            self.0.push(message.to_string());
        }
    }
}

pub(super) fn slot(root: &ArchivedRoot, wanted: &SlotRequest<'_>, warnings: &mut Warnings) -> Option<usize> {
    let slot = root.find_slot(&wanted.id);
    if slot.is_none() {
        warnings.add(format_args!("unknown slot `{:.256}`", wanted.id));
    }
    slot
}

/// Fills `facts`, and `accepted` with the positions of the attributes that gave any.
pub(super) fn facts<'r>(
    root: &ArchivedRoot,
    request: &'r AdRequest<'_>,
    facts: &mut Vec<Fact>,
    accepted: &mut Vec<usize>,
) -> (Cohort<'r>, Warnings) {
    let (mut cohort, mut warnings) = (Cohort::default(), Warnings::default());
    request.faults.iter().for_each(|fault| warnings.add(format_args!("{fault}")));
    facts.clear();
    accepted.clear();
    for (position, given) in request.attributes.iter().enumerate() {
        let name = &given.name;
        let Some(attribute) = root
            .find_attribute(name)
            .filter(|id| id.0 != root.audience_attribute || given.is_derived && name == AUDIENCE)
        else {
            let cause =
                if name.eq_ignore_ascii_case(AUDIENCE) { "cannot be set by a request" } else { "is not declared" };
            if !given.is_derived {
                warnings.add(format_args!("attribute `{name:.64}` {cause}, and is ignored"));
            }
            continue;
        };
        let (kind, facts_before) = (root.attributes[attribute.index()].kind.get(), facts.len());
        let texts = || request.values_of(given).iter().filter(|text| !is_blank(text));
        let read = given.values.as_ref().and_then(|_| {
            texts().try_for_each(|text| {
                kind.read(attribute, text).map(|value| {
                    root.matcher.prefetch(value);
                    facts.push(Fact { attribute, value });
                })
            })
        });
        if read.is_none() {
            facts.truncate(facts_before);
            // A tag is not the caller's fault, nor the caller's to know of.
            if !given.is_derived {
                warnings.add(format_args!("attribute `{name:.64}` counts as missing: it takes {}", kind.example()));
            }
        }
        let Some(first) = facts.get(facts_before) else { continue };
        accepted.push(position);
        if let Some(at) = root.cohort_attributes.iter().position(|&id| id == attribute.0)
            && cohort.values[at].is_empty()
        {
            cohort.values[at] = texts().next().map_or("", |text| text);
            cohort.digest ^= first.value.0.wrapping_add(1).rotate_left(at as u32 * 43);
        }
    }
    (cohort, warnings)
}

#[inline]
fn is_blank(text: &str) -> bool {
    !text.as_bytes().first().is_some_and(u8::is_ascii_graphic) && text.trim().is_empty()
}
