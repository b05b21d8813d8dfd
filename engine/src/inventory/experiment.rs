//! Puts each device in one arm of each experiment.

use rkyv::{Archive, Serialize};

use crate::device::DeviceId;
use crate::names::digest;

/// The attribute that has a request's arms, each as `experiment.arm`.
pub(crate) const EXPERIMENT: &str = "experiment";

#[derive(Clone, Debug, Archive, Serialize)]
pub(crate) struct Experiment {
    /// Folded.
    pub id: String,
    /// Each as the attribute has it, and where its share ends, in millionths.
    pub arms: Vec<(String, u32)>,
}

impl ArchivedExperiment {
    /// The experiment's ID goes into the draw, so a device's arm in one says nothing of its arm in another.
    pub(crate) fn arm_of(&self, device: &DeviceId<'_>) -> Option<&str> {
        let draw = (digest(digest(0, &self.id) as u64, device.as_str()) as u64 % 1_000_000) as u32;
        self.arms.iter().find(|arm| arm.1 > draw).map(|arm| arm.0.as_str())
    }

    pub(crate) fn has(&self, arm: &str) -> bool {
        arm.trim().rsplit_once('.').is_some_and(|(id, _)| crate::fold(id) == self.id)
    }
}
