//! The URLs of an ad's events: `BASE/v1/KIND/PARTITION?token=TOKEN`. A beacon's has its impression's token.
//!
//! The partition is in the clear, so that a load balancer or a shard can route the event without a key.

use adshard_engine::event::{Beacon, EventKind, Purpose};
use adshard_engine::partition::Partition;

const PREFIX: &str = "/v1/";
const PARAMETER: &str = "token=";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Event(EventKind),
    Beacon(Beacon),
    Feedback,
    Reward,
}

const NAMED: [(&str, Kind); 4] = [
    ("impression", Kind::Event(EventKind::Impression)),
    ("click", Kind::Event(EventKind::Click)),
    ("feedback", Kind::Feedback),
    ("reward", Kind::Reward),
];

impl Kind {
    /// That of its token. A beacon has its impression's.
    #[inline]
    pub fn purpose(self, partition: Partition) -> Purpose {
        match self {
            Kind::Event(kind) => Purpose::Event(kind, partition),
            Kind::Beacon(_) => Purpose::Event(EventKind::Impression, partition),
            Kind::Feedback => Purpose::Feedback(partition),
            Kind::Reward => Purpose::Reward(partition),
        }
    }
}

/// Appends all of the URL but its token. A beacon's is made from its impression's.
#[inline]
pub fn write_up_to_token(out: &mut Vec<u8>, base: &str, kind: Kind, partition: Partition) {
    let (name, mut digits) = (NAMED.iter().find(|named| named.1 == kind).unwrap_or(&NAMED[0]).0, itoa::Buffer::new());
    for part in [base, PREFIX, name, "/", digits.format(partition.number()), "?", PARAMETER] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// What the path of an event URL names.
pub fn read_path(path: &str) -> Option<(Kind, Partition)> {
    let (name, number) = path.strip_prefix(PREFIX)?.split_once('/')?;
    let named = NAMED.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind);
    let kind = named.or_else(|| name.parse().ok().map(Kind::Beacon))?;
    Some((kind, Partition::new(number.parse().ok()?)?))
}

/// The value after `start`, which ends in `=`. A script may have joined parameters on with a second `?`.
#[inline]
pub fn parameter<'q>(query: &'q str, start: &str) -> Option<&'q str> {
    query.split(['&', '?']).find_map(|parameter| parameter.strip_prefix(start))
}

/// Empty if there is none.
pub fn read_token(query: &str) -> &str {
    parameter(query, PARAMETER).unwrap_or_default()
}

/// An event URL's path and query, whatever its base.
pub fn without_base(url: &str) -> Option<&str> {
    url.rfind(PREFIX).map(|start| &url[start..])
}

pub(crate) fn of_beacon(impression_url: &str, beacon: Beacon) -> String {
    let (base, rest) = impression_url.rsplit_once(&[PREFIX, EventKind::Impression.name()].concat()).unwrap_or_default();
    format!("{base}{PREFIX}{beacon}{rest}")
}
