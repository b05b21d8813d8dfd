//! What `check` reports.

use adshard_engine::catalog::{Format, Severity, check};
use adshard_engine::snapshot::compile;

use crate::fixture::{at, catalog};

fn faults(text: &str, format: Format) -> Vec<String> {
    let checked = check(text, format, at("2027-01-06T12:00Z"), |_| ());
    assert_eq!(checked.value.is_none(), checked.faults.iter().any(|fault| fault.severity == Severity::Error));
    checked.faults.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_one_fault(text: &str, format: Format, expected: &str) {
    let found = faults(text, format);
    assert!(found.len() == 1 && found[0].contains(expected), "wanted `{expected}`, found {found:#?}");
}

#[test]
fn every_fault_is_reported_at_once_with_its_place_and_remedy() {
    let text = "\
timezone: Europe/Viena
attributes: { country: string, age: integr }
slots:
  - id: home_feed
    max_add: 3
campaigns:
  - id: größe
    advertiser: acme
    slots: [home_fed]
    price: { cpm: \"4,20\" }
    targeting: >
      country = at and
      contry in [at] and country < 5 and age in [x] and age > y
    creatives:
      - { id: hero, title: ü, landing_url: \"javascript:alert(1)\" }
  - id: größe
";
    let expected = [
        "1:11: error: `timezone`: unknown time zone `Europe/Viena`; did you mean `Europe/Vienna`?",
        "2:37: error: `age`: unknown value `integr`; did you mean `integer`?",
        "5:5: error: slot `home_feed`: unknown key `max_add`; did you mean `max_ads`?",
        "9:13: error: campaign `größe`: `slots`: unknown slot `home_fed`; did you mean `home_feed`?",
        "10:19: error: campaign `größe`: `cpm`: `4,20` is not an amount; write digits and a decimal point only, \
         as in `1234.50`, with no comma or currency sign",
        "13:7: error: campaign `größe`: unknown attribute `contry`; did you mean `country`?",
        "13:34: error: campaign `größe`: `country` is a string, and `<` compares integers and versions; use `in` or `=`",
        "15:44: error: campaign `größe`: creative `hero`: `landing_url`: `javascript:alert(1)` is not a web address; \
         write one that begins with `https://`",
        "16:5: error: campaign `größe`: `advertiser` is missing; add it",
        "16:5: error: campaign `größe`: `price` is missing; add it",
        "16:5: error: campaign `größe`: `slots` is missing; add it",
        "16:5: error: campaign `größe`: `creatives` is missing; add it",
        "16:9: error: campaign `größe`: duplicate ID; give each campaign its own",
    ];
    assert_eq!(faults(text, Format::Yaml), expected);
    assert_eq!(faults(&text.replace('\n', "\r\n"), Format::Yaml), expected);
}

#[test]
fn a_rule_that_could_not_take_effect_is_an_error() {
    let too_deep = format!("targeting: '{}os = a{}'", "(".repeat(257), ")".repeat(257));
    for (keys, expected) in [
        ("targeting: 'os in [a; b]'", "expected `,` or `]`, found `;`"),
        ("targeting: 'os = New York'", "found `York`; quote a value"),
        ("targeting: 'os = a and'", "ends too early; add an attribute"),
        ("targeting: 'os = \"a'", "never closed"),
        ("targeting: 'age > old'", "`age` takes an integer, such as 18, not `old`"),
        ("targeting: [os = a]", "`targeting` takes a single value"),
        (&too_deep, "nested more than 256 deep"),
        (&format!("targeting: '{}has os'", "not ".repeat(100_000)), "nested more than 256 deep"),
        ("price: {cpm: 1, cpc: 1}", "exactly one of `cpm`, `cpc`"),
        ("price: {cpm: 1, click_rate: 0.1}", "ranks a `cpc` price only"),
        ("price: {cpm: 1.0000001}", "more than 6 decimals"),
        ("price: {cpc: 1e11}", "a price is at most"),
        ("goal: {impressions: '1,000'}", "no separators"),
        ("tier: guaranteed, goal: {impressions: 5}", "there is nothing to pace"),
        ("caps: {min_gap: 1M}", "minutes or months"),
        ("caps: {impressions: 1, per: 2 months}", "or `60 days`"),
        ("start: 2207-01-01", "after the year 2105"),
        ("targeting: 'os = a, b'", "as `in [a, b]`"),
        ("share: 20%", "only a sponsorship"),
        ("exclusive: true", "add `category`"),
        ("tier: house, tier: house", "`tier` is given twice"),
        ("start: 2027-02-01, end: 2027-01-31", "`end` is not after `start`"),
        ("start: 01/02/2027", "could be 2027-02-01 or 2027-01-02"),
        ("start: 2027-02-30", "is not a date"),
        ("start: 10.01.27", "is not a date"),
        ("dayparts: {from: 9:00, to: 9:00}", "this daypart is empty"),
        ("dayparts: {days: [moon]}", "unknown day `moon`"),
        ("dayparts: {days: []}", "`days` is empty"),
        ("caps: {impressions: 3}", "exactly one of `per`, `within`"),
        ("caps: {impressions: 0, per: day}", "from 1 to 1000"),
        ("caps: {impressions: 1, per: 24h}", "write `within: 24h`"),
        ("caps: {min_gap: 5}", "such as `30s`"),
        ("caps: {min_gap: 5m, per: day}", "a cap by itself"),
        (
            "creatives: {id: a, landing_url: \"https://x.example/\\r\\nSet-Cookie: a\"}",
            "/\\r\\nSet-Cookie: a` is not a web address",
        ),
    ] {
        assert_one_fault(&catalog("", &[("x", keys)]), Format::Yaml, expected);
    }
    assert_one_fault(&catalog("advertisers: [{id: acme}, {id: ACME}]", &[("x", "")]), Format::Yaml, "duplicate ID");
    for (top, keys, expected) in [
        (
            "audiences: [{id: buyers}]",
            "targeting: audience = buyer",
            "unknown audience `buyer`; did you mean `buyers`?",
        ),
        ("audiences: [{id: a}]", "targeting: has audience", "name the lists"),
        ("audiences: [{id: a}, {id: A}]", "", "letter case is ignored"),
        ("audiences: [{id: a, refresh: 1h}]", "", "needs a file or a URL"),
        ("audiences: [{id: a, source: 'ftp://x.example/a'}]", "", "not a web address"),
        ("audiences: [{id: a, owner: rival}]", "block: {audiences: a}", "belongs to `rival`"),
        ("audiences: [{id: a, owner: acme}]\nblock: {audiences: a}", "", "belongs to `acme`"),
        ("", "allow: {devices: []}", "`allow` has an empty `devices`"),
        ("", "block: {ips: 10.0.0.9-10.0.0.1}", "write an address"),
        ("", "allow: {near: {lat: 91, lon: 0, within: 1km}}", "from -90 to 90"),
        ("", "allow: {near: {lat: 1, lon: 0, within: 5}}", "write a distance"),
    ] {
        assert_one_fault(&catalog(top, &[("x", keys)]), Format::Yaml, expected);
    }
    for (keys, expected) in [
        ("currency: eur", "there is no rate for EUR"),
        ("approved: [x]", "needs `review: before`"),
        ("protocol: vast", "add `estimate_cpm`"),
        ("headers: {Host: x}", "not a header that can be set"),
        ("price_keys: {encryption: abc, integrity: AAAAAAAAAAAAAAAAAAAAAA}", "at least 16 bytes"),
        ("deals: {id: d, type: pd, cpm: 1, slots: b}", "a slot that its DSP has not"),
        ("deals: {id: d, type: pdb, cpm: 1, goal: {impressions: 9}}", "nothing to pace"),
        ("mapping: {request: {to: a, from: 'imp[].id'}}", "equally many `[]`"),
        ("mapping: {request: {to: 'a[x]', const: 1}}", "write a path"),
    ] {
        assert_one_fault(
            &format!(
                "slots: [{{id: a}}, {{id: b}}]\ndsps: [{{id: x, endpoint: 'http://x.example', slots: a, {keys}}}]"
            ),
            Format::Yaml,
            expected,
        );
    }
}

#[test]
fn a_campaign_that_can_never_serve_is_warned_of() {
    for (keys, expected) in [
        ("end: 2027-01-05", "warning: campaign `x` can never serve: it ended at 2027-01-06"),
        ("end: 2027-01-08, dayparts: {days: weekend}", "none of its dayparts"),
        ("slots: []", "it has no slot"),
        ("budget: {daily: 0.0009}", "the campaign's daily budget of 0.0009 does not cover one event"),
        ("creatives: {id: a, weight: 0, landing_url: 'http://x.example'}", "no creative with a weight"),
        ("targeting: 'tag in [a, b] and not (tag = a or tag = b)'", "no one value of `tag`"),
        ("targeting: 'os = ios and os = android or age > 30 and age < 31'", "no one value of `os`"),
        ("targeting: 'app > 2 and not has app'", "no one value of `app`"),
        ("price: {cpm: 0.1}", "in slot `a`: its effective CPM of 0.10 is below the floor of 0.50"),
    ] {
        assert_one_fault(&catalog("slots: [{id: a, floor_cpm: 0.5}, {id: b}]", &[("x", keys)]), Format::Yaml, expected);
    }
    assert_one_fault(&catalog("advertisers: {id: acne}", &[("x", "")]), Format::Yaml, "did you mean `acme`?");
}

#[test]
fn a_campaign_that_can_serve_is_not() {
    for keys in [
        "targeting: 'tag = a and tag = b'",
        "targeting: 'age > 30 and age < 32'",
        "end: 2027-01-09, dayparts: {days: sat}",
    ] {
        assert_eq!(faults(&catalog("", &[("x", keys)]), Format::Yaml), [""; 0]);
    }
}

#[test]
fn a_file_that_cannot_be_read_says_where() {
    let bomb: String = (1..30).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (text, format, expected) in [
        ("", Format::Yaml, "the catalog is empty"),
        ("slots: []\n---\nslots: []", Format::Yaml, "2:1: error: a second document"),
        ("slots:\n  - id: a\n   b: [", Format::Yaml, "3:4: error: this is not valid YAML"),
        ("slots:\n\t- id: a", Format::Yaml, "this is not valid YAML: tab"),
        ("slots: !other x", Format::Yaml, "YAML tag"),
        (&format!("k0: &a0 x\n{bomb}"), Format::Yaml, "aliases make this catalog too large"),
        ("{\"slots\": [],\n \"slots\": []}", Format::Json, "2:3: error: `slots` is given twice"),
        ("{\"slots\": [\n1,]}", Format::Json, "2:3: error: this is not valid JSON: trailing comma"),
        (&"[".repeat(100_000), Format::Json, "nested more than 32 deep"),
    ] {
        assert_one_fault(text, format, expected);
    }
}

#[test]
fn json_and_yaml_compile_to_the_same_bytes() {
    let json = r#"{"attributes": {"app": "version"}, "slots": [{"id": 7, "floor_cpm": 1e-2}], "campaigns": [
        {"id": "no", "advertiser": "\u00e4", "slots": [7], "price": {"cpm": 9007199254.740993}, "targeting": "app = 9.10",
         "end": null, "exclusive": false, "creatives": [{"id": 1, "title": "a\"b", "landing_url": "https://x.example/ä"}]}]}"#;
    let yaml = "
        attributes: {app: Version}
        slots: [{id: '7', floor_cpm: 0.010}]
        campaigns:
          -
          - {id: no, advertiser: ä, slots: 7, price: {cpm: '9007199254.7409930'}, targeting: app = 9.10,
             creatives: {id: '1', title: 'a\"b', landing_url: https://x.example/ä}}";
    let bytes = |text, format| check(text, format, at("2027-01-06T12:00Z"), compile).value.unwrap().as_ref().to_vec();
    assert_eq!(bytes(json, Format::Json), bytes(yaml, Format::Yaml));
    assert_eq!(bytes(json, Format::Json), bytes(json, Format::Yaml));
}

#[test]
fn what_cannot_work_on_a_page_is_named() {
    let html = |html: &str| format!("creatives: {{id: c, landing_url: 'https://x.example/', html: '{html}'}}");
    let later = "slots: [{id: a}, {id: b, priority: 1}]";
    for (top, keys, expected) in [
        ("", html(r#"<img src="https://cdn.example${ATTRIBUTE.os}/a">"#), "cannot be in a URL's host"),
        ("", html("<script>var age = ${ATTRIBUTE.age};</script>"), "would be run as code; put it in quotes"),
        ("", html("<a href=${CLICK_ULR}>"), "`${CLICK_ULR}` is no macro of ours"),
        ("", format!("price: {{cpc: 1}}, {}", html("<a href=x>")), "may go unbilled"),
        ("", "roadblock: all, caps: {min_gap: 1h}".into(), "each page is 2 impressions"),
        ("", "companions: {required: true}".into(), "`companions` has no `slots`"),
        (later, "slots: a, companions: b".into(), "in slot `b`: that may be filled before its own"),
        ("rules: {id: r, block: {categories: gmaes}}", "category: games".into(), "did you mean `games`?"),
        ("rules: {id: r, block: {campaigns: x}, allow: {campaigns: x}}", String::new(), "names the same"),
        (
            "rules: [{id: r, block: {advertisers: acme}}, {id: s, allow: {campaigns: x}}]",
            String::new(),
            "allows what rule `r` blocks",
        ),
    ] {
        assert_one_fault(&catalog(top, &[("x", &keys)]), Format::Yaml, expected);
    }
    let apart = "rules: [{id: r, block: {advertisers: b.example, kinds: house}}, {id: s, allow: {campaigns: x}}]";
    assert_eq!(faults(&catalog(apart, &[("x", "")]), Format::Yaml), [""; 0]);
}
