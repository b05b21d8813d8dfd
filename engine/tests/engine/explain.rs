//! Every reason that `explain` can give.

use adshard_engine::decision::Outcome;

use crate::fixture::World;

fn lines(outcomes: &[Outcome]) -> Vec<String> {
    let code = |outcome: &Outcome| outcome.reason.map_or("served".into(), |reason| reason.to_string());
    let mut lines: Vec<_> =
        outcomes.iter().map(|each| format!("{} {}: {}", each.campaign, code(each), each.detail)).collect();
    lines.sort();
    lines
}

#[test]
fn each_campaign_gets_its_own_reason() {
    let mut world = World::new(
        "timezone: Europe/Vienna\nslots: [{id: a, floor_cpm: 0.5}, {id: b}]",
        &[
            ("c0", "price: {cpm: 9}, caps: {impressions: 1, per: day}"),
            ("c1", "price: {cpm: 8}, category: shoes, exclusive: true"),
            ("c2", "category: shoes"),
            ("c3", ""),
            ("c4", "slots: b"),
            ("c5", "paused: true"),
            ("c6", "start: 2027-02-01"),
            ("c7", "end: 2027-01-05"),
            ("c8", "dayparts: {days: weekend}"),
            ("c9", "price: {cpm: 0.25}"),
            ("d0", "creatives: []"),
        ],
    );
    assert_eq!(world.show("a"), "c0");
    let slots = world.explain("a b");
    let expected = [
        "c0 frequency_cap: the campaign cap of 1 impression per day is reached, with 1 counted or held",
        "c1 served: creative `only`, at an effective CPM of 8.00 USD",
        "c2 category_exclusion: an ad of its category is in the response, and one is exclusive",
        "c3 outranked: `c1` ranks higher, by tier and then by effective CPM",
        "c4 not_booked: its `slots` do not include `a`",
        "c5 paused: it has `paused: true`",
        "c6 not_started: it starts on Mon 2027-02-01 00:00 in Europe/Vienna",
        "c7 ended: it ended on Wed 2027-01-06 00:00 in Europe/Vienna",
        "c8 outside_daypart: no daypart covers Wed 2027-01-06 13:00 in Europe/Vienna",
        "c9 below_floor: its effective CPM is 0.25, and the floor 0.50",
        "d0 no_creative: no creative has a weight above 0",
    ];
    assert_eq!(lines(&slots[0]), expected);
    assert_eq!(lines(&slots[1])[1], "c1 already_in_response: it serves in an earlier slot of this request");

    world.has_device_id = false;
    let expected = "c0 no_device_id: the campaign cap of 1 impression per day needs a usable `device.id`";
    assert_eq!(lines(&world.explain("a")[0])[0], expected);
}

#[test]
fn only_the_conditions_that_failed_are_named() {
    let targeting = "targeting: 'os = ios and (age >= 18 or app > 2) and not tag in [x, y] and (has os or has app)'";
    let expected = "x targeting: `age >= 18` is false (age is 17); `app > 2` is false (app is missing); \
                    `tag in [x, y]` is true, under `not` (tag is w, Y)";
    assert_eq!(lines(&World::new("", &[("x", targeting)]).explain("a os=ios age=17 tag=w,Y")[0]), [expected]);
}

#[test]
fn explaining_reserves_nothing() {
    let mut world = World::new("", &[("x", "caps: {min_gap: 1h}")]);
    assert_eq!(world.explain("a")[0][0].reason, None);
    assert_eq!(world.show("a"), "x");
}

#[test]
fn a_slot_cap_that_leaves_places_empty_is_the_reason() {
    let slots = "slots: [{id: a, max_ads: 3, caps: {impressions: 1, per: day}}, {id: b}]";
    let mut world = World::new(slots, &[("x", "price: {cpm: 2}"), ("y", "")]);
    assert!(lines(&world.explain("a*3")[0])[1].starts_with("y frequency_cap: the slot cap"));
    assert!(lines(&world.explain("a")[0])[1].starts_with("y outranked"));
}
