//! Opens a request's `sealed_device`, which no proxy or log on its way could read.
//!
//! It is a client's X25519 public key, a nonce, and the `device` object under AES-256-GCM, in base64url. The AES key is
//! HKDF-SHA-256 of the shared secret. A client keeps its key for many requests, so what is derived from it is kept here.

use std::collections::HashMap;

use adshard_engine::json::JsonReader;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64_simd::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::StatusCode;

use crate::server::Reply;

const KEY: &str = "sealed_device";
const INFO: &[u8] = b"adshard device v1";
const PUBLIC_KEY_BYTES: usize = 32;
const MAX_CLIENTS: usize = 65_536;

fn private_key(secret: &str) -> PrivateKey {
    PrivateKey::from_private_key(&X25519, digest(&SHA256, secret.as_bytes()).as_ref()).expect("any 32 bytes are a key")
}

/// What clients seal to, in base64url.
pub fn public_key(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode_to_string(private_key(secret).compute_public_key().expect("a key has its public half"))
}

#[derive(Default)]
pub struct Opener {
    secrets: Vec<(String, PrivateKey)>,
    /// By the client's public key.
    clients: HashMap<[u8; PUBLIC_KEY_BYTES], [u8; 32]>,
}

fn decrypt(key: &[u8; 32], sealed: &[u8]) -> Option<String> {
    let (key, (nonce, text)) =
        (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).ok()?), sealed.split_first_chunk::<NONCE_LEN>()?);
    let plain =
        key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut text.to_vec()).ok()?.to_vec();
    String::from_utf8(plain).ok()
}

impl Opener {
    pub fn use_secrets<'s>(&mut self, secrets: impl Iterator<Item = &'s str> + Clone) {
        if !secrets.clone().eq(self.secrets.iter().map(|(secret, _)| secret)) {
            *self =
                Opener { secrets: secrets.map(|it| (it.into(), private_key(it))).collect(), clients: HashMap::new() };
        }
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// Puts `device` in its place, if the body has one. A body that is not JSON is left for the reader to refuse.
    pub fn open(&mut self, body: &mut Bytes) -> Result<(), Reply> {
        let Some(text) = str::from_utf8(body).ok().filter(|text| text.contains(KEY)) else { return Ok(()) };
        let (mut json, mut found) = (JsonReader::new(text), None);
        let _is_refused_later = json.peek().and_then(|_| {
            json.members(|json, key| {
                let raw = json.raw()?;
                found =
                    found.or(json.position_of(&key).filter(|_| key == KEY).map(|start| (start, raw, json.position())));
                Ok(())
            })
        });
        let Some((start, raw, end)) = found else { return Ok(()) };
        let refusal = || {
            Reply::error(StatusCode::BAD_REQUEST, "`sealed_device` was altered, or is not sealed to this server's key")
        };
        let device = self.unseal(raw.trim_matches(['"', '=', ' '])).ok_or_else(refusal)?;
        *body = [&text[..start], "device\":", &device, &text[end..]].concat().into();
        Ok(())
    }

    fn unseal(&mut self, encoded: &str) -> Option<String> {
        let bytes = URL_SAFE_NO_PAD.decode_to_vec(encoded).ok()?;
        let (client, sealed) = bytes.split_first_chunk::<PUBLIC_KEY_BYTES>()?;
        if let Some(key) = self.clients.get(client) {
            return decrypt(key, sealed);
        }
        let derive = |shared: &[u8]| {
            let mut key = [0; 32];
            Salt::new(HKDF_SHA256, client).extract(shared).expand(&[INFO], HKDF_SHA256)?.fill(&mut key).map(|()| key)
        };
        let peer = || UnparsedPublicKey::new(&X25519, client);
        let mut keys =
            self.secrets.iter().filter_map(|(_, ours)| agree(ours, peer(), aws_lc_rs::error::Unspecified, derive).ok());
        let (key, device) = keys.find_map(|key| Some((key, decrypt(&key, sealed)?)))?;
        if self.clients.len() == MAX_CLIENTS {
            self.clients.clear();
        }
        self.clients.insert(*client, key);
        Some(device)
    }
}
