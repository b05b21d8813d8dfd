//! What consent strings say.

use adshard_engine::privacy::{Consent, Signals};
use serde_json::Value;

const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

fn consent(kind: &str, text: &str, vendor: Option<u16>) -> Consent {
    let mut signals = Signals::default();
    *match kind {
        "tcf2" => &mut signals.tcf,
        "gpp" => &mut signals.gpp,
        _ => &mut signals.us_privacy,
    } = text.into();
    signals.consent(vendor)
}

/// The TCF string with consent to the first 10 purposes, or to all of them but one.
fn with_purposes(text: &str, but: usize) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for (bit, purpose) in (152..).zip(1..=10) {
        let (sextet, mask) = (ALPHABET.iter().position(|&letter| letter == bytes[bit / 6]).unwrap(), 32 >> (bit % 6));
        bytes[bit / 6] = ALPHABET[if purpose == but { sextet & !mask } else { sextet | mask }];
    }
    String::from_utf8(bytes).unwrap()
}

/// Version 2, with no purpose and no vendor.
fn blank_tcf() -> String {
    format!("C{}", "A".repeat(43))
}

#[test]
fn tcf_needs_purposes_1_3_and_4_and_silence_under_the_gdpr_is_refusal() {
    for but in 0..=10 {
        let expected = if [1, 3, 4].contains(&but) { Consent::Refused } else { Consent::Given };
        let text = with_purposes(&blank_tcf(), but);
        assert_eq!([consent("tcf2", &text, None), consent("gpp", &format!("DBABM~{text}"), None)], [expected; 2]);
    }
    assert_eq!(consent("tcf2", &with_purposes(&blank_tcf(), 0), Some(5)), Consent::Refused);
    let under =
        |gdpr_applies, tcf: String| Signals { gdpr_applies, tcf: tcf.into(), ..Signals::default() }.consent(None);
    assert_eq!(
        [under(Some(true), String::new()), under(Some(false), blank_tcf())],
        [Consent::Refused, Consent::Unstated]
    );
}

#[test]
fn a_string_that_is_cut_short_or_garbled_never_gives_consent() {
    let whole = with_purposes(&blank_tcf(), 0);
    assert!((1..38).all(|length| consent("tcf2", &whole[..length], None) == Consent::Unreadable));
    for (kind, text) in [
        ("tcf2", "BOEFEAyOEFEAyAHABDENAI4AAAB9vABAASA"),
        ("gpp", "DBABM"),
        ("gpp", "ü~ü"),
        ("gpp", "DB__________"),
        ("usp", "1Y"),
        ("usp", "yes!"),
    ] {
        assert_eq!(consent(kind, text, None), Consent::Unreadable, "{text}");
    }
}

#[test]
fn a_known_child_in_a_us_section_is_a_refusal() {
    let all = ["DBABLA~BVVqAAAAUWA", "DBABVg~BVoAAFVg", "DBABVg~BVoAAAFg", "DBABEYA~BVWg"]
        .map(|text| consent("gpp", text, None));
    assert_eq!(all, [Consent::Refused, Consent::Refused, Consent::Unstated, Consent::Unstated]);
}

#[test]
#[ignore = "needs ../shared/corpus/consent"]
fn the_public_strings_give_their_right_results() {
    let corpus =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/corpus/consent/strings.json")).unwrap();
    let has = |list: &Value, number: u16| list.as_array().unwrap().contains(&number.into());
    let refuses = |section: &Value| match &section["purpose_consents"] {
        Value::Null => {
            let opt_outs = ["sale_opt_out", "sharing_opt_out", "targeted_advertising_opt_out"];
            section["opted_out_of_sale"] == "Y"
                || section["gpc"] == true
                || opt_outs.iter().any(|&name| section[name] == 1)
        }
        purposes => ![1, 3, 4].into_iter().all(|purpose| has(purposes, purpose)),
    };
    let cases: Vec<Value> = serde_json::from_slice(&corpus).unwrap();
    for case in &cases {
        let (kind, text, decoded) =
            (case["kind"].as_str().unwrap(), case["string"].as_str().unwrap(), &case["decoded"]);
        let is_refused =
            decoded["sections"].as_object().map_or_else(|| refuses(decoded), |all| all.values().any(refuses));
        assert_eq!(consent(kind, text, None), if is_refused { Consent::Refused } else { Consent::Unstated }, "{text}");
        // None of them grants the purposes, which would hide how its vendors are read.
        for vendor in (1..800).filter(|_| kind == "tcf2") {
            let is_given = consent(kind, &with_purposes(text, 0), Some(vendor)) == Consent::Given;
            assert_eq!(is_given, has(&decoded["vendor_consents"], vendor), "{text}: {vendor}");
        }
    }
    assert_eq!(cases.len(), 15);
}
