//! An ad request, whatever wire format it came in.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use crate::device::DeviceId;

/// A usual one fits inline: the allocator hands out memory in rotation, so what it gives is seldom in the cache.
#[derive(Debug, Default)]
pub struct AdRequest<'a> {
    pub device_id: Cow<'a, str>,
    pub attributes: SmallVec<[RequestAttribute<'a>; 16]>,
    /// The values of all attributes, as written.
    pub values: SmallVec<[Cow<'a, str>; 48]>,
    pub slots: SmallVec<[SlotRequest<'a>; 4]>,
}

#[derive(Debug)]
pub struct RequestAttribute<'a> {
    pub name: Cow<'a, str>,
    /// Its part of [`AdRequest::values`], or `None` if it was neither a value nor a list of values.
    pub values: Option<Range<usize>>,
}

#[derive(Debug)]
pub struct SlotRequest<'a> {
    pub id: Cow<'a, str>,
    pub count: u32,
}

impl<'a> AdRequest<'a> {
    #[inline]
    pub fn values_of(&self, attribute: &RequestAttribute<'_>) -> &[Cow<'a, str>] {
        &self.values[attribute.values.clone().unwrap_or_default()]
    }

    pub fn device(&self) -> Option<DeviceId<'_>> {
        DeviceId::new(&self.device_id)
    }
}
