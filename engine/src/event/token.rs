//! The sealed parts of URLs.
//!
//! A token is base64url of: format version, key ID, nonce, its contents encrypted with AEGIS-128L, and its tag.
//! The version, key ID and purpose are authenticated too, so a token works at one address only.

use aegis::aegis128l::Aegis128L;
use base64_simd::URL_SAFE_NO_PAD;
use rand::Rng;

use super::EventKind;
use crate::partition::Partition;

const FORMAT_VERSION: u8 = 3;
/// Nonces are random: a counter would tell every reader how many ads the publisher serves.
const NONCE_BYTES: usize = 16;
const HEADER_BYTES: usize = 2 + NONCE_BYTES;
const TAG_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct SealingKey {
    pub id: u8,
    pub secret: [u8; 16],
}

/// The keys that open tokens. The last one seals new ones.
#[derive(Clone)]
pub struct Keyring {
    keys: Vec<SealingKey>,
}

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// It holds [`Claims`](super::Claims).
    Event(EventKind, Partition),
    /// It holds a [`Touch`](crate::attribution::Touch).
    ClickId(Partition),
    /// It names the advertiser whose conversions it may report.
    Postback,
    /// These two hold claims.
    Feedback(Partition),
    Reward(Partition),
    /// It holds a [`Preview`](crate::preview::Preview).
    Preview,
    /// It holds a [`Standby`](crate::preload::Standby).
    Standby,
}

/// Memory that one token after another is sealed or opened in.
#[derive(Default)]
pub struct Token(Vec<u8>);

impl Purpose {
    fn context(self, key: &SealingKey) -> [u8; 5] {
        let (purpose, partition) = match self {
            Purpose::Event(kind, partition) => (kind as u8, partition.number()),
            Purpose::ClickId(partition) => (2, partition.number()),
            Purpose::Postback => (3, 0),
            Purpose::Feedback(partition) => (4, partition.number()),
            Purpose::Reward(partition) => (5, partition.number()),
            Purpose::Preview => (6, 0),
            Purpose::Standby => (7, 0),
        };
        let [low, high] = partition.to_le_bytes();
        [FORMAT_VERSION, key.id, low, high, purpose]
    }
}

impl Keyring {
    pub fn new(keys: Vec<SealingKey>) -> Option<Keyring> {
        (!keys.is_empty()).then_some(Keyring { keys })
    }
}

impl Token {
    /// Appends to `out` the token of what `write` appends.
    #[inline]
    pub fn seal(
        &mut self,
        keys: &Keyring,
        purpose: Purpose,
        write: impl FnOnce(&mut Vec<u8>),
        rng: &mut impl Rng,
        out: &mut Vec<u8>,
    ) {
        let key = keys.keys.last().expect("a keyring has a key");
        let mut nonce = [0; NONCE_BYTES];
        rng.fill_bytes(&mut nonce);
        let bytes = &mut self.0;
        bytes.clear();
        bytes.extend_from_slice(&[FORMAT_VERSION, key.id]);
        bytes.extend_from_slice(&nonce);
        write(bytes);
        let cipher = Aegis128L::<TAG_BYTES>::new(&key.secret, &nonce);
        let tag = cipher.encrypt_in_place(&mut bytes[HEADER_BYTES..], &purpose.context(key));
        bytes.extend_from_slice(&tag);
        URL_SAFE_NO_PAD.encode_append(bytes, out);
    }

    /// `None` unless we sealed `text`, for this purpose.
    pub fn open(&mut self, keys: &Keyring, purpose: Purpose, text: &str) -> Option<&[u8]> {
        self.0.clear();
        URL_SAFE_NO_PAD.decode_append(text, &mut self.0).ok()?;
        let (&mut [FORMAT_VERSION, key_id, nonce @ ..], rest) = self.0.split_first_chunk_mut::<HEADER_BYTES>()? else {
            return None;
        };
        let (sealed, tag) = rest.split_last_chunk_mut::<TAG_BYTES>()?;
        let key = keys.keys.iter().find(|key| key.id == key_id)?;
        Aegis128L::new(&key.secret, &nonce).decrypt_in_place(sealed, tag, &purpose.context(key)).ok()?;
        Some(sealed)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    fn keyring(keys: &[(u8, u8)]) -> Keyring {
        Keyring::new(keys.iter().map(|&(id, byte)| SealingKey { id, secret: [byte; 16] }).collect()).unwrap()
    }

    #[test]
    fn a_token_opens_only_unaltered_at_its_own_address_and_with_its_key() {
        let ([here, there], keys) = ([9, 8].map(|number| Partition::new(number).unwrap()), keyring(&[(1, 1)]));
        let purpose = Purpose::Event(EventKind::Click, here);
        for contents in [&b"abc"[..], b"abcd", b"abcde"] {
            let (mut token, mut text) = (Token::default(), Vec::new());
            token.seal(&keys, purpose, |out| out.extend(contents), &mut StdRng::seed_from_u64(1), &mut text);
            let text = String::from_utf8(text).unwrap();

            assert_eq!(token.open(&keyring(&[(1, 1), (2, 2)]), purpose, &text), Some(contents));
            assert_eq!(token.open(&keyring(&[(1, 2)]), purpose, &text), None);
            let events = [Purpose::Event(EventKind::Impression, here), Purpose::Event(EventKind::Click, there)];
            for other in events.into_iter().chain([Purpose::ClickId(here), Purpose::Postback]) {
                assert_eq!(token.open(&keys, other, &text), None);
            }
            for at in 0..text.len() {
                assert_eq!(token.open(&keys, purpose, &text[..at]), None);
                for other in ('0'..='z').filter(|&other| !text[at..].starts_with(other)) {
                    assert_eq!(token.open(&keys, purpose, &format!("{}{other}{}", &text[..at], &text[at + 1..])), None);
                }
            }
        }
    }
}
