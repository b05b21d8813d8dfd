//! Where an address is, by a database in MaxMind's format.

use std::net::IpAddr;

use maxminddb::{MaxMindDbError, Reader};
use serde::Deserialize;
use smallvec::SmallVec;

use crate::screen::Position;

pub struct Geo(Reader<Vec<u8>>);

/// Only what we use of a record, since decoding is most of a look-up.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Place<'a> {
    pub country: Coded<'a>,
    /// Largest first.
    pub subdivisions: SmallVec<[Coded<'a>; 2]>,
    pub city: City<'a>,
    location: Location,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Coded<'a> {
    pub iso_code: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct City<'a> {
    pub names: Names<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Names<'a> {
    pub en: &'a str,
}

#[derive(Default, Deserialize)]
struct Location {
    latitude: Option<f64>,
    longitude: Option<f64>,
}

impl Place<'_> {
    /// A record without a city is placed in the middle of its country, which is near nothing.
    pub(super) fn position(&self) -> Option<Position> {
        Position::new(self.location.latitude?, self.location.longitude?).filter(|_| !self.city.names.en.is_empty())
    }
}

impl Geo {
    pub fn new(bytes: Vec<u8>) -> Result<Geo, MaxMindDbError> {
        Reader::from_source(bytes).map(Geo)
    }

    pub(super) fn find(&self, address: IpAddr) -> Option<Place<'_>> {
        self.0.lookup(address.to_canonical()).ok()?.decode().ok()?
    }
}
