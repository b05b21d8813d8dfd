//! Signs what we send to a publisher's own servers.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// HMAC-SHA-256 of the parts one after another, in lower-case hex.
pub fn sign(secret: &str, parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("a key may have any length");
    parts.iter().for_each(|part| mac.update(part));
    hex_simd::encode_to_string(mac.finalize().into_bytes(), hex_simd::AsciiCase::Lower)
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
