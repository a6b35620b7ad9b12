//! The vectors in `spec/`, which every client's tests read, are what Rust does.

use serde_json::Value;

use super::*;
use crate::Rate;
use crate::spec::LimitValue;

fn cases(json: &str, list: &str) -> Vec<Value> {
    let cases = serde_json::from_str::<Value>(json).unwrap()[list]
        .as_array()
        .unwrap()
        .clone();
    assert!(cases.len() > 10);
    cases
}

fn limit_of(case: &Value) -> Limit {
    serde_json::from_value::<LimitValue>(case["limit"].clone())
        .unwrap()
        .0
        .builder()
        .build()
        .unwrap()
}

#[test]
fn rates() {
    let json = include_str!("../../../../../spec/rates.json");
    for case in cases(json, "rates") {
        let rate: Rate = case["text"].as_str().unwrap().parse().unwrap();
        assert_eq!(rate.to_string(), case["shortest"]);
    }
    for case in cases(json, "errors") {
        let error = case["text"].as_str().unwrap().parse::<Rate>().unwrap_err();
        assert!(
            error.to_string().contains(case["cause"].as_str().unwrap()),
            "{error}"
        );
    }
}

#[test]
fn key_names() {
    let json = include_str!("../../../../../spec/keys.json");
    for case in cases(json, "keys") {
        let shards = case["shards"]
            .as_u64()
            .map_or(DEFAULT_SHARDS, |shards| shards as usize);
        let names = KeyNames::new(case["prefix"].as_str().unwrap_or("rw"), shards).unwrap();
        let limit = limit_of(&case);
        let item = limit.on(case["key"].as_str().unwrap());
        assert_eq!(
            std::str::from_utf8(&names.name(&limit, &names.place(&item))).unwrap(),
            case["name"]
        );
    }
    let names = KeyNames::new("rw", DEFAULT_SHARDS).unwrap();
    let tags = cases(json, "tags");
    assert_eq!(tags.len(), DEFAULT_SHARDS);
    for (shard, tag) in (0..).zip(tags) {
        assert_eq!(names.other_key(Some(shard), ""), format!("rw:1:{{{tag}}}:"));
    }
}

#[test]
fn calendar_windows() {
    for case in cases(
        include_str!("../../../../../spec/calendars.json"),
        "windows",
    ) {
        let window = limit_of(&case)
            .calendar()
            .unwrap()
            .window_at(case["at"].as_u64().unwrap());
        assert_eq!(
            [Some(window.start), Some(window.end)],
            [case["start"].as_u64(), case["end"].as_u64()],
            "{case}"
        );
    }
}
