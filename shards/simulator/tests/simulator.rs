use adshard_simulator::day::{self, Knowledge};
use adshard_simulator::{Syncs, faults, for_seeds};

#[test]
fn nothing_is_lost_doubled_overspent_or_stranded_under_faults() {
    let failures = for_seeds(0..300, |seed| {
        faults::run(seed, Syncs::Honoured).outcome.err().map(|error| format!("--seed {seed}: {error:#}"))
    });
    assert_eq!(Vec::from_iter(failures.into_iter().flatten()), [""; 0]);
}

#[test]
fn without_syncs_most_seeds_fail() {
    assert!((0..20).filter(|&seed| faults::run(seed, Syncs::Ignored).outcome.is_err()).count() > 10);
}

#[test]
fn a_seed_replays_step_for_step() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| faults::run(seed, Syncs::Honoured).steps);
        assert!(first.len() > 100 && first == second, "--seed {seed}");
    }
}

#[test]
fn a_whole_day_is_paced_evenly_and_within_its_goal() {
    let day = day::play(1, Knowledge::Learned).unwrap();
    assert!(day.error < 0.05 && day.delivered >= 0.995 && day.overspent == 0.0 && day.unbilled <= 0.005, "{day:?}");
}
