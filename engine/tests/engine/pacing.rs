//! Even and front-loaded pacing, and sponsorships' shares.

use adshard_engine::reason::Reason;

use crate::fixture::{World, at};

/// Impressions in each of the hours from `start`, with a request every `gap(hour)` seconds.
fn hours(world: &mut World, start: &str, count: u32, gap: impl Fn(u32) -> usize) -> Vec<usize> {
    let mut hour = |hour: u32| {
        let is_shown = |&second: &u32| {
            world.now = at(start).plus(hour * 3600 + second);
            !world.show("a").is_empty()
        };
        (0..3600).step_by(gap(hour)).filter(is_shown).count()
    };
    (0..count).map(&mut hour).collect()
}

#[track_caller]
fn assert_near(found: &[usize], expected: impl IntoIterator<Item = usize>) {
    assert!(found.iter().zip(expected).all(|(found, expected)| found.abs_diff(expected) <= 3), "{found:?}");
}

#[test]
fn a_guaranteed_goal_is_spread_evenly_over_its_flight_and_met() {
    let mut world = World::new("", &[("x", "tier: guaranteed, goal: {impressions: 2400}, end: 2027-01-08")]);
    let shown = hours(&mut world, "2027-01-07T00:00Z", 48, |_| 20);
    assert_near(&shown, [50; 48]);
    assert_eq!(shown.iter().sum::<usize>(), 2400);
}

#[test]
fn it_follows_the_learned_shape_within_its_dayparts_and_one_odd_day_teaches_nothing() {
    let dayparts = "dayparts: [{from: 8, to: 11}, {from: 10, to: 12}]";
    let mut world =
        World::new("timezone: Asia/Tokyo", &[("x", &format!("pacing: even, budget: {{daily: 0.6}}, {dayparts}"))]);
    let usual = std::array::from_fn(|hour| if hour == 9 { 300 } else { 100 });
    world.ledger.shape.learn(&[usual, std::array::from_fn(|hour| 1 + hour as u64), usual, [0; 24]]);
    let shown = hours(&mut world, "2027-01-07T07:00+09:00", 6, |_| 5);
    assert_near(&shown, [0, 100, 300, 100, 100, 0]);
    assert!((598..=600).contains(&shown.iter().sum::<usize>()));
}

#[test]
fn a_goal_is_met_when_traffic_falls_by_80_percent_at_22_00() {
    let mut world = World::new("", &[("x", "pacing: even, goal: {daily: {impressions: 2400}}")]);
    let shown = hours(&mut world, "2027-01-07T00:00Z", 24, |hour| if hour < 22 { 5 } else { 25 });
    assert_eq!(shown.iter().sum::<usize>(), 2400);
}

#[test]
fn what_a_lull_or_a_raise_leaves_is_spread_over_the_rest_and_not_served_in_a_burst() {
    let goal = |count: u32| format!("pacing: even, goal: {{daily: {{impressions: {count}}}}}");
    let mut world = World::new("", &[("x", &goal(2400))]);
    assert_near(&hours(&mut world, "2027-01-07T00:00Z", 1, |_| 5), [100]);
    assert_eq!(world.explain("a")[0][0].reason, Some(Reason::AheadOfPace));
    let after_lull = hours(&mut world, "2027-01-07T14:00Z", 2, |_| 5);
    assert!(after_lull[0] < 260 && (225..=230).contains(&after_lull[1]), "{after_lull:?}");
    world.publish("", &[("x", &goal(4000))]);
    assert_near(&hours(&mut world, "2027-01-07T16:00Z", 2, |_| 5), [428; 2]);
}

#[test]
fn front_loading_begins_a_quarter_faster_and_still_lasts_the_day() {
    let mut world = World::new("", &[("x", "pacing: front_loaded, goal: {daily: {impressions: 2400}}")]);
    let shown = hours(&mut world, "2027-01-07T00:00Z", 24, |_| 10);
    assert_near(&[shown[0], shown[12], shown[23], shown.iter().sum()], [124, 104, 45, 2400]);
}

#[test]
fn sponsorships_take_their_shares_side_by_side() {
    let campaigns = [
        ("half", "tier: sponsorship, share: 50%"),
        ("fifth", "tier: sponsorship, share: 0.2, price: {cpm: 2}"),
        ("rest", ""),
    ];
    let mut world = World::new("", &campaigns);
    let winners: Vec<_> = (0..10_000).map(|_| world.show("a")).collect();
    for (id, expected) in [("half", 5000), ("fifth", 2000), ("rest", 3000)] {
        assert!(winners.iter().filter(|winner| *winner == id).count().abs_diff(expected) < 150, "{id}");
    }
    assert!((0..20).any(|_| world.explain("a")[0][0].reason == Some(Reason::OutsideShare)));
}

#[test]
fn a_share_is_whole_in_a_slot_of_several_ads_and_beside_an_equal_that_has_none() {
    let share = "tier: sponsorship, share: 60%";
    let mut world = World::new("", &[("x", share), ("y", share), ("all", "tier: sponsorship")]);
    let pages: Vec<_> = (0..10_000).map(|_| world.show("a*2")).collect();
    for id in ["x", "y"] {
        assert!(pages.iter().filter(|page| page.contains(id)).count().abs_diff(6000) < 150, "{id}");
    }
}
