//! Auctions that upstream exchanges and video players ask for.

use std::io::Write;

use adshard_net::gzip;
use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{post, wait_for};

pub(crate) const VIDEO: &str = "creatives: {id: spot, title: A & B, landing_url: 'https://shop.example/', video: {url: 'https://cdn.example/v.mp4', duration: 20s, size: 640x360}}";

pub(crate) fn vast(seconds: u32) -> String {
    let media = "<MediaFiles><MediaFile delivery='progressive' type='video/mp4' width='640' height='360'>https://cdn.example/bid.mp4</MediaFile></MediaFiles>";
    let linear = format!(
        "<Creatives><Creative><Linear><Duration>00:00:{seconds}</Duration>{media}</Linear></Creative></Creatives>"
    );
    format!(
        "<VAST version='3.0'><Ad><InLine><AdTitle>Bid</AdTitle><Impression>$OWN/seen?${{AUCTION_PRICE}}</Impression>{linear}</InLine></Ad></VAST>"
    )
}

fn banner() -> Value {
    json!({"id": "r", "imp": [{"id": "i", "tagid": "top", "banner": {"w": 300, "h": 250}}]})
}

fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

#[test]
fn an_upstream_caller_gets_a_bid_in_its_currency_that_meets_its_floor_and_blocks() {
    let script = json!({"a": [{"price": 4, "adomain": ["bid.example"], "burl": "$OWN/bill"}]});
    let market = Market::open(
        &[("a", "cash_ratio: 0.5")],
        &[("sale", "price: {cpm: 1.5}")],
        "exchange: {rates: {EUR: 1.25}}",
        script,
    );
    let best = |request: &Value| {
        let reply = market.auction(request).json();
        json!([reply["seatbid"][0]["seat"], reply["seatbid"][0]["bid"][0]["price"], reply["cur"]])
    };
    assert_eq!(best(&banner()), json!(["a", 2.0, "USD"]));
    assert_eq!(best(&with(banner(), json!({"cur": "eur", "badv": ["bid.example"]}))), json!(["adshard", 1.2, "EUR"]));
    assert_eq!(market.bidder.asked("a")["badv"], json!(["bid.example"]));
    assert_eq!(
        best(&json!({"id": 1, "imp": {"id": 1, "tagid": "top", "bidfloor": "1.7", "bidfloorcur": "EUR"}})),
        json!([null, null, "USD"])
    );
    assert_eq!(market.auction(&with(banner(), json!({"cur": ["JPY"]}))).json()["nbr"], 2);
    assert_eq!([json!({}), json!({"id": "r", "imp": []})].map(|request| market.auction(&request).status), [400; 2]);

    for is_test in [true, false] {
        let reply = market.auction(&with(banner(), json!({"test": is_test}))).json();
        assert_eq!(market.server.connect().get(reply["seatbid"][0]["bid"][0]["burl"].as_str().unwrap()).status, 204);
    }
    market.expect_report("dsp", "impressions,spend,billing_notices", json!([["a", 1, "0.004", {"delivered": 1}]]));
}

#[test]
fn a_gzip_body_needs_no_header_and_is_limited() {
    let market = Market::open(&[("a", "")], &[], "", json!({"a": [{"price": 1}]}));
    let send = |text: String| {
        let (mut connection, body) = (market.server.connect(), gzip::packed(text.as_bytes()));
        connection
            .write(&format!(
                "POST /openrtb2/auction?gzip=1 HTTP/1.1\r\nHost: t\r\nContent-Length: {}\r\n\r\n",
                body.len()
            ))
            .unwrap();
        connection.0.get_mut().write_all(&body).unwrap();
        connection.reply()
    };
    assert_eq!(send(banner().to_string()).json()["seatbid"][0]["seat"], "a");
    assert_eq!(send(banner().to_string() + &" ".repeat(1 << 20)).status, 413);
}

#[test]
fn consent_ids_and_the_chain_are_read_from_their_old_places_and_passed_on() {
    let market = Market::open(&[("a", "")], &[], "exchange: {domain: ads.example, seller_id: s}", json!({}));
    let (eids, node) =
        (json!([{"source": "id.example", "uids": [{"id": "e"}]}]), json!({"asi": "ssp.example", "sid": "1", "hp": 1}));
    let old = |gdpr: bool| {
        json!({"regs": {"ext": {"gdpr": gdpr, "us_privacy": "1YNN"}}, "user": {"ext": {"eids": eids, "consent": ""}},
        "source": {"ext": {"schain": {"complete": 1, "nodes": [node]}}}, "device": {"ifa": "i", "os": "iOS"}})
    };
    market.auction(&with(banner(), old(false)));
    let asked = market.bidder.asked("a");
    assert_eq!((&asked["regs"], &asked["user"]["eids"]), (&json!({"gdpr": 0, "us_privacy": "1YNN"}), &eids));
    assert_eq!(
        (&asked["source"]["schain"]["nodes"][0], &asked["source"]["schain"]["nodes"][1]["asi"]),
        (&node, &json!("ads.example"))
    );
    market.auction(&with(banner(), old(true)));
    let asked = market.bidder.asked("a");
    assert_eq!((asked.get("user"), asked["device"].get("ifa"), &asked["device"]["os"]), (None, None, &json!("iOS")));
}

