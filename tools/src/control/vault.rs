//! The secrets that catalogs refer to. Their values are only here and in the snapshot.

use std::collections::BTreeMap;

use adshard_engine::signature::sign;
use adshard_engine::time::Second;
use adshard_storage::registry::{Record, Registry};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::now;

#[derive(Serialize, Deserialize)]
pub(super) struct Secret {
    pub value: String,
    pub set: Second,
    /// The value before, and until when it is accepted too.
    pub before: Option<(String, Second)>,
}

impl Record for Secret {
    const KIND: &str = "secret";
}

/// The values that each has now, newest first.
#[derive(Clone, PartialEq)]
pub(super) struct Vault(BTreeMap<String, Vec<String>>);

impl Vault {
    pub(super) fn read(registry: &Registry) -> Result<Vault> {
        let values = |Secret { value, before, .. }| {
            [value].into_iter().chain(before.filter(|&(_, until)| now() < until).map(|(value, _)| value)).collect()
        };
        Ok(Vault(registry.all()?.into_iter().map(|(name, secret)| (name, values(secret))).collect()))
    }

    pub(super) fn values(&self, name: &str) -> Result<Vec<String>, String> {
        self.0
            .get(name)
            .cloned()
            .ok_or_else(|| format!("there is no secret `{name}`; set it with `adshard secret set {name}`"))
    }

    /// It changes when an old value stops being accepted, or another begins to be.
    pub(super) fn overlaps(&self) -> u64 {
        Vault(
            self.0
                .iter()
                .filter(|(_, values)| values.len() > 1)
                .map(|(name, values)| (name.clone(), values.clone()))
                .collect(),
        )
        .digest()
    }

    /// It changes with any value.
    pub(super) fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(format!("{:?}", self.0).as_bytes())
    }
}

/// Secrets that were written out in a catalog. A name depends on its value, so a change that is refused replaces none.
pub(super) struct Taken<'s> {
    salt: &'s str,
    secrets: Vec<(String, String)>,
}

impl<'s> Taken<'s> {
    pub(super) fn new(salt: &'s str) -> Taken<'s> {
        Taken { salt, secrets: Vec::new() }
    }

    pub(super) fn name(&mut self, place: &str, value: &str) -> String {
        let place = place.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        self.secrets
            .push_mut((format!("{place:.100}.{:.10}", sign(self.salt, &[value.as_bytes()])), value.into()))
            .0
            .clone()
    }

    /// One that is known may have been rotated since, and stays as it is.
    pub(super) fn keep(self, registry: &Registry) -> Result<()> {
        for (name, value) in self.secrets {
            if registry.get::<Secret>(&name)?.is_none() {
                registry.put(&name, &Secret { value, set: now(), before: None })?;
            }
        }
        Ok(())
    }
}
