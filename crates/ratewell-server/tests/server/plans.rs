//! Plans and calendar quotas, through the server.

use std::fs;
use std::io::BufRead;

use serde_json::{Value, json};
use testkit::{Redis, eventually};

use crate::ruled::Ruled;
use crate::validate::validate;
use crate::{on_two_servers, race};

/// The anchor is a year's, so that no test is likely to run across an edge.
const RULES: &str = "rules:
  - name: api
    key: header:x-api-key
    limit: [{rate: 100/366d, algorithm: sliding-log, lockout: 1h}, {rate: 500/year, anchor: \
                     2026-07-19T03:17}]
    plans:
      pro: [300/366d, 5000/year]
      hourly: 7/h
      internal: Unlimited
    plan: header:x-plan
    overrides: {partner: {plan: pro}, own: 9/d, staff: unlimited}";

fn ask(key: &str, plan: Option<&str>) -> Value {
    json!({"rule": "api", "key": key, "plan": plan})
}

fn with(mut request: Value, field: &str, value: impl Into<Value>) -> Value {
    request[field] = value.into();
    request
}

#[test]
fn a_change_of_plan_under_load_keeps_the_usage() {
    on_two_servers(RULES, |servers| {
        let allowed = race(16, |caller| {
            // Half of them hear of the upgrade a little later than the others.
            let plan = |nth: usize| (nth >= 2 + caller % 2 * 3).then_some("pro");
            (0..30)
                .filter(|nth| {
                    servers[nth % 2]
                        .post("check", ask("acme", plan(*nth)))
                        .status
                        == 200
                })
                .count()
        });
        let allowed: usize = allowed.iter().sum();
        for plan in [None, Some("pro")] {
            let results = &servers[0].post("peek", ask("acme", plan)).json()["results"];
            assert_eq!(
                (&results[0]["used"], &results[1]["used"]),
                (&json!(allowed), &json!(allowed))
            );
        }
        assert!((32..=300).contains(&allowed), "{allowed}");

        let quota = |plan| with(ask("steady", plan), "cost", 1);
        race(8, |caller| {
            (0..12).for_each(|_| {
                assert_eq!(servers[caller % 2].post("check", quota(None)).status, 200)
            })
        });
        let upgraded = race(16, |caller| {
            (0..20)
                .filter(|_| servers[caller % 2].post("check", quota(Some("pro"))).status == 200)
                .count()
        });
        assert_eq!(upgraded.iter().sum::<usize>(), 300 - 96);
    });
}

#[test]
fn a_bare_rate_in_a_plan_takes_the_options_and_the_label_of_the_rules_limit() {
    let ruled = Ruled::start(RULES);
    let rule = &ruled.server.client().get("/v1/rules").json()["rules"][0];
    let expected = json!([
        {"name": "api-366d", "rate": "300/366d", "algorithm": "sliding-log", "limit": 300, "lockout": ["1h"]},
        {"name": "api-1year", "rate": "5000/year", "algorithm": "fixed-window", "limit": 5000,
         "timezone": "UTC", "anchor": "2026-07-19T03:17:00"},
    ]);
    assert_eq!(rule["plans"]["pro"], expected);
    assert_eq!(rule["plans"]["hourly"][0]["algorithm"], "sliding-slices");
    assert_eq!(
        (&rule["plans"]["internal"], &rule["plan_header"]),
        (&json!([]), &json!("x-plan"))
    );
}

#[test]
fn a_plan_that_cannot_take_the_rules_algorithm_still_takes_its_lock_out() {
    let limit = "{rate: 2/d, algorithm: fixed-window, lockout: 1h}";
    let ruled = Ruled::start(&format!(
        "rules: [{{name: a, limit: {limit}, plans: {{pro: {{rate: 3/d, burst: 4}}}}}}]"
    ));
    let pro = &ruled.server.client().get("/v1/rules").json()["rules"][0]["plans"]["pro"][0];
    assert_eq!(
        (&pro["algorithm"], &pro["lockout"]),
        (&json!("leaky-bucket"), &json!(["1h"]))
    );
}

