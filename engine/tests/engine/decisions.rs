//! Ranking, schedules and the rules across one response.

use std::collections::BTreeMap;

use crate::fixture::{World, at};

fn tally(draws: usize, mut draw: impl FnMut() -> String) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    (0..draws).for_each(|_| *counts.entry(draw()).or_default() += 1);
    counts
}

#[test]
fn ads_rank_by_tier_and_then_by_effective_cpm() {
    let campaigns = [
        ("house", "tier: house, price: {cpm: 99}"),
        ("cheap", "price: {cpm: '4.199999'}"),
        ("dear", "price: {cpm: 4.2}"),
        ("click", "price: {cpc: 0.43}"),
        ("dull", "price: {cpc: 2, click_rate: 0.1%}"),
        ("preferred", "tier: preferred, price: {cpm: 3}"),
        ("guaranteed", "tier: guaranteed, price: {cpm: 2}"),
        ("sponsor", "tier: Sponsorship"),
    ];
    assert_eq!(World::new("", &campaigns).show("a*9"), "sponsor guaranteed preferred click dear cheap dull house");
}

#[test]
fn equal_campaigns_win_equally_often() {
    // `y` has two ways to match, and `off` cannot serve. Neither may tilt the draw.
    let campaigns = [
        ("off", "paused: true"),
        ("x", ""),
        ("y", "targeting: has os or has age"),
        ("z", ""),
        ("low", "price: {cpm: 0}"),
    ];
    let mut world = World::new("", &campaigns);
    let counts = tally(3000, || world.show("a os=1 age=1"));
    assert_eq!(counts.keys().collect::<Vec<_>>(), ["x", "y", "z"]);
    assert!(counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
}

#[test]
fn among_a_thousand_equal_campaigns_those_that_match_win_equally_often() {
    let written: Vec<_> =
        (0..1000).map(|n| (n.to_string(), format!("targeting: age > {n} and not tag = t{}", n % 2))).collect();
    let mut world = World::new("", &written.iter().map(|(id, keys)| (&**id, &**keys)).collect::<Vec<_>>());
    // Sampling finds the first kind of winner, and nearly always misses the second.
    for age in [1000, 8] {
        let drawn: Vec<u32> = (0..4000).map(|_| world.show(&format!("a age={age} tag=t1")).parse().unwrap()).collect();
        assert!(drawn.iter().all(|&n| n < age && n % 2 == 0));
        let counts = tally(4000, {
            let mut drawn = drawn.iter();
            move || (drawn.next().unwrap() * 4 / age).to_string()
        });
        assert!(counts.len() == 4 && counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
    }
    assert_eq!(world.serve("a*9 age=14 tag=t1").len(), 7);
}

#[test]
fn creatives_are_drawn_by_weight() {
    let creative = |(id, weight)| format!("{{id: {id}, weight: {weight}, landing_url: 'https://x.example/'}}");
    let creatives = format!("creatives: [{}]", [("never", 0), ("often", 3), ("seldom", 1)].map(creative).join(","));
    let mut world = World::new("", &[("x", &creatives)]);
    let counts = tally(4000, || world.serve("a").remove(0).creative);
    assert_eq!(counts.len(), 2);
    assert!((2900..3100).contains(&counts["often"]), "{counts:?}");
}

#[test]
fn slots_fill_in_request_order_and_a_campaign_appears_once() {
    let campaigns =
        [("x", "price: {cpm: 3}"), ("y", "price: {cpm: 2}"), ("z", "slots: b"), ("w", "slots: b, price: {cpm: 0}")];
    let mut world = World::new("", &campaigns);
    assert_eq!(world.show("a*5 b*5"), "x y z");
    assert_eq!(world.show("b a*5"), "x y");
    assert_eq!(world.show("b b nowhere a*0"), "x");
}

#[test]
fn an_exclusive_ad_shares_no_response_with_its_category() {
    let mut world = World::new(
        "",
        &[
            ("first", "price: {cpm: 4}, category: Shoes, targeting: has os"),
            ("alone", "price: {cpm: 3}, category: shoes, exclusive: true"),
            ("rival", "price: {cpm: 2}, category: shoes"),
            ("other", "category: cars"),
        ],
    );
    assert_eq!(world.show("b a*9"), "alone other");
    assert_eq!(world.show("b a*9 os=1"), "first rival other");
}

#[test]
fn a_floor_holds_back_the_standard_tier() {
    let campaigns =
        [("at", "price: {cpm: 0.5}"), ("under", "price: {cpm: 0.499999}"), ("house", "tier: house, price: {cpm: 0}")];
    assert_eq!(
        World::new("slots: [{id: a, max_ads: 9, floor_cpm: 0.50}, {id: b}]", &campaigns).show("a*9"),
        "at house"
    );
}

#[test]
fn a_flight_covers_whole_local_days() {
    let mut world = World::new("timezone: America/Sao_Paulo", &[("x", "start: 2027-01-10, end: 2027-01-31")]);
    assert_eq!(world.show_at("2027-01-09T23:59:59-03:00"), "");
    assert_eq!(world.show_at("2027-01-10T00:00:00-03:00"), "x");
    assert_eq!(world.show_at("2027-01-31T23:59:59-03:00"), "x");
    assert_eq!(world.show_at("2027-02-01T00:00:00-03:00"), "");
}

#[test]
fn every_plain_spelling_of_a_date_means_the_same() {
    let days = ["2027-01-31", "2027/1/31", "31.01.2027", "31/01/2027", "1/31/2027", "31 Jan 2027", "January 31, 2027"];
    let instants =
        ["2027-02-01T00:00", "2027-02-01 00:00:00", "1.2.2027 0:00", "2027-01-31T23:00:00Z", "2027-02-01T02:00+03:00"];
    for end in days.into_iter().chain(instants) {
        let world = World::new("timezone: Europe/Vienna", &[("x", &format!("end: '{end}'"))]);
        assert_eq!(world.snapshot.root().campaigns[0].schedule.end.get(), at("2027-01-31T23:00:00Z"), "{end}");
    }
}

#[test]
fn a_daypart_until_midnight_in_vienna_ends_at_local_midnight_in_summer_and_in_winter() {
    let mut world = World::new("timezone: Europe/Vienna", &[("x", "dayparts: [{from: '12:00', to: '24:00'}]")]);
    for (day, next, offset) in [("2027-07-14", "2027-07-15", "+02:00"), ("2027-01-14", "2027-01-15", "+01:00")] {
        assert_eq!(world.show_at(&format!("{day}T11:59:59{offset}")), "");
        assert_eq!(world.show_at(&format!("{day}T12:00:00{offset}")), "x");
        assert_eq!(world.show_at(&format!("{day}T23:59:59{offset}")), "x");
        assert_eq!(world.show_at(&format!("{next}T00:00:00{offset}")), "");
    }
}

#[test]
fn a_daypart_runs_past_midnight_and_past_the_end_of_the_week() {
    let mut world = World::new("", &[("x", "dayparts: [{days: Sat-Sun, from: 22:30, to: 2}, {days: [wed]}]")]);
    // 9 January 2027 is a Saturday.
    for (time, expected) in
        [("09T01:00", ""), ("09T22:29", ""), ("09T22:30", "x"), ("11T01:59", "x"), ("11T02:00", ""), ("13T00:00", "x")]
    {
        assert_eq!(world.show_at(&format!("2027-01-{time}Z")), expected, "{time}");
    }
}
