//! Bids as they are really sent, and those that are kept out.

use serde_json::json;

use crate::bidder::{Market, response};

#[test]
fn each_filter_drops_its_own_bid_and_the_lists_are_sent() {
    let filters = "filters: [{id: all, categories: IAB7, advertisers: '*.bad.example', apps: com.bad, attributes: 8, creatives: banned, \
        assets: 'https://cdn.example/x.png', words: [free money, 赌博], downloads: disclosed}, {id: other, dsps: b, advertisers: fine.example}]";
    let cases = [
        (json!({"cat": ["iab7-3"]}), "blocked_category"),
        (json!({"adomain": "https://WWW.ads.bad.example/x"}), "blocked_advertiser"),
        (json!({"bundle": "com.bad"}), "blocked_app"),
        (json!({"attr": ["8"]}), "blocked_attribute"),
        (json!({"crid": "banned"}), "blocked_creative"),
        (json!({"iurl": "https://cdn.example/x.png"}), "blocked_creative"),
        (json!({"adm": "<p>ＦＲＥＥ <i>m.o.n.e.y</i></p>"}), "sensitive_word"),
        (json!({"adm": "<img alt='賭★博'>"}), "sensitive_word"),
        (json!({"bundle": "com.game"}), "undisclosed"),
        (json!({"w": 728, "h": 90}), "wrong_size"),
        (json!({"mtype": 2, "adm": "<VAST><Ad><Wrapper/></Ad></VAST>"}), "wrong_format"),
        (json!({"adm": "<VAST><Ad><InLine/></Ad></VAST>"}), "no_markup"),
        (json!({"adm": "<a href=https://bad.example/x>"}), "blocked_advertiser"),
        (json!({"adm": "<script src='//ads.bad.example'>"}), "blocked_advertiser"),
        (json!({"adm": "<img src='https://cdn.example/x.png'>"}), "blocked_creative"),
        (json!({"adm": "<p>1 < 2 free money</p>"}), "sensitive_word"),
        (json!({"adm": null}), "no_markup"),
        (json!({"impid": "7"}), "invalid_bid"),
        (json!({"adomain": "https:b%61d.example"}), "blocked_advertiser"),
        (json!({"adm": "free mo${AUCTION_X}ney"}), "sensitive_word"),
        (json!({"adid": "x".repeat(257)}), "invalid_bid"),
        (json!({"adm": "${AUCTION_ID}".repeat(257)}), "invalid_bid"),
        (json!({"adid": "!".repeat(256), "burl": "${AUCTION_AD_ID}".repeat(9)}), "invalid_bid"),
        (json!({"adm": {"link": {"url": "java${AUCTION_X}script:x"}, "assets": [{}]}}), "invalid_bid"),
        (json!({"adm": {"link": {"url": "https://b${AUCTION_AD_ID}.example/"}, "assets": [{}]}}), "invalid_bid"),
        (json!({"price": -1}), "invalid_bid"),
        (json!({"price": 1e300}), "invalid_bid"),
    ];
    let market = Market::open(&[("a", ""), ("b", "paused: true")], &[], filters, json!({}));
    for (mut bid, reason) in cases {
        bid.as_object_mut().unwrap().entry("price").or_insert(9.into());
        market.bidder.set("a", json!([bid, {"price": 1, "adomain": ["notbad.example", "fine.example"]}]));
        assert_eq!(market.bids("reason")[..2], ["-", reason], "{bid}");
    }
    let asked = market.bidder.asked("a");
    let sent = json!([asked["bcat"], asked["badv"], asked["bapp"], asked["imp"][0]["banner"]["battr"]]);
    assert_eq!(sent, json!([["IAB7"], ["bad.example"], ["com.bad"], [8]]));
}

#[test]
fn creatives_can_be_held_for_approval_kept_from_repeating_and_limited_in_a_slot() {
    let bids = json!({"a": [{"price": 9}, {"price": 8}], "b": [{"price": 3}, {"price": 2}, {"price": 1}]});
    let market = Market::open(
        &[("a", "review: before, approved: cr2"), ("b", "")],
        &[],
        "filters: {id: f, repeat: 1h, max_per_dsp: 1}",
        bids,
    );
    assert_eq!(market.server.winners("ann"), "a b");
    assert_eq!(
        market.bids("dsp creative reason"),
        ["b cr2 -", "a cr1 unreviewed", "a cr2 frequency_cap", "b cr1 frequency_cap", "b cr3 outranked"]
    );
}

#[test]
fn loose_spellings_of_a_bid_are_accepted() {
    let market = Market::open(&[("a", "")], &[], "", json!({}));
    let loose = json!({"id": "$ID", "cur": "", "nbr": 0, "bidid": null, "seatbid": {"seat": 7, "bid":
        {"id": 1, "impid": 1, "price": "2.5", "w": "300", "h": 250.0, "crid": 5, "dealid": "", "cat": null, "adm": "<b>ad</b>"}}});
    let mut zipped = json!({"body": response(&json!([{"price": 2.5}])), "gzip": true});
    for line in [
        json!({"body": loose}),
        zipped.clone(),
        json!([{"price": 2.5, "adm": "", "nurl": "$OWN/markup?p=${AUCTION_PRICE}"}]),
    ] {
        market.bidder.set("a", line);
        assert_eq!(market.bids("worth reason"), ["2.50 -"]);
    }
    let ad = market.server.connect().ask(r#"{"slots": [{"id": "top"}]}"#).json();
    assert!(ad["slots"][0]["ads"][0]["content"]["markup"].as_str().unwrap().contains("/markup?p=2.5\""));

    for body in [
        json!(""),
        json!({}),
        json!({"id": "$ID", "seatbid": [{"seat": "x"}]}),
        json!({"seatbid": [{"bid": []}], "nbr": 2}),
    ] {
        market.bidder.set("a", json!({"body": body}));
        assert_eq!(market.bids("reason"), ["no_bid"]);
    }
    zipped["body"] = " ".repeat(1 << 20).into();
    market.bidder.set("a", zipped);
    assert_eq!(market.bids("reason detail"), ["unreadable_reply it is over 262144 bytes unpacked"]);
}

#[test]
fn native_markup_may_be_a_string_or_an_object_and_wrapped_or_not() {
    let market = Market::open(&[("a", "")], &[], "slots: [{id: top, native: true}]", json!({}));
    let native = json!({"link": {"url": "https://shop.example/"}, "assets": [{"id": 1, "title": {"text": "Boots"}}, {"id": "2", "img": {"url": "https://shop.example/i"}}]});
    let wrapped = json!({"native": native});
    for markup in [native.to_string().into(), wrapped.to_string().into(), native, wrapped] {
        market.bidder.set("a", json!([{"price": 1, "adm": markup}]));
        let content =
            market.server.connect().ask(r#"{"slots": [{"id": "top"}]}"#).json()["slots"][0]["ads"][0]["content"]
                .clone();
        assert_eq!(
            [&content["format"], &content["title"], &content["image_url"]],
            ["native", "Boots", "https://shop.example/i"]
        );
    }
}
