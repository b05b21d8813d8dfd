//! Win, loss and billing notices, and where they may go.

use adshard_engine::auction::macros::encrypt;
use base64_simd::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::bidder::{Bidder, Market};
use crate::harness::wait_for;

fn bid(price: f64) -> Value {
    let [nurl, lurl] = ["win", "loss"]
        .map(|kind| format!("$OWN/{kind}?{price}:${{AUCTION_LOSS}}:%24%7BAUCTION_PRICE%7D:${{AUCTION_MIN_TO_WIN}}"));
    json!({"price": price, "nurl": nurl, "lurl": lurl, "burl": "$OWN/bill?${auction_price}"})
}

#[test]
fn losers_get_their_codes_and_only_the_price_detail_that_was_agreed() {
    let dsps = [("a", ""), ("b", ""), ("c", "price_detail: range"), ("d", "price_detail: exact")];
    let script = json!({"a": [bid(5.67)], "b": [bid(2.0), bid(0.5)], "c": [bid(3.0)], "d": [bid(4.0)]});
    let market = Market::open(&dsps, &[], "floor_cpm: 1", script);
    assert_eq!(market.bids("dsp").len(), 5);
    assert_eq!(market.winner("ann"), "a");
    assert_eq!(market.bidder.notices("loss", 4), ["0.5:100::", "2:102::", "3:102:5:5", "4:102:5.67:5.67"]);
    assert_eq!((market.bidder.notices("win", 1), market.bidder.heard("bill").len()), (vec!["5.67:0:5.67:".into()], 0));
}

#[test]
fn every_macro_is_filled_and_a_price_can_be_encrypted() {
    let names = ["ID", "BID_ID", "IMP_ID", "SEAT_ID", "AD_ID", "CURRENCY", "MBR", "MULTIPLIER", "IMP_TS", "PRICE"];
    let burl = format!("$OWN/bill?{}", names.map(|name| format!("${{AUCTION_{name}}}")).join(","));
    let body = json!({"bidid": "b 1", "seatbid": [{"seat": "s&", "bid": [{"impid": "1", "adid": "ad", "price": 1.5, "adm": "x", "burl": burl}]}]});
    let keys = [[1; 32], [2; 32]];
    let settings = format!(
        "price_keys: {{encryption: {}, integrity: {}}}",
        URL_SAFE_NO_PAD.encode_to_string(keys[0]),
        URL_SAFE_NO_PAD.encode_to_string(keys[1])
    );
    let market = Market::open(&[("a", &settings)], &[], "", json!({"a": {"body": body}}));
    market.show("ann");
    let notice = market.bidder.notices("bill", 1).remove(0);
    let values = Vec::from_iter(notice.split(','));
    assert_eq!(
        values[..8],
        [market.bidder.asked("a")["id"].as_str().unwrap(), "b%201", "1", "s%26", "ad", "USD", "1", "1"]
    );
    let iv = URL_SAFE_NO_PAD.decode_to_vec(values[9]).unwrap()[..16].try_into().unwrap();
    assert_eq!((values[8].len(), values[9]), (13, &*encrypt(1_500_000, [&keys[0], &keys[1]], iv)));
}

#[test]
fn a_billing_notice_is_tried_until_it_is_delivered_once_through_crashes_and_checkpoints() {
    let mut market = Market::open(&[("a", "")], &[], "", json!({"a": [bid(2.0)], "bill": {"status": 503}}));
    let (shown, unshown) = (market.server.connect().ad("ann").unwrap(), market.server.connect().ad("bob").unwrap());
    (0..2).for_each(|_| assert_eq!(market.server.connect().get(&shown.impression_url).status, 204));
    market.bidder.notices("bill", 2);
    market.server = market.server.crash().serve("--shards 1 --journal-retention 1ms");
    wait_for(|| market.server.folder.path("data/checkpoint.bin").exists().then_some(()));
    let folder = market.server.crash();
    market.bidder.set("bill", json!(null));
    folder.write("catalog.yaml", crate::harness::catalog(&[("other", "")]));
    market.server = folder.serve("--shards 3");
    let record = || {
        market.server.folder.lines("events --notices --data data").pop().filter(|last| last["delivery"] == "delivered")
    };
    assert_eq!(wait_for(record)["status"], 204);

    let sent = market.bidder.heard("bill").len();
    market.server = market.server.stop().serve("");
    assert_eq!(market.server.total("owed_notices"), 0);
    market.server.connect().get(&shown.impression_url);
    market.server.connect().get(&unshown.impression_url);
    wait_for(|| (market.server.total("owed_notices") == 0).then_some(()));
    assert_eq!(market.bidder.notices("bill", sent + 1), vec!["2"; sent + 1]);
}

/// Both servers are the test's own. Only the DSP's endpoint may be reached.
#[test]
fn a_bidders_url_cannot_reach_another_private_server_by_address_name_or_redirect() {
    let (other, market) = (Bidder::start(json!({}), None), Market::open(&[("a", "")], &[], "", json!({})));
    market.bidder.set("hop", json!({"status": 302, "location": format!("{}/x", other.url)}));
    market.bidder.set("home", json!({"status": 302, "location": "/bill"}));
    for url in
        [format!("{}/x", other.url), other.url.replace("127.0.0.1", "localhost"), "$OWN/hop".into(), "$OWN/home".into()]
    {
        market.bidder.set("a", json!([{"price": 1, "nurl": url, "burl": url}]));
        market.show("ann");
    }
    market.expect_report("dsp", "billing_notices", json!([["a", {"delivered": 1, "forbidden": 3}]]));
    wait_for(|| (["notices", "lost_notices"].map(|counter| market.server.total(counter)) == [1, 3]).then_some(()));
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_billing_notice_is_tried_again_only_where_it_failed() {
    let script = json!({"a": [bid(2.0)], "bill": {"status": 302, "location": "/pixel"}, "pixel": {"status": 503, "body": "x".repeat(70_000)}});
    let market = Market::open(&[("a", "")], &[], "", script);
    market.show("ann");
    market.bidder.notices("pixel", 2);
    assert_eq!((market.bidder.heard("bill").len(), market.server.total("owed_notices")), (1, 1));
}

#[test]
fn a_loser_is_not_told_a_second_price_that_a_campaign_set() {
    let dsps = [("a", "auction: second_price"), ("b", "price_detail: exact")];
    let market = Market::open(&dsps, &[("sale", "price: {cpm: 3.37}")], "", json!({"a": [bid(5.0)], "b": [bid(2.0)]}));
    market.winner("ann");
    assert_eq!([market.bidder.notices("win", 1), market.bidder.notices("loss", 1)], [["5:0:3.38:"], ["2:102::5"]]);
}
