//! What the targeting language means, from a catalog's text to a decision.

use crate::fixture::World;

#[track_caller]
fn check(targeting: &str, serves: &[&str], does_not: &[&str]) {
    let mut world = World::new("", &[("x", &format!("targeting: {targeting:?}"))]);
    for (requests, expected) in [(serves, "x"), (does_not, "")] {
        for attributes in requests {
            assert_eq!(world.show(&format!("a {attributes}")), expected, "`{targeting}` for `{attributes}`");
        }
    }
}

#[test]
fn a_campaign_that_says_nothing_about_an_attribute_serves_whatever_its_value() {
    check("os = ios", &["os=ios area=27", "os=ios tag=x"], &["area=27"]);
    check("", &["", "area=27"], &[]);
}

#[test]
fn an_exclusion_in_the_short_syntax_takes_effect() {
    check("os !~ 1", &["os=2", ""], &["os=1", "os=2,1"]);
    check("os ~ x,y ^ tag !~ {z}", &["os=y", "os=x tag=w"], &["os=x tag=z", "os=w", ""]);
}

#[test]
fn only_negations_hold_for_a_missing_attribute() {
    check("os not in [ios] and tag != x and not age < 18 and not has app", &["", "os= tag="], &["age=17", "app=1"]);
    check("os in [ios] or tag = x or age < 18 or age >= 18 or has app", &["app=0"], &["", "os=android"]);
}

#[test]
fn any_of_several_values_may_meet_each_condition() {
    check("tag = x and tag = y", &["tag=y,z,x"], &["tag=x", "tag=y,y"]);
    check("age > 40 and age < 20", &["age=10,50"], &["age=30", "age=50"]);
}

#[test]
fn not_binds_tightest_and_or_loosest() {
    check("not os = a and tag = b or age = 1", &["tag=b", "os=a age=1"], &["os=a tag=b", ""]);
    check("NOT (os = a AND (tag = b OR age = 1))", &["os=a", "tag=b"], &["os=a age=1"]);
}

#[test]
fn strings_ignore_case_and_may_be_quoted() {
    check(
        r#"OS in [iOS, " A,b ", 'it\'s', “München”, and]"#,
        &["os=IOS", "Os=it's", "os=MÜNCHEN", "os=and"],
        &["os=a"],
    );
}

#[test]
fn bounds_are_exact_and_versions_compare_by_number() {
    check("age > 17 and age <= 30", &["age=18", "age=30"], &["age=17", "age=31"]);
    check("age >= -9223372036854775808 and age <= 9223372036854775807", &["age=9223372036854775807"], &[""]);
    check("app > 9.9", &["app=9.10", "app=9.9.1", "app=10"], &["app=9.9.0", "app=9.2"]);
    check("app in [9.2]", &["app=9.2.0"], &["app=9.20"]);
}

#[test]
fn an_attribute_with_an_unreadable_value_counts_as_missing() {
    check("not has age", &["age=old", "age=30,old"], &["age=30"]);
}

#[test]
fn nesting_to_the_limit_works() {
    let deep = (0..256).fold("os = a".to_owned(), |inner, level| format!("not (age = {level} or {inner})"));
    check(&deep, &["os=a"], &["os=b", "os=a age=255"]);
}
