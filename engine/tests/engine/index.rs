//! The index against plain evaluation, which is written here a second time and shares no code with the engine.

use adshard_engine::catalog::Format;
use adshard_engine::decision::Decider;
use adshard_engine::index::Scratch;
use adshard_engine::snapshot::Snapshot;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::fixture::{request, snapshot};

/// Attribute `n` is a string, an integer or a version as `n % 3` says. Its values are numbers, written to suit.
#[derive(Clone, Debug)]
enum Plain {
    Has(usize),
    In(usize, Vec<u32>),
    NotIn(usize, Vec<u32>),
    Compare(usize, &'static str, u32),
    Not(Box<Plain>),
    All(Vec<Plain>),
    Any(Vec<Plain>),
}

/// The values of each attribute.
type Given = Vec<Vec<u32>>;

fn written(attribute: usize, values: &[u32]) -> String {
    let write = |value: &u32| match attribute % 3 {
        0 => format!("v{value}"),
        1 => (i64::from(*value) - 3).to_string(),
        _ => format!("{}.{}", value / 12, value % 12),
    };
    values.iter().map(write).collect::<Vec<_>>().join(",")
}

impl Plain {
    fn holds(&self, given: &Given) -> bool {
        match self {
            Plain::Has(attribute) => !given[*attribute].is_empty(),
            Plain::In(attribute, values) => given[*attribute].iter().any(|value| values.contains(value)),
            Plain::NotIn(attribute, values) => given[*attribute].iter().all(|value| !values.contains(value)),
            Plain::Compare(attribute, sign, bound) => given[*attribute].iter().any(|value| {
                sign.contains('<') && value < bound
                    || sign.contains('>') && value > bound
                    || sign.contains('=') && value == bound
            }),
            Plain::Not(inner) => !inner.holds(given),
            Plain::All(parts) => parts.iter().all(|part| part.holds(given)),
            Plain::Any(parts) => parts.iter().any(|part| part.holds(given)),
        }
    }

