//! The JSON of `POST /v1/beacons`.

use std::borrow::Cow;

use adshard_engine::event::Beacon;
use adshard_engine::partition::Partition;
use serde::{Deserialize, Serialize};

use crate::event_url;

pub const PATH: &str = "/v1/beacons";

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    beacons: Vec<Sent<'a>>,
}

#[derive(Deserialize)]
pub struct Sent<'a> {
    /// Text, so that a name that we do not know loses only its own beacon.
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow, default)]
    impression_url: Cow<'a, str>,
    #[serde(borrow, default)]
    slot: Cow<'a, str>,
}

#[derive(Default, Serialize)]
pub struct Receipt {
    pub accepted: usize,
    /// Under load.
    pub dropped: usize,
    /// Their positions in the batch.
    pub rejected: Vec<usize>,
}

pub fn read(body: &[u8]) -> Result<Vec<Sent<'_>>, String> {
    let batch: serde_json::Result<Batch<'_>> = serde_json::from_slice(body);
    let shape = r#"{"beacons": [{"event": "render", "impression_url": "…"}]}"#;
    batch.map(|batch| batch.beacons).map_err(|error| format!("{error}; send {shape}"))
}

impl Sent<'_> {
    /// The slot in which the client showed an ad of its own waterfall, if it says so.
    pub fn fallback(&self) -> Option<&str> {
        (self.event == "fallback").then_some(&self.slot)
    }

    /// With its token.
    pub fn read(&self) -> Option<(Beacon, Partition, &str)> {
        let (path, query) = event_url::without_base(&self.impression_url)?.split_once('?')?;
        Some((self.event.parse().ok()?, event_url::read_path(path)?.1, event_url::read_token(query)))
    }
}
