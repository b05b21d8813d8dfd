//! What an ad is billed and reported under.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::names::fold;

/// The attributes of a request that reports are divided by. Together they are its *cohort*.
pub const COHORT_ATTRIBUTES: [&str; 3] = ["os", "country", "region"];
/// No label has a control character, so these can separate them.
const BETWEEN_LABELS: &str = "\n";
const WITHIN_SLOT: char = '\x1f';
const BEFORE_COHORT: u8 = b'\t';
const MAX_COHORT_LABEL_BYTES: usize = 48;
/// Callers choose these values, so they could otherwise fill the reports.
const MAX_COHORTS: usize = 16_384;
const OTHER: &str = "(other)";

/// Those that do not apply are empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Labels<'a> {
    pub campaign: &'a str,
    pub advertiser: &'a str,
    pub creative: &'a str,
    pub slot: &'a str,
    pub publisher: &'a str,
    pub app: &'a str,
    pub scene: &'a str,
    pub style: &'a str,
    pub dsp: &'a str,
    pub placement: &'a str,
    pub deal: &'a str,
    pub os: &'a str,
    pub country: &'a str,
    pub region: &'a str,
}

/// Labels in one piece, so that passing them on is one copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackedLabels<'a>(#[serde(with = "serde_bytes")] pub &'a [u8]);

impl<'a> PackedLabels<'a> {
    /// What the labels of a slot's own counts begin with.
    pub const NO_CREATIVE: &'static [u8] = b"\n\n\n";

    /// What the labels of a creative's ads begin with.
    pub fn of_creative(campaign: &str, advertiser: &str, creative: &str) -> Vec<u8> {
        [campaign, advertiser, creative, ""].join(BETWEEN_LABELS).into()
    }

    /// A slot's label. `path` is its publisher, its app and its scene.
    pub(crate) fn of_slot(id: &str, path: [&str; 3]) -> String {
        let label = path.iter().fold(id.to_owned(), |label, name| format!("{label}{WITHIN_SLOT}{name}"));
        label.trim_end_matches(WITHIN_SLOT).into()
    }

