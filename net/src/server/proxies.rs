//! Who a request is from, when it may have come through proxies.

use std::net::IpAddr;
use std::sync::Arc;

use adshard_engine::request::address;
use http::HeaderMap;
use ipnet::IpNet;

/// Those whose `X-Forwarded-For` is believed.
#[derive(Clone, Debug, Default)]
pub struct Proxies(pub Arc<[IpNet]>);

fn is_private(address: IpAddr) -> bool {
    match address {
        // The last is the range of carriers' NAT.
        IpAddr::V4(v4) => {
            v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.to_bits() >> 22 == 0x6440_0000 >> 22
        }
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_loopback() || v6.is_unicast_link_local(),
    }
}

impl Proxies {
    /// The nearest hop that is public and not one of ours. A client can write anything further left.
    #[inline]
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let is_ours = |address: &IpAddr| self.0.iter().any(|network| network.contains(address));
        if !is_ours(&peer) {
            return peer;
        }
        let values = headers.get_all("x-forwarded-for").into_iter().rev();
        let mut client = peer;
        let hops = values.flat_map(|value| value.as_bytes().rsplit(|&byte| byte == b','));
        for hop in hops.map_while(|hop| address(str::from_utf8(hop).ok()?)) {
            client = hop;
            if !is_private(hop) && !is_ours(&hop) {
                break;
            }
        }
        client
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_nearest_public_hop_and_only_a_trusted_peer_is_believed() {
        let proxies = Proxies(["127.0.0.0/8", "198.51.100.0/24"].map(|network| network.parse().unwrap()).into());
        for (peer, lines, client) in [
            ("127.0.0.1", &["10.0.0.7, 203.0.113.9"][..], "203.0.113.9"),
            ("127.0.0.1", &["203.0.113.9, 10.0.0.7"], "203.0.113.9"),
            ("127.0.0.1", &["fd00::7, [2001:db8::9]:443"], "2001:db8::9"),
            ("127.0.0.1", &["192.0.2.1, 203.0.113.9:80", "198.51.100.4, 100.64.0.1"], "203.0.113.9"),
            ("127.0.0.1", &["192.0.2.1, unknown, 10.0.0.7"], "10.0.0.7"),
            ("127.0.0.1", &["é, 203.0.113.9"], "203.0.113.9"),
            ("127.0.0.1", &[], "127.0.0.1"),
            ("10.1.1.1", &["10.0.0.7, 203.0.113.9"], "10.1.1.1"),
        ] {
            let headers = lines
                .iter()
                .map(|line| ("x-forwarded-for".parse().unwrap(), line.as_bytes().try_into().unwrap()))
                .collect();
            assert_eq!(proxies.client(peer.parse().unwrap(), &headers).to_string(), client, "{lines:?}");
        }
    }
}
