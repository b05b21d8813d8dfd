//! Block and allow lists, of a campaign or of the whole catalog.

use std::net::IpAddr;

use rkyv::{Archive, Serialize};

use crate::device::DeviceId;
use crate::names::digest;
use crate::reason::Reason;
use crate::request::Visitor;

const EARTH_RADIUS_METRES: f64 = 6_371_000.0;

/// In degrees.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize)]
pub struct Position {
    pub latitude: f64,
    pub longitude: f64,
}

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Circle {
    pub centre: Position,
    pub metres: f64,
}

/// Each is sorted, and ranges do not overlap.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Screen {
    pub devices: Vec<u128>,
    /// Positions among the catalog's audiences.
    pub lists: Vec<u32>,
    /// The first and last address of each range, with IPv4 mapped into IPv6.
    pub addresses: Vec<[u128; 2]>,
    pub channels: Vec<u128>,
    pub circles: Vec<Circle>,
}

/// What must be known about a visitor before an ad is served, besides its targeting.
#[derive(Clone, Debug, Default, Archive, Serialize)]
pub struct Guard {
    pub block: Screen,
    pub allow: Screen,
    /// The lists that its targeting excludes. Not knowing who is on one is not the same as no one being on it.
    pub excluded: Vec<u32>,
}

pub(crate) fn device_digest(id: &DeviceId<'_>) -> u128 {
    digest(0, id.as_str())
}

pub(crate) fn address_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Position {
    /// A device that has none often says 0, 0.
    pub fn of_device([latitude, longitude]: [Option<f64>; 2]) -> Option<Position> {
        latitude
            .zip(longitude)
            .filter(|&both| both != (0.0, 0.0))
            .and_then(|(latitude, longitude)| Position::new(latitude, longitude))
    }

    pub fn new(latitude: f64, longitude: f64) -> Option<Position> {
        (latitude.abs() <= 90.0 && longitude.abs() <= 180.0).then_some(Position { latitude, longitude })
    }
}

impl ArchivedCircle {
    /// Along a great circle.
    fn has(&self, position: Position) -> bool {
        let (ours, theirs) = (self.centre.latitude.to_native().to_radians(), position.latitude.to_radians());
        if (ours - theirs).abs() * EARTH_RADIUS_METRES > self.metres.to_native() {
            return false;
        }
        let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
        let across = haversine((self.centre.longitude.to_native() - position.longitude).to_radians());
        2.0 * EARTH_RADIUS_METRES
            * (haversine(ours - theirs) + ours.cos() * theirs.cos() * across).sqrt().min(1.0).asin()
            <= self.metres.to_native()
    }
}

impl Screen {
    pub(crate) fn is_empty(&self) -> bool {
        self.devices.is_empty()
            && self.lists.is_empty()
            && self.addresses.is_empty()
            && self.channels.is_empty()
            && self.circles.is_empty()
    }
}

impl ArchivedScreen {
    /// For each of device, address, channel and position that it names: whether the visitor is among those.
    fn matches(&self, visitor: &Visitor<'_>, may_identify: bool) -> [Option<bool>; 4] {
        let any = |sorted: &[rkyv::rend::u128_le], digests: &[u128]| {
            digests.iter().any(|&digest| sorted.binary_search(&digest.into()).is_ok())
        };
        let has_address = |address: u128| {
            let after = self.addresses.partition_point(|[first, _]| *first <= address);
            after > 0 && self.addresses[after - 1][1] >= address
        };
        let is_listed = visitor.lists.iter().any(|&list| self.lists.binary_search(&list.into()).is_ok());
        [
            (!self.devices.is_empty() || !self.lists.is_empty())
                .then(|| may_identify && (is_listed || any(&self.devices, &visitor.devices))),
            (!self.addresses.is_empty())
                .then(|| visitor.addresses.into_iter().flatten().map(address_number).any(has_address)),
            (!self.channels.is_empty()).then(|| any(&self.channels, &visitor.channels)),
            (!self.circles.is_empty()).then(|| {
                visitor.position.is_some_and(|position| self.circles.iter().any(|circle| circle.has(position)))
            }),
        ]
    }
}

impl ArchivedGuard {
    pub(crate) fn admit(&self, visitor: &Visitor<'_>) -> Result<(), Reason> {
        let is_unknown = |list: &rkyv::rend::u32_le| visitor.unavailable.get(list.to_native() as usize) == Some(&true);
        if visitor.is_refused && !self.excluded.is_empty() {
            return Err(Reason::NoConsent);
        }
        if self.excluded.iter().chain(self.block.lists.iter()).any(is_unknown) {
            return Err(Reason::AudienceUnavailable);
        }
        if !visitor.is_screened {
            return Ok(());
        }
        // Blocking protects the publisher, and needs no consent. Being allowed by a list is being targeted by it.
        if self.block.matches(visitor, true).contains(&Some(true)) {
            return Err(Reason::Blocked);
        }
        let allowed = self.allow.matches(visitor, !visitor.is_refused);
        if allowed.contains(&Some(false)) { Err(Reason::NotAllowed) } else { Ok(()) }
    }
}
