//! Why a slot gets no ad, and whether a campaign is on pace.

use adshard_engine::budget::Pace;
use adshard_engine::reason::Reason;

use crate::fixture::{World, at};

#[test]
fn an_unfilled_slot_has_the_reason_of_the_best_campaign_that_matched() {
    let campaigns = [
        ("best", "price: {cpm: 9}, targeting: 'os = ios', caps: {min_gap: 1h}"),
        ("next", "targeting: 'has os', goal: {impressions: 1}"),
    ];
    let mut world = World::new("", &campaigns);
    let mut no_fills = |words| (world.show(words), world.no_fills.clone()).1;
    assert_eq!(no_fills("a"), [Some(Reason::NoMatch)]);
    assert_eq!(no_fills("a*0 a*2 b os=ios"), [Some(Reason::NoRoom), None, Some(Reason::AlreadyInResponse)]);
    assert_eq!(no_fills("a os=ios"), [Some(Reason::FrequencyCap)]);
    assert_eq!(no_fills("a os=web"), [Some(Reason::BudgetReached)]);
}

fn pace(world: &World, time: &str) -> Pace {
    world.ledger.progress(&world.snapshot.root().campaigns[0], world.snapshot.calendar(), at(time)).pace
}

#[test]
fn a_campaign_is_measured_against_its_flight() {
    let mut world = World::new("", &[("c", "goal: {impressions: 400}, start: 2027-01-05, end: 2027-01-08")]);
    (0..200).for_each(|_| assert_eq!(world.show("a"), "c"));
    let paces = ["04", "06", "07", "08", "09"].map(|day| pace(&world, &format!("2027-01-{day}T00:00Z")));
    assert_eq!(paces, [Pace::NotStarted, Pace::Ahead, Pace::OnPace, Pace::Behind, Pace::Ended]);
    (0..200).for_each(|_| assert_eq!(world.show("a"), "c"));
    assert_eq!(pace(&world, "2027-01-09T00:00Z"), Pace::Complete);
}

#[test]
fn one_without_a_start_is_measured_from_its_first_impression_and_a_daily_goal_within_its_dayparts() {
    let mut world =
        World::new("", &[("c", "goal: {daily: {impressions: 200}}, dayparts: {from: '08:00', to: '16:00'}")]);
    assert_eq!(pace(&world, "2027-01-06T12:00Z"), Pace::Behind);
    (0..100).for_each(|_| assert_eq!(world.show("a"), "c"));
    let paces = ["06T12", "06T14", "06T15", "07T08", "07T09"].map(|time| pace(&world, &format!("2027-01-{time}:00Z")));
    assert_eq!(paces, [Pace::Ahead, Pace::OnPace, Pace::Behind, Pace::OnPace, Pace::Behind]);
}

#[test]
fn one_that_is_booked_on_the_day_that_it_starts_is_not_behind_for_the_hours_before() {
    let mut world = World::new("", &[("c", "goal: {impressions: 10000}, start: 2027-01-06, end: 2027-01-08")]);
    assert_eq!(pace(&world, "2027-01-06T12:00Z"), Pace::Behind);
    assert_eq!(world.show("a"), "c");
    assert_eq!(
        ["06T12", "06T18"].map(|time| pace(&world, &format!("2027-01-{time}:00Z"))),
        [Pace::OnPace, Pace::Behind]
    );
}
