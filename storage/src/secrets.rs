//! The keys and the admin token, generated on first start.

use adshard_engine::device::Salt;
use adshard_engine::event::{Keyring, SealingKey};
use adshard_engine::time::Second;
use hex_simd::AsciiCase;
use serde::{Deserialize, Serialize};

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;

pub(crate) const KEYS: (&str, u32) = ("keys.json", 2);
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
    created: Second,
    secret: String,
}

/// All of a key that may be shown.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyInfo {
    pub id: u8,
    pub created: Second,
}

fn new_secret() -> String {
    hex_simd::encode_to_string(rand::random::<[u8; 16]>(), AsciiCase::Lower)
}

impl StoredKey {
    fn new(id: u8) -> StoredKey {
        StoredKey { id, created: std::time::SystemTime::now().into(), secret: new_secret() }
    }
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
                let file = KeyFile { salt: new_secret(), keys: vec![StoredKey::new(1)] };
                self.write_json(KEYS, &file)?;
                file
            }
            outcome => outcome?,
        };
        file.decode()
            .ok_or_else(|| StorageError::damaged(&self.join(KEYS.0), "it needs a salt and a key of 32 hex digits"))
    }

    /// Oldest first.
    pub fn keys(&self) -> Result<Vec<KeyInfo>> {
        let file: KeyFile = self.read_json(KEYS)?;
        Ok(file.keys.iter().map(|&StoredKey { id, created, .. }| KeyInfo { id, created }).collect())
    }

    /// Adds a key, which seals from now on. The others still open what they sealed.
    pub fn rotate_keys(&self) -> Result<()> {
        let mut file: KeyFile = self.read_json(KEYS)?;
        let last = file.keys.last().map_or(0, |key| key.id);
        let id = (1..=u8::MAX).map(|step| last.wrapping_add(step)).find(|&id| file.keys.iter().all(|key| key.id != id));
        file.keys
            .push(StoredKey::new(id.ok_or(StorageError::Keys("all 256 keys are in use; revoke the oldest".into()))?));
        self.write_json(KEYS, &file)
    }

    /// Deletes a key, so that nothing that it sealed works any more.
    pub fn revoke_key(&self, id: u8) -> Result<()> {
        let mut file: KeyFile = self.read_json(KEYS)?;
        match file.keys.iter().position(|key| key.id == id) {
            Some(at) if at + 1 < file.keys.len() => drop(file.keys.remove(at)),
            Some(_) => return Err(StorageError::Keys(format!("key {id} seals new URLs; rotate first"))),
            None => return Err(StorageError::Keys(format!("there is no key {id}"))),
        }
        self.write_json(KEYS, &file)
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