#[test]
fn a_supply_chain_is_checked_against_ads_txt_and_app_ads_txt() {
    let listed = json!({"body": "\u{feff}# sellers\r\nCONTACT=a@b.example\r\nSSP.example , 1, Direct, abc # ours\r\n"});
    let more = "exchange: {ads_txt: {others: refuse, apps: {bundle: com.game, domain: game.example, url: '$OWN/app-ads.txt'}, sites: \
        [{domain: news.example, url: '$OWN/ads.txt'}, {domain: open.example, url: '$OWN/none'}, {domain: down.example, url: '$OWN/down'}]}}";
    let script = json!({"a": [{"price": 1}], "ads.txt": listed, "app-ads.txt": listed, "none": {"status": 404}, "down": {"status": 500}});
    let market = Market::open(&[("a", "")], &[], more, script);
    let reason = |property: Value, seller: &str| {
        let chain =
            json!({"source": {"schain": {"complete": 1, "nodes": [{"asi": "ssp.example", "sid": seller, "hp": 1}]}}});
        market.auction(&with(with(banner(), chain), property)).json()["nbr"].as_u64()
    };
    let (site, app) = (
        |domain: &str| json!({"site": {"page": format!("https://www.{domain}/a")}}),
        json!({"app": {"bundle": "com.game"}}),
    );
    wait_for(|| {
        [site("news.example"), site("open.example"), app.clone()]
            .into_iter()
            .all(|property| reason(property, "1").is_none())
            .then_some(())
    });
    assert_eq!(
        [reason(site("news.example"), "2"), reason(app, "2"), reason(site("open.example"), "2")],
        [Some(12), Some(12), None]
    );
    assert_eq!([reason(site("down.example"), "1"), reason(site("other.example"), "1")], [Some(11), Some(7)]);
}

#[test]
fn a_campaign_fills_a_native_request_and_its_text_stays_text_in_a_banner() {
    let creative =
        r#"price: {cpm: 1}, creatives: {id: c, title: '<Sale> "now"', landing_url: 'https://shop.example/'}"#;
    let market = Market::open(&[], &[("sale", creative)], "", json!({}));
    let markup =
        |request: Value| market.auction(&request).json()["seatbid"][0]["bid"][0]["adm"].as_str().unwrap().to_owned();
    assert!(markup(banner()).contains("&lt;Sale&gt;"));
    let assets = json!({"assets": [{"id": 5, "required": 1, "title": {"len": 6}}, {"id": 6, "img": {"type": 3}}]});
    for request in [assets.to_string().into(), json!({"native": assets}).to_string().into(), assets] {
        let native: Value = serde_json::from_str(&markup(
            json!({"id": "r", "imp": [{"id": "i", "tagid": "top", "native": {"request": request}}]}),
        ))
        .unwrap();
        assert_eq!(native["assets"], json!([{"id": 5, "title": {"text": "<Sale>"}}]));
    }
}

