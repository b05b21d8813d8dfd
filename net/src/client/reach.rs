//! Which addresses a URL may lead to. It is checked after DNS, for each connection, so no name or redirect escapes it.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use url::Url;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub is_tls: bool,
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    /// The operator named it.
    Any,
    /// Another port of a host that the operator named. On this machine that would be some other service.
    OtherMachines,
    Public,
}

/// IANA's special-purpose ranges, multicast and what is reserved. All of IPv6 that is in use is in 2000::/3.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let all = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
        192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    all.split_whitespace().map(|range| range.parse().expect("it is a range")).collect()
});

pub(crate) fn is_public(address: IpAddr) -> bool {
    !SPECIAL.iter().any(|range| range.contains(&address.to_canonical()))
}

/// Empty unless it is an HTTP or HTTPS URL.
pub fn origin_name(url: &str) -> String {
    Url::parse(url).ok().and_then(|url| Origin::of(&url)).map(|origin| origin.name()).unwrap_or_default()
}

impl Origin {
    /// `None` unless it is HTTP or HTTPS.
    pub(super) fn of(url: &Url) -> Option<Origin> {
        let is_tls = Some(url.scheme() == "https").filter(|&is_tls| is_tls || url.scheme() == "http")?;
        Some(Origin {
            is_tls,
            host: url.host_str()?.trim_matches(['[', ']']).into(),
            port: url.port_or_known_default()?,
        })
    }

    /// Its host and port, as one word.
    pub(super) fn name(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// `own` is the name of the origin that the operator named, or is empty.
    pub(super) fn reach(&self, own: &str) -> Reach {
        match own.rsplit_once(':') {
            Some((host, port)) if host == self.host && port.parse() == Ok(self.port) => Reach::Any,
            Some((host, _)) if host == self.host => Reach::OtherMachines,
            _ => Reach::Public,
        }
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

impl Reach {
    pub(super) fn allows(self, address: IpAddr) -> bool {
        match (self, address.to_canonical()) {
            (Reach::Any, _) => true,
            (Reach::OtherMachines, address) => {
                !address.is_loopback() && !address.is_unspecified() && !is_link_local(address)
            }
            (Reach::Public, address) => is_public(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is connected to.
    #[test]
    fn only_public_addresses_and_the_dsps_own_host_are_in_reach() {
        let is_allowed = |url: &str, own| {
            let origin = Origin::of(&url.parse().unwrap());
            origin.is_some_and(|origin| origin.reach(own).allows(origin.host.parse().unwrap()))
        };
        let special = "127.0.0.2 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 \
            255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [fe80::1] [fd00::1] [64:ff9b::a00:1] [2002:a00:1::] [ff02::1]";
        for host in special.split_whitespace() {
            assert!(!is_allowed(&format!("http://{host}/"), "bid.example:443"), "{host}");
        }
        assert!(
            ["http://11.0.0.1/", "https://[2600::1]/", "http://172.32.0.1:81/"]
                .into_iter()
                .all(|url| is_allowed(url, ""))
        );
        assert!(
            is_allowed("http://127.0.0.1:81/", "127.0.0.1:81") && !is_allowed("http://127.0.0.1:82/", "127.0.0.1:81")
        );
        assert!(is_allowed("http://10.0.0.1:82/", "10.0.0.1:81") && !is_allowed("http://10.0.0.2:81/", "10.0.0.1:81"));
        assert!(!is_allowed("file://11.0.0.1/x", "") && !is_allowed("http://10.0.0.1:81@10.0.0.2/", "10.0.0.1:81"));
    }
}
