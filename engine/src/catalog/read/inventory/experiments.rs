//! Reads experiments and their arms.

use super::super::reader::{Fields, Reader};
use super::super::scalar;
use crate::catalog::document::Value;
use crate::inventory::experiment::Experiment;
use crate::names::fold;

const MAX_EXPERIMENTS: usize = 64;
const WHOLE: u32 = 1_000_000;

pub(in super::super) fn read(reader: &mut Reader<'_>, catalog: Fields<'_>) -> Vec<Experiment> {
    if let Some(node) = catalog.list("experiments").nth(MAX_EXPERIMENTS) {
        reader.faults.error(node.at, format!("there may be {MAX_EXPERIMENTS} experiments; remove some"));
    }
    reader.objects(catalog.list("experiments"), ("experiment", &["id", "arms"]), |reader, id, fields| {
        let (node, count) = (reader.present(fields, "arms")?, fields.list("arms").count() as u32);
        let shares = match &node.value {
            Value::Map(members) => Vec::from_iter(members.iter().filter_map(|member| {
                Some((&*member.key, reader.scalar(&member.node, &member.key, scalar::millionths(0))?))
            })),
            _ => Vec::from_iter(fields.list("arms").zip(0..).filter_map(|(node, nth)| {
                Some((reader.scalar(node, "arms", scalar::id)?, WHOLE / count + u32::from(nth < WHOLE % count)))
            })),
        };
        let (mut arms, mut end) = (Vec::<(String, u32)>::new(), 0_u32);
        for (name, share) in shares {
            let arm = fold(&format!("{id}.{name}"));
            if name.contains('.') || arms.iter().any(|(known, _)| *known == arm) {
                reader.faults.error(node.at, format!("arm `{name}` has a dot, or is given twice; rename it"));
            }
            end = end.saturating_add(share);
            arms.push((arm, end));
        }
        if end > WHOLE || arms.is_empty() {
            reader.faults.error(node.at, "there must be arms, with shares of up to 100% in all; correct them".into());
        }
        Some(Experiment { id: fold(id), arms })
    })
}
