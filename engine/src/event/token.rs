//! The sealed part of an event URL, which carries all that is needed to count the event without a catalog.
//!
//! A token is base64url of: format version, key ID, nonce, the claims encrypted with AEGIS-128L, and its tag.
//! The version, key ID, partition and kind of event are authenticated too, so a token works at one address only.

use aegis::aegis128l::Aegis128L;
use base64_simd::URL_SAFE_NO_PAD;
use bytes::{Buf, BufMut};
use rand::Rng;

use super::{AdId, Epoch, EventKind, PackedLabels};
use crate::budget::Limit;
use crate::device::UserKey;
use crate::frequency::Cap;
use crate::partition::Partition;
use crate::time::{Day, Second};

const FORMAT_VERSION: u8 = 1;
/// Nonces are random: a counter would tell every reader how many ads the publisher serves.
const NONCE_BYTES: usize = 16;
const HEADER_BYTES: usize = 2 + NONCE_BYTES;
const TAG_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct SealingKey {
    pub id: u8,
    pub secret: [u8; 16],
}

/// What a token says about a served ad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claims<'a> {
    pub ad: AdId,
    /// The first second at which its events no longer count.
    pub expires: Second,
    pub held_until: Second,
    /// The user, and the caps that the event counts against.
    pub counted: Option<(UserKey, &'a [Cap])>,
    pub labels: PackedLabels<'a>,
    /// What the event costs, in billionths.
    pub price: u64,
    /// The budgets and goals that it counts towards, as they were on the day that the ad was served.
    pub limits: &'a [Limit],
    pub served: Day,
    /// Where a click goes. Empty for an impression.
    pub redirect: &'a str,
}

/// The keys that open tokens. The last one seals new ones.
#[derive(Clone)]
pub struct Keyring {
    keys: Vec<SealingKey>,
}

/// Memory that one token after another is sealed or opened in.
#[derive(Default)]
pub struct Token(Vec<u8>);

fn context(key: &SealingKey, partition: Partition, kind: EventKind) -> [u8; 5] {
    let [low, high] = partition.number().to_le_bytes();
    [FORMAT_VERSION, key.id, low, high, kind as u8]
}

impl Keyring {
    pub fn new(keys: Vec<SealingKey>) -> Option<Keyring> {
        (!keys.is_empty()).then_some(Keyring { keys })
    }
}

impl Token {
    /// Appends the token for one kind of event to `out`.
    pub fn seal(
        &mut self,
        keys: &Keyring,
        kind: EventKind,
        claims: &Claims<'_>,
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
        claims.write(bytes);
        let context = context(key, claims.ad.partition, kind);
        let tag =
            Aegis128L::<TAG_BYTES>::new(&key.secret, &nonce).encrypt_in_place(&mut bytes[HEADER_BYTES..], &context);
        bytes.extend_from_slice(&tag);
        URL_SAFE_NO_PAD.encode_append(bytes, out);
    }

    /// `None` unless we sealed `text`, for this partition and kind of event.
    pub fn open(&mut self, keys: &Keyring, kind: EventKind, partition: Partition, text: &[u8]) -> Option<Claims<'_>> {
        self.0.clear();
        URL_SAFE_NO_PAD.decode_append(text, &mut self.0).ok()?;
        let (&mut [FORMAT_VERSION, key_id, nonce @ ..], rest) = self.0.split_first_chunk_mut::<HEADER_BYTES>()? else {
            return None;
        };
        let (sealed, tag) = rest.split_last_chunk_mut::<TAG_BYTES>()?;
        let key = keys.keys.iter().find(|key| key.id == key_id)?;
        Aegis128L::new(&key.secret, &nonce).decrypt_in_place(sealed, tag, &context(key, partition, kind)).ok()?;
        Claims::read(partition, sealed)
    }
}

