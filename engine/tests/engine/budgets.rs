//! Budgets and goals.

use std::sync::Arc;

use adshard_engine::budget::{Charge, Ledger, Wallet};
use adshard_engine::decision::Billing;
use adshard_engine::event::EventKind::{Click, Impression};
use adshard_engine::event::Labels;
use adshard_engine::reason::Reason;
use adshard_engine::time::{Moment, Second};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::{World, at};

fn shown(world: &mut World, tries: usize) -> usize {
    (0..tries).filter(|_| !world.show("a").is_empty()).count()
}

#[test]
fn a_budget_or_goal_is_used_to_its_last_event_on_whichever_shard_has_the_traffic() {
    for (keys, events) in
        [("budget: {total: 0.0109}", 10), ("goal: {impressions: 10}", 10), ("goal: {daily: {impressions: 9000}}", 9000)]
    {
        let mut world = World::new("", &[("x", keys)]);
        assert_eq!(shown(&mut world, 3), 3);
        // The first shard goes idle, and its leases come back.
        (0..2).for_each(|_| world.wallets[0].sweep(world.now, 100));
        world.shard = 1;
        assert_eq!(3 + shown(&mut world, 10_000), events, "{keys}");
    }
}

#[test]
fn served_ads_hold_the_budget_until_their_holds_lapse() {
    let mut world = World::new("", &[("x", "goal: {impressions: 10}")]);
    let first: Vec<_> = (0..100).flat_map(|_| world.serve("a")).collect();
    assert_eq!(first.len(), 10);
    let outcome = world.explain("a").remove(0).remove(0);
    assert_eq!(outcome.reason, Some(Reason::BudgetReached));
    assert!(outcome.detail.starts_with("the campaign's total goal of 10 impressions"));

    world.now = world.now.plus(601);
    assert_eq!(shown(&mut world, 6), 6);
    // The late impressions are billed while the goal lasts.
    assert_eq!(first.iter().filter(|ad| world.bill(ad, Impression)).count(), 4);
    assert_eq!(shown(&mut world, 10), 0);
}

#[test]
fn a_daily_budget_follows_the_local_day() {
    let mut world = World::new("timezone: America/Sao_Paulo", &[("x", "budget: {daily: 0.002, total: 0.005}")]);
    for (time, expected) in [("06T12:00Z", 2), ("07T01:00Z", 0), ("07T03:00Z", 2), ("08T03:00Z", 1), ("09T03:00Z", 0)] {
        world.now = at(&format!("2027-01-{time}"));
        assert_eq!(shown(&mut world, 5), expected, "{time}");
    }
}

#[test]
fn a_day_of_25_hours_is_one_day() {
    let mut world = World::new("timezone: Europe/Vienna", &[("x", "goal: {daily: {impressions: 1}}")]);
    assert_eq!(world.show_at("2027-10-31T00:00+02:00"), "x");
    assert_eq!(world.show_at("2027-10-31T23:59+01:00"), "");
    assert_eq!(world.show_at("2027-11-01T00:00+01:00"), "x");
}

#[test]
fn clicks_past_a_cpc_budget_are_unbilled_and_holds_do_not_crowd_out_the_others() {
    let mut world = World::new("", &[("x", "price: {cpc: 1, click_rate: 10%}, budget: {total: 3.5}")]);
    let ads: Vec<_> = (0..100).flat_map(|_| world.serve("a")).collect();
    // Each holds a tenth of a click, and a whole click must fit after the last.
    assert_eq!(ads.len(), 26);
    assert!(ads.iter().all(|ad| world.bill(ad, Impression)));
    assert_eq!(ads[..5].iter().map(|ad| world.bill(ad, Click)).collect::<Vec<_>>(), [true, true, true, false, false]);
    world.now = world.now.plus(601);
    assert!(world.serve("a").is_empty());
}

#[test]
fn an_advertisers_budget_is_shared_and_a_refusal_costs_no_other_limit_anything() {
    let campaigns =
        [("dear", "price: {cpm: 4}, budget: {total: 9}"), ("cheap", "advertiser: ACME, goal: {impressions: 99}")];
    let mut world = World::new("advertisers: {id: Acme, budget: {total: 0.01}}", &campaigns);
    assert_eq!([(); 5].map(|()| world.show("a")), ["dear", "dear", "cheap", "cheap", ""]);
}