#[test]
fn an_override_wins_over_the_plan_and_the_plan_over_the_limit() {
    let ruled = Ruled::start(RULES);
    let limit = |key, plan| ruled.post("check", ask(key, plan)).json()["limit"].clone();
    assert_eq!(
        [
            limit("a", None),
            limit("a", Some("hourly")),
            limit("a", Some("pro"))
        ],
        [100, 7, 300]
    );
    assert_eq!(
        [
            limit("partner", None),
            limit("partner", Some("hourly")),
            limit("own", Some("pro"))
        ],
        [300, 300, 9]
    );
    let pro = r#"ratewell_plan_decisions_total{rule="api",plan="pro",outcome="allowed"}"#;
    assert_eq!(ruled.server.metric(pro), 4.0);

    fs::write(ruled.file(), RULES.replace("hourly", "renamed")).unwrap();
    eventually("it reloads", || {
        ruled.post("peek", ask("a", Some("renamed"))).status == 200
    });
    assert_eq!(ruled.server.metric(pro), 4.0);
    assert!(
        !ruled
            .server
            .client()
            .get("/metrics")
            .body
            .contains("hourly")
    );
}

#[test]
fn a_doubtful_plan_header_means_the_rules_limit() {
    let ruled = Ruled::start(RULES);
    let limit = |plan: &[&str]| {
        let reply = ruled.visit("GET /", &[&["X-Api-Key: a"], plan].concat());
        reply.header("x-ratelimit-limit").map(String::from)
    };
    assert_eq!(
        (
            limit(&["X-Plan: pro"]).unwrap().as_str(),
            limit(&["x-plan: internal"])
        ),
        ("300", None)
    );
    let doubtful: [&[&str]; 8] = [
        &[],
        &["X-Plan:"],
        &["X-Plan: gold"],
        &["X-Plan: PRO"],
        &["X-Plan: pro, pro"],
        &["X-Plan: pro", "X-Plan: pro"],
        &["X_Plan: pro"],
        &["X-Plan: pro", "X_Plan: free"],
    ];
    for headers in doubtful {
        assert_eq!(limit(headers).unwrap(), "100", "{headers:?}");
    }
}

#[test]
fn an_unlimited_key_passes_without_redis_and_is_told_of_no_limit() {
    let store = format!("redis://127.0.0.1:{}", testkit::free_port());
    let ruled = Ruled::with_flags(RULES, &["--store", &store, "--on-store-failure", "deny"]);
    for (request, counts_quota) in [
        (ask("a", Some("internal")), false),
        (ask("staff", None), true),
    ] {
        let reply = ruled.post("check", with(request, "cost", 1_000_000_000_000u64));
        assert_eq!((reply.status, reply.header("ratelimit")), (200, None));
        let answer = reply.json();
        assert_eq!(
            (&answer["degraded"], &answer["used"], answer.get("results")),
            (&json!(counts_quota), &json!(0), None)
        );
    }
    assert_eq!(ruled.decisions("api", "allowed"), 2.0);
}

#[test]
fn a_reset_clears_the_key_under_every_plan() {
    let redis = Redis::start();
    let plans: String = (2..100)
        .map(|hours| format!("\n      every-{hours}h: 1/{hours}h"))
        .collect();
    let ruled = Ruled::with_flags(
        &RULES.replace("plans:", &format!("plans:{plans}")),
        &["--store", &redis.url()],
    );
    for resetting_plan in [None, Some("hourly"), Some("internal")] {
        for plan in [None, Some("hourly"), Some("every-2h"), Some("every-99h")] {
            ruled.post("record", with(ask("a", plan), "cost", 100));
            assert_eq!(ruled.post("check", ask("a", plan)).status, 429);
        }
        assert_eq!(redis.keys().len(), 6);
        assert_eq!(ruled.post("reset", ask("a", resetting_plan)).status, 200);
        assert_eq!(redis.keys(), [""; 0]);
    }
}

#[test]
fn a_customers_own_calendar_moves_only_the_quota() {
    let ruled = Ruled::start(
        "rules: [{name: api, key: 'header:x-api-key', limit: [9/366d, {rate: 5/d, timezone: \
         UTC}]}]",
    );
    let request = with(
        with(ask("a", None), "timezone", "+05:45"),
        "anchor",
        "2020-01-01T06:00",
    );
    let results = &ruled.post("check", request).json()["results"];
    let ends = |result: &Value| {
        result["at"].as_u64().unwrap() / 1_000 + result["reset_after_ms"].as_u64().unwrap()
    };
    assert_eq!(ends(&results[1]) % 86_400_000, 15 * 60_000);
    assert_eq!(results[0]["reset_after_ms"], 366 * 86_400_000u64);
    // A request with no calendar of its own moves nothing.
    let later = &ruled.post("check", ask("a", None)).json()["results"][1];
    assert_eq!(
        (&later["used"], ends(later)),
        (&json!(2), ends(&results[1]))
    );
}

