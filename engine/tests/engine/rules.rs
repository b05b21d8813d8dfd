//! Traffic rules, against a plain reading of them.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::fixture::{World, at};

const CAMPAIGNS: [(&str, &str); 4] = [
    ("c0", "price: {cpm: 4}, category: tea"),
    ("c1", "price: {cpm: 3}, advertiser: bolt, category: tea"),
    ("c2", "price: {cpm: 2}, advertiser: bolt"),
    ("c3", "tier: house"),
];
/// Each with the campaigns that it covers.
const SELECTORS: [(&str, &[usize]); 6] = [
    ("all", &[0, 1, 2, 3]),
    ("{campaigns: [c0, c2]}", &[0, 2]),
    ("{advertisers: bolt}", &[1, 2]),
    ("{categories: Tea}", &[0, 1]),
    ("{kinds: house}", &[3]),
    ("{kinds: house, campaigns: c1}", &[1, 3]),
];
/// Each with the slots that it covers.
const SCOPES: [(&str, &str); 4] =
    [("", "ab"), ("apps: app,", "a"), ("slots: b,", "b"), ("apps: app, slots: [a, b],", "ab")];
type Holds = fn(Option<&str>, Option<u32>) -> bool;
const CONDITIONS: [(&str, Holds); 5] = [
    ("os = ios", |os, _| os == Some("ios")),
    ("os not in [ios, tv]", |os, _| !matches!(os, Some("ios" | "tv"))),
    ("age >= 18", |_, age| age >= Some(18)),
    ("not has age or os = tv", |os, age| age.is_none() || os == Some("tv")),
    ("has os and age in [5, 30]", |os, age| os.is_some() && matches!(age, Some(5 | 30))),
];

#[test]
fn the_rule_of_highest_priority_that_names_an_ad_decides() {
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut rule = |_| {
            let (condition, hours) = (*CONDITIONS.choose(rng).unwrap(), rng.random_range(0..3));
            (rng.random_bool(0.3), *SELECTORS.choose(rng).unwrap(), *SCOPES.choose(rng).unwrap(), condition, hours)
        };
        let rules = Vec::from_iter((0..1 + seed % 12).map(&mut rule));
        let mut lines =
            Vec::from_iter(rules.iter().zip(0..).map(|(&(allows, selector, scope, condition, hours), nth)| {
                let (verb, hours) = (
                    if allows { "allow" } else { "block" },
                    ["", "dayparts: {from: 0, to: 12}", "start: 2027-01-07"][hours],
                );
                format!(
                    "\n- {{id: r{nth}, priority: {}, {verb}: {}, {} targeting: '{}', {hours}}}",
                    9 - nth * 3,
                    selector.0,
                    scope.0,
                    condition.0
                )
            }));
        lines.shuffle(rng);
        let places = "apps: [{id: app}]\nslots: [{id: a, app: app, max_ads: 9}, {id: b, max_ads: 9}]";
        let mut world = World::new(&format!("{places}\nrules:{}", lines.concat()), &CAMPAIGNS);
        for _ in 0..30 {
            let os = *[None, Some("ios"), Some("tv"), Some("web")].choose(rng).unwrap();
            let (age, slot) =
                (*[None, Some(5), Some(30), Some(70)].choose(rng).unwrap(), *["a", "b"].choose(rng).unwrap());
            let (time, open) = *[("2027-01-06T11:59:59Z", 1), ("2027-01-06T12:00:00Z", 0), ("2027-01-07T13:00:00Z", 2)]
                .choose(rng)
                .unwrap();
            let in_force = rules.iter().filter(|(_, _, scope, condition, hours)| {
                scope.1.contains(slot) && condition.1(os, age) && [0, open].contains(hours)
            });
            let may_serve =
                |nth: &usize| in_force.clone().find(|rule| rule.1.1.contains(nth)).is_none_or(|rule| rule.0);
            let expected = Vec::from_iter((0..4).filter(may_serve).map(|nth| CAMPAIGNS[nth].0)).join(" ");
            let attributes = [os.map(|os| format!(" os={os}")), age.map(|age| format!(" age={age}"))];
            let words = format!("{slot}*9{}", String::from_iter(attributes.into_iter().flatten()));
            world.now = at(time);
            assert_eq!(world.show(&words), expected, "{words} at {time}{}", lines.concat());
        }
    }
}
