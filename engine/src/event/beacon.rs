//! Events that cost nothing, and may be sampled or lost.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// The order is a stored format, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Beacon {
    Render,
    Viewable,
    VideoStart,
    FirstQuartile,
    Midpoint,
    ThirdQuartile,
    VideoComplete,
    Skip,
    Close,
    Download,
    Install,
}

impl std::str::FromStr for Beacon {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Beacon, Self::Err> {
        Beacon::deserialize(name.into_deserializer())
    }
}

/// The name, as URLs and JSON have it.
impl std::fmt::Display for Beacon {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