#[test]
fn a_bad_request_says_what_to_write_and_changes_nothing() {
    let redis = Redis::start();
    let ruled = Ruled::with_flags(
        &format!("{RULES}\n  - {{name: plain, limit: 1/h}}"),
        &["--store", &redis.url()],
    );
    let inline = |limit: Value| json!({"key": "a", "limit": limit});
    let monthly = |field, value: Value| inline(with(json!({"rate": "5/month"}), field, value));
    let cases = [
        (ask("a", Some("por")), r#"did you mean "pro"?"#),
        (
            ask("partner", Some("platinum")),
            "write one of: hourly, internal, pro",
        ),
        (
            json!({"rule": "plain", "key": "a", "plan": "pro"}),
            "the rule has no plans",
        ),
        (
            with(ask("a", None), "timezone", "Tokio"),
            "such as Asia/Tokyo",
        ),
        (
            with(ask("staff", None), "anchor", "31/01/2026"),
            "year first",
        ),
        (
            with(ask("a", None), "on_store_failure", "deny"),
            "a rule has its own",
        ),
        (
            with(inline(json!("5/month")), "timezone", "UTC"),
            "inside limit",
        ),
        (
            with(inline(json!("5/month")), "plan", "pro"),
            "plan is for a rule",
        ),
        (
            monthly("timezone", json!("../../etc/passwd")),
            "such as Asia/Tokyo",
        ),
        (
            monthly("timezone", json!("localtime")),
            "such as Asia/Tokyo",
        ),
        (monthly("timezone", json!("+99:00")), "such as +09:00"),
        (monthly("anchor", json!("2026-02-30")), "a real date"),
        (monthly("anchor", json!("0000-00-00")), "a real date"),
        (monthly("algorithm", json!("sliding-log")), "write 30d"),
        (monthly("align", json!("clock")), "leave align out"),
        (monthly("lockout", json!("15")), "such as 15min"),
        (monthly("lockout", json!("0s")), "1ms to 366d"),
        (monthly("lockout", json!([])), "1 to 16 times"),
        (monthly("lockout", json!(vec!["1h"; 17])), "1 to 16 times"),
        (
            inline(json!({"rate": "5/h", "timezone": "UTC"})),
            "whole days",
        ),
        (inline(json!("5/13months")), "1 to 12 whole months"),
        (inline(json!("10/M")), "write min or month"),
    ];
    for (request, hint) in cases {
        let listed = json!({"checks": [{"key": "b", "limit": "1/h"}, request]});
        for reply in [ruled.post("check", request), ruled.post("record", listed)] {
            assert_eq!(reply.status, 400, "{hint}: {}", reply.body);
            assert!(
                reply.json()["detail"].as_str().unwrap().contains(hint),
                "{hint}: {}",
                reply.body
            );
        }
    }
    assert_eq!(redis.keys(), [""; 0]);
}

#[test]
fn validate_names_each_mistake_and_doubt() {
    let said = |fields: &str| validate(format!("rules: [{{name: a, {fields}}}]"));
    let mistakes = [
        ("limit: 1/h, plan: 'header:x-plan'", "add plans"),
        (
            "limit: 1/h, plans: {pro: 2/h}, plan: pro",
            "such as header:x-plan",
        ),
        (
            "limit: 1/h, plans: {pro: 2/h}, plan: {header: x-plan}",
            "no space after its colon",
        ),
        ("limit: 1/h, plans: [pro]", "must be a map"),
        ("limit: 1/h, plans: {'pro plus': 2/h}", "ASCII letters"),
        ("limit: 1/h, plans: {pro: unlimted}", "or unlimited"),
        (
            "limit: 1/h, plans: {pro: 2/h}, overrides: {10.0.0.1: {plan: por}}",
            "did you mean \"pro\"",
        ),
        (
            "limit: 1/h, plans: {pro: 2/h}, overrides: {10.0.0.1: {plan: pro, rate: 1/s}}",
            "plan stands alone",
        ),
        (
            "limit: 1/h, plans: {pro: 2/h}, overrides: {10.0.0.1: pro}",
            "{plan: NAME}",
        ),
        ("limit: 1/h, lockout: 1h", "it goes inside limit"),
        (
            "limit: {rate: 1/month, timezone: Mars/Olympus}",
            "such as Asia/Tokyo",
        ),
        ("limit: {rate: 1/month, burst: 2}", "burst is for"),
    ];
    for (fields, hint) in mistakes {
        let (is_valid, message) = said(fields);
        assert!(!is_valid && message.contains(hint), "{fields}: {message}");
    }
    let log = "limit: {rate: 1/h, algorithm: sliding-log}";
    let doubts = [
        (
            "limit: 1/h, plans: {pro: 2/h}, plan: 'header:x-plan'",
            Some("overwrites it"),
        ),
        (
            "limit: 5/month, plans: {pro: 50/m}",
            Some("usage starts from zero"),
        ),
        (
            "limit: {rate: 5/month, anchor: '2026-03-01T00:00+09:00'}",
            None,
        ),
        (
            "limit: [1/s, 9/month], overrides: {10.0.0.1: [unlimited/month, 5/s]}",
            None,
        ),
        ("match: none, key: 'param:tenant', limit: 1/s", None),
        (
            &format!("{log}, overrides: {{10.0.0.1: {{rate: 5/h, algorithm: gcra}}}}"),
            None,
        ),
        (
            &format!(
                "{log}, plans: {{pro: 5/h}}, overrides: {{10.0.0.1: {{plan: pro}}, 10.0.0.2: \
                 unlimited}}"
            ),
            None,
        ),
        (
            "limit: [1/s, 9/month], overrides: {10.0.0.1: [5/min, 99/month]}",
            None,
        ),
    ];
    for (fields, doubt) in doubts {
        let (is_valid, message) = said(fields);
        assert!(
            is_valid && message.contains(doubt.unwrap_or("is valid")),
            "{fields}: {message}"
        );
        assert_eq!(
            message.contains("warning"),
            doubt.is_some(),
            "{fields}: {message}"
        );
    }
}

#[test]
fn replay_follows_plans_calendars_and_lock_outs() {
    let rules = "rules: [{name: api, limit: {rate: 1/month, timezone: Asia/Tokyo, lockout: 1min}, \
                 plans: {pro: 3/month}}]";
    let events = "Time;Key;Plan;Anchor\n2027-01-31T14:00:00Z;a;\n2027-01-31T14:00:01Z;a;PRO\
                  \n2027-01-31T14:59:30Z;a;free\n2027-01-31T15:00:00Z;a;pro\n2027-01-31T15:00:30Z;\
                  a;\n";
    let folder = tempfile::TempDir::new().unwrap();
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    fs::write(folder.path().join("events.csv"), events).unwrap();
    let replay = |flag| {
        crate::ratewell(&["replay", "events.csv", "--rules", "rules.yaml", flag])
            .current_dir(&folder)
            .output()
            .unwrap()
    };
    let output = replay("--decisions");
    let lines = output
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let figures: Vec<_> = lines
        .map(|line| json!([line["reason"], line["used"], line["retry_after_us"]]))
        .collect();
    let expected = json!([
        [null, 1, 0],
        [null, 2, 0],
        ["lockout", 2, 60_000_000],
        ["lockout", 0, 30_000_000],
        [null, 1, 0]
    ]);
    assert_eq!(json!(figures), expected);
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .contains("1 event named a plan that no rule has, such as \"free\"")
    );
    fs::write(
        folder.path().join("events.csv"),
        "time,key,tier,anchor\n2027-01-01T00:00:00Z,a,pro,2026-01-15",
    )
    .unwrap();
    let warnings = String::from_utf8(replay("--json").stderr).unwrap();
    assert!(
        warnings.contains("no event names a plan") && warnings.contains("timezone or anchor"),
        "{warnings}"
    );
    assert!(String::from_utf8_lossy(&replay("--compare").stdout).contains("sliding-counter"));
}
