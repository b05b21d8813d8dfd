//! The URLs of an ad's events: `BASE/v1/KIND/PARTITION?token=TOKEN`. A beacon's has its impression's token.
//!
//! The partition is in the clear, so that a load balancer or a shard can route the event without a key.

use adshard_engine::event::{Beacon, EventKind};
use adshard_engine::partition::Partition;

const PREFIX: &str = "/v1/";
const PARAMETER: &str = "token=";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Event(EventKind),
    Beacon(Beacon),
}

/// Appends all of the URL but its token.
pub fn write_up_to_token(out: &mut Vec<u8>, base: &str, kind: EventKind, partition: Partition) {
    let mut digits = itoa::Buffer::new();
    for part in [base, PREFIX, kind.name(), "/", digits.format(partition.number()), "?", PARAMETER] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// What the path of an event URL names.
pub fn read_path(path: &str) -> Option<(Kind, Partition)> {
    let (name, number) = path.strip_prefix(PREFIX)?.split_once('/')?;
    let event = EventKind::ALL.into_iter().find(|kind| kind.name() == name);
    let kind = event.map(Kind::Event).or_else(|| name.parse().ok().map(Kind::Beacon))?;
    Some((kind, Partition::new(number.parse().ok()?)?))
}

/// Empty if there is none. Other parameters are ignored, also ones that a script joined on with a second `?`.
pub fn read_token(query: Option<&str>) -> &str {
    let mut parameters = query.unwrap_or_default().split(['&', '?']);
    parameters.find_map(|parameter| parameter.strip_prefix(PARAMETER)).unwrap_or_default()
}

/// An event URL's path and query, whatever its base.
pub fn without_base(url: &str) -> Option<&str> {
    url.rfind(PREFIX).map(|start| &url[start..])
}

pub(crate) fn of_beacon(impression_url: &str, beacon: Beacon) -> String {
    let (base, rest) = impression_url.rsplit_once(&[PREFIX, EventKind::Impression.name()].concat()).unwrap_or_default();
    format!("{base}{PREFIX}{beacon}{rest}")
}
