//! What follows from the device alone: its experiments' arms, what its user has hidden, and whether it is for testing.

use super::Sources;
use crate::device::DeviceId;
use crate::inventory::experiment::EXPERIMENT;
use crate::notes::{Note, Subject};
use crate::preview::Previewed;
use crate::request::AdRequest;
use crate::screen::device_digest;

/// None of it needs consent: a user who refuses tracking still does not want to see what they have hidden.
pub(super) fn apply<'a>(request: &mut AdRequest<'a>, Sources { root, notes, now, .. }: Sources<'a, '_>) {
    let inventory = &root.inventory;
    request.visitor.hidden.extend(Note::read_all(notes, now).filter_map(|note| match note.subject {
        Subject::Hidden { facet, name } => Some(facet.mark(name)),
        _ => None,
    }));
    let ids = [&request.device.id].into_iter().chain(&request.device.other_ids).filter_map(|id| DeviceId::new(id));
    let debug_devices = &inventory.entrance.debug_devices;
    for digest in ids.filter(|_| inventory.test_devices.len() + debug_devices.len() > 0).map(|id| device_digest(&id)) {
        request.visitor.is_debug |= debug_devices.binary_search(&digest.into()).is_ok();
        let Ok(at) = inventory.test_devices.binary_search_by_key(&digest, |known| known.0.to_native()) else {
            continue;
        };
        let campaigns = inventory.test_devices[at].1.iter().filter_map(|id| root.find_campaign(id));
        request.visitor.previews.extend(campaigns.map(|campaign| Previewed { campaign, creative: None }));
        request.visitor.is_test = true;
    }
    let Some(device) = request.device_id().filter(|_| !inventory.experiments.is_empty()) else { return };
    let given = request.attributes.iter().filter(|given| given.name.eq_ignore_ascii_case(EXPERIMENT));
    let stated = || given.clone().flat_map(|given| request.values_of(given));
    let open = inventory.experiments.iter().filter(|experiment| !stated().any(|arm| experiment.has(arm)));
    let arms = smallvec::SmallVec::<[_; 8]>::from_iter(open.filter_map(|experiment| experiment.arm_of(&device)));
    request.add(EXPERIMENT, arms.into_iter().map(Into::into));
}
