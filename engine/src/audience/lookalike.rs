//! Finds the devices whose tags are most like those of a seed list.
//!
//! A tag's score is the log of how much more common it is in the seed than among all who have a profile. A device's
//! is the sum over its tags, by their weights.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::convert::Infallible;

use hashbrown::HashMap;

use super::algebra::Operand;
use super::{Profiles, StoredTag};
use crate::device::UserKey;
use crate::dictionary::merge;
use crate::time::Second;

/// The seed is taken to have this many more members, who are average. So a tag that few have says little.
const SMOOTHING: f64 = 10.0;

/// It takes a device, 1 if that is in the seed and otherwise 0, and its tags' numbers and weights.
type Visit<'v> = &'v mut dyn FnMut(UserKey, usize, &[(usize, f64)]);

#[derive(Debug, thiserror::Error)]
#[error("no device of `{0}` has a profile under the same form of ID; import profiles for them first")]
pub struct NoProfiles(String);

/// At most `size` that are not in the seed and are more like it than the average is, in the order of their keys.
pub fn expand(seed: &Operand<'_>, all: &[&Profiles], size: usize, now: Second) -> Result<Vec<UserKey>, NoProfiles> {
    let all =
        Vec::from_iter(all.iter().copied().filter(|profiles| profiles.main_forms.compares_with(seed.main_forms())));
    // One numbering for the tags of all files.
    let mut known = HashMap::new();
    let mut number = |tag| {
        let next = known.len();
        *known.entry(tag).or_insert(next)
    };
    let numbers = Vec::from_iter(all.iter().map(|profiles| Vec::from_iter(profiles.tags.iter().map(&mut number))));
    let for_each_device = |visit: Visit<'_>| {
        let (mut members, mut tags) = (seed.members().peekable(), Vec::new());
        let Ok(()) =
            merge::<_, Infallible>(all.iter().map(|profiles| profiles.dictionary.iter()), |key, found| {
                while members.next_if(|&member| member < key).is_some() {}
                tags.clear();
                for &(file, payload) in found {
                    let live = StoredTag::read_all(payload).filter(|tag| tag.until > now);
                    tags.extend(live.filter_map(|tag| {
                        Some((*numbers[file].get(tag.number as usize)?, f64::from(tag.weight) / 100.0))
                    }));
                }
                visit(key, usize::from(members.peek() == Some(&key)), &tags);
                Ok(())
            });
    };

    // Outside the seed, and in it.
    let (mut devices, mut weights) = ([0.0; 2], vec![[0.0; 2]; known.len()]);
    for_each_device(&mut |_, side, tags| {
        devices[side] += 1.0;
        tags.iter().for_each(|&(tag, weight)| weights[tag][side] += weight);
    });
    if devices[1] == 0.0 {
        return Err(NoProfiles(seed.id.into()));
    }
    let score = |&[outside, inside]: &[f64; 2]| {
        let overall = (outside + inside) / (devices[0] + devices[1]);
        ((inside + SMOOTHING * overall) / (devices[1] + SMOOTHING) / overall).ln()
    };
    let (scores, mut best) = (Vec::from_iter(weights.iter().map(score)), BinaryHeap::new());
    for_each_device(&mut |key, side, tags| {
        let score = tags.iter().map(|&(tag, weight)| scores[tag] * weight).sum::<f64>() as f32;
        if side == 0 && score > 0.0 {
            // Positive floats sort as their bits do.
            best.push(Reverse((score.to_bits(), key)));
            (best.len() > size).then(|| best.pop());
        }
    });
    let mut keys = Vec::from_iter(best.into_iter().map(|Reverse((_, key))| key));
    keys.sort_unstable();
    Ok(keys)
}
