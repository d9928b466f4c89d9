use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::{Decimal, Error, Json, MAX_DEPTH};

fn parse(text: &str) -> Json {
    Json::parse(text).unwrap()
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = "[\\x00-\\x7fé😀]{0,6}";
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_text_and_the_index_both_give_the_value_back(value in any_value()) {
        let json = parse(&format!("{value:#}"));
        prop_assert!(!json.text().contains('\n'));
        prop_assert_eq!(&json.to_value().unwrap(), &value);
        let walked = serde_json::to_string(&json.root()).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&walked).unwrap(), value);
    }
}

#[test]
fn strings_get_one_spelling_and_numbers_keep_theirs() {
    let json = parse(r#" { "\u0061" : [ "\/\ud83d\ude00\b" , 18446744073709551617, 1.50E+1 ] } "#);
    assert_eq!(
        json.text(),
        r#"{"a":["/😀\b",18446744073709551617,1.50E+1]}"#
    );
    assert!(json.has_whole_floats());
    assert!(matches!(json.to_value(), Err(Error::WideInteger(_))));
}

#[test]
fn what_other_parsers_would_refuse_is_refused() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert_eq!(parse(&nested(MAX_DEPTH)).tokens(), MAX_DEPTH);
    let error = |text: &str| Json::parse(text).unwrap_err();
    assert!(matches!(error(&nested(MAX_DEPTH + 1)), Error::TooDeep));
    assert!(matches!(error("[-1e999]"), Error::OutOfRange(_)));
    assert!(matches!(error(&"9".repeat(400)), Error::OutOfRange(_)));
    assert!(matches!(error(r#"{"\ud83d":1}"#), Error::LoneSurrogate));
    assert!(matches!(error("[1,"), Error::Syntax(_)));
}

#[test]
fn a_repeated_key_is_found_at_any_depth() {
    let json = parse(r#"[{"a":{"a":1}},{"b":1,"a":2,"\u0062":3}]"#);
    assert_eq!(json.root().repeated_key().as_deref(), Some("b"));
    assert_eq!(parse(r#"["a","a"]"#).root().repeated_key(), None);
}

#[test]
fn equal_values_have_one_canonical_form() {
    let form = |text| parse(text).root().canonical();
    assert_eq!(
        form(r#"{"a":[10,0],"b":"x"}"#),
        form(r#"{"b":"\u0078","a":[1.0e1,-0.0]}"#)
    );
    assert_ne!(form("18446744073709551616"), form("18446744073709551617"));
    assert_ne!(form("[[1],2]"), form("[[1,2]]"));
}

#[test]
fn an_integer_is_told_by_its_exact_value() {
    let integer = |text| Decimal::new(text).to_integer();
    for (text, plain) in [
        ("2.0", 2),
        ("-0.0", 0),
        ("-1.25e2", -125),
        ("1E3", 1000),
        ("0e99999999999999999999", 0),
        ("9007199254740991.0", (1 << 53) - 1),
    ] {
        assert_eq!(integer(text), Some(plain));
    }
    for text in ["2.5", "1.0000000000000000001", "1e-400", "1e16", "1e300"] {
        assert_eq!(integer(text), None, "{text}");
    }
}
