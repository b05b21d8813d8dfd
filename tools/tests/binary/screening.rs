//! Block and allow lists, and whose address a request has.

use serde_json::json;

use crate::harness::{Folder, Server, catalog, post};

fn start(top: &str, campaigns: &[(&str, &str)], options: &str) -> Server {
    Folder::with_catalog(&format!("{top}\n{}", catalog(campaigns))).serve(options)
}

#[test]
fn block_and_allow_lists_hold_for_the_catalog_and_for_a_campaign() {
    let top = "audiences: [{id: fraud}]\nblock: {devices: [Bad], audiences: [fraud], ips: [198.51.100.0/24, '2001:db8:bad::/48'], channels: [spam]}";
    let campaigns = [
        ("office", "price: {cpm: 9}, allow: {ips: [203.0.113.5-203.0.113.9], channels: [app]}"),
        ("vienna", "price: {cpm: 8}, allow: {near: {lat: 48.2082, lon: 16.3738, within: 56km}}"),
        ("plain", "block: {channels: [Kids]}"),
    ];
    let server = start(top, &campaigns, "");
    server.folder.run("audience add fraud farm --data data");
    for (device, channel, expected) in [
        (json!({"id": "a"}), "app", "plain"),
        (json!({"id": "BAD"}), "app", ""),
        (json!({"id": "a", "ids": {"idfa": "bad"}}), "app", ""),
        (json!({"id": "farm", "lmt": 1}), "app", ""),
        (json!({"ip": "198.51.100.255"}), "app", ""),
        (json!({"ip": "::ffff:198.51.100.1"}), "app", ""),
        (json!({"ip": "192.0.2.1", "ipv6": "2001:db8:bad::1"}), "app", ""),
        (json!({"ip": "198.51.100.7:443"}), "app", ""),
        (json!({"ipv6": "2001:db8:bad::1"}), "app", ""),
        (json!({"id": "a"}), "SPAM", ""),
        (json!({"id": "a"}), "kids", ""),
        (json!({"ip": "203.0.113.9"}), "app", "office plain"),
        (json!({"ip": "203.0.113.9"}), "web", "plain"),
        (json!({"ip": "203.0.113.10"}), "app", "plain"),
        // Bratislava is 55 km away, and Brno 111.
        (json!({"lat": 48.1486, "lon": 17.1077}), "app", "vienna plain"),
        (json!({"lat": 48.1486, "lon": 17.1077, "lmt": true}), "app", "plain"),
        (json!({"lat": 49.1951, "lon": 16.6068}), "app", "plain"),
    ] {
        assert_eq!(
            server.winners_of(json!({"device": device, "attributes": {"channel": channel}})),
            expected,
            "{device} {channel}"
        );
    }
}

#[test]
fn forwarded_addresses_count_only_from_a_trusted_proxy() {
    let campaigns = [
        ("v4", "allow: {ips: [203.0.113.9]}"),
        ("v6", "allow: {ips: ['2001:db8::9']}"),
        ("peer", "allow: {ips: [127.0.0.1]}"),
    ];
    for (options, expected) in [("--trusted-proxies 10.0.0.0/8,127.0.0.1", ["v4", "v6"]), ("", ["peer"; 2])] {
        let server = start("", &campaigns, &format!("--shards 2 {options}"));
        for device in ["a", "b", "c", "d"] {
            let winner = |hops| {
                let request = post("/v1/ads", &crate::harness::ad_request(device))
                    .replace("Host:", &format!("X-Forwarded-For: {hops}\r\nHost:"));
                server.connect().send(&request).json()["slots"][0]["ads"][0]["campaign"].clone()
            };
            assert_eq!(["192.168.1.4, 203.0.113.9", "fd00::4, 2001:db8::9"].map(winner), expected);
        }
    }
}

#[test]
#[ignore = "needs ../shared/corpus/geo"]
fn an_address_gives_a_place_for_targeting_and_reports_and_a_new_database_is_taken_up() {
    let database = |name| {
        std::fs::read(format!("{}/../../shared/corpus/geo/{name}-City-Test.mmdb", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let campaigns = [
        ("city", "targeting: 'city = LINKÖPING or region = us-ca'"),
        ("near", "allow: {near: {lat: 51.5, lon: -0.12, within: 10mi}}"),
    ];
    let folder = Folder::with_catalog(&format!("geo: geo.mmdb\n{}", catalog(&campaigns)));
    folder.write("geo.mmdb", "not one");
    folder.fails("check catalog.yaml", 1, "is not an mmdb database");
    folder.write("geo.mmdb", database("GeoIP2"));
    let server = folder.serve("");
    let winners = |address| server.winners_of(json!({"device": {"ip": address}}));
    assert_eq!(["89.160.20.112", "81.2.69.142", "2.125.160.216", "2001:480::1"].map(winners), ["city", "near", "", ""]);
    let countries = || {
        Vec::from_iter(
            server
                .folder
                .json("report --data data --by country")
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["country"].clone()),
        )
    };
    crate::harness::wait_for(|| (countries() == ["", "gb", "se"]).then_some(()));
    server.folder.write("new.mmdb", database("GeoLite2"));
    std::fs::rename(server.folder.path("new.mmdb"), server.folder.path("geo.mmdb")).unwrap();
    crate::harness::wait_for(|| (winners("2001:480::1") == "city").then_some(()));
}
