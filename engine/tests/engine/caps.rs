//! Frequency caps: windows, scopes, holds and memory.

use adshard_engine::decision::Decider;
use adshard_engine::device::{DeviceId, Salt};
use adshard_engine::event::Epoch;
use adshard_engine::event::EventKind::{Click, Impression};
use adshard_engine::frequency::{Cap, Confirmation, Record, Scope, Users, Window};
use adshard_engine::time::{Calendar, Second};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::{World, at};

/// Times are in Vienna, in winter. After ads at the `shown` times, the cap holds until `free`.
#[track_caller]
fn check_window(cap: &str, shown: &[&str], free: &str) {
    let mut world = World::new("timezone: Europe/Vienna", &[("x", &format!("caps: [{{{cap}}}]"))]);
    for time in shown {
        assert_eq!(world.show_at(&format!("{time}+01:00")), "x", "{cap} at {time}");
    }
    assert_eq!(world.show("a"), "", "{cap}");
    world.now = Second(at(&format!("{free}+01:00")).0 - 1);
    assert_eq!(world.show("a"), "", "{cap}");
    world.now = world.now.plus(1);
    assert_eq!(world.show("a"), "x", "{cap}");
}

#[test]
fn calendar_caps_lift_when_the_local_period_ends() {
    let shown = ["2027-01-06T00:10", "2027-01-06T00:50"];
    check_window("impressions: 2, per: hour", &shown, "2027-01-06T01:00");
    check_window("impressions: 2, per: day", &shown, "2027-01-07T00:00");
    check_window("impressions: 2, per: week", &shown, "2027-01-11T00:00");
    check_window("impressions: 2, per: month", &shown, "2027-02-01T00:00");
    check_window("impressions: 2, per: 3 days", &["2027-01-06T23:00", "2027-01-08T10:00"], "2027-01-09T00:00");
}

#[test]
fn rolling_caps_lift_when_the_oldest_event_leaves_the_window() {
    check_window("impressions: 2, within: 24h", &["2027-01-06T10:00", "2027-01-07T09:00"], "2027-01-07T10:00:01");
    check_window("min_gap: 30s", &["2027-01-06T10:00"], "2027-01-06T10:00:31");
}

#[test]
fn a_lifetime_cap_is_remembered_for_400_days_after_its_last_event() {
    check_window(
        "impressions: 3, per: lifetime",
        &["2027-01-01T00:00", "2028-01-01T00:00", "2029-01-01T00:00"],
        "2030-02-05T00:00",
    );
}

#[test]
fn a_served_ad_holds_its_place_until_the_hold_lapses() {
    let mut world = World::new("", &[("x", "caps: {impressions: 1, per: day}")]);
    let first = world.serve("a").remove(0);
    world.now = world.now.plus(600);
    assert!(world.serve("a").is_empty());
    world.now = world.now.plus(1);
    assert_eq!(world.show("a"), "x");
    assert_eq!(world.fire(&first, Impression), Confirmation::ExceededCap);
}

#[test]
fn a_late_impression_still_counts() {
    let mut world = World::new("hold: 1m", &[("x", "caps: {impressions: 1, per: day}")]);
    let ad = world.serve("a").remove(0);
    world.now = world.now.plus(3600);
    assert_eq!(world.fire(&ad, Impression), Confirmation::WithinCaps);
    assert_eq!(world.show("a"), "");
}

#[test]
fn a_click_cap_counts_only_clicks() {
    let mut world = World::new("", &[("x", "caps: {clicks: 1, per: day}")]);
    assert_eq!([world.show("a"), world.show("a")], ["x", "x"]);
    let ad = world.serve("a").remove(0);
    world.fire(&ad, Click);
    assert_eq!(world.show("a"), "");
}

#[test]
fn a_shared_cap_counts_all_its_campaigns_even_within_one_response() {
    let campaigns = [
        ("x", "price: {cpm: 4}, category: shoes"),
        ("y", "price: {cpm: 3}, category: Shoes, advertiser: ACME"),
        ("z", "price: {cpm: 2}, advertiser: other, category: shoes"),
        ("w", "advertiser: other"),
    ];
    let cap = "caps: {impressions: 1, per: day}";
    for (top, first, second) in [
        (format!("advertisers: [{{id: Acme, {cap}}}]"), "x z w", "z"),
        (format!("categories: [{{id: shoes, {cap}}}]"), "x w", "w"),
        (format!("slots: [{{id: a, max_ads: 9, {cap}}}, {{id: b}}]"), "x", "x"),
    ] {
        let mut world = World::new(&top, &campaigns);
        assert_eq!([world.show("a*9"), world.show("b")], [first, second], "{top}");
    }
}

#[test]
fn a_capped_creative_gives_way_to_the_others() {
    let creative = |id| format!("{{id: {id}, caps: {{impressions: 1, per: day}}, landing_url: 'https://x.example/'}}");
    let mut world = World::new("", &[("x", &format!("creatives: [{}]", ["p", "q", "r"].map(creative).join(",")))]);
    let mut shown: Vec<_> = (0..5).flat_map(|_| world.serve("a")).map(|ad| ad.creative).collect();
    shown.sort();
    assert_eq!(shown, ["p", "q", "r"]);
}

#[test]
fn two_caps_on_one_window_count_an_event_once() {
    let mut world = World::new("", &[("x", "caps: [{impressions: 300, per: day}, {impressions: 299, per: 1 day}]")]);
    assert_eq!((0..400).filter(|_| world.show("a") == "x").count(), 299);
}

