//! Device IDs, and the keys that stand for them in user state.

use std::borrow::Cow;

use siphasher::sip128::SipHasher13;

use crate::partition::Partition;

pub const MAX_DEVICE_ID_BYTES: usize = 256;

/// Words for nothing, the ID that many old Android devices share, and the MD5 and SHA-256 of nothing and of a zero UUID.
const JUNK: [&str; 16] = [
    "null",
    "(null)",
    "nil",
    "none",
    "nan",
    "n/a",
    "#n/a",
    "-",
    "-1",
    "unknown",
    "undefined",
    "9774d56d682e549c",
    "d41d8cd98f00b204e9800998ecf8427e",
    "9f89c84a559f573636a47ff8daed0d33",
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "12b9377cbe7e5c94e8a70d9d23929523d14afa954793130f8a3959c7b849aca8",
];

/// A usable device ID: trimmed, and lower-cased as ASCII.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceId<'a>(Cow<'a, str>);

impl<'a> DeviceId<'a> {
    /// `None` for an ID that names no one: an empty one, or the zeros that devices send when tracking is refused.
    pub fn new(written: &'a str) -> Option<DeviceId<'a>> {
        let id = written.trim_ascii();
        if id.is_empty() || id.starts_with('0') && id.bytes().all(|byte| matches!(byte, b'0' | b'-' | b':')) {
            return None;
        }
        // `fold` has no early exit, so it vectorises.
        let has_upper_case = id.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase());
        Some(DeviceId(if has_upper_case { id.to_ascii_lowercase().into() } else { id.into() }))
    }

    /// What HAProxy computes with `lower,crc32,mod(4096)`.
    pub fn partition(&self) -> Partition {
        Partition::of_hash(crc32fast::hash(self.0.as_bytes()))
    }

    /// Like [`DeviceId::new`], but also `None` for what many devices send in place of an ID.
    pub fn linkable(written: &'a str) -> Option<DeviceId<'a>> {
        DeviceId::new(written).filter(|id| !id.is_junk())
    }

    #[inline]
    pub fn is_junk(&self) -> bool {
        JUNK.contains(&&*self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[inline]
    pub fn key(&self, salt: &Salt) -> UserKey {
        let hash = SipHasher13::new_with_key(&salt.0).hash(self.0.as_bytes()).as_bytes();
        UserKey(std::array::from_fn(|at| hash[at]))
    }

    pub fn user(&self, salt: &Salt) -> User {
        User { partition: self.partition(), key: self.key(salt) }
    }
}

/// Whom a device ID names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct User {
    pub partition: Partition,
    pub key: UserKey,
}

/// The secret that user keys are hashed with, so that no one can choose IDs that collide.
#[derive(Clone, Copy)]
pub struct Salt(pub [u8; 16]);

/// 96 bits of a salted hash of a device ID.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct UserKey(#[serde(with = "serde_bytes")] pub [u8; UserKey::BYTES]);

impl UserKey {
    pub const BYTES: usize = 12;

    /// In the order of its bytes.
    #[inline]
    pub fn number(&self) -> u128 {
        let (high, low) = self.0.split_at(8);
        let (high, low) = (high.try_into().unwrap_or_default(), low.try_into().unwrap_or_default());
        u128::from(u64::from_be_bytes(high)) << 32 | u128::from(u32::from_be_bytes(low))
    }
}

/// By number, which is far quicker than comparing bytes.
impl Ord for UserKey {
    #[inline]
    fn cmp(&self, other: &UserKey) -> std::cmp::Ordering {
        self.number().cmp(&other.number())
    }
}

impl PartialOrd for UserKey {
    #[inline]
    fn partial_cmp(&self, other: &UserKey) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// In hex. This is all that logs and exports show of a device.
impl std::fmt::Display for UserKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_partition_is_the_crc32_of_the_trimmed_lower_case_id() {
        // CRC-32's published check value is 0xCBF43926.
        assert_eq!(DeviceId::new(" 123456789\n").unwrap().partition().number(), 0x926);
        assert_eq!(DeviceId::new("AB-cd"), DeviceId::new("ab-CD "));
    }

    #[test]
    fn empty_and_all_zero_ids_name_no_one() {
        for id in ["", "  ", "0", "00000000-0000-0000-0000-000000000000"] {
            assert_eq!(DeviceId::new(id), None);
        }
    }
}
