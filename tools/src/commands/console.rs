//! `adshard console`

use std::net::{Ipv4Addr, SocketAddr};

use crate::admin_client::ServerArgs;
use crate::control::api;
use crate::output;

/// A browser sends no fragment to a server, so the token is in no log.
pub(super) fn link(mut admin: SocketAddr, token: &str) -> String {
    admin.ip().is_unspecified().then(|| admin.set_ip(Ipv4Addr::LOCALHOST.into()));
    format!("http://{admin}/#token={}", String::from_iter(url::form_urlencoded::byte_serialize(token.as_bytes())))
}

pub(super) fn run(server: &ServerArgs) -> anyhow::Result<()> {
    let client = server.client()?;
    client.get::<serde::de::IgnoredAny>(api::STATUS, &())?;
    output::print(&link(client.address, &client.token))
}
