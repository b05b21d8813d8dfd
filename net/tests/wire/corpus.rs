//! Public OpenRTB, VAST and price files give the results that come with them. No address in them is requested.

use std::fs;

use adshard_engine::auction::macros::encrypt;
use adshard_engine::money::Money;
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_net::openrtb::{inbound, read_response, summarise_vast};
use base64_simd::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/corpus");

fn read(path: &str) -> Vec<u8> {
    fs::read(format!("{CORPUS}/{path}")).unwrap()
}

fn json(path: &str) -> Value {
    serde_json::from_slice(&read(path)).unwrap()
}

/// Whether each imp can be filled. `None` if the request is refused.
fn imps(body: &[u8]) -> Option<Vec<bool>> {
    let mut request = AdRequest::default();
    inbound::read_request(body, "", |_| Some(Money::ONE), &mut request).ok()?;
    Some(request.context?.imps.iter().map(|imp| imp.has_own_formats()).collect())
}

#[test]
#[ignore = "needs ../shared/corpus/openrtb"]
fn every_request_but_the_malformed_one_is_accepted() {
    let files = ["requests", "requests/off-spec"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(format!("{CORPUS}/openrtb/{folder}")).unwrap());
    let files = Vec::from_iter(
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|kind| kind == "json")),
    );
    assert_eq!(files.len(), 23);
    for path in files {
        let (name, body) = (path.file_stem().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let count = serde_json::from_slice::<Value>(&body).ok().map(|request| request["imp"].as_array().unwrap().len());
        let can_be_filled = !["bsm-native", "prebid-2.5-native-ad"].contains(&name);
        assert_eq!(
            (imps(&body), count.is_none()),
            (count.map(|count| vec![can_be_filled; count]), name.contains("malformed")),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared/corpus/openrtb"]
fn every_pair_gives_its_currency_and_bids() {
    let index = json("openrtb/pairs-index.json");
    assert_eq!(index.as_object().unwrap().len(), 60);
    for (name, expected) in index.as_object().unwrap() {
        let pair = json(&format!("openrtb/responses/pairs/{name}"));
        assert!(imps(pair["request"].to_string().as_bytes()).is_some(), "{name}");
        let body = pair["response"].to_string();
        let bids = read_response(body.as_bytes()).unwrap().bids;
        let found = Vec::from_iter(bids.iter().map(|bid| {
            let currency = Some(bid.currency.to_uppercase()).filter(|code| !code.is_empty()).unwrap_or("USD".into());
            (currency, bid.seat.to_string(), bid.imp.to_string(), bid.price.unwrap_or_default())
        }));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let price = |bid: &Value| Money::parse_rounded(&bid["price"].to_string()).unwrap_or_default();
        let wanted = expected["bids"]
            .as_array()
            .unwrap()
            .iter()
            .map(|bid| (text(&expected["currency"]), text(&bid["seat"]), text(&bid["impid"]), price(bid)));
        assert_eq!(found, Vec::from_iter(wanted), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared/corpus/openrtb"]
fn every_bare_response_gives_its_bids() {
    let bids = |name: &str| {
        let body = read(&format!("openrtb/responses/{name}.json"));
        let describe = |bid: &adshard_engine::auction::Bid<'_>| {
            (bid.price.unwrap().to_string(), bid.fault.as_ref().map(|fault| fault.reason))
        };
        read_response(&body).ok().map(|response| Vec::from_iter(response.bids.iter().map(describe)))
    };
    for (name, prices) in [
        ("bsm-multi", &["1.028428", "0.04958"][..]),
        ("spec26-nobid-empty-object", &[]),
        ("spec26-nobid-empty-seatbid", &[]),
        ("spec26-nobid-nbr", &[]),
        ("spec26-vast-inline", &["3.00"]),
        ("spec26-win-notice", &["9.43"]),
        ("off-spec/bsm-single", &["0.065445"]),
        ("off-spec/bsm-vast", &["3.00"]),
    ] {
        assert_eq!(bids(name), Some(Vec::from_iter(prices.iter().map(|&price| (price.into(), None)))), "{name}");
    }
    let counts = [
        "spec26-pod-dynamic",
        "spec26-pod-structured",
        "off-spec/spec26-pod-hybrid",
        "off-spec/spec26-dooh-banner",
        "off-spec/spec26-malformed-dooh-video",
    ];
    assert_eq!(counts.map(|name| bids(name).map(|bids| bids.len())), [Some(3), Some(2), Some(3), Some(1), None]);
    assert_eq!(
        ["off-spec/spec26-deal", "off-spec/spec26-native"].map(|name| bids(name).unwrap()[0].1),
        [Some(Reason::InvalidBid), Some(Reason::NoMarkup)]
    );
    assert_eq!(read_response(&read("openrtb/responses/spec26-nobid-nbr.json")).unwrap().no_bid_reason, Some(2));
}

#[test]
#[ignore = "needs ../shared/corpus/openrtb"]
fn native_documents_give_their_assets() {
    for (name, count) in [("clickout", 5), ("third-party", 5), ("video", 6)] {
        let body = json!({"seatbid": [{"bid": [{"adm": json(&format!("openrtb/native/prebid-response-{name}.json")).to_string()}]}]}).to_string();
        assert_eq!(read_response(body.as_bytes()).unwrap().bids[0].content.asset_ids.len(), count, "{name}");
    }
    for (name, count) in [("content-context", 6), ("social-context", 5), ("third-party", 5)] {
        let assets = inbound::native_assets(&json(&format!("openrtb/native/prebid-request-{name}.json")).to_string());
        assert_eq!(assets.unwrap().len(), count, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared/corpus/vast"]
fn every_vast_sample_has_the_content_that_its_table_gives() {
    let table = String::from_utf8(read("vast/SOURCE.md")).unwrap();
    let rows = Vec::from_iter(
        table.lines().filter(|line| line.contains(".xml |")).map(|line| Vec::from_iter(line.split('|').map(str::trim))),
    );
    assert_eq!(rows.len(), 13);
    for row in rows {
        let vast = summarise_vast(str::from_utf8(&read(&format!("vast/{}", row[1]))).unwrap()).unwrap();
        let counts =
            [vast.inlines, vast.wrappers, vast.impressions, vast.content.mimes.len()].map(|count| count.to_string());
        let seconds = match row[9] {
            "-" => vec![],
            "00:01:30.123, 30" => vec![91, 30],
            clock => vec![clock[6..].parse().unwrap()],
        };
        assert_eq!(
            (&*vast.version, counts.join(" "), vast.durations),
            (row[4], row[5..9].join(" "), seconds),
            "{}",
            row[1]
        );
    }
}

#[test]
#[ignore = "needs ../shared/corpus/price"]
fn prices_encrypt_to_the_published_vectors() {
    let (unpadded, mut count) = (|value: &Value| value.as_str().unwrap().trim_end_matches('=').to_owned(), 0);
    for set in json("price/vectors.json")["key_sets"].as_array().unwrap() {
        let keys = ["encryption_key", "integrity_key"]
            .map(|name| URL_SAFE_NO_PAD.decode_to_vec(unpadded(&set[name])).unwrap());
        for vector in set["vectors"].as_array().unwrap() {
            let iv = u128::from_str_radix(vector["iv_hex"].as_str().unwrap(), 16).unwrap().to_be_bytes();
            assert_eq!(
                encrypt(vector["price_micros"].as_u64().unwrap(), [&keys[0], &keys[1]], iv),
                unpadded(&vector["encrypted"])
            );
            count += 1;
        }
    }
    assert_eq!(count, 4);
}
