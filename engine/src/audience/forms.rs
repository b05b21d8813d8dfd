//! The forms that a list's IDs come in, and the keys under which a request's ID may be in a list.
//!
//! Every entry of a list is keyed as if it were a device ID. So a raw ID that only looks like a digest still matches.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::device::{DeviceId, Salt, UserKey};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forms {
    pub raw: bool,
    pub md5: bool,
    pub sha256: bool,
}

impl Forms {
    #[inline]
    pub fn of(entry: &str) -> Forms {
        let is_hex =
            matches!(entry.len(), 32 | 64) && entry.bytes().fold(true, |all, byte| all & byte.is_ascii_hexdigit());
        Forms { raw: !is_hex, md5: is_hex && entry.len() == 32, sha256: is_hex && entry.len() == 64 }
    }

    #[inline]
    pub fn with(self, other: Forms) -> Forms {
        Forms { raw: self.raw | other.raw, md5: self.md5 | other.md5, sha256: self.sha256 | other.sha256 }
    }

    /// Whether one device has the same key in both.
    pub fn compares_with(self, other: Forms) -> bool {
        self == other || [self, other].contains(&Forms::default())
    }

    pub fn has_digests(self) -> bool {
        self.md5 || self.sha256
    }

    /// Calls `each` with the keys of the ID's digests: of its lower case, its upper case, and as it was written.
    pub fn digest_keys(self, written: &str, salt: &Salt, mut each: impl FnMut(UserKey)) {
        if !self.has_digests() {
            return;
        }
        let written = written.trim_ascii();
        let (lower, upper) = (written.to_ascii_lowercase(), written.to_ascii_uppercase());
        let spellings = [
            Some(&*lower),
            Some(&*upper).filter(|&upper| upper != lower),
            Some(written).filter(|&id| id != lower && id != upper),
        ];
        let mut key = |digest: &[u8]| {
            let mut hex = [0; 64];
            let hex = hex_simd::encode_as_str(digest, hex_simd::Out::from_slice(&mut hex), hex_simd::AsciiCase::Lower);
            DeviceId::new(hex).into_iter().for_each(|id| each(id.key(salt)));
        };
        for spelling in spellings.into_iter().flatten() {
            self.md5.then(|| key(&Md5::digest(spelling)));
            self.sha256.then(|| key(&Sha256::digest(spelling)));
        }
    }
}

/// Such as "raw and MD5".
impl std::fmt::Display for Forms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = [(self.raw, "raw"), (self.md5, "MD5"), (self.sha256, "SHA-256")];
        f.write_str(&Vec::from_iter(names.into_iter().filter_map(|(has, name)| has.then_some(name))).join(" and "))
    }
}
