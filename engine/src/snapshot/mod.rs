//! A compiled catalog: immutable, validated once, and read in place.

mod campaigns;
mod compile;
pub mod layout;
mod overlay;

use std::sync::Arc;

use rkyv::rancor;

pub use compile::{Compiled, compile};

use crate::creative::client_macros::Dictionary;
use crate::exchange::words::Words;
use crate::inventory::style::Style;
use crate::time::Calendar;
use layout::ArchivedRoot;

/// Changes whenever the layout or the meaning of a digest does.
pub const FORMAT_VERSION: u32 = 5;
/// Bit rows are read a cache line at a time.
pub const ALIGNMENT: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("its contents are not laid out as a snapshot: {0}")]
pub struct InvalidSnapshot(String);

#[derive(Clone)]
pub struct Snapshot {
    bytes: bytes::Bytes,
    calendar: Calendar,
    /// By filter.
    words: Arc<[Option<Words>]>,
    /// By DSP.
    client_macros: Arc<[Option<Dictionary>]>,
    /// As the check has them, so that it fits ads as a decision does.
    styles: Vec<Style>,
    overlay: Option<Arc<overlay::Overlay>>,
}

impl Snapshot {
    /// Validates the bytes, which must be aligned to [`ALIGNMENT`].
    pub fn new(bytes: bytes::Bytes) -> Result<Snapshot, InvalidSnapshot> {
        let root = rkyv::access::<ArchivedRoot, rancor::Error>(&bytes).map_err(|e| InvalidSnapshot(e.to_string()))?;
        let calendar = Calendar::named(&root.timezone).ok_or(InvalidSnapshot("unknown time zone".into()))?;
        let words = root
            .exchange
            .filters
            .iter()
            .map(|filter| Words::new(filter.words.iter().map(|word| word.as_str())))
            .collect();
        let rewrites =
            root.exchange.dsps.iter().map(|dsp| dsp.client_macros.iter().map(|it| (it.0.as_str(), it.1.as_str())));
        let client_macros = rewrites.map(Dictionary::new).collect();
        let styles = rkyv::deserialize::<_, rancor::Error>(&root.inventory.styles)
            .map_err(|e| InvalidSnapshot(e.to_string()))?;
        Ok(Snapshot { bytes, calendar, words, client_macros, styles, overlay: None })
    }

    pub fn bytes(&self) -> &bytes::Bytes {
        &self.bytes
    }

    /// The same, read from other memory.
    pub fn with_copy(&self, copy: bytes::Bytes) -> Snapshot {
        assert!(copy == self.bytes && copy.as_ptr().addr().is_multiple_of(ALIGNMENT), "it is a copy, and aligned");
        Snapshot { bytes: copy, ..self.clone() }
    }

    #[inline]
    #[expect(unsafe_code)]
    pub fn root(&self) -> &ArchivedRoot {
        // SAFETY: `new` validated these bytes, and `Bytes` neither moves nor changes them.
        unsafe { rkyv::access_unchecked(&self.bytes) }
    }

    pub(crate) fn words(&self, filter: usize) -> Option<&Words> {
        self.words[filter].as_ref()
    }

    pub fn client_macros(&self, dsp: usize) -> Option<&Dictionary> {
        self.client_macros[dsp].as_ref()
    }

    pub fn style(&self, position: u16) -> &Style {
        &self.styles[usize::from(position)]
    }

    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }
}

impl From<Compiled> for Snapshot {
    fn from(compiled: Compiled) -> Snapshot {
        Snapshot::new(bytes::Bytes::from_owner(compiled)).expect("what was just compiled is valid")
    }
}
