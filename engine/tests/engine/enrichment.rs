//! What is derived from a request's user agent and address, and how makes and networks are spelled.

use std::sync::Arc;

use adshard_engine::audience::Library;
use adshard_engine::catalog::Format;
use adshard_engine::device::Salt;
use adshard_engine::enrich::{Enricher, Extras, Geo, Knowledge, Sources};
use adshard_engine::time::Second;
use serde_json::Value;

use crate::fixture::{World, catalog, request, snapshot};

/// Such as `os=ios region=eng,gb-eng`, for a catalog whose one campaign has this targeting.
fn deriver(targeting: &str, geo: Option<Geo>) -> impl Fn(&str, &str, &str) -> String {
    let text = catalog("", &[("c", &format!("targeting: {targeting}"))]).replace("os: string, ", "");
    let snapshot = snapshot(&text, Format::Yaml);
    let knowledge =
        Knowledge::new(snapshot.root(), &Library::default(), Extras { geo: geo.map(Arc::new), singles: None });
    move |words, address, agent| {
        let mut request = request(words);
        (request.device.addresses[0], request.device.agent) = (address.into(), agent.into());
        let sources = Sources {
            root: snapshot.root(),
            knowledge: &knowledge,
            salt: &Salt([0; 16]),
            user: None,
            notes: &[],
            now: Second(0),
        };
        Enricher::default().enrich(&mut request, sources);
        let all =
            request.attributes.iter().map(|given| format!("{}={}", given.name, request.values_of(given).join(",")));
        Vec::from_iter(all).join(" ")
    }
}

const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.4 Mobile/15E148 Safari/604.1";

#[test]
fn a_user_agent_gives_the_system_the_kind_of_device_and_crawlers() {
    let derive = deriver("has os or has os_version or has device_type or has model or has crawler", None);
    let chrome = |system: &str, mobile: &str| {
        format!("Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0.0.0 {mobile}Safari/537.36")
    };
    for (agent, expected) in [
        (IPHONE.into(), "os=ios os_version=17.4.1 device_type=phone model=iPhone"),
        (IPHONE.replace("iPhone; CPU iPhone", "iPad; CPU"), "os=ios os_version=17.4.1 device_type=tablet model=iPad"),
        (chrome("Linux; Android 14; Pixel 8", "Mobile "), "os=android os_version=14 device_type=phone model=Pixel 8"),
        (chrome("Linux; Android 10; K", ""), "os=android os_version=10 device_type=tablet"),
        (
            chrome("Linux; Android 11; CUBOT X50", "Mobile "),
            "os=android os_version=11 device_type=phone model=CUBOT X50",
        ),
        (
            "Dalvik/2.1.0 (Linux; U; Android 13; SM-G991B Build/TP1A.220624.014)".into(),
            "os=android os_version=13 device_type=phone model=SM-G991B",
        ),
        (chrome("Windows NT 10.0; Win64; x64", ""), "os=windows os_version=10.0 device_type=desktop"),
        (chrome("Macintosh; Intel Mac OS X 10_15_7", ""), "os=macos os_version=10.15.7 device_type=desktop"),
        (chrome("SMART-TV; Linux; Tizen 6.0", ""), "os=linux device_type=tv"),
        (
            format!("{IPHONE} (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"),
            "device_type=crawler crawler=Googlebot",
        ),
        (chrome("X11; Linux x86_64", "") + " GPTBot/1.1", "device_type=crawler crawler=other"),
        (
            chrome("Linux; Android 13; moto g power (2022)", "Mobile "),
            "os=android os_version=13 device_type=phone model=moto g power (2022)",
        ),
        (
            chrome("Linux; Android 14; SAMSUNG SM-S918B", "Mobile "),
            "os=android os_version=14 device_type=phone model=SM-S918B",
        ),
        ("News/1.0 (com.example.news; build:1; iOS 17.2.0) Alamofire/5.8.1".into(), "os=ios os_version=17.2.0"),
        ("okhttp/4.12.0".into(), ""),
    ] {
        assert_eq!(derive("", "", &agent), expected, "{agent}");
    }
}

#[test]
fn only_what_the_catalog_needs_is_derived_and_the_request_wins() {
    assert_eq!(deriver("age > 3", None)("", "", IPHONE), "");
    let derive = deriver("os = ios", None);
    assert_eq!([derive("", "", IPHONE), derive("OS=tizen", "", IPHONE)], ["os=ios", "OS=tizen"]);
}

#[test]
fn makes_models_carriers_and_networks_have_one_spelling() {
    let targeting = "targeting: 'make in [Samsung, huawei] and model = \"SM-G991B\" and carrier in [\"China Mobile\", \"AT&T\"] and network = 4G'";
    let mut world = World::new("", &[("c", targeting)]);
    for words in [
        "make=SAMSUNG-Electronics model=sm_g991b carrier=46000 network=LTE",
        "make=华为 model=SMG991B carrier=at&t network=4g",
    ] {
        assert_eq!(world.show(&format!("a {words}")), "c", "{words}");
    }
    assert_eq!(world.show("a make=samsung model=SM-G991B+ carrier=att network=4g"), "");
}

#[test]
#[ignore = "needs ../shared/corpus/geo"]
fn every_network_of_the_public_databases_gives_its_record() {
    for name in ["GeoIP2-City-Test", "GeoLite2-City-Test"] {
        let read = |kind| {
            std::fs::read(format!("{}/../../shared/corpus/geo/{name}.{kind}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        let derive = deriver("has city", Some(Geo::new(read("mmdb")).unwrap()));
        let networks: Vec<serde_json::Map<String, Value>> = serde_json::from_slice(&read("json")).unwrap();
        for (network, record) in networks.iter().flatten() {
            let country = record["country"]["iso_code"].as_str().unwrap_or_default();
            let regions = record["subdivisions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|region| region["iso_code"].as_str());
            let regions = Vec::from_iter(
                regions.clone().map(String::from).chain(regions.map(|region| format!("{country}-{region}"))),
            );
            let parts = [
                ("country", country),
                ("region", &regions.join(",")),
                ("city", record["city"]["names"]["en"].as_str().unwrap_or_default()),
            ];
            let expected =
                parts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}={value}"));
            assert_eq!(
                derive("", network.split('/').next().unwrap(), ""),
                Vec::from_iter(expected).join(" "),
                "{name}: {network}"
            );
        }
        assert!(networks.len() > 100);
        assert_eq!(
            ["192.0.2.1", "::ffff:216.160.83.56"].map(|address| derive("", address, "")),
            ["", "country=US region=WA,US-WA city=Milton"]
        );
    }
}