    fn text(&self) -> String {
        let join =
            |parts: &[Plain], word| format!("({})", parts.iter().map(Plain::text).collect::<Vec<_>>().join(word));
        match self {
            Plain::Has(attribute) => format!("has a{attribute}"),
            Plain::In(attribute, values) => format!("a{attribute} in [{}]", written(*attribute, values)),
            Plain::NotIn(attribute, values) => format!("a{attribute} not in [{}]", written(*attribute, values)),
            Plain::Compare(attribute, sign, bound) => format!("a{attribute} {sign} {}", written(*attribute, &[*bound])),
            Plain::Not(inner) => format!("not {}", inner.text()),
            Plain::All(parts) => join(parts, " and "),
            Plain::Any(parts) => join(parts, " or "),
        }
    }
}

fn condition(attributes: usize, values: u32) -> impl Strategy<Value = Plain> + Clone {
    let ordered = (0..attributes / 3, 1..3_usize).prop_map(|(triple, kind)| triple * 3 + kind);
    let sign = proptest::sample::select(&["<", "<=", ">", ">=", "="][..]);
    prop_oneof![
        1 => (0..attributes).prop_map(Plain::Has),
        4 => (0..attributes, vec(0..values, 0..5)).prop_map(|(attribute, values)| Plain::In(attribute, values)),
        2 => (0..attributes, vec(0..values, 0..5)).prop_map(|(attribute, values)| Plain::NotIn(attribute, values)),
        3 => (ordered, sign, 0..values).prop_map(|(attribute, sign, bound)| Plain::Compare(attribute, sign, bound)),
    ]
}

fn nested(attributes: usize, values: u32, depth: u32) -> impl Strategy<Value = Plain> {
    condition(attributes, values).prop_recursive(depth, 200, 4, |part| {
        let not = part.clone().prop_map(|inner| Plain::Not(Box::new(inner)));
        prop_oneof![not, vec(part.clone(), 1..6).prop_map(Plain::All), vec(part, 1..6).prop_map(Plain::Any)]
    })
}

fn requests(attributes: usize, values: u32, count: usize) -> impl Strategy<Value = Vec<Given>> {
    vec(vec(vec(0..values, 0..4), attributes), count)
}

/// Prices fall, so a campaign's position in the snapshot is its position in `expressions`.
fn compile(expressions: &[Plain], attributes: usize) -> Snapshot {
    let campaign = |(number, expression): (usize, &Plain)| {
        json!({"id": number, "advertiser": "x", "slots": "s", "price": {"cpm": 1_000_000 - number},
               "targeting": expression.text(), "creatives": {"id": "c", "landing_url": "http://x.example"}})
    };
    let declared = (0..attributes).map(|number| (format!("a{number}"), ["string", "integer", "version"][number % 3]));
    let campaigns = Value::from_iter(expressions.iter().enumerate().map(campaign));
    snapshot(
        &json!({"attributes": Value::from_iter(declared), "slots": {"id": "s"}, "campaigns": campaigns}).to_string(),
        Format::Json,
    )
}

/// Returns how many matches there were.
fn assert_agreement(expressions: &[Plain], requests: &[Given]) -> usize {
    let snapshot = compile(expressions, requests[0].len());
    let (mut decider, mut scratch, mut total) = (Decider::default(), Scratch::default(), 0);
    for given in requests {
        let words =
            given.iter().enumerate().map(|(attribute, values)| format!("a{attribute}={} ", written(attribute, values)));
        let words: String = words.collect();
        assert!(decider.resolve(&snapshot, &request(&words)).warnings.0.is_empty());
        let expected: Vec<_> =
            (0..expressions.len() as u32).filter(|&at| expressions[at as usize].holds(given)).collect();

        // Stopping at a limit and going on must lose nothing.
        let limit = expressions.len() as u32 / 3;
        let mut matches = snapshot.root().matcher.matches(0, decider.terms(), &mut scratch);
        let mut found: Vec<_> = std::iter::from_fn(|| matches.next_below(limit)).collect();
        assert_eq!(found.len(), expected.partition_point(|&at| at < limit), "{words}");
        found.extend(matches);
        assert_eq!(found, expected, "{words}");
        let mut at_once = Vec::new();
        snapshot.root().matcher.matches(0, decider.terms(), &mut scratch).append_to(&mut at_once);
        assert_eq!(at_once, expected, "{words}");
        total += found.len();
    }
    total
}

fn config() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn sample<S: Strategy>(strategy: S) -> S::Value {
    strategy.new_tree(&mut TestRunner::new(config())).unwrap().current()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn it_agrees_on_nested_expressions(expressions in vec(nested(6, 6, 6), 1..20), requests in requests(6, 7, 20)) {
        assert_agreement(&expressions, &requests);
    }
}

#[test]
fn it_agrees_across_segments_with_shared_conjunctions_and_thousands_of_bounds() {
    let expression = prop_oneof![nested(3, 4, 1), vec(condition(3, 20_000), 1..4).prop_map(Plain::All)];
    let (expressions, mut requests) = sample((vec(expression, 50_000), requests(3, 20_000, 15)));
    requests.extend(sample(self::requests(3, 5, 15)));
    assert!(assert_agreement(&expressions, &requests) > 100_000);
}

#[test]
fn it_agrees_on_a_wide_schema_with_more_requirements_than_lanes() {
    let likely = (0..90_usize, vec(0..2_u32, 2..6)).prop_map(|(attribute, values)| Plain::In(attribute, values));
    let expressions = sample(vec(vec(likely, 1..30).prop_map(Plain::All), 2000));
    let requests = sample(vec(vec(vec(0..2_u32, 0..12), 90), 30));
    assert!(assert_agreement(&expressions, &requests) > 5000);
}

#[test]
fn it_agrees_where_most_values_have_rows_and_requests_have_one_value_or_many() {
    let strings = (0..30_usize, vec(0..3_u32, 1..3), any::<bool>()).prop_map(|(at, values, wanted)| {
        if wanted { Plain::In(at / 3 * 3, values) } else { Plain::NotIn(at / 3 * 3, values) }
    });
    let expressions = sample(vec(vec(strings, 3..7).prop_map(Plain::All), 12_000));
    let requests = sample(vec(prop_oneof![vec(vec(0..3_u32, 0..2), 30), vec(vec(0..4_u32, 0..9), 30)], 30));
    assert!(assert_agreement(&expressions, &requests) > 5000);
}

#[test]
fn a_product_of_alternatives_does_not_blow_up() {
    // Multiplied out, each of these would be 3 to the power of 40 conjunctions.
    let product = vec(vec(condition(12, 3), 3).prop_map(Plain::Any), 40).prop_map(Plain::All);
    let (expressions, requests) = sample((vec(product, 100), vec(vec(vec(0..3_u32, 1..6), 12), 100)));
    assert!(assert_agreement(&expressions, &requests) > 0);
}