    #[inline]
    pub fn join(creative: &[u8], [slot, style]: [&str; 2], cohort: &[u8], buffer: &'a mut Vec<u8>) -> PackedLabels<'a> {
        buffer.clear();
        buffer.extend_from_slice(creative);
        buffer.extend_from_slice(slot.as_bytes());
        PackedLabels::end(b"\n\n\n\n", style, cohort, buffer)
    }

    /// `names` are the slot's label, the DSP, its placement and the deal.
    pub fn of_bid(names: [&str; 4], style: &str, cohort: &[u8], buffer: &'a mut Vec<u8>) -> PackedLabels<'a> {
        buffer.clear();
        buffer.extend_from_slice(&PackedLabels::NO_CREATIVE[1..]);
        names
            .into_iter()
            .flat_map(|name| [BETWEEN_LABELS, name])
            .for_each(|part| buffer.extend_from_slice(part.as_bytes()));
        PackedLabels::end(b"\n", style, cohort, buffer)
    }

    #[inline]
    fn end(before_style: &[u8], style: &str, cohort: &[u8], buffer: &'a mut Vec<u8>) -> PackedLabels<'a> {
        if !style.is_empty() {
            buffer.extend_from_slice(before_style);
            buffer.extend_from_slice(style.as_bytes());
        }
        buffer.push(BEFORE_COHORT);
        buffer.extend_from_slice(cohort);
        PackedLabels(buffer)
    }

    /// Those of its slot alone.
    pub fn of_its_slot(self, buffer: &mut Vec<u8>) -> PackedLabels<'_> {
        let slot = str::from_utf8(self.split()[0].0).unwrap_or_default().split(BETWEEN_LABELS).nth(3);
        PackedLabels::join(PackedLabels::NO_CREATIVE, [slot.unwrap_or_default(), ""], &[], buffer)
    }

    /// The ad's own part, and its cohort. Either unpacks by itself.
    pub fn split(self) -> [PackedLabels<'a>; 2] {
        let (ad, cohort) =
            self.0.split_at(self.0.iter().position(|&byte| byte == BEFORE_COHORT).unwrap_or(self.0.len()));
        [ad, cohort].map(PackedLabels)
    }

    pub fn unpack(self) -> Labels<'a> {
        let [mut ad, mut cohort] = self.split().map(|part| {
            let text = str::from_utf8(part.0).unwrap_or_default();
            text.trim_start_matches(char::from(BEFORE_COHORT)).split(['\n'])
        });
        let [campaign, advertiser, creative, slot, dsp, placement, deal, style] =
            std::array::from_fn(|_| ad.next().unwrap_or_default());
        let [os, country, region] = std::array::from_fn(|_| cohort.next().unwrap_or_default());
        let mut path = slot.split(WITHIN_SLOT);
        let [slot, publisher, app, scene] = std::array::from_fn(|_| path.next().unwrap_or_default());
        Labels {
            campaign,
            advertiser,
            creative,
            slot,
            publisher,
            app,
            scene,
            style,
            dsp,
            placement,
            deal,
            os,
            country,
            region,
        }
    }
}

/// A request's first value for each of the [`COHORT_ATTRIBUTES`], as it was written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cohort<'r> {
    pub(crate) values: [&'r str; 3],
    /// The same for values that compare equal.
    pub(crate) digest: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CohortId(u16);

/// The cohorts that a shard has seen lately, each spelt one way.
pub struct Cohorts {
    ids: HashMap<u128, CohortId>,
    packed: Vec<Box<[u8]>>,
}

impl Default for Cohorts {
    fn default() -> Cohorts {
        Cohorts { ids: HashMap::new(), packed: vec![pack([OTHER; 3])] }
    }
}

#[cold]
fn pack(values: [&str; 3]) -> Box<[u8]> {
    let is_label = |text: &String| text.len() <= MAX_COHORT_LABEL_BYTES && !text.contains(char::is_control);
    let labels = values.map(|value| Some(fold(value)).filter(is_label).unwrap_or_else(|| OTHER.into()));
    labels.join(BETWEEN_LABELS).into_bytes().into()
}

impl Cohorts {
    #[inline]
    pub fn id(&mut self, cohort: &Cohort<'_>) -> CohortId {
        match self.ids.get(&cohort.digest) {
            Some(&id) => id,
            None if self.packed.len() > MAX_COHORTS => CohortId(0),
            None => {
                self.packed.push(pack(cohort.values));
                *self.ids.entry(cohort.digest).or_insert(CohortId(self.packed.len() as u16 - 1))
            }
        }
    }

    #[inline]
    pub fn packed(&self, id: CohortId) -> &[u8] {
        &self.packed[usize::from(id.0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cohort_is_spelt_one_way_and_there_are_only_so_many() {
        let (mut cohorts, mut buffer) = (Cohorts::default(), Vec::new());
        let mut labels = |values, digest| {
            let id = cohorts.id(&Cohort { values, digest });
            let creative = PackedLabels::of_creative("c", "A", "r");
            let labels = PackedLabels::join(&creative, ["s", ""], cohorts.packed(id), &mut buffer).unpack();
            [labels.advertiser, labels.slot, labels.os, labels.country, labels.region].join("|")
        };
        assert_eq!(labels([" iOS", "", "WIEN"], 0), "A|s|ios||wien");
        assert_eq!(labels(["a\tb", "x\ny", "r"], 1), "A|s|(other)|(other)|r");
        (2..MAX_COHORTS as u128).for_each(|digest| assert_eq!(labels(["x"; 3], digest), "A|s|x|x|x"));
        assert_eq!(labels(["new"; 3], u128::MAX), "A|s|(other)|(other)|(other)");
        assert_eq!(labels(["ios", "", "Wien"], 0), "A|s|ios||wien");
    }
}
