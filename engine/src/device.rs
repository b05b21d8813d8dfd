//! Device IDs, and the keys that stand for them in user state.

use std::borrow::Cow;

use siphasher::sip128::SipHasher13;

use crate::partition::Partition;

pub const MAX_DEVICE_ID_BYTES: usize = 256;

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

    pub fn user(&self, salt: &Salt) -> User {
        let hash = SipHasher13::new_with_key(&salt.0).hash(self.0.as_bytes()).as_bytes();
        User { partition: self.partition(), key: UserKey(std::array::from_fn(|at| hash[at])) }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct UserKey(#[serde(with = "serde_bytes")] pub [u8; UserKey::BYTES]);

impl UserKey {
    pub const BYTES: usize = 12;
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