#[test]
fn a_pod_is_filled_best_first_within_its_length() {
    let bids = json!([{"price": 9, "adm": vast(30)}, {"price": 4, "adm": vast(15)}, {"price": 3, "adm": vast(10)}, {"price": 8}]);
    let campaigns = [("spot", &*format!("price: {{cpm: 5}}, {VIDEO}")), ("still", "price: {cpm: 20}")];
    let market =
        Market::open(&[("a", "")], &campaigns, "slots: [{id: top, video: true, max_ads: 5}]", json!({"a": bids}));
    let xml = market.server.connect().get("/vast?slot=top&pod_duration=60&gdpr=[GDPR]").body;
    let ads = Vec::from_iter(xml.split("<Ad ").skip(1).map(|ad| ad.split('>').next().unwrap()));
    assert_eq!(ads, [r#"id="cr1" sequence="1""#, r#"id="spot" sequence="2""#, r#"id="cr3" sequence="3""#]);
    let wrapped = xml.split("<VASTAdTagURI>").nth(1).unwrap().split('<').next().unwrap();
    (0..2).for_each(|shard| {
        assert!(crate::harness::Connection::to(market.server.port(shard)).get(wrapped).body.contains("/seen?9<"))
    });
    assert!(market.server.connect().get("/vast?slot=nope").body.ends_with("<!-- unknown slot `nope` --></VAST>"));
    assert_eq!(
        [market.server.connect().get("/vast").status, market.server.connect().send(&post("/vast", "")).status],
        [400, 405]
    );
}

fn of_imp(more: Value) -> Value {
    json!({"id": "r", "imp": [with(json!({"id": "i", "tagid": "top"}), more)]})
}

#[test]
fn an_ad_that_lacks_a_required_asset_or_length_leaves_the_place_to_one_that_has_it() {
    let native = json!({"link": {"url": "https://shop.example/"}, "assets": [{"id": 1, "img": {"url": "https://shop.example/i"}}]});
    let script =
        json!({"a": [{"price": 1, "adm": native}, {"price": 2, "adm": vast(15)}, {"price": 3, "adm": vast(20)}]});
    let market = Market::open(&[("a", "")], &[("spot", &format!("price: {{cpm: 5}}, {VIDEO}"))], "", script);
    let image = json!({"native": {"request": {"assets": [{"id": 1, "required": 1, "img": {}}]}}});
    let winner = |imp| market.auction(&of_imp(imp)).json()["seatbid"][0]["bid"][0]["crid"].clone();
    assert_eq!([image, json!({"video": {"rqddurs": [15, 30]}})].map(winner), ["cr1", "cr2"]);
}

#[test]
fn a_price_for_a_click_is_sold_upstream_only_where_the_click_can_be_counted() {
    let native = json!({"link": {"url": "https://shop.example/"}, "assets": [{"id": 1, "title": {"text": "T"}}]});
    let market = Market::open(&[("a", "billing: cpc")], &[], "", json!({"a": [{"price": 0.5, "adm": native}]}));
    assert_eq!((&market.auction(&banner()).json()["seatbid"], market.bidder.heard("a").len()), (&json!([]), 0));
    let reply = market.auction(&of_imp(json!({"native": {"request": {"assets": [{"id": 1}]}}}))).json();
    let markup: Value = serde_json::from_str(reply["seatbid"][0]["bid"][0]["adm"].as_str().unwrap()).unwrap();
    assert_eq!(market.server.connect().get(markup["link"]["clicktrackers"][0].as_str().unwrap()).status, 204);
    market.expect_report("dsp", "spend", json!([["a", "0.50"]]));
}

#[test]
fn a_private_deal_does_not_clear_below_the_callers_floor() {
    let dsps = [("a", "auction: second_price, deals: {id: d, type: pa, cpm: 1}")];
    let market = Market::open(&dsps, &[], "", json!({"a": [{"price": 10, "dealid": "d"}]}));
    assert_eq!(market.auction(&of_imp(json!({"bidfloor": 5}))).json()["seatbid"][0]["bid"][0]["price"], 5.01);
    assert_eq!(market.bidder.asked("a")["imp"][0]["pmp"]["deals"][0]["bidfloor"], 5.0);
}

#[test]
fn global_privacy_control_is_passed_on_and_first_party_data_is_not() {
    let market = Market::open(&[("a", "")], &[], "", json!({}));
    let data = json!({"data": {"account": "secret"}});
    let request = with(of_imp(json!({"ext": data})), json!({"site": {"domain": "news.example", "ext": data}}));
    market
        .server
        .connect()
        .send(&post("/openrtb2/auction", &request.to_string()).replace("Host:", "Sec-GPC: 1\r\nHost:"));
    let asked = market.bidder.asked("a");
    assert_eq!(
        (&asked["regs"], &asked["site"], asked["imp"][0].get("ext")),
        (&json!({"ext": {"gpc": "1"}}), &json!({"domain": "news.example"}), None)
    );
}

#[test]
fn repeated_keys_cost_no_more_memory_than_their_text() {
    let market = Market::open(&[], &[], "", json!({}));
    let (values, before) = (r#""city":1,"#.repeat(2000), market.server.resident_kib());
    let [geo, data] = ["geo", "data"]
        .map(|key| format!(r#"{{"{key}":{{{values}"x":1}}{}}}"#, format!(r#","{key}":null"#).repeat(2000)));
    let request = format!(r#"{{"device":{geo},"imp":[{{"ext":{data}}}]}}"#);
    assert_eq!(market.server.connect().send(&post("/openrtb2/auction", &request)).status, 200);
    assert!(market.server.resident_kib() < before + 64 * 1024);
}

#[test]
fn campaigns_heed_a_callers_seats_categories_and_player_and_bids_the_slots_length() {
    let audio = vast(10).replace("video/mp4", "audio/mp3");
    let (campaigns, slots) = (
        [("spot", &*format!("price: {{cpm: 5}}, category: IAB7-3, {VIDEO}"))],
        "slots: [{id: top, video: {max_duration: 30s}}]",
    );
    let market = Market::open(
        &[("a", "")],
        &campaigns,
        slots,
        json!({"a": [{"price": 9, "adm": vast(59)}, {"price": 1, "adm": audio}]}),
    );
    let bid = |request: &Value| market.auction(request).json()["seatbid"][0]["bid"][0].clone();
    let old_player = of_imp(json!({"video": {"protocols": [2, 3], "mincpmpersec": 0.25}}));
    assert!(bid(&old_player)["adm"].as_str().unwrap().contains("<VAST version=\"3.0\"><Ad id=\"spot\">"));
    let blocked = [json!({"bseat": "adshard"}), json!({"wseat": "a"}), json!({"bcat": "iab7"})]
        .map(|block| with(old_player.clone(), block));
    let unfit =
        [json!({"mimes": "video/webm"}), json!({"mincpmpersec": 0.26})].map(|video| of_imp(json!({"video": video})));
    blocked.iter().chain(&unfit).for_each(|request| assert_eq!(bid(request), Value::Null, "{request}"));
    assert_eq!(bid(&of_imp(json!({"audio": {"mimes": "audio/mp3"}})))["mtype"], 3);
}
