//! Rotations over days.

use adshard_engine::event::EventKind;
use adshard_engine::reason::Reason;

use crate::fixture::World;

const DAY: u32 = 86_400;
const CAMPAIGNS: [(&str, &str); 4] =
    [("x", "product: math"), ("y", "product: art, price: {cpm: 2}"), ("z", ""), ("o", "price: {cpm: 9}")];

fn world(keys: &str) -> World {
    let steps = "[{product: math, days: 2}, {product: art}, {campaign: z}]";
    World::new(&format!("rotations: [{{id: r, slots: a, days: 1, steps: {steps}, {keys}}}]"), &CAMPAIGNS)
}

/// What three visits a day show, which must be the same.
#[track_caller]
fn days(world: &mut World, count: usize) -> String {
    let day = |_| {
        let shown = [(); 3].map(|()| world.show("a"));
        assert!(shown.iter().all(|each| *each == shown[0]), "{shown:?}");
        world.now = world.now.plus(DAY);
        format!("{:-<1}", shown[0])
    };
    (0..count).map(day).collect()
}

#[test]
fn each_ending_does_as_it_says() {
    for (ending, expected) in
        [("loop", "xxyzxxyzxx"), ("stay", "xxyzzzzzzz"), ("stop", "xxyz------"), ("fall_back", "xxyzoooooo")]
    {
        assert_eq!(days(&mut world(&format!("ending: {ending}")), 10), expected);
    }
}

#[test]
fn only_days_with_an_impression_count_and_only_the_rotations_slots_take_part() {
    let mut world = world("ending: stop, remember: 30d");
    for _ in 0..5 {
        assert_eq!((&*world.serve("a")[0].campaign, &*world.show("b")), ("x", "o"));
        world.now = world.now.plus(DAY);
    }
    assert_eq!(days(&mut world, 1), "x");
    world.now = world.now.plus(9 * DAY);
    assert_eq!(days(&mut world, 4), "xyz-");
    assert_eq!(world.no_fills, [Some(Reason::RotationEnded)]);
    world.now = world.now.plus(31 * DAY);
    assert_eq!(days(&mut world, 2), "xx");
}

#[test]
fn a_click_ends_a_step_before_its_days() {
    let mut world = world("clicks: 1");
    for expected in ["x", "y", "z", "x", "y"] {
        let ad = world.serve("a").remove(0);
        assert_eq!(ad.campaign, expected);
        [EventKind::Impression, EventKind::Click].into_iter().for_each(|kind| _ = world.fire(&ad, kind));
    }
}

#[test]
fn a_random_rotation_shows_every_step_before_any_comes_again() {
    let mut world = World::new(
        "rotations: [{id: r, order: random, clicks: 1, steps: [{campaign: x}, {campaign: y}, {campaign: z}]}]",
        &CAMPAIGNS,
    );
    let mut next = || {
        let ad = world.serve("a").remove(0);
        [EventKind::Impression, EventKind::Click].into_iter().for_each(|kind| _ = world.fire(&ad, kind));
        ad.campaign
    };
    let mut rounds = Vec::from_iter((0..60).map(|_| [next(), next(), next()].concat()));
    rounds.sort();
    rounds.dedup();
    assert_eq!(rounds, ["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"]);
}

#[test]
fn a_step_that_cannot_serve_is_passed_over_and_one_that_is_capped_for_today_is_waited_for() {
    let rotation = "rotations: [{id: r, days: 2, ending: stop, steps: [{campaign: x}, {campaign: y}, {campaign: z}]}]";
    let campaigns = [("x", "targeting: os = ios"), ("y", "caps: {impressions: 1, per: day}"), ("z", ""), ("o", "")];
    let mut world = World::new(rotation, &campaigns);
    for expected in [["y", "o"], ["y", "o"], ["z", "z"]] {
        assert_eq!([(); 2].map(|()| world.show("a")), expected);
        world.now = world.now.plus(DAY);
    }
    world.has_device_id = false;
    assert_eq!(world.show("a os=ios"), "x");
}

#[test]
fn a_rotation_is_only_where_its_steps_are_and_ends_only_when_they_all_have() {
    let top = "slots: [{id: a}, {id: b}, {id: c}]\nrotations: [{id: r, clicks: 1, ending: stop, steps: [{campaign: x}, {campaign: y}, {campaign: z}]}]";
    let campaigns = [("x", "slots: a"), ("y", "slots: b"), ("z", "slots: b"), ("o", "slots: [a, b, c]")];
    for (ending, expected) in [("stop", "xyoz--o"), ("loop", "xyozxyo")] {
        let mut world = World::new(&top.replace("stop", ending), &campaigns);
        let shown = ["a", "b", "a", "b", "a", "b", "c"].map(|slot| {
            let Some(ad) = world.serve(slot).pop() else { return "-".into() };
            [EventKind::Impression, EventKind::Click].into_iter().for_each(|kind| _ = world.fire(&ad, kind));
            ad.campaign
        });
        assert_eq!(shown.concat(), expected);
    }
}

#[test]
fn a_step_waits_for_tomorrows_budget_and_may_be_a_roadblock() {
    let rotation = "rotations: [{id: r, days: 2, steps: [{campaign: x}, {campaign: y}]}]";
    let keys = "roadblock: all, price: {cpm: 1000}, budget: {daily: 2}, pacing: asap";
    let mut world = World::new(rotation, &[("x", keys), ("y", ""), ("o", "")]);
    for expected in [["x x", "o"], ["x x", "o"], ["y o", "y o"]] {
        assert_eq!([(); 2].map(|()| world.show("a b")), expected);
        world.now = world.now.plus(DAY);
    }
}
