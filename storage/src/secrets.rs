//! The keys and the admin token, generated on first start.

use adshard_engine::device::Salt;
use adshard_engine::event::{Keyring, SealingKey};
use hex_simd::AsciiCase;
use serde::{Deserialize, Serialize};

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;

pub(crate) const KEYS: (&str, u32) = ("keys.json", 1);
const TOKEN: &str = "admin.token";

#[derive(Clone)]
pub struct Secrets {
    pub salt: Salt,
    pub keyring: Keyring,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    salt: String,
    /// Oldest first.
    keys: Vec<StoredKey>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    id: u8,
    secret: String,
}

fn new_secret() -> String {
    hex_simd::encode_to_string(rand::random::<[u8; 16]>(), AsciiCase::Lower)
}

impl KeyFile {
    fn decode(&self) -> Option<Secrets> {
        let secret = |hex: &str| hex_simd::decode_to_vec(hex).ok()?.try_into().ok();
        let keys = self.keys.iter().map(|key| Some(SealingKey { id: key.id, secret: secret(&key.secret)? }));
        Some(Secrets { salt: Salt(secret(&self.salt)?), keyring: Keyring::new(keys.collect::<Option<_>>()?)? })
    }
}

impl DataFolder {
    /// A damaged file is an error and is never replaced, since every URL already served depends on it.
    pub fn secrets(&self) -> Result<Secrets> {
        let file = match self.read_json(KEYS) {
            Err(error) if error.is_not_found() => {
                let file = KeyFile { salt: new_secret(), keys: vec![StoredKey { id: 1, secret: new_secret() }] };
                self.write_json(KEYS, &file)?;
                file
            }
            outcome => outcome?,
        };
        file.decode()
            .ok_or_else(|| StorageError::damaged(&self.join(KEYS.0), "it needs a salt and a key of 32 hex digits"))
    }

    pub fn admin_token(&self) -> Result<String> {
        let path = self.join(TOKEN);
        match std::fs::read_to_string(&path).about(&path)?.trim() {
            "" => Err(StorageError::damaged(&path, "it is empty; delete it, and the next start writes a new token")),
            token => Ok(token.to_owned()),
        }
    }

    pub fn admin_token_or_new(&self) -> Result<String> {
        if self.admin_token().is_err_and(|error| error.is_not_found()) {
            self.write(TOKEN, &[new_secret().as_bytes(), new_secret().as_bytes(), b"\n"])?;
        }
        self.admin_token()
    }
}