#[test]
fn edits_keep_spend_and_take_effect_on_ads_already_served() {
    let mut world = World::new("", &[("x", "")]);
    assert_eq!(shown(&mut world, 5), 5);
    world.publish("", &[("x", "price: {cpm: 2}, budget: {total: 0.013}")]);
    let ads: Vec<_> = (0..9).flat_map(|_| world.serve("a")).collect();
    assert_eq!(ads.len(), 4);

    world.publish("", &[("x", "budget: {total: 0.007}")]);
    assert_eq!([world.bill(&ads[0], Impression), world.bill(&ads[1], Impression)], [true, false]);
    world.publish("", &[("x", "")]);
    assert_eq!(shown(&mut world, 10), 10);
    assert!(world.bill(&ads[2], Impression));
    // A deleted campaign keeps the budget that it had when the ad was served.
    world.publish("", &[]);
    assert!(!world.bill(&ads[3], Impression));
}

#[test]
fn only_free_ads_serve_while_events_cannot_be_recorded() {
    let mut world = World::new("", &[("paid", ""), ("free", "tier: house, price: {cpm: 0}, budget: {total: 0}")]);
    world.billing = Billing::Stopped;
    assert_eq!(world.show("a*2"), "free");
    assert_eq!(world.explain("a")[0][0].reason, Some(Reason::JournalFailing));
}

#[test]
fn lossy_late_traffic_on_two_shards_fills_a_goal_exactly_with_little_unbilled() {
    let mut world = World::new("hold: 60s", &[("x", "goal: {impressions: 20000}")]);
    let (mut rng, mut awaited, mut counts) = (StdRng::seed_from_u64(5), Vec::new(), [0, 0]);
    for _ in 0..3000 {
        world.now = world.now.plus(1);
        for _ in 0..30 {
            world.shard = usize::from(rng.random_bool(0.1));
            let due = world.now.plus(if rng.random_bool(0.01) { 90 } else { rng.random_range(0..10) });
            awaited.extend(world.serve("a").pop().filter(|_| rng.random_bool(0.7)).map(|ad| (due, world.shard, ad)));
        }
        let now = world.now;
        for (_, shard, ad) in awaited.extract_if(.., |(due, ..)| *due <= now) {
            world.shard = shard;
            counts[usize::from(world.bill(&ad, Impression))] += 1;
        }
        world.wallets.iter_mut().for_each(|wallet| wallet.sweep(now, 100));
    }
    assert!(counts[1] == 20_000 && counts[0] <= 100, "{counts:?}");
}

#[test]
fn threads_that_race_for_a_budget_bill_it_exactly() {
    let (ledger, now) = (Arc::<Ledger>::default(), Moment::utc(Second(0)));
    let charge =
        Charge::new(Labels { campaign: "x", advertiser: "y", ..Labels::default() }, Impression, 1_000_000_000, now);
    let spend = || {
        let mut wallet = Wallet::new(ledger.clone(), 4);
        let billed =
            (0..20_000).filter(|_| wallet.bill(&charge, now.second, |_, _| Some(50_000 * 1_000_000_000))).count();
        wallet.return_leases();
        billed
    };
    let raced: usize = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(spend)).map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert!(raced <= 50_000);
    assert_eq!(raced + spend(), 50_000);
}

#[test]
fn every_held_ad_is_billed_however_unevenly_its_impressions_reach_the_shards() {
    let mut world = World::new("", &[("x", "goal: {impressions: 20000}")]);
    let mut ads = [Vec::new(), Vec::new()];
    for (shard, tries) in [(0, 5003), (1, 20_000)] {
        world.shard = shard;
        ads[shard].extend((0..tries).flat_map(|_| world.serve("a")));
        world.wallets[shard].sweep(world.now, 100);
    }
    for (shard, ads) in ads.iter().enumerate() {
        world.shard = shard;
        assert!(ads.iter().all(|ad| world.bill(ad, Impression)));
    }
    assert_eq!(ads[0].len() + ads[1].len(), 20_000);
}

#[test]
fn holds_that_are_handed_from_one_start_to_the_next_keep_their_own_times() {
    let mut world = World::new("", &[("x", "goal: {impressions: 5}")]);
    let first = world.now;
    for later in [0, 300] {
        world.now = first.plus(later);
        world.serve("a");
    }
    let next = Ledger::default();
    world.wallets[0].holds(world.now).for_each(|hold| next.inherit(hold));
    assert_eq!(next.take_inherited(first.plus(700)), world.wallets[0].holds(first.plus(700)).collect::<Vec<_>>());
}
