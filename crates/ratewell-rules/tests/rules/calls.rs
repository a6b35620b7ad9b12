//! Loading, reloading, and calls that name a rule.

use std::fs;
use std::time::Duration;

use ratewell::{FailurePolicy, Operation, Store};
use ratewell_rules::{RuleItem, Rules};
use testkit::Redis;

use crate::in_memory;

async fn left(rules: &Rules, rule: &str, key: &[&str]) -> u64 {
    rules.check(rule, key).await.unwrap().summary().remaining()
}

#[tokio::test]
async fn a_named_key_is_the_key_of_a_request_with_those_values() {
    let rules = in_memory(
        "exempt: 192.0.2.1\nrules:
  - {name: files, match: {path: '/files/{id}'}, key: [ip, param:id], limit: 9/d, cost: 2}
  - {name: site, match: {path: /site}, key: global, limit: 9/d}",
    );
    let (request, ()) = http::Request::get("/files/A")
        .body(())
        .unwrap()
        .into_parts();
    let verdict = rules
        .check_request(&request, "2001:db8::1".parse().unwrap())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(verdict.headers()["x-ratelimit-remaining"], "7");
    assert_eq!(left(&rules, "files", &["2001:db8::2", "a"]).await, 5);
    assert_eq!(left(&rules, "files", &["192.0.2.1", "a"]).await, 9);
    assert_eq!(
        [
            left(&rules, "site", &[]).await,
            left(&rules, "site", &[]).await
        ],
        [8, 7]
    );
    assert!(
        rules
            .check_request(&request, "192.0.2.1".parse().unwrap())
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test]
async fn several_rules_are_charged_all_or_none() {
    let rules = in_memory("rules: [{name: user, limit: 5/d}, {name: org, limit: 50/d}]");
    let both = |cost| {
        [
            RuleItem::new("user", &["u"]).cost(cost),
            RuleItem::new("org", &["o"]).cost(cost),
        ]
    };
    assert!(
        rules
            .apply(Operation::Check, &both(4))
            .await
            .unwrap()
            .is_allowed()
    );
    let denial = rules.apply(Operation::Check, &both(2)).await.unwrap();
    let each: Vec<_> = denial
        .results()
        .map(|(name, result)| (name, result.is_allowed(), result.remaining()))
        .collect();
    assert_eq!(each, [("user", false, 1), ("org", true, 46)]);
    assert!(!denial.is_allowed() && denial.headers().contains_key("retry-after"));
}

#[tokio::test]
async fn a_bad_call_names_its_cause_and_changes_nothing() {
    let rules = in_memory("rules: [{name: a, key: 'header:k', limit: 5/d}]");
    let good = RuleItem::new("a", &["k"]);
    for (items, cause) in [
        (
            vec![good, RuleItem::new("b", &["k"])],
            "no rule is named \"b\"",
        ),
        (
            vec![good, RuleItem::new("a", &[])],
            "one value for each of this rule's parts: [header:k]",
        ),
        (
            vec![good, RuleItem::new("a", &[""])],
            "key must be 1 to 4096 bytes",
        ),
        (vec![good, good.cost(u64::MAX)], "cost must be 0 to"),
        (vec![good; 65], "1 to 64"),
        (vec![], "1 to 64"),
    ] {
        let error = rules.apply(Operation::Check, &items).await.unwrap_err();
        assert!(
            error.to_string().contains(cause) && !error.is_unavailable(),
            "{error}"
        );
    }
    assert_eq!(left(&rules, "a", &["k"]).await, 4);
}

#[tokio::test]
async fn a_reload_keeps_usage_and_a_broken_file_keeps_the_old_rules() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("rules.yaml");
    assert!(
        Rules::load(&file, Store::memory())
            .unwrap_err()
            .to_string()
            .contains("cannot read")
    );
    let save = |count| {
        fs::write(
            &file,
            format!("rules: [{{name: a, limit: {{rate: {count}/d, algorithm: fixed-window}}}}]"),
        )
    };
    save("5").unwrap();
    let rules = Rules::load(&file, Store::memory()).unwrap();
    assert_eq!(left(&rules, "a", &["k"]).await, 4);

    save("many").unwrap();
    assert!(
        rules
            .reload()
            .unwrap_err()
            .to_string()
            .contains("rules.yaml:1:33: rate")
    );
    assert_eq!(left(&rules, "a", &["k"]).await, 3);
    save("9").unwrap();
    rules.clone().reload().unwrap();
    assert_eq!(left(&rules, "a", &["k"]).await, 6);
    assert!(in_memory("rules: []").reload().is_err());
}

#[test]
fn an_empty_field_is_a_mistake_and_not_the_default() {
    for field in ["cost", "key", "mode", "on_missing_key", "limit"] {
        let limit = if field == "limit" {
            ""
        } else {
            "  limit: 1/s\n"
        };
        let error = Rules::parse(
            &format!("rules:\n- name: a\n{limit}  {field}:\n"),
            Store::memory(),
        )
        .unwrap_err();
        assert!(
            error.to_string().contains(field) && error.to_string().contains("empty"),
            "{error}"
        );
    }
    assert_eq!(
        in_memory("rules: [{name: a, key: 'header:k', limit: 1/s}]")
            .warnings()
            .len(),
        1
    );
}

#[tokio::test]
async fn while_redis_is_down_policies_answer_checks_and_nothing_else() {
    let mut redis = Redis::start();
    let store = Store::redis(&redis.url())
        .timeout(Duration::from_secs(30))
        .connect()
        .await
        .unwrap();
    let text =
        "rules: [{name: usual, limit: 1/d}, {name: shut, limit: 9/d, on_store_failure: deny}]";
    let local = Rules::parse(text, store.clone()).unwrap();
    let open = Rules::parse(text, store.with_failure_policy(FailurePolicy::Allow)).unwrap();
    redis.process.stop();
    for (rules, rule, allowed) in [
        (&local, "usual", [true, false]),
        (&open, "usual", [true; 2]),
        (&open, "shut", [false; 2]),
    ] {
        for allowed in allowed {
            let summary = rules.check(rule, &["k"]).await.unwrap().summary();
            assert_eq!(
                (summary.is_allowed(), summary.is_degraded()),
                (allowed, true)
            );
        }
    }
    assert!(
        local
            .apply(Operation::Reset, &[RuleItem::new("usual", &["k"])])
            .await
            .unwrap_err()
            .is_unavailable()
    );
}
