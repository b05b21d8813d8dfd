//! Standing in for Prebid Server.

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{Reply, post};

fn from_page(market: &Market, request: String, headers: &str) -> Reply {
    market.server.connect().send(&request.replace("Host: test\r\n", &format!("Host: test\r\n{headers}\r\n")))
}

fn stored(slots: &[&str], prebid: Value) -> String {
    let imps = Vec::from_iter(slots.iter().map(|slot| json!({"id": slot, "banner": {"format": [{"w": 300, "h": 250}]}, "ext": {"prebid": {"storedrequest": {"id": slot}}}})));
    post("/openrtb2/auction", &json!({"id": "r", "imp": imps, "ext": {"prebid": prebid}}).to_string())
}

#[test]
fn a_page_gets_json_with_exact_buckets_if_its_origin_is_allowed() {
    let more = "slots: [{id: top}, {id: side}]\nexchange: {origins: 'https://news.example'}";
    let market = Market::open(
        &[("a", "slots: [top, side]")],
        &[],
        more,
        json!({"a": [{"price": 2.13}, {"price": 2.09, "impid": "2"}]}),
    );
    let request = stored(
        &["top", "side"],
        json!({"targeting": {"pricegranularity": {"precision": 2, "ranges": [{"max": 20, "increment": 0.01}]}}}),
    );
    let reply = from_page(&market, request.clone(), "Origin: https://news.example\r\nContent-Type: text/plain");
    assert_eq!(
        ["origin", "credentials"].map(|name| reply.header(&format!("access-control-allow-{name}"))),
        [Some("https://news.example"), Some("true")]
    );
    let bids = reply.json()["seatbid"][0]["bid"].clone();
    assert_eq!(
        bids[0]["ext"]["prebid"]["targeting"],
        json!({"hb_pb": "2.13", "hb_bidder": "a", "hb_format": "banner", "hb_size": "300x250"})
    );
    assert_eq!(
        [&bids[1]["ext"]["prebid"]["targeting"]["hb_pb"], &bids[1]["ext"]["prebid"]["type"]],
        ["2.09", "banner"]
    );
    assert_eq!(from_page(&market, request.clone(), "Origin: https://other.example").status, 403);
    assert_eq!(
        from_page(&market, request.replace("POST", "OPTIONS"), "Origin: https://news.example")
            .header("access-control-allow-methods"),
        Some("GET, POST")
    );
    market.bidder.set("a", json!(null));
    assert_eq!(market.server.connect().send(&request).json()["seatbid"], json!([]));
}

#[test]
fn a_bid_takes_a_seat_that_was_asked_for_unless_the_slot_is_stored() {
    let market = Market::open(&[("a", "")], &[], "", json!({"a": [{"price": 1}]}));
    let request = json!({"id": "r", "imp": [{"id": "i", "banner": {}, "ext": {"prebid": {"bidder": {"ours": {"slot": "top"}}}}}]});
    assert_eq!(market.auction(&request).json()["seatbid"][0]["seat"], "ours");
}

#[test]
fn an_app_finds_its_bid_in_the_cache_and_can_put_its_own_there() {
    let market = Market::open(&[("a", "")], &[], "", json!({"a": [{"price": 1}]}));
    let reply = market.server.connect().send(&stored(&["top"], json!({"cache": {"bids": {}}, "targeting": {}}))).json();
    let targeting = &reply["seatbid"][0]["bid"][0]["ext"]["prebid"]["targeting"];
    let cached = |id: &Value| market.server.connect().get(&format!("/cache?uuid={}", id.as_str().unwrap()));
    assert_eq!(
        (&cached(&targeting["hb_cache_id"]).json()["adm"], &targeting["hb_cache_path"]),
        (&json!("<b>ad</b>"), &json!("/cache"))
    );
    let puts = json!({"puts": [{"type": "xml", "value": "<VAST/>"}, {"type": "json", "value": {"a": 1}}]});
    let ids = market.server.connect().send(&post("/cache", &puts.to_string())).json()["responses"].clone();
    assert_eq!([0, 1].map(|nth| cached(&ids[nth]["uuid"]).body), ["<VAST/>", r#"{"a":1}"#]);
    assert_eq!(
        (cached(&ids[0]["uuid"]).header("content-security-policy"), cached(&json!("0")).status),
        (Some("sandbox"), 404)
    );
}

#[test]
fn a_synced_buyer_id_is_kept_and_sent_and_needs_consent() {
    let mut market =
        Market::open(&[("a", "sync_url: '$OWN/sync?gdpr=${GDPR}&to=${REDIRECT}'"), ("b", "")], &[], "", json!({}));
    let refused = market.server.connect().send(&post("/cookie_sync", r#"{"gdpr": 1}"#));
    assert_eq!((&refused.json()["bidder_status"], refused.header("set-cookie")), (&json!([]), None));
    let reply = market.server.connect().send(&post("/cookie_sync", r#"{"gdpr": 0}"#));
    let (entries, cookie) = (
        reply.json()["bidder_status"].clone(),
        format!("Cookie: {}", reply.header("set-cookie").unwrap().split(';').next().unwrap()),
    );
    assert_eq!((entries.as_array().unwrap().len(), &entries[0]["no_cookie"]), (1, &json!(true)));
    assert!(entries[0]["usersync"]["url"].as_str().unwrap().contains("/sync?gdpr=0&to=http%3A%2F%2F127.0.0.1"));
    let set = |query: &str| from_page(&market, crate::harness::get(&format!("/setuid?{query}")), &cookie).status;
    assert_eq!(["bidder=a&uid=x&gdpr=1", "bidder=b&uid=x", "bidder=a&uid=b%201"].map(set), [451, 400, 200]);
    market.server = market.server.crash().serve("--shards 3");
    from_page(&market, stored(&["top"], json!({})), &cookie);
    assert_eq!(
        [&market.bidder.asked("a")["user"]["buyeruid"], &market.bidder.asked("b")["user"]["buyeruid"]],
        [&json!("b 1"), &Value::Null]
    );
    assert_eq!(from_page(&market, post("/cookie_sync", ""), &cookie).json()["bidder_status"], json!([]));
}
