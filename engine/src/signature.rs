//! Signs what we send to a publisher's own servers.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::time::Second;

pub const HEADER: &str = "x-adshard-signature";

/// HMAC-SHA-256 of the parts one after another, in lower-case hex.
pub fn sign(secret: &str, parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("a key may have any length");
    parts.iter().for_each(|part| mac.update(part));
    hex_simd::encode_to_string(mac.finalize().into_bytes(), hex_simd::AsciiCase::Lower)
}

/// The value of `x-adshard-signature` for a body that we send. While a secret is being rotated, it has each one's.
pub fn header<'s>(secrets: impl IntoIterator<Item = &'s str>, now: Second, body: &[u8]) -> String {
    let time = now.0.to_string();
    let signatures = secrets.into_iter().map(|secret| format!(",v1={}", sign(secret, &[time.as_bytes(), b".", body])));
    format!("t={time}{}", String::from_iter(signatures))
}

#[cfg(test)]
mod tests {
    /// The second case of RFC 4231.
    #[test]
    fn it_gives_the_published_value() {
        let signature = super::sign("Jefe", &[b"what do ya want ", b"for nothing?"]);
        assert_eq!(signature, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    }
}