impl<'a> Claims<'a> {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.put_u32_le(self.ad.epoch.0);
        bytes.put_u64_le(self.ad.serial);
        bytes.put_u32_le(self.expires.0);
        bytes.put_u32_le(self.held_until.0);
        match self.counted {
            Some((user, caps)) if !caps.is_empty() => {
                bytes.put_u8(caps.len() as u8);
                bytes.put_slice(&user.0);
                bytes.put_slice(bytemuck::cast_slice(caps));
            }
            _ => bytes.put_u8(0),
        }
        bytes.put_u64_le(self.price);
        bytes.put_u16_le(self.served.0);
        bytes.put_u8(self.limits.len() as u8);
        bytes.put_slice(bytemuck::cast_slice(self.limits));
        bytes.put_u16_le(self.labels.0.len() as u16);
        bytes.put_slice(self.labels.0);
        bytes.put_slice(self.redirect.as_bytes());
    }

    fn read(partition: Partition, mut bytes: &'a [u8]) -> Option<Claims<'a>> {
        let ad = AdId { partition, epoch: Epoch(bytes.try_get_u32_le().ok()?), serial: bytes.try_get_u64_le().ok()? };
        let expires = Second(bytes.try_get_u32_le().ok()?);
        let held_until = Second(bytes.try_get_u32_le().ok()?);
        let counted = match bytes.try_get_u8().ok()? {
            0 => None,
            caps => {
                let user = UserKey(bytes.split_off(..UserKey::BYTES)?.try_into().ok()?);
                Some((user, bytemuck::cast_slice(bytes.split_off(..usize::from(caps) * size_of::<Cap>())?)))
            }
        };
        let (price, served) = (bytes.try_get_u64_le().ok()?, Day(bytes.try_get_u16_le().ok()?));
        let limits = usize::from(bytes.try_get_u8().ok()?);
        let limits = bytemuck::cast_slice(bytes.split_off(..limits * size_of::<Limit>())?);
        let labels = usize::from(bytes.try_get_u16_le().ok()?);
        let labels = PackedLabels(bytes.split_off(..labels)?);
        Some(Claims {
            ad,
            expires,
            held_until,
            counted,
            labels,
            price,
            limits,
            served,
            redirect: str::from_utf8(bytes).ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::budget::{Measure, Owner, Period};
    use crate::frequency::{Scope, Window};

    fn keyring(keys: &[(u8, u8)]) -> Keyring {
        Keyring::new(keys.iter().map(|&(id, byte)| SealingKey { id, secret: [byte; 16] }).collect()).unwrap()
    }

    #[test]
    fn a_token_opens_only_unaltered_at_its_own_address_and_with_its_key() {
        let caps = [Cap::new(Scope::Campaign("a"), EventKind::Click, Window::Week, 2)];
        let (partition, keys) = (Partition::new(9).unwrap(), keyring(&[(1, 1)]));
        for redirect in ["https://a.example/", "https://a.example/1", "https://a.example/12"] {
            let ad = AdId { partition, epoch: Epoch(3), serial: 1 << 40 };
            let counted = Some((UserKey([5; 12]), &caps[..]));
            let labels = PackedLabels(b"a\nb\nc\nd");
            let limits = &[Limit::of_events(Owner::campaign("a").meter(Measure::Clicks, Period::Daily), 5)];
            let (expires, held_until, served) = (Second(20), Second(10), Day(3));
            let claims = Claims { ad, expires, held_until, counted, labels, price: 7, limits, served, redirect };
            let (mut token, mut text) = (Token::default(), Vec::new());
            token.seal(&keys, EventKind::Click, &claims, &mut StdRng::seed_from_u64(1), &mut text);

            assert_eq!(token.open(&keyring(&[(1, 1), (2, 2)]), EventKind::Click, partition, &text), Some(claims));
            assert_eq!(token.open(&keyring(&[(1, 2)]), EventKind::Click, partition, &text), None);
            assert_eq!(token.open(&keys, EventKind::Impression, partition, &text), None);
            assert_eq!(token.open(&keys, EventKind::Click, Partition::new(8).unwrap(), &text), None);
            for at in 0..text.len() {
                assert_eq!(token.open(&keys, EventKind::Click, partition, &text[..at]), None);
                for other in (b'0'..=b'z').filter(|&other| other != text[at]) {
                    let mut altered = text.clone();
                    altered[at] = other;
                    assert_eq!(token.open(&keys, EventKind::Click, partition, &altered), None);
                }
            }
        }
    }
}
