//! `adshard token`, `adshard secret` and `adshard audit`

use anyhow::Result;
use http::Method;
use serde_json::Value;

use super::listing::Listing;
use crate::admin_client::ServerArgs;
use crate::control::api::{self, SecretQuery, TokenQuery};
use crate::{input, output};

#[derive(clap::Subcommand)]
pub(super) enum Token {
    /// Show the tokens, without their secrets
    List,
    /// Print a new token. Its name is the author of what it changes
    Issue {
        name: String,
        #[command(flatten)]
        rights: TokenQuery,
    },
    /// End a token
    Revoke { name: String },
}

#[derive(clap::Subcommand)]
pub(super) enum Secret {
    /// Show the secrets' names
    List,
    /// Set or rotate a secret, from standard input. A catalog refers to it as ${secret:NAME}
    Set {
        name: String,
        #[command(flatten)]
        overlap: SecretQuery,
    },
    /// Delete a secret that the catalog does not use
    Delete { name: String },
    /// Print the public key of the catalog's `device_secret`
    DeviceKey,
}

pub(super) fn token(command: Token, server: &ServerArgs) -> Result<()> {
    let (client, path) = (server.client()?, |name: &str| api::path(api::TOKEN, &[&name]));
    let all: Vec<Value> = match command {
        Token::List => client.get(api::TOKENS, &())?,
        Token::Issue { name, rights } => {
            return output::print(
                client.call::<Value>(Method::PUT, &path(&name), &rights, "")?["token"].as_str().unwrap_or_default(),
            );
        }
        Token::Revoke { name } => client.call(Method::DELETE, &path(&name), &(), "")?,
    };
    output::print(&output::records(&["name", "role", "scope", "created", "expires"], &all))
}

pub(super) fn secret(command: Secret, server: &ServerArgs) -> Result<()> {
    let (client, path) = (server.client()?, |name: &str| api::path(api::SECRET, &[&name]));
    let all: Vec<Value> = match command {
        Secret::List => client.get(api::SECRETS, &())?,
        Secret::Set { name, overlap } => {
            client.call(Method::PUT, &path(&name), &overlap, &input::read_text("-".as_ref(), 1 << 20)?)?
        }
        Secret::Delete { name } => client.call(Method::DELETE, &path(&name), &(), "")?,
        Secret::DeviceKey => {
            return output::print(
                client.get::<Value>(api::DEVICE_KEY, &())?["public_key"].as_str().unwrap_or_default(),
            );
        }
    };
    output::print(&output::records(&["name", "set", "old_value_until"], &all))
}

pub(super) fn audit(listing: &Listing, server: &ServerArgs) -> Result<()> {
    listing.print(&server.client()?, api::AUDIT, &["time", "by", "status", "call", "made"])
}
