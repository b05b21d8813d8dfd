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
    DownloadComplete,
    DownloadFailed,
    DeepLinkOpened,
    DeepLinkFailed,
    MiniProgramOpened,
    MiniProgramFailed,
    LandingLoaded,
    LandingFailed,
    /// Of a slot: the client showed an ad from its own waterfall.
    Fallback,
    /// These two are counted by their own URLs.
    Hide,
    Reward,
}

impl Beacon {
    /// Those that clients send for an ad.
    pub const SENT: [Beacon; 19] = {
        use Beacon::*;
        [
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
            DownloadComplete,
            DownloadFailed,
            DeepLinkOpened,
            DeepLinkFailed,
            MiniProgramOpened,
            MiniProgramFailed,
            LandingLoaded,
            LandingFailed,
        ]
    };
}

impl std::str::FromStr for Beacon {
    type Err = ();

    /// Of those that clients send for an ad.
    fn from_str(name: &str) -> Result<Beacon, ()> {
        let read: Result<_, serde::de::value::Error> = Beacon::deserialize(name.into_deserializer());
        read.ok().filter(|beacon| Beacon::SENT.contains(beacon)).ok_or(())
    }
}

/// The name, as URLs and JSON have it.
impl std::fmt::Display for Beacon {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
