//! What is added up, and what each journal entry adds to it.

use adshard_engine::event::{Entry, EventKind, Metric, PackedLabels};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::reach::Reach;
use super::span::Span;
use crate::error::Result;
use crate::journal::Segment;

/// Only the metrics that are not zero.
pub(super) type Amounts = SmallVec<[(Metric, u128); 4]>;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub(super) amounts: Amounts,
    /// Of the users who had an impression.
    pub(super) reach: Reach,
}

impl Totals {
    pub fn get(&self, metric: Metric) -> u128 {
        self.iter().find(|&(known, _)| known == metric).map_or(0, |(_, amount)| amount)
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (Metric, u128)> {
        self.amounts.iter().copied()
    }

    pub fn served(&self) -> u128 {
        self.get(Metric::Filled) + self.get(Metric::FurtherAds)
    }

    /// How often slots were asked for.
    pub fn requests(&self) -> u128 {
        self.iter().filter(|(metric, _)| matches!(metric, Metric::Filled | Metric::NoFill(_))).map(|(_, n)| n).sum()
    }

    #[inline]
    pub(super) fn add(&mut self, amounts: &[(Metric, u128)], reach: &[u8]) {
        for &(metric, amount) in amounts.iter().filter(|&&(_, amount)| amount > 0) {
            match self.amounts.iter_mut().find(|(known, _)| *known == metric) {
                Some((_, total)) => *total += amount,
                None => self.amounts.push((metric, amount)),
            }
        }
        if !reach.is_empty() {
            self.reach.add(reach);
        }
    }
}

pub(super) fn by_hour(segment: &Segment) -> Result<HashMap<(Span, PackedLabels<'_>), Totals>> {
    let mut all = HashMap::<_, Totals>::new();
    let mut add = |at, labels, amounts: &[_], reach: &[u8]| {
        all.entry((Span::hour_of(at), labels)).or_default().add(amounts, reach);
    };
    segment.for_each(|entry, _| match entry {
        Entry::Tally { at, labels, metric, count } => add(at, labels, &[(metric, count.into())], &[]),
        Entry::Event(event) => {
            let (counted, unbilled, user) = match event.kind {
                EventKind::Impression => (Metric::Impressions, Metric::UnbilledImpressions, event.user),
                EventKind::Click => (Metric::Clicks, Metric::UnbilledClicks, None),
            };
            let billing = if event.is_billed { (Metric::Spend, event.price.into()) } else { (unbilled, 1) };
            add(event.at, event.labels, &[(counted, 1), billing], user.as_ref().map_or(&[], |user| &user.0[..4]));
        }
        Entry::Conversion(conversion) => {
            let metric = match conversion.after {
                EventKind::Impression => Metric::ViewConversions,
                EventKind::Click => Metric::ClickConversions,
            };
            add(conversion.at, conversion.labels, &[(metric, 1), (Metric::ConversionValue, conversion.value)], &[]);
        }
        Entry::Notice { at, labels, delivery, .. } => add(at, labels, &[(Metric::Notices(delivery), 1)], &[]),
        _ => {}
    })?;
    Ok(all)
}