#[test]
fn counts_survive_recompiling_and_a_new_limit() {
    let mut world = World::new("", &[("x", "caps: {impressions: 1, per: day}")]);
    world.show("a");
    world.publish("", &[("new", "slots: b, price: {cpm: 9}"), ("x", "caps: {impressions: 2, per: day}")]);
    assert_eq!([world.show("a"), world.show("a")], ["x", ""]);
}

#[test]
fn without_a_device_id_capped_campaigns_are_skipped_unless_the_catalog_says_otherwise() {
    for (top, expected) in [("", "free"), ("caps_without_id: serve", "capped")] {
        let mut world = World::new(top, &[("capped", "price: {cpm: 2}, caps: {min_gap: 1h}"), ("free", "")]);
        world.has_device_id = false;
        assert_eq!(world.serve("a")[0].campaign, expected);
    }
}

#[test]
fn no_order_of_requests_and_timely_impressions_breaks_a_cap() {
    let mut world =
        World::new("hold: 60s", &[("x", "caps: [{impressions: 3, within: 100s}, {impressions: 50, per: hour}]")]);
    let (mut rng, mut awaited, mut shown) = (StdRng::seed_from_u64(3), Vec::new(), Vec::new());
    for _ in 0..20_000 {
        world.now = world.now.plus(rng.random_range(0..4));
        awaited.retain(|(served, _)| world.now.0 - served <= 60);
        if awaited.is_empty() || rng.random_bool(0.9) {
            awaited.extend(world.serve("a").pop().map(|ad| (world.now.0, ad)));
        } else {
            world.fire(&awaited.swap_remove(rng.random_range(0..awaited.len())).1, Impression);
            shown.push(world.now.0);
        }
    }
    assert!(shown.windows(4).all(|four| four[3] - four[0] > 100));
    assert_eq!(shown.chunk_by(|a, b| a / 3600 == b / 3600).map(<[_]>::len).max(), Some(50));
}

#[test]
fn a_full_store_skips_capped_ads_and_forgets_no_one() {
    let mut world = World::new("", &[("capped", "price: {cpm: 2}, caps: {impressions: 9, per: day}"), ("free", "")]);
    world.users = Users::new(100);
    assert_eq!([world.show("a"), world.show("a")], ["capped", "free"]);
    world.now = at("2027-01-07T00:00Z");
    world.users.sweep(world.now, 100);
    assert_eq!(world.show("a"), "capped");
}

#[test]
fn one_very_active_user_has_a_bounded_record() {
    let capped = "caps: {impressions: 1000, within: 30d}";
    let mut world = World::new("", &[("x", capped), ("y", capped), ("z", capped)]);
    for _ in 0..1000 {
        world.now = world.now.plus(1);
        world.show("a*3");
    }
    assert!((20_000..33_000).contains(&world.users.bytes()), "{}", world.users.bytes());
}

#[test]
fn expired_users_are_reclaimed_a_few_at_a_time() {
    let (mut users, now) = (Users::new(usize::MAX), at("2027-01-06T12:00Z"));
    let cap = |window| Cap::new(Scope::Campaign("x"), Impression, window, 1);
    let user = |number: u32| DeviceId::new(&format!("u{number}")).unwrap().user(&Salt([0; 16]));
    let mut record = Record::default();
    for number in 0..20_000 {
        let caps = [cap(Window::Hour), cap(Window::Week)];
        users.load(user(number), now, &mut record);
        record.confirm(&caps[..1 + number as usize % 2], now, now, &Calendar::UTC);
        users.store(user(number), &record);
    }
    let sweep_round = |users: &mut Users, now| {
        for _ in 0..1000 {
            let before = users.count();
            users.sweep(now, 6400);
            assert!(before - users.count() <= 100);
        }
    };
    sweep_round(&mut users, now.plus(3600));
    assert_eq!(users.count(), 10_000);
    users.load(user(1), now, &mut record);
    assert_eq!([Window::Hour, Window::Week].map(|window| record.used(&cap(window))), [0, 1]);
    sweep_round(&mut users, at("2027-01-11T00:00Z"));
    assert_eq!((users.count(), users.bytes()), (0, 0));
}

#[test]
fn under_pressure_expired_users_go_as_fast_as_new_ones_come() {
    let (mut users, mut record) = (Users::new(1 << 20), Record::default());
    let cap = Cap::new(Scope::Campaign("x"), Impression, Window::Hour, 1);
    // 5,000 are live at a time, and about 20,000 would fit.
    for number in 0..100_000 {
        let (user, now) = (DeviceId::new(&format!("u{number}")).unwrap().user(&Salt([0; 16])), Second(number / 5000));
        users.load(user, now, &mut record);
        assert!(record.has_room(), "{number}");
        record.reserve(&cap, now.plus(1));
        users.store(user, &record);
        users.keep_up(now);
    }
}

#[test]
fn an_impression_whose_hold_a_crash_lost_does_not_end_a_hold_made_in_the_same_second() {
    let mut world = World::new("", &[("c", "caps: {impressions: 2, per: day}")]);
    let before = world.serve("a").remove(0);
    (world.users, world.decider) = (Users::new(1 << 20), Decider::for_epoch(Epoch(0).next(world.now)));
    assert_eq!(world.serve("a").len(), 1);
    world.fire(&before, Impression);
    assert_eq!(world.serve("a").len(), 0);
}
